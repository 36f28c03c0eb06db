"""The plain bytes of a page, read in parts. A page of images can be hundreds of megabytes."""

import bisect
import collections
import io
import os
import threading
from typing import IO, Any, Protocol

import pyarrow as pa

from feedline import _native
from feedline.sources.parquet.layout import page_charge
from feedline.sources.parquet.recent import recent
from feedline.sources.parquet.records import DamagedError, read_varint
from feedline.sources.spans import Cursor, RandomAccess
from feedline.storage.copies import Copy, content_name

TAIL_BYTES = 80 << 10
_FRAGMENT = 64 << 10
_LARGEST_IN_MEMORY = 1280 << 10
_STEP = 1 << 20
_MOST_EXPANSION = 22  # of Snappy: a copy of 64 bytes takes 3


class Body(Protocol):
    size: int
    is_remote: bool
    skips_freely: bool  # whether a far place can be read without fetching all that comes before it

    def read(self, start: int, end: int) -> Any: ...


class Rereading:
    """A file whose reads overlap a little. If it is remote, the ends of recent ones are kept."""

    def __init__(self, file: RandomAccess, tails: int) -> None:
        self.file, self.is_remote = file, file.is_remote
        self._tails: collections.deque[tuple[int, bytes]] = collections.deque(maxlen=tails)

    def read(self, start: int, end: int, keep: int = 1024) -> Any:
        if not self.is_remote:
            return self.file.read(start, end)
        known = b""
        for offset, tail in self._tails.copy():
            if offset <= start < offset + len(tail):
                known = max(known, tail[start - offset : end - offset], key=len)
        if len(known) >= end - start:
            return known
        data = known + self.file.read(start + len(known), end)
        self._tails.append((start + max(len(data) - keep, 0), data[-keep:]))
        return data


class Stored:
    skips_freely = True

    def __init__(self, file: Rereading, offset: int, size: int) -> None:
        self._file, self._offset, self.size = file, offset, size
        self.is_remote = file.is_remote

    def read(self, start: int, end: int) -> Any:
        return self._file.read(self._offset + start, self._offset + min(end, self.size))


class Snappy:
    """It learns where fragments begin as it is read, so go forward in steps of bounded size."""

    skips_freely = False

    def __init__(self, file: Rereading, offset: int, stored_size: int, size: int) -> None:
        self._file, self._end, self.size = file, offset + stored_size, size
        self.is_remote = file.is_remote
        stated, start = read_varint(file.read(offset, offset + min(stored_size, 5)), 0)
        if stated != size or size > _MOST_EXPANSION * stored_size:
            raise DamagedError("a page's size differs from its header's")
        self._ratio = stored_size / max(size, 1)
        self._inputs, self._outputs = [offset + start], [0]
        self._lock = threading.Lock()

    def read(self, start: int, end: int) -> bytes:
        if start > (end := min(end, self.size)):
            raise DamagedError("a page is cut short")
        data = self._read(start, end, enters=True)
        if data is None:  # not every compressor keeps fragments apart
            data = self._read(start, end, enters=False)
        if data is None:
            raise DamagedError("a page's compressed data is damaged")
        return data

    def _read(self, start: int, end: int, enters: bool) -> bytes | None:
        first = (bisect.bisect_right(self._outputs, start) - 1) * enters
        offset, base, packed = self._inputs[first], self._outputs[first], b""
        later = bisect.bisect_left(self._outputs, end)
        enough = self._inputs[later] if later < len(self._outputs) else self._end
        count = int((end - base) * min(self._ratio * 1.05, 1.002)) + 256
        while True:
            stop = min(offset + count, enough)
            packed += self._file.read(offset + len(packed), stop, TAIL_BYTES)
            if end > self._outputs[-1] + _FRAGMENT:
                self._learn(packed, offset, base)
            at = (bisect.bisect_right(self._outputs, start) - 1) * enters
            rest, skipped = memoryview(packed)[self._inputs[at] - offset :], self._outputs[at]
            data = _native.snappy_decompress(rest, start - skipped, end - skipped)
            if data is None or len(data) == end - start:
                return data
            if stop == enough:
                return None
            count += max(count // 2, _FRAGMENT // 8)

    def _learn(self, packed: bytes, offset: int, base: int) -> None:
        with self._lock:
            for used, made in _native.snappy_fragments(packed):
                if self._outputs[-1] < base + made < self.size:
                    self._inputs.append(offset + used)
                    self._outputs.append(base + made)


class Whole:
    """A page that cannot be entered. It is decompressed into memory or, if large, to a copy."""

    is_remote, skips_freely = False, True

    def __init__(
        self, file: RandomAccess, offset: int, stored_size: int, size: int, codec: str
    ) -> None:
        self._file, self._span, self.size = file, (offset, offset + stored_size), size
        self._codec = codec.lower()
        self._name = f"{content_name(file.location, file.version) or os.urandom(16).hex()} {offset}"

    def read(self, start: int, end: int) -> bytes:
        page = recent.get(self._name, self._unpack)
        return page[start:end] if isinstance(page, bytes) else page.read(start, end)

    def _unpack(self) -> tuple[bytes | Copy, int]:
        if self.size > _LARGEST_IN_MEMORY:
            return Copy(self._name, self._write), page_charge(self.size)
        self._write(page := io.BytesIO())
        return page.getvalue(), self.size

    def _write(self, into: IO[bytes]) -> None:
        plain = pa.CompressedInputStream(Cursor(self._file, *self._span, _STEP), self._codec)
        while into.tell() <= self.size and into.write(plain.read(_STEP)):
            pass
        if into.tell() != self.size:
            raise DamagedError("a page's size differs from its header's")
