"""Parses a block of lines with pyarrow, where that surely gives what `split_rows` would.

pyarrow is several times as fast, but it forgives stray quotes, wants rows of one length and does
not count lines. Any block that is not plainly regular is declined, so it never reports an error.
"""

import codecs
import functools
from typing import Any, NamedTuple

import numpy as np
import pyarrow
import pyarrow.compute
import pyarrow.csv

from feedline.arrays.dtypes import Array
from feedline.sources.manifest.blocks import LONGEST_CELL
from feedline.sources.manifest.columns import END, Chunk
from feedline.sources.manifest.dialect import OFTEN_UNQUOTED, SPACE, Dialect

_QUOTE, _LF, _CR = b'"\n\r'
_WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))


class Parsed(NamedTuple):
    chunks: list[Chunk]  # none if no row is kept
    size: int  # the bytes, and then the lines, that they took
    lines: int


def parse(
    block: bytes, dialect: Dialect, width: int, length: int, headers: list[list[str]]
) -> Parsed | None:
    """Keep `width` of each row's `length` cells, and leave out blank rows and `headers`."""
    delimiter = dialect.delimiter
    if not delimiter.isascii() or delimiter in '"\r\n' or len(block) > LONGEST_CELL:
        return None
    if block.startswith(codecs.BOM_UTF8) or b"\0" in block or b"\x1a" in block:
        return None
    data = np.frombuffer(block, np.uint8)
    has_quotes = dialect.has_quotes and b'"' in block
    if has_quotes:
        data = data[: _whole_rows_size(block, data, ord(delimiter))]
    if not (cells := _read(data, delimiter, length, has_quotes)):
        return None
    if has_quotes and _may_be_misquoted(cells, delimiter):
        return None
    is_list = delimiter == SPACE
    if is_list and not (length == width == dialect.width and _is_plain_list(data, cells)):
        return None
    cells = [_stripped(column) for column in cells]
    if any(_lengths(column).any() for column in cells[width:]):
        return None
    cells = _without_blanks_and_headers(cells[:width], headers)
    if has_quotes and b"\r" in block:
        cells = [_with_plain_line_ends(column) for column in cells]
    lines = _count_lines(data, b"\r" in block)
    return Parsed([_chunk(column) for column in cells if len(column)], len(data), lines)


def _whole_rows_size(block: bytes, data: Array, delimiter: int) -> int:
    """Return where the last whole row ends, or 0 if text follows a closing quote."""
    quotes = np.flatnonzero(data == _QUOTE)
    # A run of quotes counts as one if its length is odd, and as none if it is even.
    bounds = np.flatnonzero(np.diff(quotes, prepend=-2, append=len(data) + 1) > 1)
    starts, lengths = quotes[bounds[:-1]], np.diff(bounds)
    is_odd = lengths & 1 == 1
    ends_cell = np.zeros(256, bool)
    ends_cell[[delimiter, _LF, _CR]] = True
    may_open = ends_cell[data[starts - 1]] | (starts == 0)
    # Within a cell, one closes it or is text. At the start of cells they open and close in turn.
    turns = np.cumsum(is_odd)
    is_open = (turns - np.maximum.accumulate(turns * (is_odd & ~may_open))) & 1 == 1
    was_open = np.concatenate([[False], is_open[:-1]])
    after = (starts + lengths)[(was_open | may_open) & ~is_open]
    if not ends_cell[data[after[after < len(data)]]].all():
        return 0
    size = len(data)
    while (count := int(np.searchsorted(starts, size))) and is_open[count - 1]:
        size = block.rfind(b"\n", 0, starts[count - 1]) + 1
    return size


def _read(data: Array, delimiter: str, length: int, has_quotes: bool) -> list[Any]:
    """Return the columns, or none if the rows are not all of this length and UTF-8."""
    names = list(map(str, range(length)))
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(pyarrow.py_buffer(data)),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, quote_char=has_quotes and '"', newlines_in_values=has_quotes
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.string())),
        )
    except pyarrow.ArrowInvalid:
        return []
    columns = table.columns if table.num_rows else []
    return [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in columns]


