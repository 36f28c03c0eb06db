"""Reads single values of a column by their offsets, where pyarrow would read whole pages."""

import bisect
import itertools
import threading
from typing import Any, NamedTuple

import numpy as np

from feedline.arrays.dtypes import Array
from feedline.sources.parquet.bodies import Body, Rereading, Snappy, Stored, Whole
from feedline.sources.parquet.byte_arrays import LENGTH, ByteArrays
from feedline.sources.parquet.records import (
    Chunk,
    Codec,
    CutShortError,
    DamagedError,
    Encoding,
    PageHeader,
    PageKind,
    read_page_header,
    read_page_index,
    read_varint,
)
from feedline.sources.read_ahead import Admit

_DATA_PAGES = (PageKind.DATA, PageKind.DATA_V2)
_LONGEST_HEADER = 16 << 20


class _Page(NamedTuple):
    values: ByteArrays
    numbers: Array | None  # each row's value, or -1 for a null. None if row n has value n


class Cells:
    """One column chunk. Its pages are found by its index, or else by their headers."""

    def __init__(self, file: Rereading, chunk: Chunk, most_defined: int) -> None:
        self._file, self._chunk, self._most_defined = file, chunk, most_defined
        pages = read_page_index(file.file.read(*chunk.index_span)) if chunk.index_span else []
        self._is_indexed = bool(pages)
        self._offsets, self._first_rows = map(list, zip(*pages or [[chunk.start, 0]], strict=True))
        if self._first_rows[0] or self._first_rows != sorted(self._first_rows):
            raise DamagedError("a page index is damaged")
        self._headers: dict[int, PageHeader] = {}
        self._pages: dict[int, _Page] = {}
        self._dictionary: ByteArrays | None = None
        self._lock, self._page_locks = threading.Lock(), dict[int, threading.Lock]()

    def read(self, rows: list[int], admit: Admit) -> dict[int, bytes | None]:
        """The rows are in order. Those for which there is no room are left out."""
        cells: dict[int, bytes | None] = {}
        for at, group in itertools.groupby(rows, self._page_of):
            cells |= self._read_page(at, list(group), admit)
        return cells

    def _read_page(self, at: int, rows: list[int], admit: Admit) -> dict[int, bytes | None]:
        values, numbers = self._page(at)
        inside = [row - self._first_rows[at] for row in rows]
        wanted = inside if numbers is None else numbers[inside].tolist()
        row_of = dict(zip(wanted, rows, strict=True))
        found: dict[int, bytes | None] = {-1: None}
        distinct = enumerate(sorted(row_of.keys() - {-1}))
        for _, pairs in itertools.groupby(distinct, lambda pair: pair[1] - pair[0]):
            run = [number for _, number in pairs]
            read = values.read(run[0], run[-1] + 1, lambda n, size: admit(row_of[n], size))
            found.update(zip(run, read, strict=False))
        return {row: found[n] for row, n in zip(rows, wanted, strict=True) if n in found}

    def _page_of(self, row: int) -> int:
        while not self._is_indexed and row >= self._first_rows[-1]:
            with self._lock:
                if row >= self._first_rows[-1]:
                    header = self._header(self._offsets[-1])
                    count = header.values * (header.kind in _DATA_PAGES)
                    self._offsets.append(header.start + header.stored_size)
                    self._first_rows.append(self._first_rows[-1] + count)
        return bisect.bisect_right(self._first_rows, row) - 1

    def _header(self, offset: int) -> PageHeader:
        count, end = 1024, self._chunk.span[1]
        while offset not in self._headers:
            try:
                header = read_page_header(self._file.read(offset, min(offset + count, end)), offset)
            except CutShortError:
                if (count := count * 16) > _LONGEST_HEADER:
                    raise
                continue
            if offset < self._chunk.start or header.start + header.stored_size > end:
                raise DamagedError("a page lies outside its column")
            self._headers[offset] = header
        return self._headers[offset]

    def _body(self, header: PageHeader) -> Body:
        start, codec = header.start + header.level_size, Codec(self._chunk.codec)
        stored, size = header.stored_size - header.level_size, header.plain_size - header.level_size
        if codec is not Codec.NONE and header.is_compressed and stored:
            if codec is Codec.SNAPPY:
                return Snappy(self._file, start, stored, size)
            return Whole(self._file.file, start, stored, size, codec.name)
        if size != stored:
            raise DamagedError("a page's size differs from its header's")
        return Stored(self._file, start, stored)

    def _page(self, at: int) -> _Page:
        if at not in self._pages:
            with self._page_locks.setdefault(at, threading.Lock()):
                if at not in self._pages:
                    self._pages[at] = self._open_page(at)
        return self._pages[at]

    def _open_page(self, at: int) -> _Page:
        header = self._header(self._offsets[at])
        end = self._first_rows[at + 1] if at + 1 < len(self._first_rows) else self._chunk.values
        rows = end - self._first_rows[at]
        if header.kind not in _DATA_PAGES or header.values != rows or end > self._chunk.values:
            raise DamagedError("a page has another number of rows than its column says")
        body, start, present = self._body(header), 0, np.ones(rows, bool)
        if self._most_defined:
            if header.kind == PageKind.DATA_V2:
                levels = self._file.read(header.start, header.start + header.level_size)
            elif header.level_encoding == Encoding.RLE:
                start = LENGTH + int.from_bytes(body.read(0, LENGTH), "little")
                levels = body.read(LENGTH, start)
            else:
                raise DamagedError("a page's levels have an encoding that is not supported")
            present = _hybrid(levels, self._most_defined.bit_length(), rows) == self._most_defined
        if (count := int(np.count_nonzero(present))) == 0 or header.encoding == Encoding.PLAIN:
            values, chosen = ByteArrays(body, start, count), np.arange(count)
            if count == rows:
                return _Page(values, None)
        elif header.encoding in (Encoding.PLAIN_DICTIONARY, Encoding.RLE_DICTIONARY):
            values, data = self._open_dictionary(), body.read(start, body.size)
            chosen = _hybrid(data[1:], sum(data[:1]), count)
        else:
            raise DamagedError("a page has an encoding that its column does not list")
        numbers = np.full(rows, -1, np.int64)
        numbers[present] = chosen
        return _Page(values, numbers)

    def _open_dictionary(self) -> ByteArrays:
        with self._lock:
            if self._dictionary is None:
                if (header := self._header(self._chunk.start)).kind != PageKind.DICTIONARY:
                    raise DamagedError("a column lacks its dictionary")
                self._dictionary = ByteArrays(self._body(header), 0, header.values)
            return self._dictionary


def _hybrid(data: Any, width: int, count: int) -> Array:
    """Decode `count` numbers of `width` bits, from Parquet's mixture of runs and packed bits."""
    if width > 32:
        raise DamagedError("a page's dictionary indices are damaged")
    numbers, done, at = np.empty(count, np.int64), 0, 0
    while done < count:
        head, at = read_varint(data, at)
        length = min((head >> 1) * (8 if head & 1 else 1), count - done)
        size = -(-width * (length if head & 1 else 1) // 8)
        if len(part := data[at : at + size]) < size:
            raise DamagedError("a page's levels or indices are cut short")
        if head & 1:
            bits = np.unpackbits(np.frombuffer(part, np.uint8), bitorder="little")
            numbers[done : done + length] = bits[: length * width].reshape(length, width) @ (
                1 << np.arange(width)
            )
        else:
            numbers[done : done + length] = int.from_bytes(part, "little")
        done, at = done + length, at + size
    return numbers
