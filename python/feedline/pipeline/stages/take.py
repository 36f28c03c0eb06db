"""`take`."""

from collections.abc import Iterator, Sequence
from typing import Any

from feedline import checks
from feedline.pipeline.runtime import Item, Lap, ResumePoint
from feedline.pipeline.stages.base import Count, Stage
from feedline.pipeline.steps import Step, Trait


def take_step(n: int) -> Step:
    traits = Trait.INSTANT | Trait.TRACEABLE | Trait.REMAKES
    return Step("take", Take, (), traits, limit=checks.integer("n", n, 0))


class Take(Stage):
    """Its state is how many items this rank has taken."""

    initial = 0

    def count(self, point: ResumePoint) -> Count | None:
        available, left = super().count(point), max((self.node.step.limit or 0) - point.state, 0)
        return available and Count(*(min(each, left) for each in available))

    def advance(self, point: ResumePoint) -> ResumePoint:
        return self.point(point.state + 1, self.upstream.advance(point.upstream))

    def stream(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        numbers = range(point.state + 1, (self.node.step.limit or 0) + 1)
        for taken, item in zip(numbers, self.inputs(lap, point), strict=False):
            item.point = self.point(taken, item.point)
            yield item

    def remake(self, lap: Lap, origins: Sequence[Any]) -> Iterator[Item]:
        return filter(None, self.remade_inputs(lap, origins))
