"""The mixes that a run has had, so that it can go on with another, and their JSON.

A change begins a new period at the first position that no rank has reached. Earlier positions keep
their meaning, and an earlier period is kept for as long as a rank has one of them left to do.
"""

import bisect
import collections
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from feedline._native import derive_key
from feedline.jobs.request import KEY_MASK
from feedline.sources.digest import digest_of
from feedline.sources.draws import Draws, Period, Progress
from feedline.sources.mix import Mix
from feedline.sources.order import Stretch, lap_key
from feedline.sources.protocol import Adapter, Source

_NESTED = "mix:"
_PERIOD = 1 << 63  # sets a period's keys apart from those of a lap's samples

_log = logging.getLogger("feedline")


class MixHistory(NamedTuple):
    """`sources` identifies all that the run has had. Periods number them in this order."""

    sources: tuple[str, ...]
    periods: tuple[Period, ...]

    @property
    def start(self) -> tuple[int, int]:
        """The lap and the position from which the present mix holds."""
        return self.periods[-1].lap, self.periods[-1].position

    def since(self, lap: int, position: int) -> MixHistory:
        """Forget the periods that ended before a position."""
        return self._replace(periods=self.periods[max(self.period_at(lap, position), 0) :])

    def put_off(self) -> MixHistory:
        """Let the present mix start with the next lap, since it has no room left in this one."""
        present = self.periods[-1]._replace(lap=self.start[0] + 1, position=0)
        return self._replace(periods=(*self.periods[:-1], present))

    def period_at(self, lap: int, position: int) -> int:
        return bisect.bisect(self.periods, (lap, position), key=lambda p: (p.lap, p.position)) - 1

    def to_json(self) -> dict[str, Any]:
        periods = [
            period._asdict()
            | {
                "schedule": [[start, list(weights)] for start, weights in period.schedule],
                "progress": [_write_progress(each) for each in period.progress],
            }
            for period in self.periods
        ]
        return {"sources": list(self.sources), "periods": periods}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> MixHistory:
        history = cls(tuple(saved["sources"]), tuple(map(_read_period, saved["periods"])))
        starts = [(period.lap, period.position) for period in history.periods]
        counts = [len(period.progress) for period in history.periods]
        if (
            starts != sorted(set(starts))
            or not max(counts, default=0) == counts[-1] == len(history.sources)
            or not all(isinstance(each, str) for each in history.sources)
        ):
            raise TypeError("the periods of its mix do not fit together")
        return history


def mix_in(source: Source | None) -> Mix | None:
    """Return the mix that gives a source its order, if one does."""
    own = source.own if isinstance(source, Adapter) else None
    return own if isinstance(own, Mix) and type(own).order is Mix.order else None


def unchanged(mix: Mix) -> MixHistory:
    return MixHistory(tuple(_identities(mix)), (mix._draws.period,))


def changed(
    history: MixHistory, mix: Mix, seed: int, shuffle: bool, lap: int, position: int
) -> MixHistory:
    """Return the history in which `mix` takes over at a position."""
    now = _identities(mix)
    added = collections.Counter(now) - collections.Counter(history.sources)
    sources = (*history.sources, *added.elements())
    parts = _match(sources, now)
    _check_match(history, sources, parts)
    period = Draws(history.periods[-1]).until(seed, shuffle, lap, position)
    own = mix._draws.period
    period = period._replace(
        length=own.length,
        schedule=tuple(
            (start, tuple(0 if part is None else weights[part] for part in parts))
            for start, weights in own.schedule
        ),
        progress=period.progress + (Progress(),) * added.total(),
    )
    kept = history.periods[:-1] if history.start == (lap, position) else history.periods
    return MixHistory(sources, (*kept, period))


def has_left(history: MixHistory, mix: Mix) -> bool:
    """Say whether a source that the run has had is not in the mix."""
    return None in _match(history.sources, _identities(mix))


def check_fits(history: MixHistory, mix: Mix) -> None:
    """Raise TypeError if the present period would draw from a source that is not there."""
    parts, period = _match(history.sources, _identities(mix)), history.periods[-1]
    for _, weights in period.schedule:
        drawn = [part for part, weight in zip(parts, weights, strict=True) if weight]
        if any(part is None or not len(mix.sources[part]) for part in drawn):
            raise TypeError("the record of its mix does not fit its fingerprint")