def _may_be_misquoted(cells: list[Any], delimiter: str) -> bool:
    if delimiter in OFTEN_UNQUOTED and all(
        any(_holds(column, marks) for column in cells) for marks in ("\r\n", delimiter)
    ):
        return True  # a stray quote may have taken in whole rows
    for column in cells:
        is_indented = _edges(column)[0] == ord(" ")  # pyarrow sees no opening quote after a space
        if is_indented.any() and (_edges(_stripped(column))[0][is_indented] == _QUOTE).any():
            return True
    return False


def _offsets(column: Any) -> Array:
    return np.frombuffer(column.buffers()[1], np.int32, len(column) + 1, 4 * column.offset)


def _lengths(column: Any) -> Array:
    return np.diff(_offsets(column))


def _content(column: Any) -> Array:
    return np.frombuffer(column.buffers()[2] or b"x", np.uint8)


def _edges(column: Any) -> tuple[Array, Array]:
    """Return each cell's first and last byte. An empty cell gets a neighbour's."""
    offsets, content = _offsets(column), _content(column)
    return content.take(offsets[:-1], mode="clip"), content.take(offsets[1:] - 1, mode="clip")


def _holds(column: Any, characters: str) -> bool:
    content = _content(column)[: _offsets(column)[-1]]
    return any((content == ord(character)).any() for character in characters)


def _stripped(column: Any) -> Any:
    if all(edge.min() > ord(" ") and edge.max() < 0x80 for edge in _edges(column)):
        return column
    return pyarrow.compute.utf8_trim(column, _WHITESPACE)


def _with_plain_line_ends(column: Any) -> Any:
    return (
        pyarrow.compute.replace_substring(column, "\r\n", "\n") if _holds(column, "\r") else column
    )


def _is_plain_list(data: Array, cells: list[Any]) -> bool:
    """Whether single spaces, and no other kind, part each line's words, and a number is last."""
    return (
        data.max() < 0x80
        and not ((data < ord(" ")) & (data != _LF) & (data != _CR)).any()
        and all(_lengths(column).all() for column in cells)
        and pyarrow.compute.all(pyarrow.compute.ascii_is_decimal(cells[-1])).as_py()
    )


def _without_blanks_and_headers(cells: list[Any], headers: list[list[str]]) -> list[Any]:
    first_lengths = _lengths(cells[0])
    for unwanted in ([""] * len(cells), *headers):
        if (first_lengths == len(unwanted[0].encode())).any():
            differs = map(pyarrow.compute.not_equal, cells, map(_scalar, unwanted))
            keep = functools.reduce(pyarrow.compute.or_, differs)
            if keep.false_count:
                cells = [column.filter(keep) for column in cells]
    return cells


def _scalar(text: str | bytes) -> Any:
    """`pyarrow.scalar` would import pandas."""
    data = text.encode() if isinstance(text, str) else text
    buffers = [None, *map(pyarrow.py_buffer, (np.array([0, len(data)], np.int32), data))]
    kind = pyarrow.string() if isinstance(text, str) else pyarrow.binary()
    return pyarrow.Array.from_buffers(kind, 1, buffers)[0]


def _chunk(column: Any) -> Chunk:
    bounds = pyarrow.py_buffer(np.array([0, len(column)], np.int32))
    one_list = pyarrow.Array.from_buffers(
        pyarrow.list_(pyarrow.binary()), 1, [None, bounds], children=[column.view(pyarrow.binary())]
    )
    data = b"".join([pyarrow.compute.binary_join(one_list, _scalar(END))[0].as_buffer(), END])
    offsets = _offsets(column)
    return Chunk(data, offsets[1:] - offsets[0] + np.arange(len(column), dtype=np.int32))


def _count_lines(data: Array, has_returns: bool) -> int:
    count = np.count_nonzero(data == _LF)
    if has_returns:
        count += np.count_nonzero((data[:-1] == _CR) > (data[1:] == _LF)) + (data[-1] == _CR)
    return int(count)
