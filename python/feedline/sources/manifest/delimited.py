"""Reads CSV, TSV and `path label` lists as people save them, or says why it cannot."""

import collections
import contextlib
import functools
import importlib.util
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from feedline.sources.manifest import spaced
from feedline.sources.manifest.blocks import LONGEST_CELL, Blocks, TableError
from feedline.sources.manifest.cells import Profile
from feedline.sources.manifest.columns import Chunk, Columns
from feedline.sources.manifest.dialect import (
    OFTEN_UNQUOTED,
    Dialect,
    LongCellError,
    QuoteError,
    Row,
    guess_dialect,
    quotes_every_row,
    split_rows,
)
from feedline.sources.manifest.header import NoHeaderError, find_layout, used_width
from feedline.sources.manifest.long_cells import refuse_long_cell, shortened_lines
from feedline.sources.manifest.spool import Spool
from feedline.sources.manifest.summaries import find_summaries
from feedline.storage.local import LocalFile

_SAMPLED_LINES = 200
_NUMBERED_ROWS = 8  # of the last, for errors
_CHUNK_ROWS = 1024  # more would keep the garbage collector busy
_ARROW_BYTES = 2 << 20  # a smaller file is read sooner than pyarrow is imported


class DelimitedRows:
    """The cells are copied out, so the file may change or go afterwards."""

    def __init__(
        self,
        file: LocalFile,
        encoding: str,
        columns: Sequence[str] | None,
        delimiter: str | None,
        types: Mapping[str, Callable[[Any], Any]],
    ) -> None:
        table = _read(file, encoding, columns, delimiter)
        names = [name or f"column{at}" for at, name in enumerate(table.layout.names, 1)]
        self.doubts = list(table.layout.doubts)
        if columns is None and table.may_be_keyed():
            self.doubts.append(
                "each line is read as one cell, though it starts with an id and a space; pass "
                "columns=['id', 'path'] to split it there, or one name to keep it"
            )
        for doubt, at in table.summaries():
            if types.get(names[at]) is not str:
                raise TableError(
                    f"{doubt}; remove it, or pass types={{{names[at]!r}: str}} if it is a sample"
                )
            self.doubts.append(f"{doubt}; it is read as a sample, as its column's type is str")
        self._cells, self.count = table.cells, len(table.cells)
        named = [
            (names[at], column)
            for at, column in enumerate(table.cells.columns)
            if table.layout.names[at] or not column.is_empty
        ]
        self.columns = [name for name, _ in named]
        if len(set(self.columns)) < len(named):
            raise TableError(f"two columns have one name in {self.columns}; pass columns=[...]")
        self._cells.columns = [column for _, column in named]
        self._integers = []
        for at, (name, column) in enumerate(named):
            if column.first_text is None and types.get(name, int) is int:
                self._integers.append(name)
            elif name not in types and column.first_text is not None and column.is_mostly_numbers():
                value = self._cells.row(column.first_text)[at]
                self.doubts.append(
                    f"column {name!r} is read as text, because row {column.first_text + 1} has "
                    f"{value[:80]!r}; pass types={{{name!r}: ...}} with a function that takes "
                    "every cell, such as float, or with str to keep the text"
                )

    @functools.cached_property
    def digest(self) -> str:
        return self._cells.digest()

    def get(self, index: int) -> dict[str, Any]:
        row: dict[str, Any] = dict(zip(self.columns, self._cells.row(index), strict=True))
        for name in self._integers:
            row[name] = int(row[name].partition(".")[0])
        return row


def _read(
    file: LocalFile, encoding: str, given: Sequence[str] | None, delimiter: str | None
) -> _Reader:
    check = functools.partial(_check_first_cells, file, encoding, given, delimiter)
    if not (lines := _sample(Blocks(file, encoding, check))):
        raise TableError("the file is empty")
    dialect, has_hint = _dialect_of(lines, given, delimiter)
    reader = functools.partial(_Reader, file, encoding, given, has_hint)
    errors: list[TableError] = []
    for has_quotes in _quotings(lines, dialect, reader, errors):
        try:
            table = reader(dialect._replace(has_quotes=has_quotes))
            table.read_rows()
        except TableError as error:
            errors.append(error)
        else:
            table.refuse_recurring_header()
            return table
    raise max(errors, key=lambda error: (isinstance(error, NoHeaderError), error.line))


