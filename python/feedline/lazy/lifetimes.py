"""Gives real pixels to the images that a dataset keeps, as in a cache of thumbnails.

Left waiting, each would hold its whole file, and be decoded again at every use.
"""

import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

batch_number = 0
# The latest sample of a generator outlives its batch, though not the next.
_generations: deque[list[tuple[weakref.ref[Any], Callable[[Any], Any]]]] = deque([[], []])
_at_end: list[Callable[[], None]] = []


def if_kept(holder: Any, make_real: Callable[[Any], Any]) -> None:
    _generations[-1].append((weakref.ref(holder), make_real))


def at_end_of_batch(release: Callable[[], None]) -> None:
    _at_end.append(release)


def end_batch() -> None:
    global batch_number
    _generations.append([])
    for reference, make_real in _generations.popleft():
        if (holder := reference()) is not None:
            make_real(holder)
    while _at_end:
        _at_end.pop()()
    batch_number += 1
