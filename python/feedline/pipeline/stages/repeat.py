"""`repeat`, where the source cannot do it by itself."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from feedline import checks
from feedline.pipeline.runtime import Item, Lap, ResumePoint
from feedline.pipeline.stages.base import ENDLESS, Count, Stage, numbered_parent
from feedline.pipeline.steps import Step, Trait


def repeat_step(times: int | None) -> Step:
    laps = math.inf if times is None else checks.integer("times", times, 1)
    return Step("repeat", Repeat, (), Trait.INSTANT | Trait.TRACEABLE | Trait.REMAKES, laps=laps)


class InheritedLaps(NamedTuple):
    """After a handover, a rank goes through parts of laps before its own whole ones."""

    lap: int
    queued: tuple[tuple[int, int, ResumePoint], ...]  # a first lap, a count, and where each starts
    next_lap: int


def inherited_laps(state: int | InheritedLaps) -> InheritedLaps:
    return InheritedLaps(state, (), state + 1) if isinstance(state, int) else state


class Repeat(Stage):
    """Its state is the lap, or `InheritedLaps`. An item's origin is its lap, and its input's."""

    initial = 0

    @property
    def is_regular(self) -> bool:
        lap = super().count(self.first_point())
        return lap is not None and lap.least == lap.most

    def count(self, point: ResumePoint) -> Count | None:
        if math.isinf(laps := self.node.step.laps or 1):
            return ENDLESS
        rest, lap = super().count(point), super().count(self.first_point())
        if rest is None or lap is None or not self.is_regular or not isinstance(point.state, int):
            return None
        return Count(*(each + lap.mine * (laps - point.state - 1) for each in rest))

    def stream(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        first = self.upstream.first_point()
        for number, state, start in self._laps(point):
            count, is_whole = 0, start == first
            inputs = self.inputs(lap._replace(number=lap.number + number), self.point(state, start))
            for item in inputs:
                count += 1
                item.point, item.origin = self.point(state, item.point), (number, item.origin)
                yield item
            if is_whole and not count:
                raise ValueError("cannot repeat a pipeline that yields nothing")
            if is_whole and math.isinf(self.context.lap_size):  # an iterable that take() cuts short
                self.context.lap_size = count * (self.context.plan.batch_size or 1)

    def remake(self, lap: Lap, origins: Sequence[Any]) -> Iterator[Item]:
        for number, same in itertools.groupby(origins, lambda origin: origin[0]):
            own = lap._replace(number=lap.number + number)
            for item in filter(None, self.remade_inputs(own, [parent for _, parent in same])):
                item.origin = number, item.origin
                yield item

    def parents(self, origin: Any) -> Sequence[Any]:
        return numbered_parent(origin)

    def _laps(self, point: ResumePoint) -> Iterator[tuple[int, Any, ResumePoint]]:
        """Yield each lap's number, this stage's state in it, and where its input starts."""
        laps, now = self.node.step.laps or 1, inherited_laps(point.state)
        if now.lap < laps:
            yield now.lap, point.state, point.upstream
        while now.queued:
            (number, count, start), *queued = now.queued
            again = [(number + 1, count - 1, start)] * (count > 1)
            now = InheritedLaps(number, (*again, *queued), now.next_lap)
            yield number, now, start
        for number in itertools.takewhile(lambda n: n < laps, itertools.count(now.next_lap)):
            yield number, number, self.upstream.first_point()
