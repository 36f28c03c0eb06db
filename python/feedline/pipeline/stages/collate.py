"""The second half of `batch`: turning a group into a batch, with its requests as one job."""

import functools
import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline._native import derive_key
from feedline.arrays.structure import map_leaves, size_of
from feedline.jobs.collate import collate, fill_holes, job_for, pads_in, stack_arrays, take_requests
from feedline.jobs.decoded import Decoded, stack_samples
from feedline.jobs.padding import Padding, place_sizes
from feedline.jobs.request import Request
from feedline.pipeline.failures import blame, name_of
from feedline.pipeline.runtime import Deferred, Item, Lap, OrderedQueue, ResumePoint, Run
from feedline.pipeline.sample import MOST_REPLACEMENTS, make_sample
from feedline.pipeline.stages.base import Stage
from feedline.pipeline.stages.decode import DECODES, Decoding
from feedline.pipeline.stages.map import Map
from feedline.pipeline.stages.operation import Submitted
from feedline.pipeline.steps import Step, Trait
from feedline.printable import printable

_LONGEST_PAUSE = 0.002


class Row(NamedTuple):
    """A good sample, and where in which job its requests were decoded."""

    sample: Any
    decoded: Decoded | None
    paths: list[int]
    at: int
    sample_index: int


class Unfinished(list[Item]):
    """A group with a bad member. The values of the others are samples, or rows if decoded."""


def settle(stage: Stage, item: Item, members: list[Item]) -> list[Any]:
    """Return the good values. Where replacing could not make a sample again, a good one repeats."""
    item.failures += tuple(failure for member in members for failure in member.failures)
    good = [member.value for member in members if member.error is None]
    bad = next((member for member in members if member.is_fatal), None)
    # Alone, a process can just omit the step. Among several, it must take it.
    if bad or (not good and stage.settings.ranks.world_size == 1):
        bad = bad or members[0]
        item.stop(bad.stopped_by, bad.error, bad.is_fatal)
    if stage.settings.on_error == "skip" or not good:
        return good
    return [each.value if each.error is None else good[each.key % len(good)] for each in members]