def _sample(lines: Iterable[str]) -> list[str]:
    return list(itertools.islice(filter(str.strip, lines), _SAMPLED_LINES))


def _dialect_of(
    lines: list[str], given: Sequence[str] | None, delimiter: str | None
) -> tuple[Dialect, bool]:
    """Also return whether the first line only names the delimiter, for Excel."""
    if hint := re.fullmatch(r'"?sep=(.)"?', lines[0].rstrip("\r\n")):
        delimiter = delimiter or hint[1]
    return guess_dialect(lines[bool(hint) :] or lines, delimiter, given), bool(hint)


def _check_first_cells(
    file: LocalFile, encoding: str, given: Sequence[str] | None, delimiter: str | None
) -> None:
    """Refuse a cell among the sampled lines that is too long however its quotes are taken."""
    if file.size <= LONGEST_CELL or not (lines := _sample(shortened_lines(file, encoding))):
        return
    dialect, _ = _dialect_of(lines, given, delimiter)
    try:
        refuse_long_cell(file, encoding, dialect, _SAMPLED_LINES)
    except LongCellError:
        if dialect.delimiter not in OFTEN_UNQUOTED:
            raise
        refuse_long_cell(file, encoding, dialect._replace(has_quotes=False), _SAMPLED_LINES)


def _quotings(
    lines: list[str],
    dialect: Dialect,
    reader: Callable[[Dialect], _Reader],
    errors: list[TableError],
) -> Iterator[bool]:
    """Yield whether quotes wrap cells, for each attempt. `errors` are those of the earlier ones."""
    if dialect.delimiter not in OFTEN_UNQUOTED:
        yield dialect.has_quotes
    elif dialect.delimiter == "\t":
        yield True
        if isinstance(errors[-1], QuoteError):
            yield False
    elif quotes_every_row(lines):
        yield True
    else:
        is_transcript = _is_transcript(lines, dialect, reader)
        yield from (not is_transcript, is_transcript)


def _is_transcript(
    lines: list[str], dialect: Dialect, reader: Callable[[Dialect], _Reader]
) -> bool:
    """In such a list, as in LJSpeech's, even a whole sentence in quotes keeps them."""
    with contextlib.suppress(TableError):
        if reader(dialect).layout.header is not None:
            return False
    with contextlib.suppress(TableError):
        plain = reader(dialect._replace(has_quotes=False))
        titles = "".join(lines[: plain.layout.start])  # or the start of a cell of several lines
        return plain.layout.header is None and '"' not in titles and not plain.has_doubled_quotes()
    return False


