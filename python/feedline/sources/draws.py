"""Which source each draw of a mix goes to. Saved states depend on it, so it never changes.

Draws are numbered by a clock that runs on from lap to lap. All is arithmetic on that number, so any
draw is found in constant time, whatever the world size.
"""

import bisect
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from feedline._native import derive_key, permute
from feedline.sources.order import shuffle_key

# Draws are shuffled within blocks, or a rank's stride could keep meeting the same source.
_BLOCK = 1024

# From which draw on each list of whole weights holds.
type Schedule = tuple[tuple[int, tuple[int, ...]], ...]


class Progress(NamedTuple):
    """A source has given the first `given` of its order, but for those that it still `owes`."""

    given: int = 0
    owes: tuple[int, ...] = ()

    def upcoming(self, number: int) -> int:
        """Return the place in the source's own order of the sample that is so many draws away."""
        owed = len(self.owes)
        return self.owes[number] if number < owed else self.given + number - owed

    def after(self, first: int, others: set[int]) -> Progress:
        """Go on by the `first` so many draws, and by some `others` beyond them."""
        end = max(first, max(others, default=-1) + 1, len(self.owes))
        owes = tuple(self.upcoming(number) for number in range(first, end) if number not in others)
        return Progress(self.upcoming(end), owes)


class Period(NamedTuple):
    """The part of a run that has one mix. It starts at `position` of `lap`, with draw `clock`."""

    length: int
    schedule: Schedule
    progress: tuple[Progress, ...]
    lap: int = 0
    position: int = 0
    clock: int = 0


class Draws:
    """The draws of one period."""

    def __init__(self, period: Period) -> None:
        self.period = period
        self._zero = period.clock - period.lap * period.length - period.position
        self._starts = [max(start, period.clock) for start, _ in period.schedule]
        self._ends = [*self._starts[1:], math.inf]
        # The running sums of each phase's weights, and what turns its counts into the period's.
        self._phases: list[tuple[list[int], list[int]]] = []
        counts = [0] * len(period.progress)
        for phase, (_, weights) in enumerate(period.schedule):
            sums, start = [0, *itertools.accumulate(weights)], self._starts[phase]
            counts = self._counts(phase - 1, start) if phase else counts
            offsets = [a - b for a, b in zip(counts, _shares(sums, start), strict=True)]
            self._phases.append((sums, offsets))

    def of_lap(self, seed: int, lap: int, shuffle: bool) -> Callable[[int], tuple[int, int]]:
        """Return the function from a place in the lap to a source, and its earlier draws."""
        key, first = shuffle_key(seed, lap), self._zero + lap * self.period.length

        def draw_at(place: int) -> tuple[int, int]:
            phase, low, high = self._block(first, place)
            clock = first + place
            if shuffle:
                clock = low + permute(derive_key(key, place // _BLOCK), high - low, clock - low)
            sums, offsets = self._phases[phase]
            which, earlier = _draw(sums, clock)
            return which, earlier + offsets[which]

        return draw_at

    def until(self, seed: int, shuffle: bool, lap: int, position: int) -> Period:
        """Return the period that goes on from a position, with each source where it then is."""
        laps, place = divmod(position, self.period.length)
        first = self._zero + (lap + laps) * self.period.length
        phase, low, _ = self._block(first, place)
        begun = [set[int]() for _ in self.period.progress]
        for which, earlier in map(
            self.of_lap(seed, lap + laps, shuffle), range(low - first, place)
        ):
            begun[which].add(earlier)
        progress = map(Progress.after, self.period.progress, self._counts(phase, low), begun)
        return self.period._replace(
            progress=tuple(progress), lap=lap, position=position, clock=first + place
        )

    def _block(self, first: int, place: int) -> tuple[int, int, int]:
        """Return a draw's phase and the ends of its block, which stays within lap and phase."""
        phase = bisect.bisect_right(self._starts, first + place) - 1
        low = first + place - place % _BLOCK
        high = min(low + _BLOCK, first + self.period.length, self._ends[phase])
        return phase, max(low, self._starts[phase]), int(high)

    def _counts(self, phase: int, clock: int) -> list[int]:
        sums, offsets = self._phases[phase]
        return [a + b for a, b in zip(offsets, _shares(sums, clock), strict=True)]


def _draw(sums: Sequence[int], number: int) -> tuple[int, int]:
    """Return the source of a draw, and how many earlier draws it had.

    The sources are halved again and again, and each half takes its share of what reaches it.
    """
    low, high = 0, len(sums) - 1
    while high - low > 1:
        middle = (low + high) // 2
        part, whole = sums[middle] - sums[low], sums[high] - sums[low]
        left_before = number * part // whole
        if (number + 1) * part // whole > left_before:
            number, high = left_before, middle
        else:
            number, low = number - left_before, middle
    return low, number


def _shares(sums: Sequence[int], count: int) -> list[int]:
    """Return how many of the first `count` draws each source has, as `_draw` gives them out."""
    if len(sums) == 2 or not count:
        return [count] * (len(sums) - 1)
    middle = (len(sums) - 1) // 2
    left = count * (sums[middle] - sums[0]) // (sums[-1] - sums[0])
    return _shares(sums[: middle + 1], left) + _shares(sums[middle:], count - left)
