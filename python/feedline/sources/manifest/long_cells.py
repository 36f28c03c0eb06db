"""Finds a cell that is past the limit, holding only a small piece of the file at a time.

`csv` has the same limit, but it holds the whole line, and the cell at four bytes a character.
"""

import codecs
import io
import re
from collections.abc import Iterator

from feedline.sources.manifest.dialect import SPACE, Dialect, LongCellError, longest_cell
from feedline.storage.local import LocalFile

_PIECE_BYTES = 1 << 20
_KEPT_OF_LINE = 8 << 10  # characters at either end
_IN_QUOTES = r'[^"]*+(?:""[^"]*+)*+'


def shortened_lines(file: LocalFile, encoding: str) -> Iterator[str]:
    """Yield the lines, without the middle of long ones."""
    line = ""
    for piece in _pieces(file, encoding):
        *ends, rest = piece.split("\n")
        for end in ends:
            yield _shortened(line + end) + "\n"
            line = ""
        line = _shortened(line + rest)
    yield line


def refuse_long_cell(
    file: LocalFile, encoding: str, dialect: Dialect, last_line: int | None = None
) -> None:
    """Look at the cells that start up to `last_line`. Other faults are left to the parser."""
    limit = longest_cell()
    if file.size <= limit or dialect.delimiter == SPACE:
        return
    ends = re.escape(dialect.delimiter) + r"\n"
    quote = '"' if dialect.has_quotes else "(?!)"
    cell = re.compile(
        rf' *+(?:{quote}(?P<quoted>{_IN_QUOTES})(?P<closing>"?)|(?P<plain>[^{ends}]*+))'
    )
    whole_cells = re.compile(rf'(?: *+(?:{quote}{_IN_QUOTES}"|(?!{quote})[^{ends}]*+)[{ends}])*+')
    # `opening` stands for what earlier pieces held of the last cell.
    opening, length, line, cell_line = "", 0, 1, 1
    for piece in _pieces(file, encoding):
        text = opening + piece
        found = _match(cell, text, 0)
        if (length := length + _length(found)) > limit:
            raise LongCellError(cell_line, is_quoted=found["quoted"] is not None)
        if found.end() < len(text):
            found = _match(cell, text, _match(whole_cells, text, 0).end())
            length, cell_line = _length(found), line + text.count("\n", 0, found.start())
            if found.end() < len(text) or (last_line is not None and cell_line > last_line):
                return
        line += piece.count("\n")
        if found["quoted"] is None:
            opening = found["plain"][:1]
            length -= len(opening)
        else:
            opening = '"' + found["closing"]


def _match(pattern: re.Pattern[str], text: str, at: int) -> re.Match[str]:
    found = pattern.match(text, at)
    assert found is not None  # both patterns match nothing too
    return found


def _length(cell: re.Match[str]) -> int:
    quoted = cell["quoted"]
    return len(cell["plain"]) if quoted is None else len(quoted) - quoted.count('"') // 2


def _shortened(line: str) -> str:
    if len(line) <= 2 * _KEPT_OF_LINE:
        return line
    return line[:_KEPT_OF_LINE] + line[-_KEPT_OF_LINE:]


def _pieces(file: LocalFile, encoding: str) -> Iterator[str]:
    """Yield the text with no byte-order mark, and with every line end as a line feed."""
    characters = codecs.getincrementaldecoder(encoding)(errors="replace")
    decoder = io.IncrementalNewlineDecoder(characters, translate=True)
    for start in range(0, file.size, _PIECE_BYTES):
        end = start + _PIECE_BYTES
        text = decoder.decode(file.read(start, end), end >= file.size)
        yield text if start else text.removeprefix("\ufeff")
