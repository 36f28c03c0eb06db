"""Pure passes from steps to a `Plan`, which says where and how each one runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from feedline.jobs.launcher import Ranks
from feedline.pipeline.steps import Step, Trait
from feedline.sources.protocol import Source
from feedline.sources.remix import MixHistory

_LAPS_PER_EPOCH = 1 << 32


@dataclass(frozen=True)
class Settings:
    """`dataset` is what the user gave. If it is indexed, `source` speaks for it."""

    dataset: Any = field(compare=False)
    source: Source | None = field(compare=False)
    length: int | None
    seed: int
    shuffle: bool
    ranks: Ranks
    on_error: str
    processes: int
    mixes: MixHistory | None = None  # if the run has changed its mix


@dataclass(frozen=True)
class Node:
    """A step in its place."""

    step: Step
    name: str
    number: int
    generator: int  # how many steps before it draw from one
    takes_batches: bool
    can_replace: bool
    is_portable: bool
    in_processes: bool
    has_thread: bool
    on_device: bool
    feeds_device: bool
    feeds_cache: bool
    feeds_collate: bool  # nothing looks at its samples before they are collated
    gives_steps: bool  # whether each of its items is one step of the loop


@dataclass(frozen=True)
class Plan:
    settings: Settings
    written: tuple[Step, ...]
    nodes: tuple[Node, ...]
    source_laps: float  # the source's positions run on through this many laps
    batch_size: int | None
    reach: float  # an epoch never delivers the positions from this one on

    @property
    def total(self) -> float:
        """How many positions an indexed source gives, before any `repeat` that has a stage."""
        return (self.settings.length or 0) and (self.settings.length or 0) * self.source_laps

    def first_lap(self, epoch: int) -> int:
        return epoch * (_LAPS_PER_EPOCH if any(step.laps for step in self.written) else 1)

    def __str__(self) -> str:
        settings, width = self.settings, max(len(node.name) for node in self.nodes) + 8
        title = (
            f"Pipeline for rank {settings.ranks.rank} of {settings.ranks.world_size}: "
            f"shuffle={settings.shuffle}, seed={settings.seed}, on_error={settings.on_error!r}"
        )
        rows = [f"  {replace(n.step, name=n.name)!s:{width}}{self._place(n)}" for n in self.nodes]
        return "\n".join([title, *rows])

    def _place(self, node: Node) -> str:
        notes = ["inline"]
        if node.in_processes:
            notes = [f"in {self.settings.processes} worker processes"]
        elif node.step.has(Trait.YIELDS_ARRAYS) and node.step.has(Trait.THREADED):
            notes = ["on the decode threads"]
        elif node.has_thread:
            notes = [f"on threads, {node.step.concurrency} at a time"]
        if node.step.capacity:
            notes.append(f"prefetch({node.step.capacity})")
        if node.number == 0 and self.settings.length is not None:
            notes.append(f"{self.settings.length} samples")
        if node.number == 0 and self.source_laps > 1:
            notes.append(f"repeat({'' if math.isinf(self.source_laps) else self.source_laps})")
        return ", ".join(notes)


def make_plan(settings: Settings, written: Sequence[Step], decode: Step) -> Plan:
    """`written` begins with the source's steps. `decode` is inserted where it is needed."""
    steps, laps = _fold_repeat(_attach_prefetch(_insert_decodes(written, decode), decode))
    steps = _count_early(steps)
    nodes = tuple(_place(settings, steps))
    batch_size = next((step.group_size for step in steps if step.group_size), None)
    return Plan(settings, tuple(written), nodes, laps, batch_size, _reach(settings, steps, laps))


