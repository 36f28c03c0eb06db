"""Finds the rows of units and of totals that a spreadsheet puts among the samples."""

import itertools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from feedline.sources.manifest.cells import CLEAR, MOST_COLUMNS, is_missing, is_number, profiles
from feedline.sources.manifest.columns import Columns

_LAST_ROWS = 8
_UNIT = re.compile(
    r"(?i)|-+|[\u2013\u2014%]|:?-+:?|\(.{1,20}\)|\[.{1,20}\]|# .*|n/a|units?:?"
    r"|str|string|text|int|integer|float|number|name|path|file"
)
_MEASURE = re.compile(
    r"(?i)\(.{1,20}\)|\[.{1,20}\]|%|[kmc]?[gms]|secs?|seconds|min|k?hz|px|pixels|fps|frames"
    r"|[kmg]b|bytes|db|years|count"
)
_TOTAL = re.compile(
    r"(?i)(?:grand |sub-?)?(?:totals?|totale|totaal|sum|summe|somme|suma|gesamt|gesamtsumme|all"
    r"|average|avg|mean|count|итого|всего|合计|总计|合計|総計|합계)"
    r"(?: \w{1,20})? ?(?::.{0,30}|\(.{1,30}\))?"
)


class Summary(NamedTuple):
    row: int
    column: int  # the one that gives it away
    kind: str


def find_summaries(table: Columns, top: list[list[str]], has_header: bool) -> Iterator[Summary]:
    """Look among `top`, which are the table's first rows, and among its last."""
    if has_header and len(top) > 1 and _are_units(top[0], top[1:]):
        column = next(at for at, cell in enumerate(top[0]) if cell)
        yield Summary(0, column, "units or a second header")
    worded = [row for row, cells in enumerate(top) if _has_word(cells)]
    for row in sorted({*range(len(table))[-_LAST_ROWS:], *worded[:_LAST_ROWS]}):
        others = top[:row] if row else top[1:]
        if others and (sign := _sign_of_totals(table, row, others)) is not None:
            yield Summary(row, sign, "totals")


def _has_word(cells: list[str]) -> bool:
    return any(map(_TOTAL.fullmatch, cells[:MOST_COLUMNS]))


def _ends_as_total(cell: str) -> bool:
    return cell[-1] in ":)" or _TOTAL.fullmatch(cell.split()[-1]) is not None


def _are_units(cells: list[str], below: list[list[str]]) -> bool:
    pairs = list(zip(cells, profiles(below, len(cells)), strict=False))
    if any(column.likeness(cell) and not is_missing(cell) for cell, column in pairs):
        return False
    if all(_UNIT.fullmatch(cell) for cell, _ in pairs):
        # No sample has such an id, path or number, but free text can be anything.
        return any(column.has_paths or column.has_ids for _, column in pairs) and any(
            cell.lower() not in ("", "n/a") for cell in cells
        )
    has_unit = any(
        _MEASURE.fullmatch(cell) or (len(below) > 2 and not is_missing(cell))
        for cell, column in pairs
        if column.has_numbers
    )
    has_value = any(
        not _UNIT.fullmatch(cell) and (column.has_sentences or not column.unlikeness(cell))
        for cell, column in pairs
        if not column.has_numbers
    )
    return len(cells) > 1 and has_unit and not has_value


def _sign_of_totals(table: Columns, row: int, others: list[list[str]]) -> int | None:
    """It takes two of three signs: a word such as "Total", an odd cell, and a column's sum."""
    cells = table.row(row)
    plain = [other for other in others if not _has_word(other)] or others
    columns = profiles(plain, len(cells))
    texts = [at for at, cell in enumerate(cells[: len(columns)]) if not is_number(cell)]
    words = [
        at
        for at in texts
        # Among paths "Total images" is no sample, but among reviews "total waste" is.
        if _TOTAL.fullmatch(cells[at])
        and (columns[at].has_words or columns[at].has_paths or _ends_as_total(cells[at]))
    ]
    unlike = [at for at in texts if columns[at].unlikeness(cells[at])]
    empty = [at for at in texts if not cells[at] and all(other[at] for other in plain)]
    values = [at for at in texts if cells[at] and at not in words + unlike]
    if any(columns[at].likeness(cells[at]) >= CLEAR or columns[at].has_paths for at in values):
        return None
    if words:
        column = columns[sign := words[0]]
        is_kept_apart = column.has_paths or column.has_numbers
        if not is_kept_apart and any(other[sign] == cells[sign] for other in others):
            return None  # a label
        if is_kept_apart or (column.has_ids and sign in unlike):
            return sign
        if empty and len(plain) > 2 and row >= len(table) - _LAST_ROWS and len(values) == 0:
            return sign
    elif unlike + empty and not values and len(plain) > 2:
        sign = min(unlike + empty)
    else:
        return None
    numbers = (at for at, cell in enumerate(cells) if is_number(cell))
    return sign if any(_is_sum(table, row, at) for at in numbers) else None


def _is_sum(table: Columns, row: int, column: int) -> bool:
    """Whether a cell is the sum of those above it, or in the first row of those below."""
    total = table.row(row)[column]
    cells = itertools.islice(table.columns[column], *((row,) if row else (1, None)))
    terms = filter(None, map(_value, cells))
    first = list(itertools.islice(terms, 2))
    decimals = len(re.split(r"[.,]", total)[-1]) if re.search(r"[.,]", total) else 9
    return len(first) == 2 and math.isclose(
        sum(terms, sum(first)), _value(total), abs_tol=0.51 * 10.0**-decimals
    )


def _value(cell: str) -> float:
    try:
        return float(re.sub(r",(?=\d{3}\b)", "", cell).replace(",", ".") if "," in cell else cell)
    except ValueError:
        return 0.0
