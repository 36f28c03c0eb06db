"""`TarShards`."""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

from feedline import checks
from feedline.sources.digest import digest_of
from feedline.sources.files import InFiles, index_directory, open_all
from feedline.sources.order import shuffle_key
from feedline.sources.read_ahead import (
    NEAR_SAMPLES,
    Admit,
    Reader,
    admit_all,
    announce,
    claim,
    local_readers,
)
from feedline.sources.shards.index import Shard
from feedline.sources.shards.inflating import Inflater
from feedline.sources.shards.layouts import Scattered, Streamed
from feedline.sources.shards.members import read_members, size_of
from feedline.sources.unpacked import Unpacked, needs_windows, windowed_order
from feedline.storage.copies import PlainCopy, hold_folder
from feedline.storage.listing import Location, expand
from feedline.storage.media import source_name
from feedline.storage.remote import readers

_LONGEST_LOOKAHEAD = 1 << 16
_LOCAL_READ = 16  # scattered samples, so that a thread is not woken for each
# The index of a block is looked up in one piece, unless so few of its samples are wanted.
_SPARSE = 16


class TarShards(InFiles):
    """WebDataset shards, as dicts of "__key__" and a bytes-like value for each field.

    `urls` is a path or URL, a folder, a glob, a brace pattern, or a list of them. Images, videos,
    audio and .npy members are memoryviews, and other fields are bytes.

    `shuffle_by` is "block", which reads about 1 MB at a time, or "sample", a true shuffle with a
    read for each sample. Use that for shards that are sorted, say by class.

    Each shard is scanned once for an index. That is kept in `index_dir`: by default in the disk
    cache, or else in ~/.cache/feedline. Share that folder to spare other machines the scan.
    """

    def __init__(
        self,
        urls: Location | Iterable[Location],
        *,
        index_dir: Location | None = None,
        shuffle_by: str = "block",
    ) -> None:
        self.shuffle_by = checks.choice("shuffle_by", shuffle_by, ("block", "sample"))
        self.urls = expand(urls, (".tar", ".tar.gz", ".tgz"))
        shard_at = functools.partial(Shard, directory=index_directory(index_dir))
        self._shards = shards = open_all(self.urls, shard_at)
        self._starts = [0, *itertools.accumulate(shard.count for shard in shards)]
        self._sizes = [shard.data_bytes for shard in shards]
        self._is_gzipped = any(shard.is_gzipped for shard in shards)
        self._is_remote = any(shard.file.is_remote for shard in shards)
        self._layout = layout = (
            Streamed(self._starts, sum(self._sizes))
            if self._is_gzipped
            else Scattered(len(self), sum(self._sizes))
        )
        # A block is read in one piece if all of it is announced when its first sample is near.
        blocks = layout.lanes * layout.block_samples * (shuffle_by == "block")
        self.lookahead = min(blocks + 2 * NEAR_SAMPLES, _LONGEST_LOOKAHEAD, len(self))
        self._inflater, self._copies = Inflater(), Unpacked[PlainCopy]()
        if self._is_gzipped and shuffle_by == "sample":
            hold_folder()

    def __getitem__(self, index: int) -> dict[str, Any]:
        return claim(self, self._reader, checks.position(index, len(self)))

    def __repr__(self) -> str:
        return f"TarShards({len(self)} samples in {len(self.urls)} shards)"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_reader"}

    def read_ahead(self, index: int) -> None:
        shard = self._shards[self._find(index)[0]]
        is_scattered = self.shuffle_by == "sample" and not self._is_remote
        group = None if is_scattered else self._layout.block_of(index).start
        announce(self, self._reader, group, index, shard.data_bytes // shard.count)

    def order(self, seed: int, lap: int, shuffle: bool) -> Callable[[int], int]:
        if shuffle and self.shuffle_by == "block":
            return self._layout.shuffled(shuffle_key(seed, lap))
        if shuffle and self._is_gzipped and needs_windows(self._sizes):
            return windowed_order(shuffle_key(seed, lap), self._starts, self._sizes)
        return super().order(seed, lap, shuffle)

    def fingerprint(self) -> str:
        order = type(self._layout).__name__ + " by sample" * (self.shuffle_by == "sample")
        return digest_of([order, *(shard.digest for shard in self._shards)])

    def describe(self, index: int) -> str:
        number, inside = self._find(index)
        try:
            ((key, _),) = self._shards[number].samples(inside, inside + 1)
        except OSError, ValueError:
            key = f"sample {inside}"
        return f"{key} in {source_name(self._shards[number].location)}"

    @functools.cached_property
    def _reader(self) -> Reader:
        if self._is_remote and not self._is_gzipped:
            return Reader(self._read, readers)
        if self.shuffle_by == "sample":
            return Reader(self._read, local_readers, _LOCAL_READ)
        if self._is_gzipped:  # a block that went before its turn would inflate those before it
            return Reader(self._read, local_readers, stream_of=lambda index: self._find(index)[0])
        return Reader(self._read, local_readers)

    def _read(self, indices: list[int], admit: Admit) -> dict[int, Any]:
        samples: dict[int, Any] = {}
        for (number, block), group in itertools.groupby(indices, self._block_of):
            shard, start, wanted = self._shards[number], self._starts[number], list(group)
            unpacked = self._unpacked(shard)
            # Bookmarks are left at the ends of a block, where later reads will want them.
            is_whole = len(wanted) * _SPARSE >= len(block) and len(wanted) > 1
            is_whole |= unpacked is self._inflater and admit is not admit_all
            for run in [block] if is_whole else [range(each, each + 1) for each in wanted]:
                entries = shard.samples(run.start - start, run.stop - start)
                chosen = [
                    index - run.start
                    for index in (wanted if is_whole else run)
                    if admit(index, size_of(entries[index - run.start]))
                ]
                found = read_members(shard, entries, chosen, unpacked)
                samples.update(zip((run[at] for at in chosen), found, strict=True))
        return samples

    def _block_of(self, index: int) -> tuple[int, range]:
        """Return the shard's number, and the part of the block that lies in it."""
        number, block = self._find(index)[0], self._layout.block_of(index)
        first, end = self._starts[number : number + 2]
        return number, range(max(block.start, first), min(block.stop, end))

    def _unpacked(self, shard: Shard) -> Inflater | PlainCopy | None:
        if not shard.is_gzipped or self.shuffle_by == "block":
            return self._inflater if shard.is_gzipped else None

        def unpack() -> tuple[PlainCopy, PlainCopy]:
            return (copy := PlainCopy(shard.location, shard.version)), copy

        return self._copies.open(shard.location, unpack)
