"""Between a chain's resume point, which is one rank's own, and the `Remainder` that it leaves."""

from collections.abc import Iterator, Sequence
from typing import Any

from feedline.pipeline.chain import Chain
from feedline.pipeline.remainder import Pass, Remainder, States
from feedline.pipeline.runtime import Lap, ResumePoint, Run
from feedline.pipeline.runtime.run import PATIENCE_SECONDS, stop
from feedline.pipeline.stages.base import Stage
from feedline.pipeline.stages.repeat import InheritedLaps, inherited_laps


def obstacle(chain: Chain) -> str | None:
    """Say why other ranks cannot take over this chain's work, if they cannot."""
    if chain.settings.source is None:
        return "an iterable cannot go back for what the slower ranks had left"
    for stage in chain.stages:
        if not stage.can_remake:
            return f"{stage.name} cannot hand its state to another rank"
    return None


class Handover:
    """Its stages keep a count, if they have a limit; or laps, if they repeat; or else leftovers."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._order: Any = chain.stages[0]
        stages = [stage for stage in chain.stages if stage.initial is not None]
        self._repeat = next((stage for stage in stages if stage.node.step.laps), None)
        at = 0 if self._repeat is None else stages.index(self._repeat)
        self._inner, self._outer = stages[:at], stages[at + (self._repeat is not None) :]
        self.fresh = _fresh(self._inner)

    def remainder(self, point: ResumePoint, lap: Lap | None = None) -> Remainder:
        """Raises NotKnownError for a point that was loaded, unless there is a `lap` to read in."""
        states, point = _unwind(self._outer, point, lap)
        if self._repeat is None:
            return Remainder((self._pass(0, 1, point, lap),), 1, states)
        now = inherited_laps(point.state)
        if isinstance(point.state, int) and point.upstream == self._repeat.first_point().upstream:
            return Remainder((), now.lap, states)
        starts = (now.lap, 1, point.upstream), *now.queued
        return Remainder(tuple(self._pass(*each, lap) for each in starts), now.next_lap, states)

    def remainder_by_reading(self, point: ResumePoint, epoch: int) -> Remainder:
        """For a state without one: read again what the stages held, and no more."""
        source = self._chain.settings.source
        assert source is not None
        source.set_epoch(epoch)
        run = Run(self._chain.settings.dataset, 0)
        try:
            lap = Lap(run, self._chain.plan.first_lap(epoch))
            for stage in self._chain.stages:
                stage.begin(lap)
            return self.remainder(point, lap)
        finally:
            stop([run], PATIENCE_SECONDS)

    def point(self, remainder: Remainder) -> ResumePoint:
        starts = [
            (each.lap, each.laps, _wind(self._inner, each.states, self._start_of(each)))
            for each in remainder.passes
        ]
        if self._repeat is None:
            point = starts[0][2] if starts else self._order.point_before((), None)
        elif starts:
            (number, count, start), *queued = starts
            again = [(number + 1, count - 1, start)] * (count > 1)
            state = InheritedLaps(number, (*again, *queued), remainder.next_lap)
            point = self._repeat.point(state, start)
        else:
            point = self._repeat.point(remainder.next_lap, self._repeat.first_point().upstream)
        return _wind(self._outer, remainder.states, point)

    def check(self, remainder: Remainder) -> None:
        """Raise TypeError unless its states and origins have the shapes of this chain's."""
        for stages, states in [
            (self._outer, remainder.states),
            *((self._inner, each.states) for each in remainder.passes),
        ]:
            if [*map(type, states)] != [*map(type, _fresh(stages))]:
                raise TypeError("what it has left does not fit its stages")
        if self._repeat is None and (remainder.next_lap != 1 or len(remainder.passes) > 1):
            raise TypeError("it has laps left, and no repeat")
        list(self.leftovers(remainder))

    def leftovers(self, remainder: Remainder) -> Iterator[list[tuple[int, int]]]:
        """Yield the laps and positions that each leftover is made from."""
        for lap, stages, states in [
            (0, self._outer, remainder.states),
            *((each.lap, self._inner, each.states) for each in remainder.passes),
        ]:
            for stage, state in zip(stages, states, strict=True):
                for origin, _ in () if isinstance(state, int) else state:
                    yield list(stage.upstream.positions(origin, lap))

    def oldest(self, remainder: Remainder) -> tuple[int, int]:
        """Return the first lap and position that is still needed."""
        runs = [(each.lap, run.start) for each in remainder.passes for run in each.runs or ()]
        held = [position for each in self.leftovers(remainder) for position in each]
        return min([remainder.frontier, *runs, *held])

    def _start_of(self, each: Pass) -> ResumePoint:
        return self._order.point_before(each.runs, each.cursor)

    def _pass(self, number: int, count: int, point: ResumePoint, lap: Lap | None) -> Pass:
        states, point = _unwind(
            self._inner, point, lap and lap._replace(number=lap.number + number)
        )
        runs, cursor = self._order.unread(point)
        return Pass(number, count, runs, cursor, states)


def _fresh(stages: Sequence[Stage]) -> States:
    return tuple(() if stage.node.step.limit is None else 0 for stage in stages)


def _unwind(
    stages: Sequence[Any], point: ResumePoint, lap: Lap | None
) -> tuple[States, ResumePoint]:
    states = []
    for stage in reversed(stages):
        is_count = stage.node.step.limit is not None
        state, point = (point.state, point.upstream) if is_count else stage.leftovers(point, lap)
        states.append(state)
    return tuple(reversed(states)), point


def _wind(stages: Sequence[Any], states: States, point: ResumePoint) -> ResumePoint:
    for stage, state in zip(stages, states, strict=True):
        point = (stage.point if isinstance(state, int) else stage.point_before)(state, point)
    return point
