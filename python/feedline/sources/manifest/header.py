"""Tells titles, the header and data apart in a table's first rows."""

import collections
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from feedline.sources.manifest.blocks import TableError
from feedline.sources.manifest.cells import (
    CERTAIN,
    CLEAR,
    STRONG,
    WEAK,
    Profile,
    is_column_name,
    is_file_name,
    is_path,
    profiles,
)
from feedline.sources.manifest.dialect import Row

_MOST_NOTES = 8
# Of the names for columns, those that are hardly ever a sample's value.
_USUAL_NAMES = {"caption", "category", "class", "id", "label", "labels", "name", "path", "text"}


class NoHeaderError(TableError):
    def __init__(self, value: str, width: int, line: int) -> None:
        super().__init__(
            f"has {value[:80]!r}, which may be data, not a header; name the {width} "
            f"column{'s' * (width > 1)} with columns=[...], as the header does if it is one",
            line,
        )


class Layout(NamedTuple):
    names: list[str]  # an unnamed column has ""
    start: int  # how many rows are above the data
    header: list[str] | None  # as the file has it
    doubts: Sequence[str] = ()
    unproven_line: int = 0  # the header's, if it is one only for want of evidence


class _Evidence(NamedTuple):
    """Points for each reading of a row, by cell, highest first, so that they compare as lists."""

    header: list[int]
    data: list[int]
    likest: str  # the cell that looks most like data

    @property
    def is_header(self) -> bool:
        return self.header > self.data

    @property
    def is_surely_header(self) -> bool:
        return self.header >= [STRONG] and not self.data

    @property
    def is_data(self) -> bool:
        return bool(self.data) and not self.header


def find_layout(rows: list[Row], given: Sequence[str] | None) -> Layout:
    if not rows:
        raise TableError("the file has no rows")
    top = _Top(rows, given is not None)
    layout = _guessed(top) if given is None else _named(top, list(given))
    counts = collections.Counter(filter(None, layout.names))
    if repeated := [name for name, count in counts.items() if count > 1]:
        line = rows[max(layout.start - 1, 0)].line
        raise TableError(f"the header on line {line} has two columns named {repeated[0]!r}")
    return layout


def used_width(cells: list[str]) -> int:
    return max(at for at, cell in enumerate(cells, 1) if cell)


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _are_names(cells: list[str]) -> bool:
    return all(map(is_column_name, filter(None, cells)))


def _weigh(cells: list[str], columns: list[Profile]) -> _Evidence:
    header, data = [], []
    for cell, column in zip(cells, columns, strict=False):
        likeness = CERTAIN if is_file_name(cell) else column.likeness(cell)
        is_name = is_column_name(cell) and likeness < CLEAR
        header.append(CLEAR * is_name + (0 if likeness else column.unlikeness(cell)))
        data.append(0 if is_name and not column.has_paths else likeness)
    likest = cells[data.index(max(data))] if any(data) else next(filter(None, cells))
    if _filled(cells) > 1 and any(header) and _are_names(cells):
        # "text" may well be both a column's name and one of its values.
        header, data = [*header, STRONG], [points for points in data if points > CLEAR]
    return _Evidence(_ranked(header), _ranked(data), likest)


def _ranked(points: list[int]) -> list[int]:
    return sorted(filter(None, points), reverse=True)


