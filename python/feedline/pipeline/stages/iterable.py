"""The first stage for a source that can only be read in order."""

import copy
import itertools
import math
from collections.abc import AsyncIterable, Callable, Iterable, Iterator
from typing import Any, NamedTuple

from feedline._native import derive_key
from feedline.pipeline.runtime import Closed, Item, Lap, ResumePoint, event_loop
from feedline.pipeline.stages.base import ENDLESS, Count, Stage, natural
from feedline.pipeline.steps import Step, Trait
from feedline.sources.order import lap_key

_NOTHING = object()
_LONGEST_PERIOD = 256


def iterable_steps(dataset: Any) -> list[Step]:
    return [Step(f"source({type(dataset).__name__})", Iterate, (), Trait.YIELDS_REQUESTS)]


class StreamState(NamedTuple):
    """The source's own state is taken at the end of each step, since it is ahead by delivery."""

    lap: int
    own: Any
    since: int  # samples read since that was taken
    lap_start: int = 0  # the cursor at which the lap began
    # Until `own` is taken, the state after the lap's first sample: buckets may have to go back.
    early: Any = None


class Iterate(Stage):
    """Every rank reads the whole stream and keeps its share, so the shares are disjoint."""

    kind = "source"

    def configure(self) -> None:
        self.lanes = self.context.source_lock
        self._source = source = self.settings.dataset
        self._keeps_state = hasattr(source, "state_dict") and hasattr(source, "load_state_dict")
        self._is_used_up, self._told = False, -1

    def first_point(self) -> ResumePoint:
        return _point(0, StreamState(0, None, 0))

    def read_point(self, saved: list[Any]) -> ResumePoint:
        if not self._keeps_state:
            raise ValueError(
                f"{type(self._source).__name__} cannot resume mid-epoch: an iterable needs its own "
                "state_dict and load_state_dict"
            )
        state = StreamState(*saved[1])
        cursor, *_ = map(natural, [saved[0], state.lap, state.since, state.lap_start])
        return _point(cursor, state)

    def count(self, point: ResumePoint) -> Count | None:
        return ENDLESS if math.isinf(self.context.plan.source_laps) else None

    def stream(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        rank, world, _ = self.settings.ranks
        key, cursor = lap_key(self.settings.seed, lap.number), point.upstream.state
        stream = self._read(lap, cursor, point.state)
        # A rank's point is after the whole round, so that all ranks have the same one.
        for round_ in itertools.batched(stream, world):
            mine, cursor = cursor + rank, cursor + len(round_)
            if rank < len(round_):
                (value, state), after = round_[rank], _point(cursor, round_[-1][1])
                item = Item(value, derive_key(key, mine), mine - state.lap_start, after)
                item.lap = lap.number + state.lap
                yield item

    def begin(self, lap: Lap) -> None:
        if self.settings.processes:  # workers must be forked after it
            self._set_epoch(lap.number)
            self._told = lap.number

    def _read(self, first: Lap, cursor: int, start: StreamState) -> Iterator[tuple[Any, Any]]:
        (lap, own, since, lap_start, early), run, resumed_at = start, first.run, cursor
        plan, run.reader = self.context.plan, (reader := Item(None, 0, 0, None))
        goes_back = any(step.group_size and step.has(Trait.UNCOUNTABLE) for step in plan.written)
        period = plan.batch_size or 1
        if any(step.has(Trait.HOLDS_MANY) for step in plan.written):  # its size may never bind
            period = min(period, _LONGEST_PERIOD)
        period *= self.settings.ranks.world_size

        def call(function: Callable[..., Any], *arguments: Any) -> Any:
            reader.index = cursor - lap_start
            start = run.enter(reader, self, None)
            try:
                if run.reader is not reader:  # take() has cut this lap short, and the next is open
                    raise Closed
                return function(*arguments)
            except Exception as error:  # an iterator cannot go on after one, whatever on_error says
                failure = self.blame(error, reader, None)
            finally:
                run.leave(reader, self)
                self.meter.add(start, function is next)
            raise failure

        while lap < plan.source_laps:
            values = call(self._open, first.number + lap, early if own is None else own)
            for _ in range(since - (early is not None)):
                if call(next, values, _NOTHING) is _NOTHING:
                    raise ValueError("the source ended before the place in the loaded state")
            while (value := call(next, values, _NOTHING)) is not _NOTHING:
                cursor, since = cursor + 1, since + 1
                if self._keeps_state and (cursor - resumed_at) % period == 0:
                    own, since, early = call(self._own_state), 0, None
                elif self._keeps_state and goes_back and own is None and since == 1:
                    early = call(self._own_state)
                yield value, StreamState(lap, own, since, lap_start, early)
            self._is_used_up = values is self._source or hasattr(self._source, "__anext__")
            self.context.lap_size = cursor - lap_start
            if own is None and since == 0 and plan.source_laps > 1:
                raise ValueError("cannot repeat a source that is empty")
            lap, own, since, lap_start, early = lap + 1, None, 0, cursor, None

    def _own_state(self) -> Any:
        return copy.deepcopy(self._source.state_dict())

    def _set_epoch(self, lap: int) -> None:
        if hasattr(self._source, "set_epoch") and lap != self._told:
            self._source.set_epoch(lap)
        self._told = -1

    def _open(self, lap: int, own: Any) -> Iterator[Any]:
        source = self._source
        if self._is_used_up:
            raise RuntimeError(
                f"this {type(source).__name__} can be read only once; for more epochs, give "
                "Pipeline the function that makes it"
            )
        self._set_epoch(lap)
        if own is not None:
            source.load_state_dict(copy.deepcopy(own))
        values = source if isinstance(source, (Iterable, AsyncIterable)) else source()
        return _from_async(values) if isinstance(values, AsyncIterable) else iter(values)


def _point(cursor: int, state: StreamState) -> ResumePoint:
    return ResumePoint("source", state, ResumePoint("cursor", cursor))


def _from_async(values: AsyncIterable[Any]) -> Iterator[Any]:
    iterator = aiter(values)

    async def step() -> Any:
        return await anext(iterator, _NOTHING)

    while (value := event_loop.submit(step()).result()) is not _NOTHING:
        yield value
