"""The stream stage that holds inputs between its items: one that it has begun, or some that wait.

Those are its leftovers. Any rank can take them over, since each is made again from its origin.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from feedline.pipeline.runtime import Item, Lap, ResumePoint
from feedline.pipeline.stages.base import Stage

# An input's origin, and how many of its pieces or tokens were delivered.
type Leftover = tuple[Any, int]


@dataclass(slots=True)
class HoldingPoint(ResumePoint):
    """Also says which inputs the stage holds, and the point `after` all that it has read."""

    held: tuple[Any, ...] = ()
    done: int = 0
    after: Any = None


@dataclass(slots=True)
class _InheritedPoint(ResumePoint):
    """Stands before a stage's input while it has inherited leftovers, of which `state` are read."""

    leftovers: Sequence[Leftover] = ()


class NotKnownError(Exception):
    """Only reading can tell what the stage held at a point."""


class Holding(Stage):
    def within(self, item: Item, done: int, before: ResumePoint) -> ResumePoint:
        """Return the point part of the way through an input."""
        return HoldingPoint(self.name, done, before, (item.origin,), done, item.point)

    def find_held(self, lap: Lap, point: ResumePoint) -> HoldingPoint:
        """Read as much as it takes to say what a point holds. By default, the next input."""
        for item in self.inputs(lap, point):
            if item.is_fatal and item.error is not None:
                raise item.error
            if item.error is None:
                state, held = point.state, (item.origin,)
                return HoldingPoint(self.name, state, point.upstream, held, state, item.point)
        return HoldingPoint(self.name, point.state, point.upstream, (), 0, point.upstream)

    def leftovers(
        self, point: ResumePoint, lap: Lap | None
    ) -> tuple[tuple[Leftover, ...], ResumePoint]:
        """Return what the stage has still to do of its inputs, and the point of those to come.

        With a `lap`, it may read to find out.
        """
        if point.state != self.initial and not isinstance(point, HoldingPoint):
            if lap is None:
                raise NotKnownError
            point = self.find_held(lap._replace(is_inline=not self.node.takes_batches), point)
        held, after = [], point.upstream
        if isinstance(point, HoldingPoint):
            held, after = [(origin, point.done) for origin in point.held], point.after
        inherited, after = self.unread(after)
        return (*held, *inherited), after

    def unread(self, after: ResumePoint) -> tuple[Sequence[Leftover], ResumePoint]:
        """Return the inherited leftovers that follow an input, and the point after those."""
        if isinstance(after, _InheritedPoint):
            return after.leftovers[after.state :], after.upstream
        return (), after

    def point_before(self, leftovers: Sequence[Leftover], upstream: ResumePoint) -> ResumePoint:
        """The inverse of `leftovers`."""
        inherited = _InheritedPoint("leftovers", 0, upstream, leftovers)
        return self.point(self.initial, inherited if leftovers else upstream)

    def upstream_point(self, point: ResumePoint) -> ResumePoint:
        before = point.upstream
        return before.upstream if isinstance(before, _InheritedPoint) else before

    def inputs(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        items = super().inputs(lap, point)
        if isinstance(point.upstream, _InheritedPoint):
            return self._after_leftovers(lap, point.upstream, items)
        return items

    def _after_leftovers(
        self, lap: Lap, start: _InheritedPoint, items: Iterator[Item]
    ) -> Iterator[Item]:
        leftovers = start.leftovers
        remade = self.remade_inputs(lap, [origin for origin, _ in leftovers[start.state :]])
        for at, item in enumerate(remade, start.state):
            if item is not None:
                item.done = leftovers[at][1]
                item.point = _InheritedPoint(start.stage, at + 1, start.upstream, leftovers)
                yield item
        yield from items