class _Reader:
    """One attempt at a file."""

    def __init__(
        self,
        file: LocalFile,
        encoding: str,
        given: Sequence[str] | None,
        has_hint: bool,
        dialect: Dialect,
    ) -> None:
        self._file, self._encoding, self._dialect = file, encoding, dialect
        check = functools.partial(refuse_long_cell, file, encoding, dialect)
        self._blocks = Blocks(file, encoding, check)
        top = list(itertools.islice(self._rows(), has_hint, has_hint + _SAMPLED_LINES))
        self.layout = find_layout(top, given)
        self._width = len(self.layout.names)
        self._length = max(len(top[-1].cells), self._width)
        self._top = top[self.layout.start :]
        self._headers = self._repeated_headers()
        self._last: collections.deque[Row] = collections.deque(maxlen=_NUMBERED_ROWS)
        self.cells, self._spool = Columns(self._width), Spool()

    def has_doubled_quotes(self) -> bool:
        blocks = Blocks(self._file, self._encoding)
        while (block := blocks.peek()) and not (b'"' in block and b'""' in block):
            blocks.skip(len(block), 0)
        return bool(block)

    def may_be_keyed(self) -> bool:
        lines = [row.cells[0] for row in self._top]
        has_paths = all("/" in line.partition(" ")[2] for line in lines)
        return self._width == 1 and has_paths and spaced.are_keyed(lines)

    def _repeated_headers(self) -> list[list[str]]:
        """Files joined end to end repeat their header, and their byte-order mark."""
        header = self.layout.header
        if header is None:
            header = self.layout.names
        if not header or self.layout.unproven_line:
            return []
        if self._width == 1:  # in a list of words, the header's word is one like any other
            column = Profile(row.cells[0] for row in self._top if row.cells[:1] != header)
            if not column.unlikeness(header[0]):
                return []
        return [header, [f"\ufeff{header[0]}", *header[1:]]] if len(header) == self._width else []

    def _rows(self) -> Iterator[Row]:
        blocks = self._blocks
        for row in split_rows(blocks, self._dialect, blocks.line):
            blocks.row_bytes = 0
            yield row

    def read_rows(self) -> None:
        self._add(self._top)
        has_arrow = self._file.size > _ARROW_BYTES and importlib.util.find_spec("pyarrow")
        while block := self._blocks.peek_before_end():
            if not (has_arrow and self._add_with_arrow(block)):
                self._add_lines(len(block.splitlines()))
        self._add(list(self._rows()))  # an error about totals needs these rows' line numbers

    def _add_with_arrow(self, block: bytes) -> bool:
        from feedline.sources.manifest.arrow_csv import parse

        parsed = parse(block, self._dialect, self._width, self._length, self._headers)
        if parsed is not None:
            if parsed.chunks:
                self.cells.extend(parsed.chunks, self._spool)
            self._blocks.skip(parsed.size, parsed.lines)
        return parsed is not None

    def _add_lines(self, count: int) -> None:
        """Add rows until that many lines are read, and the row that the last is part of."""
        end, rows = self._blocks.line + count, []
        for row in self._rows():
            rows.append(row)
            if self._blocks.line >= end:
                break
            if len(rows) == _CHUNK_ROWS:
                self._add(rows)
                rows.clear()
        self._add(rows)

    def _add(self, rows: list[Row]) -> None:
        width, kept = self._width, []
        for line, cells in rows:
            if len(cells) != width:
                if len(cells) < width or any(cells[width:]):
                    raise TableError(
                        f"has {used_width(cells)} cells, but there are {width} columns "
                        f"({', '.join(self.layout.names)}): {str(cells)[:200]}; quote any cell "
                        "that holds the delimiter, and remove notes and totals",
                        line,
                    )
                cells = cells[:width]
            if cells not in self._headers:
                kept.append(cells)
        if kept:
            self.cells.extend(list(map(Chunk.of, zip(*kept, strict=True))), self._spool)
        self._last.extend(rows[-_NUMBERED_ROWS:])

    def refuse_recurring_header(self) -> None:
        """A rare label may first come again below the rows by which the header was judged."""
        if line := self.layout.unproven_line:
            for name, column in zip(self.layout.names, self.cells.columns, strict=True):
                if name and name in column:
                    raise NoHeaderError(name, self._width, line)

    def summaries(self) -> Iterator[tuple[str, int]]:
        """Describe each row of units or totals, and give the column that shows it to be one."""
        width = self._width
        top = [row.cells[:width] for row in self._top if row.cells[:width] not in self._headers]
        lines = {tuple(cells[:width]): line for line, cells in (*self._top, *self._last)}
        for row, column, kind in find_summaries(self.cells, top, self.layout.header is not None):
            cells = self.cells.row(row)
            place = f"line {lines[tuple(cells)]}" if tuple(cells) in lines else f"row {row + 1}"
            yield f"{place} looks like a row of {kind}: {str(cells)[:200]}", column
