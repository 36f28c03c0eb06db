"""Reads many ranges of one file, in few reads and with little besides."""

import bisect
import itertools
from collections.abc import Iterable
from typing import Any

from feedline.storage.copies import local_file
from feedline.storage.local import LocalFile
from feedline.storage.media import is_url
from feedline.storage.objects import Span, Version
from feedline.storage.reading import Seekable, is_versioned, read_range
from feedline.storage.settings import disk_cache

LONGEST_GAP = 256 << 10
_GAP_SHARE = 8


def merged(spans: Iterable[Span], gap: int = 0) -> list[Span]:
    """Join spans that are `gap` bytes apart, or more if that is little beside their size."""
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start - result[-1][1] <= min(gap + (end - start) // _GAP_SHARE, LONGEST_GAP):
            result[-1] = result[-1][0], max(result[-1][1], end)
        else:
            result.append((start, end))
    return result


class Pieces:
    """Parts of a file that have been read."""

    def __init__(self, spans: list[Span], data: Iterable[Any]) -> None:
        self._starts = [start for start, _ in spans]
        self._data = [memoryview(each) for each in data]

    def get(self, start: int, end: int) -> memoryview | None:
        if (at := bisect.bisect_right(self._starts, start) - 1) < 0:
            return None
        view = self._data[at][start - self._starts[at] : end - self._starts[at]]
        return view if len(view) == end - start else None


class RandomAccess:
    """One version of a path or URL. With a disk cache, remote bytes are read in whole `unit`s, so
    that other ranges find them later.
    """

    def __init__(self, location: str, version: Version, unit: int = 0) -> None:
        self.location, self.version, self._unit = location, version, unit
        self._local = None if is_url(location) else local_file(location, version)
        self.size, self.is_remote = version.size, self._local is None

    def read(self, start: int, end: int) -> Any:
        if self._local is not None:
            return self._local.read(start, end)
        if not self._unit or disk_cache() is None or not is_versioned(self.location, self.version):
            return read_range(self.location, self.version, start, end)
        unit = self._unit
        return b"".join(
            read_range(self.location, self.version, at, at + unit)[max(start - at, 0) : end - at]
            for at in range(start - start % unit, min(end, self.size), unit)
        )


class Cursor(Seekable):
    """A file object for bytes [start, end). It reads `spans` now, and later `least` at a time."""

    def __init__(
        self,
        file: RandomAccess | LocalFile,
        start: int,
        end: int,
        least: int = 0,
        spans: Iterable[Span] = (),
    ) -> None:
        super().__init__(start, end)
        self._file, self._least = file, least
        self._pieces = Pieces(spans := list(spans), itertools.starmap(file.read, spans))

    def read(self, count: int = -1) -> Any:
        start = self._position
        end = self._end if count < 0 else min(start + count, self._end)
        if (data := self._pieces.get(start, end)) is None:
            span = start, min(max(end, start + self._least), self._end)
            data = memoryview(self._file.read(*span))
            if span[1] > end:
                self._pieces, data = Pieces([span], [data]), data[: end - start]
        self._position += len(data)
        return data
