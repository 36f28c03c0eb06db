"""`batch(cost=..., budget=...)`: an operation that costs each sample, and groups of like cost."""

import dataclasses
import itertools
import math
import reprlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from feedline import checks
from feedline.pipeline.cost_window import CostWindow
from feedline.pipeline.packing import Origins, pack_flags, unpack_flags, unpack_origins
from feedline.pipeline.runtime import Item, Lap, ResumePoint
from feedline.pipeline.stages.base import natural
from feedline.pipeline.stages.batch import Grouping
from feedline.pipeline.stages.holding import Holding, HoldingPoint
from feedline.pipeline.stages.map import Map
from feedline.pipeline.steps import Step, Trait


def budget_steps(
    size: int, drop_last: bool, cost: Any, budget: Any, window: int | None
) -> tuple[Step, Step]:
    budget = checks.positive("budget", budget)
    window = checks.optional(checks.integer, "window", window, 1)
    label, group = Cost.step(cost), Budgets.step(size, drop_last)
    return (
        dataclasses.replace(label, arguments=(*label.arguments, budget)),
        dataclasses.replace(
            group,
            arguments=(drop_last, budget, window),
            terms=f"(budget={budget}, window={window}, drop_last={bool(drop_last)})",
        ),
    )


class Cost(Map):
    verb = "cost"
    own_traits = Trait.NONE

    def configure(self, *arguments: Any) -> None:
        function, executor, self._budget = arguments
        super().configure(function, executor)

    def take(self, item: Item, result: Any) -> None:
        if not hasattr(result, "__float__") or getattr(result, "ndim", 0) != 0:
            raise TypeError(f"a cost must be a number, not {reprlib.repr(result)}")
        if not (cost := float(result)) >= 0:
            raise ValueError(f"a cost must be at least 0, not {cost:g}")
        if cost > self._budget:
            raise ValueError(
                f"its cost of {cost:.10g} is over the budget of {self._budget:.10g}: filter such "
                "samples out, shorten them, or cap their cost at the budget to batch each alone"
            )
        item.cost = cost


class BudgetState(NamedTuple):
    """The samples that still wait are made again from their origins.

    An iterable cannot do that, so a window of its recent samples is read again.
    """

    window: int
    waiting: str  # a flag for each sample of the window, packed
    origins: Origins = Origins()


class Budgets(Holding, Grouping):
    verb = "batch(budget)"
    own_traits = Trait.UNCOUNTABLE | Trait.HOLDS_MANY
    initial = BudgetState(0, "")

    def configure(self, *arguments: Any) -> None:
        drop_last, self._budget, self._length = arguments
        super().configure(drop_last, 0)

    def read_state(self, saved: Any) -> BudgetState:
        window, waiting, packed = BudgetState(*saved)
        unpack_flags(waiting, natural(window))
        origins = unpack_origins(saved[2]) if packed else Origins()
        for origin in origins:
            list(self.upstream.positions(origin, 0))
        if origins and (window or not self.can_remake):
            raise TypeError("it has origins that cannot be used")
        return BudgetState(window, waiting, origins)

    def group(self, members: list[Item], point: ResumePoint | None) -> Item:
        largest = max(member.cost for member in members)
        allowed = max(largest, math.nextafter(self._budget / len(members), 0))
        for member in members:
            member.batch_cost = allowed
        return super().group(members, point)

    def find_held(self, lap: Lap, point: ResumePoint) -> HoldingPoint:
        origins = point.state.origins
        return HoldingPoint(self.name, point.state, point.upstream, origins, 0, point.upstream)

    def stream(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        window = CostWindow(self.size, self._budget, self._length, self.drop_last)
        if point.state.origins:
            point = self.point_before([(each, 0) for each in point.state.origins], point.upstream)
        ledger = (_ByOrigin if self.can_remake else _ByPlace)(self, point)
        for item in self.inputs(lap, point):
            is_due = ledger.read(item)
            if is_due and item.is_fatal:
                yield self.group([item], ledger.release([]))
            elif is_due and item.error is None:
                window.add(item)
            while not ledger.is_behind and window.is_full():
                yield self.group(members := window.pop(), ledger.release(members))
        dropped = window.drop_remainder()
        while members := window.pop():
            yield self.group(members, ledger.release(members + dropped))
            dropped = []


class _ByOrigin:
    """Keeps account of the samples that wait, and makes the point after each batch."""

    is_behind = False  # whether some that waited at the start are still to be read

    def __init__(self, stage: Budgets, start: ResumePoint) -> None:
        self._stage, self._after = stage, start.upstream
        self._origins: dict[Item, Any] = {}

    def read(self, item: Item) -> bool:
        """Say whether an input is still to be delivered."""
        self._after = item.point
        if item.error is None:
            self._origins[item] = item.origin
        return True

    def release(self, members: list[Item]) -> ResumePoint:
        for member in members:
            del self._origins[member]
        unread, after = self._stage.unread(self._after)
        origins = Origins(itertools.chain(self._origins.values(), (each for each, _ in unread)))
        return HoldingPoint(self._stage.name, BudgetState(0, "", origins), after, origins, 0, after)


class _ByPlace:
    """The same for inputs that can only be read again in order."""

    def __init__(self, stage: Budgets, start: ResumePoint) -> None:
        self._stage, self._after = stage, start.upstream
        # Whether each input waits, from the oldest that does, which is number `_first`.
        self._flags = bytearray(unpack_flags(start.state.waiting, start.state.window))
        self._first = self._read = 0
        self._places: dict[Item, tuple[int, ResumePoint]] = {}  # its number, and the point before

    @property
    def is_behind(self) -> bool:
        return self._read < self._first + len(self._flags)

    def read(self, item: Item) -> bool:
        if not self.is_behind:
            self._flags.append(True)
        is_due = self._flags[offset := self._read - self._first]
        if is_due and item.error is None:
            self._places[item] = self._read, self._after
        else:
            self._flags[offset] = False
        self._read, self._after = self._read + 1, item.point
        return bool(is_due)

    def release(self, members: list[Item]) -> ResumePoint:
        for member in members:
            self._flags[self._places.pop(member)[0] - self._first] = False
        oldest, before = next(iter(self._places.values()), (self._read, self._after))
        del self._flags[: oldest - self._first]
        self._first = oldest
        state = BudgetState(len(self._flags), pack_flags(bytes(self._flags)))
        return self._stage.point(state, before)
