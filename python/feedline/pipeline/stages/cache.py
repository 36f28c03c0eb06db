"""`cache`: keeps samples by their index, so that the operations before it run once."""

import functools
import os
from collections.abc import Iterator
from typing import Any

from feedline import checks
from feedline.pipeline.failures import is_outage
from feedline.pipeline.runtime import Item, Lap, ResumePoint, Run
from feedline.pipeline.sample import make_sample
from feedline.pipeline.stages.operation import Operation
from feedline.pipeline.steps import Step, Trait
from feedline.sources.digest import digest_of, evenly_spaced, sample_digest
from feedline.sources.folder import ClassFolder
from feedline.storage.sample_store import MISSING, DiskStore, MemoryStore

_PROBES = 4


def cache_step(size: int | str, directory: str | os.PathLike[str] | None, key: str | None) -> Step:
    if key is not None and directory is None:
        raise ValueError("a cache with a key needs a directory")
    # The stores are shared with every pipeline that is built on from this one.
    arguments: Any = checks.byte_count("size", size), directory, key, {}
    return Step("cache", Cache, arguments, Trait.OPERATION | Trait.NEEDS_ARRAYS | Trait.CACHES)


class Cache(Operation):
    """The source's order asks the store first, and a hit goes on from the next operation."""

    kind = None
    blames_samples = False

    def configure(self, *arguments: Any) -> None:
        self._size, self._directory, self._key, self._stores = arguments
        self._store: Any = None

    def inputs(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        self._store = self._store or self._open(lap.run)
        return super().inputs(lap._replace(look_up=self._look_up), point)

    def compute(self, run: Run, item: Item) -> None:
        item.value = self._store.put(item.index, item.value)

    def _look_up(self, item: Item) -> None:
        if (value := self._store.get(item.index)) is not MISSING:
            item.value, item.next = value, self.number + 1

    def _open(self, run: Run) -> MemoryStore | DiskStore:
        source = self.settings.source
        assert source is not None
        transform = repr(source.transform) if isinstance(source, ClassFolder) else None
        name = digest_of([self._key, source.index_count, source.fingerprint(), transform])
        if name not in self._stores:
            self._stores.clear()
            if self._directory is None:
                self._stores[name] = MemoryStore(self._size)
            elif self._key is None:
                self._stores[name] = DiskStore.private(self._size, self._directory)
            else:
                # A fingerprint leaves out where the data lies, and how it is to be decoded.
                load = functools.partial(
                    self._probe, run, getattr(self.earlier[0], "operations", self.earlier)[:1]
                )
                indices = evenly_spaced(source.index_count, _PROBES)
                samples = [sample_digest(load(index)) for index in indices]
                is_steady = samples[:1] == [sample_digest(load(index)) for index in indices[:1]]
                make = functools.partial(self._probe, run, self.earlier)
                identity = digest_of([name, *(samples if is_steady else ())])
                self._stores[name] = DiskStore.shared(
                    self._size, self._directory, identity, name, source.index_count, make
                )
        return self._stores[name]

    def _probe(self, run: Run, program: Any, index: int) -> Any:
        item = make_sample(program, run, Item(None, 0, index, None))
        if item.error is not None and is_outage(item.error):
            raise item.error
        return item.value if item.stopped_by is None else MISSING
