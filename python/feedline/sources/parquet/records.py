"""The records of parquet.thrift that are needed here, checked as they are read."""

import enum
from typing import Any, NamedTuple

from feedline import _native


class DamagedError(ValueError):
    pass


class CutShortError(DamagedError):
    pass


class Codec(enum.IntEnum):
    NONE, SNAPPY, GZIP, BROTLI, ZSTD = 0, 1, 2, 4, 6


class Encoding(enum.IntEnum):
    PLAIN, PLAIN_DICTIONARY, RLE, BIT_PACKED, RLE_DICTIONARY = 0, 2, 3, 4, 8


class PageKind(enum.IntEnum):
    DATA, DICTIONARY, DATA_V2 = 0, 2, 3


BYTE_ARRAY = 6  # the physical type of text and binary values


class Chunk(NamedTuple):
    """One column of one row group."""

    physical_type: int
    codec: int
    values: int
    plain_size: int
    stored_size: int
    data_start: int
    start: int  # of the dictionary, if there is one
    encodings: frozenset[int]
    index_span: tuple[int, int] | None

    @property
    def span(self) -> tuple[int, int]:
        return self.start, self.start + self.stored_size


class PageHeader(NamedTuple):
    kind: int
    plain_size: int
    stored_size: int
    start: int  # of the body in the file
    values: int = 0
    encoding: int = Encoding.PLAIN
    level_encoding: int = Encoding.RLE
    level_size: int = 0  # in version 2, levels come before what is compressed
    is_compressed: bool = True


def read_varint(data: Any, at: int) -> tuple[int, int]:
    """Return the number, and where it ends."""
    number = 0
    for shift, byte in enumerate(data[at : at + 5]):
        number |= (byte & 127) << 7 * shift
        if byte < 128:
            return number, at + shift + 1
    raise DamagedError("a page is cut short")


def read_groups(footer: bytes) -> tuple[list[int], list[int]]:
    """Return each row group's offset in the footer, and its count of rows."""
    places = _list(_struct(footer, 0, 1)[0], 4)
    return places, [_numbers(_struct(footer, place, 1)[0], 3)[0] for place in places]


def read_chunks(footer: bytes, place: int, columns: list[int], file_size: int) -> list[Chunk]:
    places = _list(_struct(footer, place, 1)[0], 1)
    if len(places) <= max(columns, default=-1):
        raise DamagedError("a row group lacks a column")
    return [_chunk(_struct(footer, places[column], 2)[0], file_size) for column in columns]


def _chunk(outer: dict[int, Any], file_size: int) -> Chunk:
    *numbers, data_start = _numbers(fields := outer.get(3), 1, 4, 5, 6, 7, 9)
    assert fields is not None
    starts = [each for each in (fields.get(11), data_start) if type(each) is int and each > 0]
    index_span = None
    if outer.keys() >= {4, 5}:
        offset, size = _numbers(outer, 4, 5)
        index_span = offset, offset + size
    rest = data_start, min(starts, default=0), frozenset(_list(fields, 2)), index_span
    chunk = Chunk._make([*numbers, *rest])
    if chunk.span[1] > file_size:
        raise DamagedError("a column lies past the end of the file")
    return chunk


def read_page_index(data: Any) -> list[list[int]]:
    """Return the offset and the first row of each page."""
    pages = _struct(data, 0, 2)[0].get(1)
    return [_numbers(page, 1, 3) for page in (pages if type(pages) is list else [None])]


def read_page_header(data: Any, offset: int) -> PageHeader:
    fields, size = _struct(data, 0, 2)
    kind, plain_size, stored_size = _numbers(fields, 1, 2, 3)
    own: list[Any] = []
    if kind == PageKind.DATA:
        own = _numbers(fields.get(5), 1, 2, 3)
    elif kind == PageKind.DICTIONARY:
        own = _numbers(fields.get(7), 1)
    elif kind == PageKind.DATA_V2:
        values, encoding, level_size, repeats = _numbers(fields.get(8), 1, 4, 5, 6)
        if repeats or level_size > min(plain_size, stored_size):
            raise DamagedError("a page's header is damaged")
        own = [values, encoding, Encoding.RLE, level_size, fields[8].get(7) is not False]
    return PageHeader(kind, plain_size, stored_size, offset + size, *own)


def _struct(data: Any, offset: int, depth: int) -> tuple[dict[int, Any], int]:
    try:
        return _native.thrift_struct(data, offset, depth)
    except (IndexError, ValueError) as error:
        raise (CutShortError if type(error) is IndexError else DamagedError)(str(error)) from None


def _numbers(fields: Any, *ids: int) -> list[int]:
    return _checked([fields.get(each) for each in ids] if type(fields) is dict else None)


def _list(fields: dict[int, Any], number: int) -> list[int]:
    return _checked(fields.get(number))


def _checked(numbers: Any) -> list[int]:
    if type(numbers) is not list or not all(type(n) is int and 0 <= n < 1 << 48 for n in numbers):
        raise DamagedError("a header is damaged")
    return numbers
