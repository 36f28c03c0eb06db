"""The first stage for an indexed source: which samples come."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from feedline._native import derive_key
from feedline.pipeline.runtime import Item, Lap, ResumePoint
from feedline.pipeline.stages.base import ENDLESS, Count, Stage, natural
from feedline.pipeline.stages.load import Load
from feedline.pipeline.steps import Step, Trait
from feedline.sources.order import Stretch, lap_key
from feedline.sources.protocol import Source
from feedline.sources.remix import Remixed, mix_in

_INHERITED = "inherited"  # names the points of a lap that began with a backlog


def indexed_steps(dataset: Any, source: Source) -> list[Step]:
    # Reading ahead and the reads that it serves must be in one process.
    traits = Trait.OPERATION | Trait.YIELDS_REQUESTS
    traits |= Trait.NONE if source.lookahead else Trait.PORTABLE
    name = f"source({type(dataset).__name__})"
    order = Step("order", Order, (source,), Trait.TRACEABLE | Trait.REMAKES)
    return [order, Step(name, Load, (source,), traits)]


@dataclass(slots=True)
class BacklogPoint(ResumePoint):
    """Runs of positions that come before the cursor's. `done` of run `at` were read."""

    runs: Sequence[range] = ()
    at: int = 0
    done: int = 0


class Order(Stage):
    """Rank r's j-th sample is at position `cursor + j * world_size + r`, which is its origin.

    After a handover a rank first reads a backlog. Its cursor may then be None: nothing follows.
    """

    def configure(self, source: Source) -> None:
        settings, mix = self.settings, mix_in(source)
        self._source, self._size = source, settings.length or 0
        self._total = self.context.plan.total
        if settings.mixes is not None and mix is not None:
            self.stretch = Remixed(settings.mixes, mix, settings.seed, settings.shuffle).stretch
        else:
            self.stretch = self._lap_at

    def first_point(self) -> ResumePoint:
        return ResumePoint("cursor", 0)

    def read_point(self, saved: list[Any]) -> ResumePoint:
        if natural(saved[-1]) > self._total:
            raise ValueError(f"the state's cursor, {saved[-1]}, is past this pipeline's end")
        return ResumePoint("cursor", saved[-1])

    def point_before(self, runs: Sequence[range] | None, cursor: int | None) -> ResumePoint:
        """`runs` is None in a lap that the ranks have shared evenly from its start."""
        if runs is None:
            return self.read_point([cursor])
        return BacklogPoint(_INHERITED, cursor, None, runs)

    def unread(self, point: ResumePoint) -> tuple[tuple[range, ...] | None, int | None]:
        """The inverse of `point_before`."""
        if not isinstance(point, BacklogPoint):
            return () if point.stage == _INHERITED else None, point.state
        runs = point.runs[point.at :]
        return tuple(
            filter(None, [*(run[point.done :] for run in runs[:1]), *runs[1:]])
        ), point.state

    def count(self, point: ResumePoint) -> Count:
        (runs, cursor), (rank, world, _) = self.unread(point), self.settings.ranks
        if math.isinf(self._total) and cursor is not None:
            return ENDLESS
        each, extra = divmod(0 if cursor is None else max(self._total - cursor, 0), world)
        mine = each + (rank < extra)
        if runs is None:
            return Count(each, each + (extra > 0), mine)
        mine += sum(map(len, runs))  # the ranks are out of step anyway, so each counts alone
        return Count(mine, mine, mine)

    def advance(self, point: ResumePoint) -> ResumePoint:
        return ResumePoint("cursor", min(point.state + self.settings.ranks.world_size, self._total))

    def stream(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        (runs, cursor), name = self.unread(point), point.stage
        yield from self._scattered(
            lap,
            (
                (position, BacklogPoint(name, cursor, None, runs or (), at, done))
                for at, run in enumerate(runs or ())
                for done, position in enumerate(run, 1)
            ),
        )
        if cursor is None:
            return
        total, look_up, (rank, world, _) = self._total, lap.look_up, self.settings.ranks
        position = cursor + rank
        while position < total:
            positions, zero, key, index_at = self.stretch(lap.number, position)
            for place in range(position - zero, positions.stop - zero, world):
                following = position + world - rank
                after = ResumePoint(name, following if following < total else total)
                item = Item(None, derive_key(key, place), index_at(place), after)
                item.origin, item.lap = position, key
                position += world
                if look_up is not None:
                    look_up(item)
                yield item

    def remake(self, lap: Lap, origins: Sequence[Any]) -> Iterator[Item]:
        return self._scattered(lap, ((position, None) for position in origins))

    def _scattered(self, lap: Lap, wanted: Iterable[tuple[int, Any]]) -> Iterator[Item]:
        """Yield an item for each position and point, unless its source has left the mix."""
        stretch = None
        for position, after in wanted:
            if stretch is None or position not in stretch.positions:
                stretch = self.stretch(lap.number, position)
            place = position - stretch.zero
            if (index := stretch.index_at(place)) is not None:
                item = Item(None, derive_key(stretch.key, place), index, after)
                item.origin, item.lap = position, stretch.key
                if lap.look_up is not None:
                    lap.look_up(item)
                yield item

    def _lap_at(self, lap: int, position: int) -> Stretch:
        seed, laps = self.settings.seed, position // self._size
        index_at = self._source.order(seed, lap + laps, self.settings.shuffle)
        zero = laps * self._size
        return Stretch(range(zero, zero + self._size), zero, lap_key(seed, lap + laps), index_at)
