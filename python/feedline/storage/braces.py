"""Expands patterns such as `shard-{000..127}.{tar,json}`."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from feedline.storage.media import printable_name

_MOST_NAMES = 10_000_000
_BRACES = re.compile(r"\{(\d+\.\.\d+|[^{}]*,[^{}]*)\}")


class _Part(NamedTuple):
    choices: Sequence[str | int]
    size: int  # `len` overflows on a huge range
    width: int = 0  # to which zeros fill a number


def expand_braces(pattern: str) -> Iterator[str]:
    """Raise at once if there are too many names, and otherwise make each as it is asked for."""
    parts = [
        _between_braces(text) if at % 2 else _Part([text], 1)
        for at, text in enumerate(_BRACES.split(pattern))
    ]
    count = math.prod(part.size for part in parts)
    if count > _MOST_NAMES:
        name = printable_name(pattern)
        raise ValueError(f"{name} names more than {_MOST_NAMES} files, the limit for one pattern")
    return (_name_at(number, parts) for number in range(count))


def _between_braces(text: str) -> _Part:
    if "," in text:
        return _Part(text.split(","), text.count(",") + 1)
    ends = text.split("..")
    first, last = map(int, ends)
    step = 1 if last >= first else -1
    width = max(map(len, ends)) if re.search(r"\b0\d", text) else 0
    return _Part(range(first, last + step, step), abs(last - first) + 1, width)


def _name_at(number: int, parts: list[_Part]) -> str:
    """The last part changes fastest."""
    name = ""
    for choices, size, width in reversed(parts):
        number, at = divmod(number, size)
        name = str(choices[at]).zfill(width) + name
    return name