class Remixed:
    """A mix's order in a run that has changed it."""

    def __init__(self, history: MixHistory, mix: Mix, seed: int, shuffle: bool) -> None:
        self._history, self._mix, self._seed, self._shuffle = history, mix, seed, shuffle
        self._parts = _match(history.sources, _identities(mix))
        self._draws = [Draws(period) for period in history.periods]

    def stretch(self, lap: int, position: int) -> Stretch:
        """Its index is None for a draw from a source that has left."""
        if (at := self._history.period_at(lap, position)) < 0:
            raise ValueError(f"the state is damaged: it has no mix for position {position}")
        period, following = self._history.periods[at], self._history.periods[at + 1 : at + 2]
        laps = position // period.length
        first, key = laps * period.length, lap_key(self._seed, lap + laps)
        end = min((each.position for each in following if each.lap == lap), default=math.inf)
        if period.clock:  # laps of another length are numbered anew, and must not repeat draws
            key = derive_key(key, (_PERIOD + period.clock) & KEY_MASK)
        draws, parts = self._draws[at], self._parts[: len(period.progress)]
        index_at: Callable[[int], Any]
        index_at = self._mix._order(draws, parts, self._seed, lap + laps, self._shuffle)
        start = max(first, period.position if period.lap == lap else 0)
        return Stretch(range(start, int(min(first + period.length, end))), first, key, index_at)


def _identities(mix: Mix) -> list[str]:
    return [
        _NESTED * isinstance(part.own, Mix)
        + digest_of([len(part), part.index_count, part.fingerprint()])
        for part in mix._parts
    ]


def _match(sources: Sequence[str], now: Sequence[str]) -> list[int | None]:
    """Return where in the mix each source is. Those that look alike keep their order."""
    places = collections.defaultdict(list)
    for part, identity in reversed(list(enumerate(now))):
        places[identity].append(part)
    return [places[identity].pop() if places[identity] else None for identity in sources]


def _check_match(history: MixHistory, sources: Sequence[str], parts: Sequence[int | None]) -> None:
    """Refuse what would start a source over, or give it another's place, and tell of the rest."""
    known = len(history.sources)
    weights = zip(*(each for _, each in history.periods[-1].schedule), strict=True)
    gone = [sources[at] for at, own in enumerate(weights) if parts[at] is None and any(own)]
    absent = {identity for identity, part in zip(sources, parts, strict=True) if part is None}
    here = [identity for identity, part in zip(sources, parts, strict=True) if part is not None]
    advice = "Subclass fl.Source and give each a fingerprint"
    if absent & set(here):
        raise ValueError(
            "the mix has lost one of several sources that look alike, and the state cannot tell "
            f"which: keep it with a weight of 0. {advice} to tell them apart"
        )
    if all(any(each.startswith(_NESTED) for each in side) for side in (gone, sources[known:])):
        raise ValueError(
            "a Mix inside the Mix has changed, and its sources would start over: only the "
            "outermost can change"
        )
    if len(set(here)) < len(here):
        _log.warning("sources of the mix that look alike are matched by their order. %s", advice)
    if gone and sources[known:]:
        _log.warning(
            "the state does not know sources %s of the mix, which start from their beginning, and "
            "%d that it knows are gone. A source whose data has changed counts as both",
            sorted(part for part in parts[known:] if part is not None),
            len(gone),
        )


def _write_progress(progress: Progress) -> Any:
    """What a source owes is a mask of bits, counted back from the last sample that it gave."""
    mask = sum(1 << progress.given - 1 - each for each in progress.owes)
    return [progress.given, f"{mask:x}"] if mask else progress.given


def _read_progress(saved: Any) -> Progress:
    given, mask = saved if isinstance(saved, (list, tuple)) else (saved, "0")
    bits = f"{_count(int(mask, 16)):b}"
    owes = [given - len(bits) + at for at, bit in enumerate(bits) if bit == "1"]
    return Progress(_count(given), tuple(map(_count, owes)))


def _read_period(saved: Mapping[str, Any]) -> Period:
    schedule = tuple((_count(at), tuple(map(_count, weights))) for at, weights in saved["schedule"])
    progress = tuple(map(_read_progress, saved["progress"]))
    length, *start = (_count(saved[name]) for name in ("length", "lap", "position", "clock"))
    starts = [at for at, _ in schedule]
    if (
        not 0 < length < 2**63
        or starts != sorted({0, *starts})
        or not all(len(weights) == len(progress) and any(weights) for _, weights in schedule)
    ):
        raise TypeError("its mix has no length or no weights")
    return Period(length, schedule, progress, *start)


def _count(value: Any) -> int:
    """These may pass 64 bits, since an epoch that repeats has 2**32 laps."""
    if type(value) is not int or value < 0:
        raise TypeError(f"{value!r} is not a count")
    return value
