"""`pack`."""

import itertools
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from feedline import _native, checks
from feedline.pipeline.runtime import Deferred, Item, Lap, ResumePoint
from feedline.pipeline.stages.base import natural
from feedline.pipeline.stages.holding import Holding
from feedline.pipeline.steps import Step, Trait

_IDS = np.dtype(np.int64)
_INT64 = struct.Struct("q").pack
_ID_RANGE = -(2**63), 2**63 - 1


def pack_step(length: int, separator: int | None, pad: int | None) -> Step:
    arguments = (
        checks.integer("length", length, 1),
        checks.optional(checks.integer, "separator", separator, *_ID_RANGE),
        checks.optional(checks.integer, "pad", pad, *_ID_RANGE),
    )
    traits = Trait.UNCOUNTABLE | Trait.SPLITS | Trait.YIELDS_ARRAYS | Trait.REMAKES
    return Step("pack", Pack, arguments, traits)


class Pack(Holding):
    """Its state is how many tokens of the next document were delivered already.

    A sequence's origin is its length, the tokens at which its first documents start, and the
    origins of all its documents.
    """

    initial = 0

    def configure(self, *arguments: Any) -> None:
        self._length, separator, self._pad = arguments
        self._separator = b"" if separator is None else _INT64(separator)
        self._counting = np.arange(self._length, dtype=_IDS).data

    def stream(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        return self._packed(self.inputs(lap, point), point.upstream, point.state)

    def remake(self, lap: Lap, origins: Sequence[Any]) -> Iterator[Item]:
        inputs = self.remade_inputs(lap, [each for origin in origins for each in origin[2:]])
        for origin in origins:
            documents = list(itertools.islice(inputs, len(origin) - 2))
            for document, done in zip(documents, [*origin[1], *[0] * len(documents)], strict=False):
                if document is not None:
                    document.done = done
            for item in itertools.islice(self._packed(filter(None, documents), None, 0), 1):
                item.origin = origin
                yield item

    def parents(self, origin: Any) -> Sequence[Any]:
        length, starts, documents = origin[0], origin[1], origin[2:]
        if natural(length) != self._length:
            raise ValueError(
                f"the state has sequences of {length} tokens under way, and this pipeline packs "
                f"{self._length}"
            )
        list(map(natural, starts))
        return documents

    def _packed(self, items: Iterable[Item], before: Any, done: int) -> Iterator[Item]:
        parts: list[memoryview] = []
        starts: list[int] = []
        documents: list[Any] = []
        room, item, barren = self._length, None, 0
        for item in items:
            if item.error is not None and item.is_fatal:
                raise item.error
            tokens = self._tokens(item) if item.error is None else self._counting[:0]
            if barren := 0 if len(tokens) else barren + 1:
                self.check_progress(barren, self.name)
            if item.error is not None:
                continue
            done = done or item.done
            while done < len(tokens):
                if done:
                    starts += [*[0] * (len(parts) - len(starts)), done]
                parts.append(tokens[done : done + room])
                documents.append(item.origin)
                done, room = done + len(parts[-1]), room - len(parts[-1])
                if room == 0:
                    is_last = done == len(tokens)
                    after = (
                        self.point(0, item.point) if is_last else self.within(item, done, before)
                    )
                    sequence = self._sequence(
                        parts, item, _native.derive_key(item.key, done), after
                    )
                    sequence.origin = (self._length, tuple(starts), *documents)
                    yield sequence
                    parts, starts, documents, room = [], [], [], self._length
            before, done = item.point, 0
        if parts and item is not None and self._pad is not None:
            sequence = self._sequence(parts, item, item.key, self.point(0, item.point))
            documents += [item.origin] * (item.origin != documents[-1])  # it gives the key
            sequence.origin = (self._length, tuple(starts), *documents)
            yield sequence

    def _tokens(self, item: Item) -> memoryview:
        tokens = item.value
        if type(tokens) is not np.ndarray or tokens.dtype is not _IDS or tokens.strides != (8,):
            tokens = np.asarray(tokens)
            if tokens.ndim != 1 or (tokens.size and tokens.dtype.kind not in "iu"):
                message = f"pack needs a sequence of token ids, not {type(item.value).__name__}"
                if isinstance(item.value, dict):
                    message += f": map each sample to one of its fields, {list(item.value)}"
                raise self.blame(TypeError(message), item, item.value)
            tokens = np.ascontiguousarray(tokens, _IDS)
        # A copy, since a source may fill the same array again before the batch is joined.
        return memoryview(b"".join((tokens.data, self._separator))).cast("q")

    def _sequence(self, parts: list[memoryview], last: Item, key: int, after: ResumePoint) -> Item:
        value = (
            Deferred(self._join, parts) if self.node.feeds_collate else self._join([parts], False)
        )
        item = Item(value, key, last.index, after)
        item.piece = (*last.piece, after.state)
        return item

    def _join(self, sequences: list[list[memoryview]], is_batch: bool = True) -> dict[str, Any]:
        """Bytes are joined, because NumPy would hand the GIL to another thread at every copy."""
        columns: dict[str, list[Any]] = {"tokens": [], "positions": [], "documents": []}
        (tokens, positions, documents), counting = columns.values(), self._counting
        for parts in sequences:
            tokens += parts
            padding = self._length
            for number, size in enumerate(map(len, parts)):
                positions.append(counting[:size])
                documents.append(_INT64(number) * size)
                padding -= size
            if padding:
                for column, filler in zip(columns.values(), (self._pad, 0, -1), strict=True):
                    column.append(_INT64(filler) * padding)
        shape = (len(sequences), self._length) if is_batch else self._length
        return {name: np.ndarray(shape, _IDS, bytearray().join(c)) for name, c in columns.items()}