def _insert_decodes(written: Sequence[Step], decode: Step) -> list[Step]:
    steps: list[Step] = []
    holds_requests = on_device = False
    for step in (*written, decode):
        if step.has(Trait.NEEDS_ARRAYS) and holds_requests and not on_device:
            steps.append(decode)
        if step != decode:
            steps.append(step)
        holds_requests &= not step.has(Trait.NEEDS_ARRAYS | Trait.YIELDS_ARRAYS)
        holds_requests |= step.has(Trait.YIELDS_REQUESTS)
        on_device |= step.has(Trait.TO_DEVICE)
    return steps


def _attach_prefetch(written: Sequence[Step], decode: Step) -> list[Step]:
    """`prefetch` has no stage: it sizes the queue of the last step that works, and its decode's."""
    steps: list[Step] = []
    for step in written:
        if step.stage is None:
            at = max(at for at, each in enumerate(steps) if not each.has(Trait.INSTANT))
            steps[at] = replace(steps[at], capacity=step.capacity)
        else:
            steps.append(replace(step, capacity=steps[-1].capacity) if step is decode else step)
    return steps


def _fold_repeat(steps: list[Step]) -> tuple[list[Step], float]:
    """Where it can, the source repeats by itself, with no seam between laps."""
    for at, step in enumerate(steps):
        if step.limit is not None or step.group_size:
            break
        if step.laps:
            return steps[:at] + steps[at + 1 :], step.laps
    return steps, 1


def _count_early(written: Sequence[Step]) -> list[Step]:
    """Counting needs no pixels, and nothing is decoded that will not be delivered."""
    steps: list[Step] = []
    for step in written:
        at = len(steps)
        while (step.laps or step.limit is not None) and steps[at - 1].has(Trait.FINISHES):
            at -= 1
        steps.insert(at, step)
    return steps


def _reach(settings: Settings, steps: Sequence[Step], laps: float) -> float:
    """Unshuffled, each epoch is the same prefix. One-to-many steps hide how long that is."""
    reach, positions = math.inf, settings.ranks.world_size
    for step in () if settings.shuffle else steps:
        positions *= step.group_size or 1
        if step.has(Trait.SPLITS) and laps == 1:
            positions = 0
        if step.limit is not None:
            reach = min(reach, step.limit * positions)
        if step.laps and math.isinf(reach):
            laps = step.laps
    return reach


def _place(settings: Settings, steps: Sequence[Step]) -> Iterator[Node]:
    functions: set[str] = set()
    source_at = 0 if settings.source is None else 1  # an indexed one comes after its order
    for number, step in enumerate(steps):
        before, after = steps[:number], steps[number + 1 :]
        name = f"{step.name} #{len(functions) + 1}" if step.name in functions else step.name
        functions |= {name} if step.name.endswith(")") and step.has(Trait.THREADED) else set()
        takes_batches = any(each.group_size for each in before)
        on_device = any(each.has(Trait.TO_DEVICE) for each in before)
        is_portable = step.has(Trait.PORTABLE) and not (takes_batches or on_device)
        # The source works while the function after it does.
        feeds_function = number == source_at and any(
            each.has(Trait.THREADED) and not each.has(Trait.YIELDS_ARRAYS) for each in after[:1]
        )
        readers = [s for s in after if not (s.laps or s.group_size or s.limit is not None)]
        yield Node(
            step,
            name,
            number,
            generator=sum(each.has(Trait.RANDOM) for each in before),
            takes_batches=takes_batches,
            can_replace=not on_device
            and all(s.has(Trait.OPERATION | Trait.TRACEABLE) for s in before),
            is_portable=is_portable,
            in_processes=is_portable and settings.processes > 0,
            has_thread=step.has(Trait.THREADED) or bool(step.capacity) or feeds_function,
            on_device=on_device,
            feeds_device=any(each.has(Trait.TO_DEVICE) for each in after[:1]),
            feeds_cache=any(each.has(Trait.CACHES) for each in after),
            feeds_collate=any(each.has(Trait.COLLATES) for each in readers[:1]),
            gives_steps=not any(each.has(Trait.UNCOUNTABLE) or each.laps for each in after),
        )