class _Top:
    """The first rows. `full` is the place of the first that fills as many cells as most do.

    Each sparse row above it is a title, a header with an unnamed column, or a sample with empty
    cells. `evidence` has an entry for each of those, and for the full row.
    """

    def __init__(self, rows: list[Row], is_named: bool) -> None:
        self.rows, self._is_named = rows, is_named
        counts = collections.Counter(_filled(row.cells) for row in rows)
        self.usual = max(counts, key=lambda count: (counts[count] * min(count, 2), count))
        self._most_are_partial = (
            self.usual == 1
            and all(len(row.cells) > 1 for row in rows[-2:])
            and any(used_width(row.cells) > 1 for row in rows)
        )
        self.full = next((at for at in range(len(rows)) if not self._is_sparse(at)), 0)
        first = rows[self.full].cells
        # Files joined end to end repeat their header.
        below = [row.cells for row in rows[self.full + 1 :] if row.cells != first]
        self.is_repeated = len(below) < len(rows) - self.full - 1
        evidence = _weigh(first, profiles(below, len(first)))
        self._columns = profiles(below if evidence.is_header else [first, *below], len(first))
        self.evidence = [*(_weigh(row.cells, self._columns) for row in rows[: self.full]), evidence]

    def _is_sparse(self, at: int) -> bool:
        cells = self.rows[at].cells
        if is_file_name(cells[0]) and " " not in cells[0]:
            return False
        if self._most_are_partial and used_width(cells) == 1:
            return True
        # pandas leaves its index column unnamed.
        return _filled(cells) + (not cells[0] and self.usual > 2) < self.usual

    def is_padded(self, at: int) -> bool:
        return len(self.rows[at].cells) >= used_width(self.rows[self.full].cells)

    def width(self, at: int) -> int:
        """Count a row's cells up to the last that it, or a row as long below it, uses."""
        length = len(self.rows[at].cells)
        return max(used_width(row.cells) for row in self.rows[at:] if len(row.cells) == length)

    def is_title(self, at: int) -> bool:
        """Whether a sparse row with no header below it is unlike a sample with empty cells."""
        cells, evidence, column = self.rows[at].cells, self.evidence[at], self._columns[0]
        if cells[0].startswith("# ") and used_width(cells) == 1:
            return True
        if not self.is_padded(at):
            suffixes = {row.cells[0].rpartition(".")[2] for row in (self.rows[at], self.rows[-1])}
            is_listed = is_file_name(cells[0]) and len(suffixes) == 1
            return evidence.data < [CLEAR] or (" " in cells[0] and not is_listed)
        if evidence.data >= [CLEAR] or used_width(cells) > 1:
            return False
        if self._stands_apart(at):
            return True
        if self._is_named and not (column.has_numbers or is_file_name(self.rows[-1].cells[0])):
            return False
        return column.unlikeness(cells[0]) >= (WEAK if " " in cells[0] else CLEAR)

    def _stands_apart(self, at: int) -> bool:
        """Whether a blank line follows a row, in a file that has none between its samples."""
        gaps = [
            following.line - row.line > 1 + sum(cell.count("\n") for cell in row.cells)
            for row, following in itertools.pairwise(self.rows[at:])
        ]
        return gaps[0] and not (len(gaps) > 1 and all(gaps))

    def has_only_names(self) -> bool:
        """Whether all that speaks for the full row as a header is that one cell could be a name."""
        cells = self.rows[self.full].cells
        is_unlike = any(map(Profile.unlikeness, self._columns, cells))
        is_usual = not _USUAL_NAMES.isdisjoint(map(str.lower, cells))
        has_one_sign = self.evidence[self.full].header == [CLEAR]
        return has_one_sign and not (is_unlike or is_usual or self.full)

    def first_sample(self) -> tuple[int, list[str]]:
        """Find where data starts if there is no header, and name a title that could be data."""
        start = next((at for at in range(self.full) if not self.is_title(at)), self.full)
        doubts = [
            f"line {line}, {cells[0][:80]!r}, is taken for a title; if it is a sample, fill it in"
            for at, (line, cells) in enumerate(self.rows[:start])
            if not cells[0].startswith("# ")
            and (
                not (" " in cells[0] and self._columns[0].unlikeness(cells[0]))
                or (self.is_padded(at) and not self._stands_apart(at))
            )
        ]
        return start, doubts[:1]

    def has_data_above(self, header: int) -> bool:
        return any(
            self.is_padded(at)
            and evidence.is_data
            and evidence.data >= [CLEAR]
            and len(evidence.data) == _filled(self.rows[at].cells)
            for at, evidence in enumerate(self.evidence[:header])
        )

    def sparse_header(self) -> int | None:
        """Find a header that leaves a column unnamed."""
        found = [
            at
            for at, (_, cells) in enumerate(self.rows[: self.full])
            if self.is_padded(at)
            and self.evidence[at].is_header
            and (used_width(cells) > 1 or _are_names(cells))
        ]
        best = max(reversed(found), key=lambda at: self.evidence[at].header, default=None)
        return None if best is None or self.has_data_above(best) else best

    def header_below_notes(self) -> int | None:
        """Find a header of usual names below notes that happen to fill every column."""
        for at, (_, cells) in enumerate(self.rows[self.full :][:_MOST_NOTES], self.full):
            if _filled(cells) >= self.usual and _are_names(cells):
                columns = profiles([row.cells for row in self.rows[at + 1 :]], len(cells))
                notes = [_weigh(row.cells, columns) for row in self.rows[self.full : at]]
                is_below_notes = (
                    notes
                    and all(note.header >= [CLEAR] and not note.data for note in notes)
                    and max(map(Profile.unlikeness, columns, cells)) >= CLEAR
                    and _weigh(cells, columns).is_surely_header
                )
                return at if is_below_notes else None
        return None