class Collate(Decoding):
    blames_samples = True

    def configure(self, pad: Any = None, sizes: bool = False) -> None:
        self._pad, self._sizes = pad, sizes
        self._python = self.context.meters.get("batch", "batching")
        super().configure()
        self.name, self.samples_per_item = "decode", self.context.plan.batch_size or 1
        self._example: Row | None = None

    def describe_item(self) -> str:
        return "sample"

    def inputs(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        groups = super().inputs(lap, point)
        is_ranks = self.settings.ranks.world_size > 1
        if is_ranks and self.settings.on_error != "raise" and not self.node.can_replace:
            groups = self._after_an_example(lap.run, groups)
        for item in itertools.islice(groups, lap.replay if self.node.gives_steps else 0):
            item.stop(None)
            yield item
        yield from groups

    def _after_an_example(self, run: Run, groups: Iterator[Item]) -> Iterator[Item]:
        """An empty batch takes its shape from a good sample, and none can be made to order."""
        seen: list[Item] = []
        while self._example is None and len(seen) < MOST_REPLACEMENTS:
            if (group := next(groups, None)) is None:
                break
            seen.append(group)
            for member in (each for each in group.value if each.error is None):
                self.apply(run, probe := Item(member.value, member.key, member.index, None))
                if probe.error is None:
                    self._example = probe.value
                    break
        return itertools.chain(seen, groups)

    def submit(self, run: Run, item: Item, queue: OrderedQueue) -> Submitted | None:
        members: list[Item] = item.value
        good = [member for member in members if member.error is None]
        columns: dict[int, Sequence[Request]] = {}
        if self.meter.items and queue.is_ready():
            # A loop drops a batch just after taking the next. Waiting for that saves a buffer.
            batch_seconds = self.meter.busy / self.meter.items * len(members) / self.meter.lanes
            time.sleep(min(batch_seconds / 10, _LONGEST_PAUSE))
        item.value, start = Unfinished(members), time.perf_counter()
        try:
            samples, indices = [each.value for each in good], [each.index for each in good]
            template = good and self._template(samples, indices, columns)
            if columns:
                allocate = run.transfer.allocate if self.node.feeds_device else None
                keys = [each.key for each in good]
                pads = None if self._pad is None else list(map(pads_in(template).get, columns))
                job = job_for(columns, keys, stack=True, allocate=allocate, pads=pads)
                take = functools.partial(self._take, item, template, list(columns), queue)
                return self.start(job, run, item, queue, len(good)), take
            if len(good) == len(members):
                item.value = self._with_sizes(template)
        except OSError:
            pass  # a mask could not be fetched; decoding the rows one by one finds whose
        except Exception as error:
            self._fail_batch(item, error)
        finally:
            self._python.add(start, len(members))
        return None

    def compute(self, run: Run, item: Item) -> None:
        """Decode one sample as a row."""
        if not item.fits_batch:
            return item.stop(self.number)
        columns: dict[int, Sequence[Request]] = {}
        take_requests(item.value, columns)
        decoded = None
        if columns:
            decoded = self.run_here(job_for(columns, [item.key], stack=False), run, item)
        if decoded is None or not self.fail_if_bad(item, decoded):
            item.value = Row(item.value, decoded, list(columns), 0, item.index)

    def needs_recovery(self, item: Item) -> bool:
        return type(item.value) is Unfinished

    def recover(self, lap: Lap, item: Item) -> None:
        members: list[Item] = item.value
        self.recover_members(lap, members, lambda value: type(value) is Row)
        rows = settle(self, item, members)
        try:
            if item.error is None:
                item.value = self._stack(rows) if rows else self._empty_batch(lap.run, members[0])
        except Exception as error:
            self._fail_batch(item, error)

    def _take(
        self, item: Item, template: Any, paths: list[int], queue: OrderedQueue, decoded: Decoded
    ) -> None:
        good = [member for member in item.value if member.error is None]
        if decoded.errors or len(good) < len(item.value):
            for (field, row), error in decoded.errors.items():
                if good[row].error is None:
                    self.fail(good[row], error, decoded.request(field, row))
            for row, member in enumerate(good):
                member.value = Row(member.value, decoded, paths, row, member.index)
            return
        try:
            results = {path: decoded.batch(field, self._sizes) for field, path in enumerate(paths)}
            item.value = self._with_sizes(fill_holes(template, results))
            queue.fit(size_of(self._with_sizes(results)))
        except Exception as error:
            self._fail_batch(item, error)

    def _fail_batch(self, item: Item, error: Exception) -> None:
        what = f"the batch that starts with sample {item.index}"
        item.stop(self.number, blame(error, "batch", what, what), True)

    def _empty_batch(self, run: Run, bad: Item) -> Any:
        """Return a batch of no rows, shaped like some good sample."""
        row, source, probe = (
            self._example,
            self.settings.source,
            Item(None, bad.key, bad.index, None),
        )
        probe.batch_bucket = bad.batch_bucket
        for attempt in range(MOST_REPLACEMENTS):
            if row is None and source is not None and self.node.can_replace:
                probe.index = source.replacement(probe.index, derive_key(bad.key, attempt))
                row = make_sample(self.program(), run, probe).value
        if row is None:
            raise RuntimeError("every sample of a batch is bad, and no good one shows its shape")
        return self._stack([row], is_empty=True)

    def _template(
        self,
        samples: list[Any],
        indices: list[int],
        columns: dict[int, Sequence[Request]],
        is_empty: bool = False,
    ) -> Any:
        def name(row: int) -> str:
            origin = name_of(samples[row]) or self.origin(indices[row])
            return f"sample {indices[row]} ({printable(origin)})"

        padding = None if self._pad is None else Padding(self._pad, self._sizes, name)
        stack = (lambda leaves: stack_arrays(leaves)[:0]) if is_empty else _stack_leaves
        return collate(samples, columns, stack, padding=padding)

    def _stack(self, rows: list[Row], is_empty: bool = False) -> Any:
        columns: dict[int, Sequence[Request]] = {}
        samples, indices = [row.sample for row in rows], [row.sample_index for row in rows]
        template, results = self._template(samples, indices, columns, is_empty), {}
        for path, pad in pads_in(template).items():
            places = [(row.decoded, row.paths.index(path), row.at) for row in rows if row.decoded]
            results[path] = stack_samples(places, pad, self._sizes)
        batch = self._with_sizes(fill_holes(template, results))
        return map_leaves(batch, _without_rows, np.ndarray) if is_empty else batch

    def _with_sizes(self, batch: Any) -> Any:
        return place_sizes(batch) if self._sizes else batch


def _without_rows(leaf: Any, _: int) -> Any:
    return leaf[:0] if isinstance(leaf, np.ndarray) else leaf


def _stack_leaves(leaves: Sequence[Any]) -> Any:
    if type(leaves[0]) is Deferred:
        return leaves[0].join([each.parts for each in leaves])
    return stack_arrays(leaves)


class CustomCollate(Map):
    """Gives a user's function the list of a group's decoded samples."""

    verb = "collate"
    own_traits = Trait.YIELDS_REQUESTS | Trait.FINISHES

    def inputs(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        return map(self._settled, super().inputs(lap, point))

    def _settled(self, item: Item) -> Item:
        samples = settle(self, item, item.value)
        item.value = None if item.error is not None else samples
        return item


def collate_step(pad: Any, sizes: bool) -> Step:
    # A `Deferred` sample has no parts to pad.
    takes_deferred = Trait.COLLATES if pad is None else Trait.NONE
    return Step("collate", Collate, (pad, sizes), DECODES | takes_deferred | Trait.FINISHES)
