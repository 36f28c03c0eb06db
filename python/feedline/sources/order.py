"""Which sample is at which position. Saved states depend on it, so it never changes."""

import bisect
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from feedline import _native
from feedline.jobs.request import KEY_MASK

_SHUFFLE = KEY_MASK  # no position is this large, so no sample has the same key


class Stretch(NamedTuple):
    """Positions that share a key and an order. Both count a position's place from `zero`."""

    positions: range
    zero: int
    key: int
    index_at: Callable[[int], int]


class ShuffledFiles:
    """Files in a random order, laid end to end. `numbers` is that order.

    `starts` has each file's first index, then the count. `places` has the same for the new order.
    """

    def __init__(self, key: int, starts: Sequence[int]) -> None:
        self._starts, count = starts, len(starts) - 1
        self.numbers = [_native.permute(key, count, at) for at in range(count)]
        self.places = [0, *itertools.accumulate(starts[n + 1] - starts[n] for n in self.numbers)]

    def index_at(self, place: int) -> int:
        at = bisect.bisect_right(self.places, place) - 1
        return self._starts[self.numbers[at]] + place - self.places[at]


def lap_key(seed: int, lap: int) -> int:
    return _native.derive_key(seed & KEY_MASK, lap & KEY_MASK)


def shuffle_key(seed: int, lap: int) -> int:
    return _native.derive_key(lap_key(seed, lap), _SHUFFLE)