def _named(top: _Top, names: list[str]) -> Layout:
    """Leave out titles, and a header that has these names or leaves a column unnamed."""
    sparse = top.sparse_header()
    for at in reversed(range(top.full + 1)):
        cells = top.rows[at].cells
        same = [cell == name for cell, name in zip(cells, names, strict=False) if cell]
        is_header = all(same) and len(same) > (at not in (top.full, sparse))
        if is_header and not top.has_data_above(at):
            return Layout(names, at + 1, cells[: len(names)])
    if sparse is not None and not top.evidence[top.full].is_header:
        evidence = top.evidence[sparse]
        if sum(evidence.header) >= STRONG and not evidence.data:
            line, cells = top.rows[sparse]
            doubt = f"line {line}, {cells}, is taken for the header; if it is a sample, fill it in"
            return Layout(names, sparse + 1, cells[: len(names)], [doubt])
    start, doubts = top.first_sample()
    doubts += [
        f"line {line}, {cells}, looks like a header, but is read as a sample because "
        "columns= has other names; leave columns= out to use the header"
        for (line, cells), evidence in zip(top.rows[start:], top.evidence[start:], strict=False)
        if evidence.header >= [CLEAR] and not evidence.data
    ][:1]
    return Layout(names, start, None, doubts)


def _guessed(top: _Top) -> Layout:
    (line, first), evidence = top.rows[top.full], top.evidence[top.full]
    labels = first[1 : used_width(first)]
    has_file = any(map(is_file_name, first))
    is_listed = has_file or (bool(labels) and all(re.fullmatch(r"-?\d+", c) for c in labels))
    width = max(top.width(top.full), min(top.usual, 2))
    fits_list = width <= 2 and not first[0].isdecimal()
    is_list = fits_list and (
        (is_listed and (has_file or evidence.header < [CLEAR]))
        or (is_path(first[0]) and evidence.is_data)
    )
    list_names = ["path", "label"][:width]

    if (at := top.header_below_notes()) is not None:
        return _with_header(top, at)
    is_outweighed = is_listed or evidence.data or sum(evidence.header) <= CLEAR
    if is_outweighed and (at := top.sparse_header()) is not None:
        if is_list and is_listed:  # it names one column of the two
            return Layout(list_names, at + 1, top.rows[at].cells[:width])
        if top.evidence[at].header > evidence.header and top.evidence[at].header >= [CLEAR]:
            return _with_header(top, at)
    if _may_be_header(top) and not is_listed:
        layout = _with_header(top, top.full)
        if evidence.header >= [STRONG if evidence.data else CLEAR] and not top.has_only_names():
            return layout
        doubt = (
            f"line {line}, {first}, is taken for the header, though it could be a sample; "
            "pass columns=[...] to settle it, with the same names if it is the header"
        )
        return layout._replace(doubts=[doubt], unproven_line=0 if evidence.header else line)
    start, doubts = top.first_sample()
    if is_list and all(each.is_data for each in top.evidence[start : top.full]):
        return Layout(list_names, start, None, doubts)
    raise NoHeaderError(top.evidence[start].likest, width, top.rows[start].line)


def _may_be_header(top: _Top) -> bool:
    """Whether the full row is more like a header than data, or nothing speaks for either."""
    evidence, first = top.evidence[top.full], top.rows[top.full].cells
    if evidence.header or evidence.data:
        return evidence.is_header and not top.has_data_above(top.full)
    is_alone = len(top.rows) == top.full + 1
    if top.is_repeated or (is_alone and any("/" in cell for cell in first)):
        return False
    return all(top.is_title(at) and not _are_names(top.rows[at].cells) for at in range(top.full))


def _with_header(top: _Top, at: int) -> Layout:
    line, cells = top.rows[at]
    if (width := top.width(at)) == 1 and top.usual > 1:
        raise TableError("has one cell, and the rows below have more", line)
    return Layout(cells[:width], at + 1, cells[:width])
