"""The samples that wait to be batched by cost, and which of them go next.

The choice rests on nothing but those samples and the order in which they came, so whoever reads
them again goes on with the same batches. It is part of every saved state, and never changes.
"""

import bisect
import collections
import itertools
from typing import Any, NamedTuple

from feedline._native import derive_key
from feedline.pipeline.runtime import Item

_BATCHES = 128
_MOST_SAMPLES = 1 << 16
_WHOLE = 1 << 32  # a batch, in units that add up exactly
# Where the window has this many batches, one may stay short to be this much data.
_PLENTY = 64
_LEAST_DATA = 0.9
_TURNS = 4
_MOST_TRIED_FOR_DROPPING = 1024


class _Entry(NamedTuple):
    rank: float  # minus the cost, so the costliest sorts first
    arrival: int
    room: int  # how many a batch holds if this is its costliest
    item: Item


class _Cut(NamedTuple):
    """A batch, as a run of one bucket's sorted entries."""

    entries: list[_Entry]
    start: int
    end: int

    @classmethod
    def at(cls, entries: list[_Entry], start: int) -> _Cut:
        return cls(entries, start, start + entries[start].room)

    @property
    def is_full(self) -> bool:
        return self.end <= len(self.entries)


class CostWindow:
    """Each bucket's samples are sorted by cost and cut into batches, and one of those is drawn.

    One turn in four goes to the batch of the oldest sample, so that none waits for ever. More would
    favour large batches, and leave the costly samples for the end of the epoch.

    The window empties at the end of each lap, so that a lap's worth of batches has every sample.
    """

    def __init__(self, size: int, budget: float, length: int | None, drop_last: bool) -> None:
        self._size, self._budget, self._length, self._drop_last = size, budget, length, drop_last
        self._waiting: collections.OrderedDict[int, _Entry] = collections.OrderedDict()
        self._sorted: dict[Any, list[_Entry]] = {}
        self._of_later_laps: collections.deque[Item] = collections.deque()
        self._arrivals = self._batches = self._lap = 0

    def add(self, item: Item) -> None:
        self._of_later_laps.append(item)
        self._admit()

    def is_full(self) -> bool:
        if self._of_later_laps:
            return True
        if self._length is not None:
            return len(self._waiting) >= self._length
        return self._batches >= _BATCHES * _WHOLE or len(self._waiting) >= _MOST_SAMPLES

    def pop(self) -> list[Item]:
        """Remove a batch. Unless the window is full, no more samples are to come."""
        has_choice = self.is_full() and not self._of_later_laps
        if (cut := self._drawn() if has_choice else self._of_the_rest()) is None:
            return []
        members = self._remove(cut)
        self._admit()
        return members

    def drop_remainder(self) -> list[Item]:
        """At the end, remove what `drop_last` leaves out: the last to come, as far as can be.

        Left to the cutting, it would be the cheapest, and so the same in every epoch.
        """
        if not self._drop_last or not self._waiting:
            return []
        (entries,) = self._sorted.values()
        dropped: list[Item] = []
        full = sum(cut.is_full for cut in _cuts(entries))
        for entry in list(
            itertools.islice(reversed(self._waiting.values()), _MOST_TRIED_FOR_DROPPING)
        ):
            if len(_cuts(entries)) == full:
                return dropped
            at = bisect.bisect_left(entries, entry)
            if sum(cut.is_full for cut in _cuts(entries[:at] + entries[at + 1 :])) == full:
                dropped += self._remove(_Cut(entries, at, at + 1))
        return dropped + [item for cut in _cuts(entries)[full:] for item in self._remove(cut)]

    def _admit(self) -> None:
        later = self._of_later_laps
        while later and (later[0].lap == self._lap or self._of_the_rest() is None):
            self._lap = (item := later.popleft()).lap
            entry = _Entry(-item.cost, self._arrivals, self._room(item.cost), item)
            self._waiting[entry.arrival] = entry
            self._arrivals += 1
            self._batches -= -_WHOLE // entry.room
            bisect.insort(self._sorted.setdefault(item.bucket, []), entry)

    def _remove(self, cut: _Cut) -> list[Item]:
        entries = sorted(cut.entries[cut.start : cut.end], key=lambda entry: entry.arrival)
        del cut.entries[cut.start : cut.end]
        if not cut.entries:
            del self._sorted[entries[0].item.bucket]
        for entry in entries:
            del self._waiting[entry.arrival]
            self._batches += -_WHOLE // entry.room
        return [entry.item for entry in entries]

    def _room(self, cost: float) -> int:
        if cost * self._size <= self._budget:
            return self._size
        count = int(self._budget / cost)  # which rounding may put one out
        return count + ((count + 1) * cost <= self._budget) - (count * cost > self._budget)

    def _buckets(self) -> list[list[_Entry]]:
        return sorted(self._sorted.values(), key=lambda entries: entries[0].arrival)

    def _drawn(self) -> _Cut:
        # A bucket that cannot fill a batch waits until it has the oldest sample.
        ready = [entries for entries in self._buckets() if entries[0].room <= len(entries)]
        cuts = [(entries, start) for entries in ready for start in _starts(entries)]
        waiting = self._waiting.values()
        oldest, newest = next(iter(waiting)), next(reversed(waiting))
        # The shuffle has seeded the indices. Without one, every epoch is the same.
        number, turn = divmod(derive_key(newest.item.index, len(self._waiting)), _TURNS)
        if turn and cuts:
            entries, start = cuts[number % len(cuts)]
            chosen = start
        else:
            chosen = bisect.bisect_left(entries := self._sorted[oldest.item.bucket], oldest)
            start = max(each for each in _starts(entries) if each <= chosen)
        while start and start - 1 + entries[start - 1].room >= len(entries):
            start -= 1  # the cheapest batch fills up from above
        if self._drop_last or len(cuts) < _PLENTY:
            return _Cut.at(entries, start)
        while (end := _end_of_like(entries, start)) <= chosen:
            start = end
        return _Cut(entries, start, end)

    def _of_the_rest(self) -> _Cut | None:
        """Go by the age of one member, since the oldest of all would be in the largest batch."""
        cuts = itertools.chain.from_iterable(map(_cuts, self._buckets()))
        due = (cut for cut in cuts if cut.is_full or not self._drop_last)
        return min(due, key=lambda cut: cut.entries[cut.start].arrival, default=None)


def _starts(entries: list[_Entry]) -> list[int]:
    starts, start, count = [], 0, len(entries)
    while start < count:
        starts.append(start)
        start += entries[start].room
    return starts


def _cuts(entries: list[_Entry]) -> list[_Cut]:
    return [_Cut.at(entries, start) for start in _starts(entries)]


def _end_of_like(entries: list[_Entry], start: int) -> int:
    members, data = entries[start : start + entries[start].room], 0.0
    for count, entry in enumerate(members, 1):
        data -= entry.rank
        if data < _LEAST_DATA * count * -members[0].rank:
            return start + count - 1
    return start + len(members)
