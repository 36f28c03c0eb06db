"""The stream stage: it maps its inputs and a named state to items and their states, and counts."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from feedline.pipeline.failures import FailureLog, blame, give_up, name_of
from feedline.pipeline.plan import Node, Plan
from feedline.pipeline.runtime import Item, Lap, Meter, Meters, OrderedQueue, ResumePoint
from feedline.pipeline.sample import Program
from feedline.pipeline.steps import Trait

_FEWEST_BARREN = 100_000
_QUEUE_SECONDS = 0.005
_LONGEST_QUEUE = 128


class Count(NamedTuple):
    """How many items are left: on the rank with the fewest, on that with the most, and here."""

    least: float
    most: float
    mine: float


ENDLESS = Count(math.inf, math.inf, math.inf)


@dataclass
class Context:
    """What a pipeline's stages share. An iterable's `lap_size` is known once a lap has ended."""

    plan: Plan
    failures: FailureLog
    meters: Meters
    source_lock: Any
    lap_size: float


class Stage:
    """A subclass overrides `stream`. If it keeps a state, `initial` is that at an epoch's start."""

    initial: Any = None
    kind: str | None = None  # of its meter; with None it is not in the statistics
    lanes: Any = None  # a lock or semaphore that a call into users' code holds

    def __init__(self, node: Node, upstream: Stage, context: Context) -> None:
        self.node, self.upstream, self.context = node, upstream, context
        self.name, self.number, self.settings = node.name, node.number, context.plan.settings
        self.traits = node.step.traits
        lanes = self.settings.processes if node.in_processes else node.step.concurrency
        make_meter = context.meters.get if self.kind else Meter
        self.meter = make_meter(self.name, self.kind or "", lanes)
        self.meter.in_processes = node.in_processes
        # The operations before it, by which a sample is made again.
        self.earlier: Program = upstream.program() if upstream else ()
        self.configure(*node.step.arguments)

    def configure(self, *arguments: Any, **_: Any) -> None:
        """Take the step's arguments."""

    def program(self) -> Program:
        return self.earlier

    @property
    def is_regular(self) -> bool:
        """Whether all ranks' points stay equal, so that one can resume any world size."""
        return Trait.UNCOUNTABLE not in self.traits

    @property
    def can_remake(self) -> bool:
        """Whether it and the stages before it can make an item again from its origin."""
        is_operation = Trait.OPERATION in self.traits and self.initial is None
        is_able = is_operation or Trait.REMAKES in self.traits
        return is_able and (self.upstream is None or self.upstream.can_remake)

    def point(self, state: Any, upstream: ResumePoint) -> ResumePoint:
        return ResumePoint(self.name, state, upstream)

    def upstream_point(self, point: ResumePoint) -> ResumePoint:
        return point if self.initial is None else point.upstream

    def first_point(self) -> ResumePoint:
        first = self.upstream.first_point()
        return first if self.initial is None else self.point(self.initial, first)

    def read_point(self, saved: list[Any]) -> ResumePoint:
        """Check and rebuild a point from the JSON of its states, the source's first."""
        if self.initial is None:
            return self.upstream.read_point(saved)
        return self.point(self.read_state(saved[-1]), self.upstream.read_point(saved[:-1]))

    def read_state(self, saved: Any) -> Any:
        return natural(saved)

    def count(self, point: ResumePoint) -> Count | None:
        """Return how many items follow `point`, or None if only running can tell."""
        count = self.upstream.count(self.upstream_point(point))
        return None if Trait.UNCOUNTABLE in self.traits and count != ENDLESS else count

    def advance(self, point: ResumePoint) -> ResumePoint:
        """Return the point after one more item, as a rank that had one more would have it."""
        after = self.upstream.advance(self.upstream_point(point))
        return after if self.initial is None else self.point(point.state, after)

    def begin(self, lap: Lap) -> None:
        """Prepare a run that starts with this lap, on the consumer's thread."""

    def stream(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        """Yield the items that follow `point`."""
        raise NotImplementedError

    def remake(self, lap: Lap, origins: Sequence[Any]) -> Iterator[Item]:
        """Yield the items that have these origins, and no points. See `Trait.REMAKES`."""
        raise NotImplementedError

    def parents(self, origin: Any) -> Sequence[Any]:
        """Check the origin of one of its items, and return those of the inputs behind it."""
        return (origin,)

    def positions(self, origin: Any, lap: int) -> Iterator[tuple[int, int]]:
        """Follow the origin of one of its items back to the source's laps and positions."""
        if self.upstream is None:
            yield lap, natural(origin)
            return
        for parent in self.parents(origin):
            yield from self.upstream.positions(
                parent, lap + (origin[0] if self.node.step.laps else 0)
            )

    def remade_inputs(self, lap: Lap, origins: Sequence[Any]) -> Iterator[Item | None]:
        """Yield an input for each origin, or None if its source has left or a filter drops it."""
        distinct = [origin for origin, _ in itertools.groupby(origins)]
        items, item = self.inputs(lap._replace(origins=distinct), self.first_point()), None
        for origin, same in itertools.groupby(origins):
            item = item or next(items, None)
            made, item = (item, None) if item and item.origin == origin else (None, item)
            yield from (made for _ in same)

    def fill(self, lap: Lap, point: ResumePoint, queue: OrderedQueue) -> None:
        queue.put_all(self.stream(lap, point))

    def outputs(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        """What the next stage reads."""
        if lap.origins is not None and Trait.OPERATION not in self.traits:
            yield from self.remake(lap, lap.origins)
        elif lap.is_inline or not self.node.has_thread:
            yield from self.stream(lap, point)
        else:
            fill = functools.partial(self.fill, lap, point)
            yield from lap.run.start(self.name, fill, self.limits, self.meter)

    def inputs(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        """Yield what this stage works on after its own `point`, bad samples included."""
        items = self.upstream.outputs(lap, self.upstream_point(point))
        ends_operations = Trait.OPERATION in self.upstream.traits & ~self.traits
        if Trait.REJECTS in self.upstream.traits or (
            ends_operations and self.settings.on_error != "raise"
        ):
            return filter(Sieve(self.upstream).passes, items)
        return items

    def queued_inputs(self, lap: Lap, point: ResumePoint, most: int) -> OrderedQueue:
        """For a stage that must know whether an input is ready."""
        return lap.run.buffer(self.name, self.inputs(lap, point), 2, most)

    def limits(self) -> tuple[int, int]:
        capacity = self.node.step.capacity
        return (capacity, capacity) if capacity else self.default_limits()

    def default_limits(self) -> tuple[int, int]:
        """Hold a few milliseconds of output: quick items pass in runs, and slow ones are few."""
        least = self.node.step.concurrency + 1
        if self.node.takes_batches:
            return least, least
        quick = self.meter.items_in(_QUEUE_SECONDS) if self.meter.items else 32 * (not self.kind)
        return least, max(4 * self.node.step.concurrency, min(quick, _LONGEST_QUEUE))

    def check_progress(self, barren: int, name: str, allowance: int = 1) -> None:
        """Raise if so many samples in a row gave nothing that an endless stream never will."""
        most = allowance * max(_FEWEST_BARREN, 2 * self.context.lap_size)
        if barren > most and self.count(self.first_point()) == ENDLESS:
            raise RuntimeError(f"{name} lets no sample of the source through, {barren} in a row")

    def blame(self, error: BaseException, item: Item, subject: Any) -> BaseException:
        origin = name_of(subject) or self.origin(item.index)
        return blame(error, self.name, f"{self.describe_item()} {item.index} ({origin})", origin)

    def describe_item(self) -> str:
        return "the batch that starts with sample" if self.node.takes_batches else "sample"

    def origin(self, index: int) -> str:
        if self.settings.source is None:
            return f"item {index} of {type(self.settings.dataset).__name__}"
        return self.settings.source.describe(index)

    def name_by_index(self, index: int) -> str:
        """For a sample that is not at hand. One in a list can be looked at without side effects."""
        dataset = self.settings.dataset
        is_listed = type(dataset) in (list, tuple) and index < len(dataset)
        return (is_listed and name_of(dataset[index])) or self.origin(index)


class Sieve:
    """Counts the failures of a stage's items in their order, and leaves out the rejected ones."""

    def __init__(self, stage: Stage) -> None:
        self._stage, self._barren = stage, 0
        self._bad_in_a_row: set[int] = set()

    @functools.cached_property
    def _samples_an_item(self) -> int:
        """Under a budget, the batch size is only a cap, and may be any."""
        plan = self._stage.context.plan
        is_capped = any(node.step.has(Trait.HOLDS_MANY) for node in plan.nodes)
        return 1 if is_capped or not self._stage.node.takes_batches else plan.batch_size or 1

    def passes(self, item: Item) -> bool:
        stage, source, failures = self._stage, self._stage.settings.source, item.failures
        if failures:
            stage.context.failures.record(item)
        if item.stopped_by is None or item.is_fatal:
            if self._barren:
                self._barren, self._bad_in_a_row = 0, set()
            return True
        self._barren += self._samples_an_item
        if self._barren > _FEWEST_BARREN:
            stage.check_progress(self._barren, stage.context.plan.nodes[item.stopped_by].name)
        if item.error is not None and source is not None:
            self._bad_in_a_row.update(each.index for each, _ in failures if not each.piece)
            self._bad_in_a_row.update(() if item.piece else [item.index])
            if len(self._bad_in_a_row) == source.index_count:
                give_up(item, "every sample is bad", item.error)
        return item.error is not None


def natural(value: Any) -> int:
    if type(value) is not int or not 0 <= value < 2**63:
        raise TypeError(f"{value!r} is not a count")
    return value


def numbered_parent(origin: Any) -> tuple[Any]:
    """For `Stage.parents`, where an origin is a number and one input's origin."""
    if len(origin) != 2 or type(origin[0]) is not int:
        raise TypeError(f"{origin!r} is not an origin")
    return (origin[1],)
