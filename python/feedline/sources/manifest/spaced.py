"""Lists with spaces between their columns, whose paths and labels may hold spaces too."""

import re

from feedline.sources.manifest.cells import (
    FILE_SUFFIXES,
    has_digit,
    is_column_name,
    is_file_name,
    is_number,
    is_path,
)

_SUFFIX_THEN_SPACE = re.compile(rf"\.(?:{'|'.join(FILE_SUFFIXES)})(?=\s)", re.IGNORECASE)
_KEY = re.compile(r'([^\s,;|/"]+)(?: +[^\s,;|]|$)')


def split(line: str, width: int) -> list[str]:
    """Split a stripped line into `width` cells, if there is a sure way to."""
    words = line.split()
    if len(words) <= width and (width > 2 or words[-1].isdecimal()):
        return words
    if suffix := _SUFFIX_THEN_SPACE.search(line):
        rest = line[suffix.end() :].split(None, width - 2)
        if width > 2 and all(map(is_number, rest[-1].split())):
            rest[-1:] = rest[-1].split()  # too many numbers, rather than one text
        return [line[: suffix.end()], *rest]
    if width > 2:
        if all(map(is_number, words[1 - width :])):
            return line.rsplit(None, width - 1)
        return line.split(None, width - 1) if not is_number(words[-1]) else words
    if len(words) > 1 and words[-1].removeprefix("-").isdecimal():
        return line.rsplit(None, 1)
    return [line] if is_file_name(line) else words


def are_keyed(lines: list[str]) -> bool:
    """Whether each line is an id and then a space and anything, as in Kaldi's lists."""
    found = [_KEY.match(line) for line in lines]
    keys = [key[1] for key in found if key and "\t" not in key.string]
    return len(set(keys)) == len(lines) > 1 and all(map(has_digit, keys[1:]))


def count_columns(lines: list[str]) -> int:
    """Return 2, for a path and a label, unless a header or all the lines show more."""
    header, *rows = (line.split() for line in lines)
    is_header = not any(is_path(word) or is_number(word) for word in header)
    labels = [_after_path(line) for line in lines[is_header:]]
    if is_header and 2 < len(header) <= min(map(len, rows), default=0):
        # Or else it is a title.
        has_names = 2 * sum(map(is_column_name, header)) > len(header)
        if has_names or all(_fits_header(words, len(header) - 1) for words in labels):
            return len(header)
    count = min(map(len, labels), default=0)
    if count < 2:
        return 2
    if any(len(words) != count for words in labels):
        # The paths may have spaces. A list of classes for each has no fixed length.
        has_suffixes = _SUFFIX_THEN_SPACE.search(lines[-1])
        return 2 if has_suffixes else max(2, 1 + min(map(_numbers_at_end, labels)))
    columns = list(zip(*labels, strict=True))
    if _SUFFIX_THEN_SPACE.search(lines[-1]):
        is_table = any(all(is_number(w) or is_path(w) for w in column) for column in columns)
        return count + 1 if is_table else 2
    if len(labels) > 1 and all(is_path(line.split()[0]) for line in lines[is_header:]):
        goes_on = any("/" in word for words in labels for word in words)
        if not goes_on:
            return count + 1
    return max(2, 1 + min(map(_numbers_at_end, labels)))


def _fits_header(labels: list[str], named: int) -> bool:
    return len(labels) == named or (len(labels) > named and is_number(labels[0]))


def _after_path(line: str) -> list[str]:
    suffix = _SUFFIX_THEN_SPACE.search(line)
    return line[suffix.end() :].split() if suffix else line.split()[1:]


def _numbers_at_end(words: list[str]) -> int:
    return next((at for at, word in enumerate(reversed(words)) if not is_number(word)), len(words))
