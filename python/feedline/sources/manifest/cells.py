"""What a cell looks like, by itself and beside the others of its column."""

import functools
import re
from collections.abc import Callable, Iterable

from feedline.sources.folder import AUDIO_SUFFIXES, IMAGE_SUFFIXES, VIDEO_SUFFIXES, has_suffix
from feedline.storage.media import is_url

FILE_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | AUDIO_SUFFIXES | {"npy", "txt", "json"}

WEAK, CLEAR, STRONG, CERTAIN = 1, 2, 3, 9  # points of evidence
MOST_COLUMNS = 64  # that are looked at, of a wide table

_LOOKED_AT = 300  # characters of a cell
_NUMBER = re.compile(r"[-+]?(?:\d++(?:[.,\xa0\u202f]\d++)*+\.?|\.\d++)(?:[eE][-+]?\d++)?%?")
_OTHER_FILE_NAME = re.compile(r"\S+\.[A-Za-z][A-Za-z0-9]{0,6}")
_MISSING = re.compile(r"(?i)|-+|\?|#?n/?a|<na>|nan|null|none|unknown|-?inf(?:inity)?|\\n|#\S+[!?]")
_WORD = re.compile(r"[A-Z]?[a-z]+|[^\W\d_]+")
_COLUMN_NAME = re.compile(
    "(?:annotation|answer|audio|bbox|caption|category|class|classes|clip|code|col|column|comment"
    "|content|count|date|description|dir|directory|duration|end|feature|file|filename|filepath"
    "|fname|folder|frame|group|height|hypothesis|id|idx|image|img|index|input|key|label|lang"
    "|language|length|mask|name|note|num|number|output|path|premise|prompt|query|question"
    "|response|review|score|sentence|sentiment|size|source|speaker|species|split|src|start"
    "|summary|tag|target|text|tgt|time|timestamp|title|transcript|transcription|type|uid|uri"
    "|url|uuid|value|video|wav|weight|width|word)s?"
)


def is_file_name(cell: str) -> bool:
    """Whether it is a URL, or has the suffix of a sample."""
    return is_url(cell) or has_suffix(cell, FILE_SUFFIXES)


def is_path(cell: str) -> bool:
    start = cell[:_LOOKED_AT]
    if is_file_name(cell) or _OTHER_FILE_NAME.fullmatch(start):
        return True
    return re.search(r"\S[/\\]\S", start) is not None and not is_missing(cell)


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell[:_LOOKED_AT]) is not None


def has_digit(cell: str) -> bool:
    return re.search(r"\d", cell[:_LOOKED_AT]) is not None


def is_column_name(cell: str) -> bool:
    """Whether it is a usual name for a column, such as "label", "youtube_id" or "File Name"."""
    words = _WORD.findall(cell[:_LOOKED_AT])
    last = words if " " in cell else words[-1:]
    return bool(words) and all(_COLUMN_NAME.fullmatch(word.lower()) for word in last)


def _word_count(cell: str) -> int:
    return len(cell[:_LOOKED_AT].split())


def _stem(cell: str) -> str:
    return re.sub(r"\d+", "0", cell[:_LOOKED_AT])


def _shape(cell: str) -> str:
    return re.sub(r"[^\W\d_]+", "a", _stem(cell))


class Profile:
    """What some cells of one column have in common."""

    def __init__(self, cells: Iterable[str]) -> None:
        self._cells = [cell for cell in cells if not is_missing(cell)]
        self.has_numbers = self._mostly(is_number)
        self.has_paths = not self.has_numbers and self._mostly(is_path)
        self.has_sentences = self._mostly(lambda cell: _word_count(cell) > 2)
        self.has_words = self._mostly(lambda cell: _word_count(cell) == 1)
        # Hashes and random ids have only their length in common.
        lengths = set(map(len, self._cells))
        is_fixed = (
            len(lengths) == 1
            and min(lengths) >= 8
            and len(set(self._cells)) > 1
            and any(map(has_digit, self._cells))
        )
        self._id_length = min(lengths) if is_fixed and self.has_words else None
        self.has_ids = self.has_words and (is_fixed or self._mostly(has_digit))

    @functools.cached_property
    def _stems(self) -> set[str]:
        return set(map(_stem, self._cells))

    def _mostly(self, test: Callable[[str], bool]) -> bool:
        spare = len(self._cells) // 5
        for cell in self._cells:
            if (spare := spare - (not test(cell))) < 0:
                return False
        return bool(self._cells)

    def unlikeness(self, cell: str) -> int:
        """Give points if the column has one kind of value, and this cell another."""
        if is_missing(cell) or cell in self._cells:
            return 0
        if self.has_numbers:
            return CLEAR * (not is_number(cell))
        if self.has_paths:
            return CLEAR * (not is_path(cell))
        if self.has_ids:
            return WEAK * (not has_digit(cell) and len(cell) != self._id_length)
        return WEAK * (self.has_sentences and _word_count(cell) == 1)

    def likeness(self, cell: str) -> int:
        """Give points for a cell like the others: few if a column's name could look so too."""
        if is_missing(cell):
            return WEAK * (bool(cell) and self.has_numbers)
        if is_number(cell) and self.has_numbers:
            return WEAK if cell.isdecimal() else CLEAR
        if has_digit(cell) and _stem(cell) in self._stems:
            return STRONG
        if cell in self._cells:
            return CLEAR
        if self.has_paths and is_path(cell):
            if has_digit(cell):
                return STRONG
            # As "image/filename" is a name above "cats/1.jpg".
            is_other = self._mostly(lambda each: has_digit(each) or is_file_name(each))
            return WEAK if is_other else CLEAR
        return WEAK * (
            (has_digit(cell) and _shape(cell) in map(_shape, self._stems))
            or (is_number(cell) and not self.has_paths)
            or len(cell) == self._id_length
            or (_word_count(cell) > 2 and not self.has_words and not self.has_paths)
        )


def profiles(rows: list[list[str]], width: int) -> list[Profile]:
    return [
        Profile(row[at] for row in rows if at < len(row)) for at in range(min(width, MOST_COLUMNS))
    ]
