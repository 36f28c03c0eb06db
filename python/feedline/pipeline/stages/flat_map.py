"""`flat_map`: an operation that lists a function's results, and a stage that yields each."""

from collections.abc import Iterator, Sequence
from typing import Any

from feedline._native import derive_key
from feedline.pipeline.runtime import Item, Lap, ResumePoint, Run
from feedline.pipeline.stages.base import numbered_parent
from feedline.pipeline.stages.holding import Holding
from feedline.pipeline.stages.map import Map
from feedline.pipeline.steps import Step, Trait


def flat_map_steps(*arguments: Any) -> list[Step]:
    traits = Trait.UNCOUNTABLE | Trait.SPLITS | Trait.TRACEABLE | Trait.REMAKES
    return [ListResults.step(*arguments), Step("flat_map", Flatten, (), traits)]


class ListResults(Map):
    verb = "flat_map"
    own_traits = Trait.YIELDS_REQUESTS | Trait.REJECTS
    gives_many = True

    def take(self, item: Item, result: Any) -> None:
        item.value = result
        if not result:
            item.stop(self.number)


class Flatten(Holding):
    """Its state is how many pieces of the next input were delivered already.

    A piece's origin is its number, and its input's origin.
    """

    initial = 0

    def stream(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        before, done = point.upstream, point.state
        for item in self.inputs(lap, point):
            last = len(item.value or [None]) - 1
            # An error is heard, however much of its sample was delivered before.
            for at in range(0 if item.is_fatal else done or item.done, last + 1):
                after = (
                    self.within(item, at + 1, before) if at < last else self.point(0, item.point)
                )
                yield _piece(item, at, after)
            before, done = item.point, 0

    def remake(self, lap: Lap, origins: Sequence[Any]) -> Iterator[Item]:
        inputs = self.remade_inputs(lap, [parent for _, parent in origins])
        for (at, _), item in zip(origins, inputs, strict=True):
            if item is not None and (item.error is not None or at < len(item.value)):
                yield _piece(item, at, None)

    def parents(self, origin: Any) -> Sequence[Any]:
        return numbered_parent(origin)

    def program(self) -> tuple[Any, ...]:
        return (*self.earlier, self)

    def apply(self, run: Run, item: Item) -> None:
        """A replacement is one piece of another sample."""
        at = item.key % len(item.value)
        item.value, item.piece = item.value[at], (*item.piece, at)


def _piece(item: Item, at: int, after: ResumePoint | None) -> Item:
    piece = Item(item.value and item.value[at], derive_key(item.key, at), item.index, after)
    piece.piece, piece.origin = (*item.piece, at), (at, item.origin)
    piece.lap = item.lap
    if item.error is not None:
        piece.stop(item.stopped_by, item.error, item.is_fatal)
    return piece
