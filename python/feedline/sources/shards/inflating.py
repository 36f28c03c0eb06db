"""Reads parts of gzipped shards, going on from where earlier reads stopped."""

import collections
import contextlib
import os
import threading
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from feedline.errors import DecodeError
from feedline.sources.shards.index import Shard
from feedline.sources.shards.spills import Spills
from feedline.storage.media import source_name
from feedline.storage.objects import Span

_MOST_BOOKMARKS = 96  # of about 60 kB each
_STEP = 64 << 10
_LARGEST_READ = 8 << 20
_GZIP = zlib.MAX_WBITS + 16


class _Bookmark(NamedTuple):
    packed_offset: int
    inflater: Any


class _Stream:
    def __init__(self, shard: Shard, position: int, mark: _Bookmark, goal: int) -> None:
        self._shard, self._position, self._goal = shard, position, goal
        self._offset, self._inflater = mark.packed_offset, mark.inflater.copy()
        self._input = memoryview(b"")

    def bookmark(self) -> _Bookmark:
        return _Bookmark(self._offset, self._inflater.copy())

    def skip_to(self, position: int) -> None:
        for _ in self.chunks_to(position):
            pass

    def chunks_to(self, position: int) -> Iterator[bytes]:
        while self._position < position:
            yield self._inflate(min(position - self._position, 1 << 20))

    def read_to(self, position: int) -> bytes:
        return b"".join(self.chunks_to(position))

    def _inflate(self, most: int) -> bytes:
        shard = self._shard
        if not self._input:
            likely = (self._goal - self._position) * shard.file.size // max(shard.data_bytes, 1)
            end = self._offset + min(likely + _STEP // 4, _LARGEST_READ)
            self._input = memoryview(shard.file.read(self._offset, end))
        step = self._input[:_STEP]
        if self._inflater.eof and step:  # gzip files may be joined end to end, with zeros between
            used, data = len(step) - len(bytes(step).lstrip(b"\0")), b""
            self._inflater = self._inflater if used == len(step) else zlib.decompressobj(_GZIP)
        else:
            data = b"" if self._inflater.eof else self._inflater.decompress(step, most)
            if not (step or data):
                raise zlib.error("it is truncated")
            left = self._inflater.unused_data or self._inflater.unconsumed_tail
            used = len(step) - len(left)
        self._input, self._offset = self._input[used:], self._offset + used
        self._position += len(data)
        return data


class Inflater:
    """Without a bookmark, a read inflates from byte 0. They hold no file open.

    A block of which only a part is wanted now, as when sources share the memory for reading ahead,
    is spilled to the temporary folder. That stops if the rest turns out to be for other ranks.
    """

    def __init__(self) -> None:
        self._process = os.getpid()
        self._marks: collections.OrderedDict[tuple[str, int], _Bookmark] = collections.OrderedDict()
        self._spills = Spills()
        self._turns: dict[str, threading.Lock] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Inflater, ()

    def read(self, shard: Shard, spans: list[Span], block: Span, is_part: bool) -> list[bytes]:
        """The `spans` lie in `block`, at whose ends bookmarks are left."""
        if self._process != os.getpid():
            vars(self).update(vars(Inflater()))
        # A block waits for the one before it, whose bookmark it needs.
        with self._turns.setdefault(shard.location, threading.Lock()):
            spills, name = self._spills, shard.location
            if (spill := spills.find(name, block)) is None and is_part:
                spills.pay |= (name, block[1]) in self._marks  # it has been inflated before
                spill = spills.add(name, block, self._chunks(shard, block)) if spills.pay else None
            if spill is not None:
                shard.file.read(0, 0)  # raises if it has changed
                return [spill.read(*span) for span in spans]
            found = []
            with self._through(shard, block) as stream:
                for start, end in spans:
                    stream.skip_to(start)
                    found.append(stream.read_to(end))
            return found

    @contextlib.contextmanager
    def _through(self, shard: Shard, block: Span) -> Iterator[_Stream]:
        stream = _Stream(shard, *self._nearest(shard, block[0]), block[1])
        try:
            self._mark(shard, stream, block[0])
            yield stream
            self._mark(shard, stream, block[1])
        except zlib.error as error:
            raise DecodeError(f"{source_name(shard.location)}: {error}") from None

    def _chunks(self, shard: Shard, block: Span) -> Iterator[bytes]:
        with self._through(shard, block) as stream:
            yield from stream.chunks_to(block[1])

    def _nearest(self, shard: Shard, position: int) -> tuple[int, _Bookmark]:
        with self._lock:
            usable = [at for name, at in self._marks if name == shard.location and at <= position]
            if not usable:
                return 0, _Bookmark(0, zlib.decompressobj(_GZIP))
            return max(usable), self._marks[shard.location, max(usable)]

    def _mark(self, shard: Shard, stream: _Stream, position: int) -> None:
        stream.skip_to(position)
        with self._lock:
            self._marks[shard.location, position] = stream.bookmark()
            self._marks.move_to_end((shard.location, position))
            if len(self._marks) > _MOST_BOOKMARKS:
                self._marks.popitem(last=False)
