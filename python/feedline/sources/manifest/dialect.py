"""How a file's lines divide into cells. Python's `csv` is the reference for that."""

import collections
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from feedline.sources.manifest import spaced
from feedline.sources.manifest.blocks import LONGEST_CELL, TableError
from feedline.sources.manifest.cells import is_file_name, is_number, is_path

SPACE = " "
# Writers of these often quote nothing, so that a quote can be part of the text.
OFTEN_UNQUOTED = ("\t", "|")
_DELIMITERS = ",\t;|"
_QUOTED_BETWEEN_BARS = re.compile(r'(?:^|\|) *+"[^"]*+(?:""[^"]*+)*+"(?:\||$)')
_ID_NAME = re.compile(r"(?i)(?:.*_)?(?:id|key|utt|uttid|utterance)")
_UNSPACED_DELIMITER = re.compile(r"[\t|]|[,;](?! )")


class QuoteError(TableError):
    pass


class LongCellError(QuoteError):
    """Like other faults of quoting, it may go away if quotes are taken as text."""

    def __init__(self, line: int, is_quoted: bool) -> None:
        cause = f"has a cell longer than the limit of {longest_cell():,} characters"
        super().__init__(cause + (", or a stray or unclosed quote" if is_quoted else ""), line)


class Dialect(NamedTuple):
    delimiter: str
    has_quotes: bool = True
    # Only a list between spaces needs these.
    width: int = 2
    is_keyed: bool = False


class Row(NamedTuple):
    line: int
    cells: list[str]


def longest_cell() -> int:
    """A program that has raised the limit of `csv` keeps its own."""
    return max(csv.field_size_limit(), LONGEST_CELL)


def split_rows(
    lines: Iterable[str], dialect: Dialect, line: int = 1, strict: bool = True
) -> Iterator[Row]:
    """Yield the rows that are not blank, with stripped cells. No line is read early."""
    delimiter = dialect.delimiter
    if delimiter == SPACE:
        for number, text in enumerate(map(str.strip, lines), line):
            if text and text != "\x1a":
                cells = (
                    [*text.split(None, 1), ""][:2]
                    if dialect.is_keyed
                    else spaced.split(text, dialect.width)
                )
                yield Row(number, cells)
        return
    csv.field_size_limit(longest_cell())
    quoting: Any = csv.QUOTE_MINIMAL if dialect.has_quotes else csv.QUOTE_NONE
    reader = csv.reader(
        lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=strict
    )
    number = line
    try:
        for row in reader:
            cells, following = list(map(str.strip, row)), line + reader.line_num
            if following > number + 1:
                if strict and _takes_in_rows(row, delimiter):
                    raise csv.Error("a quoted cell takes in whole rows")
                cells = [cell.replace("\r\n", "\n") for cell in cells]
            if any(cells) and cells != ["\x1a"]:  # the end-of-file mark of DOS
                yield Row(number, cells)
            number = following
    except csv.Error as error:
        if "field limit" in str(error):  # csv gives no code
            raise LongCellError(number, dialect.has_quotes) from None
        fix = "wrap the whole cell in quotes, and double those inside it"
        raise QuoteError(f"has a stray or unclosed quote: {error}; {fix}", number) from None


def _takes_in_rows(row: list[str], delimiter: str) -> bool:
    if delimiter == "\t":
        return any("\t" in cell for cell in row)
    for at, cell in enumerate(row if delimiter == "|" else ()):
        counts = [line.count("|") for line in re.split(r"[\r\n]", cell)]
        if len(row) > 1 and len(counts) > 1 and (counts[0], counts[-1]) == (len(row) - 1 - at, at):
            return True
    return False


def quotes_every_row(lines: list[str]) -> bool:
    """Whether a file with bars is from a writer that quotes all text, needed or not."""
    rows = [line.strip() for line in lines if "|" in line]
    return sum(_QUOTED_BETWEEN_BARS.search(row) is not None for row in rows) > 0.9 * len(rows)


def guess_dialect(lines: list[str], delimiter: str | None, names: Sequence[str] | None) -> Dialect:
    """`lines` are the first that are not blank, and `names` those that were given for columns."""
    width, stripped = len(names) if names else None, [line.strip() for line in lines]
    has_id = names and width == 2 and _ID_NAME.fullmatch(str(names[0]))
    if has_id and delimiter in (None, SPACE) and spaced.are_keyed(stripped):
        return Dialect(SPACE, False, is_keyed=True)
    delimiter = delimiter or _guess_delimiter(lines, width)
    if delimiter != SPACE:
        return Dialect(delimiter)
    return Dialect(SPACE, False, max(width or spaced.count_columns(stripped), 2))


def _guess_delimiter(lines: list[str], width: int | None) -> str:
    """Choose the one that splits the most lines into the same number of cells."""
    dialects = [Dialect(delimiter) for delimiter in _DELIMITERS + SPACE]
    dialects += [Dialect(delimiter, False) for delimiter in OFTEN_UNQUOTED]
    scores = {dialect: _score(lines, dialect, width) for dialect in dialects}
    best = max(dialects, key=scores.__getitem__)
    if scores[best][0]:
        return best.delimiter
    return SPACE if (width > 1 if width else _is_table_of_words(lines)) else ","


def _score(lines: list[str], dialect: Dialect, named: int | None) -> tuple[int, ...]:
    try:
        rows = [row.cells for row in split_rows(lines, dialect, strict=False)]
    except TableError:
        return (0,)
    widths = collections.Counter(len(cells) for cells in rows if len(cells) > 1)
    width, count = max(widths.items(), key=lambda pair: pair[::-1], default=(0, 0))
    if not count or 2 * count < min(len(rows), len(lines) - 2):
        return (0,)
    if not dialect.has_quotes and any(cells[0].count('"') % 2 for cells in rows if len(cells) > 1):
        return (0,)  # it is inside a cell that another delimiter's dialect quotes
    last = rows[-1]
    if dialect.delimiter == SPACE:
        is_list = _is_listed(last[0]) and not set(last[0]) & set(_DELIMITERS)
        entries = sum(len(cells) > 1 and _is_listed(cells[0]) for cells in rows)
        # The spaces in a title must not outvote a delimiter that follows each path.
        path, *rest = re.split(f"[{_DELIMITERS}]", lines[-1])
        is_delimited = bool(rest) and (is_file_name(path.strip('" ')) or "\t" in lines[-1])
        are_files = all(len(cells) > 1 and is_file_name(cells[0]) for cells in rows[1:])
        if is_list and are_files and not is_delimited:
            return (count, 2)  # it wins over commas in what follows the paths
        return ((entries if is_delimited else count) if is_list and entries else 0,)
    # When two split every line, the right one leaves whole values, and the other's marks in prose.
    clean = [cell for cell in last if not _UNSPACED_DELIMITER.search(cell)]
    return (
        count,
        width == named,
        any(map(is_file_name, clean)),
        any(map(is_number, clean)),
        len(clean) - len(last),
        width,
    )


def _is_listed(cell: str) -> bool:
    return is_file_name(cell) or "/" in cell


def _is_table_of_words(lines: list[str]) -> bool:
    """Such as `v0 100 3` on each line, which has no path to tell it from prose."""
    first, *rows = (line.split() for line in lines)
    return (
        bool(rows)
        and all(len(words) == len(first) > 1 and is_number(words[-1]) for words in rows)
        and (is_number(first[-1]) or all(is_number(w[-2]) or is_path(w[0]) for w in rows))
        and not any(set(words[0]) & set(_DELIMITERS) for words in rows)
    )
