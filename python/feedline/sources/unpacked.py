"""Shuffles compressed files, which cannot be entered in the middle, a few at a time.

Saved states depend on the order, so it never changes.
"""

import bisect
from collections.abc import Callable, Sequence
from typing import Any

from feedline._native import derive_key, permute
from feedline.sources.order import ShuffledFiles
from feedline.storage.sharing import remove
from feedline.storage.threads import SingleFlight

WINDOW_BYTES = 1 << 30
_FEWEST_FILES = 4


def needs_windows(sizes: Sequence[int]) -> bool:
    return sum(sizes) > WINDOW_BYTES and len(sizes) > _FEWEST_FILES


def windowed_order(key: int, starts: Sequence[int], sizes: Sequence[int]) -> Callable[[int], int]:
    """Shuffle the files, cut them into windows, and shuffle all the samples of each.

    `starts` has each file's first index, then the count.
    """
    files = ShuffledFiles(derive_key(key, 0), starts)
    cuts, first, held = [0], 0, 0
    for end, number in enumerate(files.numbers, 1):
        held += sizes[number]
        if end == len(sizes) or (held >= WINDOW_BYTES and end - first >= _FEWEST_FILES):
            cuts.append(files.places[end])
            first, held = end, 0

    def index_at(position: int) -> int:
        window = bisect.bisect_right(cuts, position)
        start = cuts[window - 1]
        place = start + permute(derive_key(key, window), cuts[window] - start, position - start)
        return files.index_at(place)

    return index_at


class Unpacked[Content]:
    """Keeps the copies of two windows of files, since at a seam both are read."""

    def __init__(self) -> None:
        self._kept: dict[Any, tuple[Content, Any]] = {}
        self._largest, self._making = 0, SingleFlight()

    def open(self, name: Any, make: Callable[[], tuple[Content, Any]]) -> Content:
        """`make` gives the content and its copy. Threads that want one file make it once."""
        entry = self._kept.get(name)
        return entry[0] if entry else self._making.run(name, self._add, name, make)

    def _add(self, name: Any, make: Callable[[], tuple[Content, Any]]) -> Content:
        content, copy = self._kept.get(name) or make()
        self._kept[name], self._largest = (content, copy), max(self._largest, copy.size)
        window = max(WINDOW_BYTES + self._largest, _FEWEST_FILES * self._largest)
        entries = list(self._kept.items())  # no lock, which a fork could inherit while it is held
        held = sum(each.size for _, (_, each) in entries)
        for oldest, (_, each) in entries:
            if held <= 2 * window:
                break
            self._kept.pop(oldest, None)
            remove(each.path)
            held -= each.size
        return content

    def __reduce__(self) -> tuple[Any, ...]:
        return Unpacked, ()
