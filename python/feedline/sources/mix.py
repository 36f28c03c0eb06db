"""A weighted, deterministic mix of sources."""

import bisect
import functools
import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from feedline import _native, checks
from feedline.sources.digest import digest_of
from feedline.sources.draws import Draws, Period, Progress, Schedule
from feedline.sources.order import shuffle_key
from feedline.sources.protocol import Adapter, Source

_PRECISION = 1 << 32
# A replacement is drawn from all indices alike, unless that favours a source by more than this.
_MOST_FAVOURED = 10


class Mix(Source):
    """Draws from indexed `sources` in proportion to `weights`; by default, to their lengths.

    An epoch has `length` samples, by default as many as the sources have together. Each source is
    gone through whole before any of it repeats, carrying on from one epoch to the next. A shuffle
    then mixes each 1,024 draws, within which a repeat can pass the end of the round before. A mix
    shards and resumes exactly, like any indexed source, and passes `set_epoch` on to its sources.

    `weights` may be a schedule, such as `{0: [9, 1], 50_000: [1, 1]}`: each list holds from that
    many samples on, counted over all ranks and epochs from the very start of the run. To resume
    with other weights or sources, see `Pipeline.load_state_dict`.
    """

    def __init__(
        self,
        sources: Sequence[Any],
        weights: Sequence[float] | Mapping[int, Sequence[float]] | None = None,
        *,
        length: int | None = None,
    ) -> None:
        self.sources = list(sources)
        if not self.sources or not all(
            hasattr(s, "__len__") and hasattr(s, "__getitem__") for s in self.sources
        ):
            raise TypeError("Mix takes a list of sources that have __len__ and __getitem__")
        if any(isinstance(source, str) for source in self.sources):
            warnings.warn(
                "a string in a Mix is a source of characters: wrap a path in a source, such as "
                "TextLines",
                stacklevel=2,
            )
        sizes = [len(source) for source in self.sources]
        self._parts = [Adapter(source) for source in self.sources]
        self._starts = [0, *itertools.accumulate(part.index_count for part in self._parts)]
        self.lookahead = min((part.lookahead for part in self._parts if part.lookahead), default=0)
        phases = weights.items() if isinstance(weights, Mapping) else [(0, weights)]
        schedule = sorted(
            (checks.integer("a schedule's count of samples", start, 0), _whole_weights(each, sizes))
            for start, each in phases
        )
        if not schedule or schedule[0][0] != 0:
            raise ValueError("a schedule of weights must start at 0 samples")
        self._weights = [0, *itertools.accumulate(schedule[0][1])]
        self._later_weights: Schedule = tuple(schedule[1:])
        self._length = sum(sizes) if length is None else checks.integer("length", length, 1)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Any:
        """Index the sources laid end to end. Only a pipeline draws by weight."""
        which, inside = self._find(checks.position(index, self._starts[-1]))
        return self.sources[which][inside]

    @property
    def index_count(self) -> int:
        return self._starts[-1]

    @property
    def is_static(self) -> bool:
        return super().is_static and all(part.is_static for part in self._parts)

    def replacement(self, index: int, key: int) -> int:
        which, inside = self._find(index)
        # Under a schedule, only the bad sample's own source is known to be in use.
        if self._later_weights or _chooses_replacements(self._parts[which]):
            return self._index(which, self._parts[which].replacement(inside, key))
        return self._within_weights(super().replacement(index, key), key)

    def read_ahead(self, index: int) -> None:
        which, inside = self._find(index)
        if self._parts[which].lookahead:
            self._parts[which].read_ahead(inside)

    def set_epoch(self, epoch: int) -> None:
        for part in self._parts:
            part.set_epoch(epoch)

    def fingerprint(self) -> str:
        parts = (part.fingerprint() for part in self._parts)
        return digest_of([self._starts, self._weights, *parts, *self._later_weights])

    def describe(self, index: int) -> str:
        which, inside = self._find(index)
        if (part := self._parts[which]).overrides("describe"):
            return part.describe(inside)
        return f"sample {inside} of {type(part.dataset).__name__}"

    def _find(self, index: int) -> tuple[int, int]:
        which = bisect.bisect_right(self._starts, index) - 1
        return which, index - self._starts[which]

    def _index(self, which: int, inside: int) -> int:
        """Checked, since one past a source's end would be the next source's first."""
        start, end = self._starts[which], self._starts[which + 1]
        return start + checks.position(inside, end - start)

    def _within_weights(self, index: int, key: int) -> int:
        """Return `index`, or one drawn by weight if its source weighs too little for its size."""
        which, inside = self._find(index)
        weight = (self._weights[which + 1] - self._weights[which]) / self._weights[-1]
        key = _native.derive_key(key, which)
        if self._parts[which].index_count / self.index_count > _MOST_FAVOURED * weight:
            which = bisect.bisect_right(self._weights, key % self._weights[-1]) - 1
            inside = _native.derive_key(key, 0) % self._parts[which].index_count
        if isinstance((part := self._parts[which]).own, Mix):
            inside = part.own._within_weights(inside, key)
        elif _chooses_replacements(part):
            inside = part.replacement(inside, key)
        return self._index(which, inside)

    def order(self, seed: int, lap: int, shuffle: bool) -> Callable[[int], int]:
        return self._order(self._draws, range(len(self.sources)), seed, lap, shuffle)

    @functools.cached_property
    def _draws(self) -> Draws:
        first = tuple(high - low for low, high in itertools.pairwise(self._weights))
        progress = (Progress(),) * len(first)
        return Draws(Period(self._length, ((0, first), *self._later_weights), progress))

    def _order(
        self, draws: Draws, parts: Sequence[int | None], seed: int, lap: int, shuffle: bool
    ) -> Callable[[int], Any]:
        """`parts` says where each source of the draws is now. For one that is not, give None."""
        draw_at, progress = draws.of_lap(seed, lap, shuffle), draws.period.progress

        @functools.cache
        def inner(which: int, part: int, inner_lap: int) -> Callable[[int], int]:
            own_seed = shuffle_key(seed, -1 - which)
            return self._parts[part].order(own_seed, inner_lap, shuffle)

        def index_at(position: int) -> int | None:
            which, earlier = draw_at(position)
            if (part := parts[which]) is None:
                return None
            inner_lap, place = divmod(progress[which].upcoming(earlier), len(self.sources[part]))
            return self._index(part, inner(which, part, inner_lap)(place))

        return index_at


def _whole_weights(weights: Sequence[float] | None, sizes: list[int]) -> tuple[int, ...]:
    given = sizes if weights is None else [checks.real("a weight", w, 0) for w in weights]
    if len(given) != len(sizes) or not sum(given):
        raise ValueError("Mix needs one weight for each source, and one of them above 0")
    if any(weight and not size for weight, size in zip(given, sizes, strict=True)):
        raise ValueError("a source with a weight above 0 is empty")
    return tuple(sizes if weights is None else [round(w / sum(given) * _PRECISION) for w in given])


def _chooses_replacements(part: Adapter) -> bool:
    return part.overrides("replacement") and not isinstance(part.own, Mix)
