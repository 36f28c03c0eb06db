"""`decode`: the requests in each item, as one job on the pool."""

import functools
import logging
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from feedline.arrays.structure import leaves, size_of
from feedline.jobs.collate import fill_holes, job_for, take_requests
from feedline.jobs.decoded import Decoded
from feedline.jobs.job import Job
from feedline.jobs.request import Request
from feedline.jobs.threads import get_num_threads
from feedline.pipeline.runtime import Item, Lap, OrderedQueue, Run
from feedline.pipeline.stages.operation import Operation, Submitted
from feedline.pipeline.steps import Step, Trait

_IDLE_ITEMS = 32
DECODES = Trait.OPERATION | Trait.THREADED | Trait.YIELDS_ARRAYS

_log = logging.getLogger("feedline")


def remote_samples(job: Job) -> int:
    return next(iter(job.remote.values()))._REMOTE_AHEAD if job.remote else 0


class Decoding(Operation):
    """Runs jobs on the pool, as many at a time as its queue holds."""

    kind = None
    submits = True
    samples_per_item = 1

    def configure(self) -> None:
        self.context.meters.get("storage", "storage")  # its row comes before the decode's
        self.meter = self.context.meters.get("decode", "decoding")
        self._remote_samples = 0

    def default_limits(self) -> tuple[int, int]:
        samples = max(4 * self.meter.lanes, self._remote_samples)
        return 2, -(-samples // self.samples_per_item)

    def apply(self, run: Run, item: Item) -> None:
        self.attempt(item, self.compute, run, item)

    def start(
        self, job: Job, run: Run, item: Item, queue: OrderedQueue, rows: int
    ) -> Future[Decoded]:
        self._remote_samples = self._remote_samples or remote_samples(job)
        self.meter.lanes = threads = get_num_threads()
        if known := [each for each in job.known_arrays() if each]:
            queue.fit(sum(math.prod(shape) * dtype.itemsize for shape, dtype in known))
        meters, slots = self.context.meters, queue.capacity
        start = run.enter(item, self, job)

        def account(future: Future[Decoded]) -> None:
            run.leave(item, self)
            meters.add_decode(start, rows, threads, slots, future)

        job.future.add_done_callback(account)
        return job.start()

    def run_here(self, job: Job, run: Run, item: Item) -> Decoded:
        """A replacement does not queue behind the batches that are prefetched."""
        run.enter(item, self, job)
        try:
            return job.run_here()
        finally:
            run.leave(item, self)

    def recover_members(
        self, lap: Lap, members: list[Item], is_decoded: Callable[[Any], bool]
    ) -> None:
        """Decode what is left of a group one by one, and replace its bad samples."""
        for member in members:
            if member.error is None and not is_decoded(member.value):
                self.apply(lap.run, member)
            if member.stopped_by == self.number and Operation.needs_recovery(self, member):
                Operation.recover(self, lap, member)

    def fail_if_bad(self, item: Item, decoded: Decoded) -> bool:
        for (field, row), error in decoded.errors.items():
            self.fail(item, error, decoded.request(field, row))
            return True
        return False


class Decode(Decoding):
    _passed = 0
    _has_told_of_rates = False

    def configure(self) -> None:
        super().configure()
        self._first_rates: dict[int, int | None] = {}  # by the place in a sample

    def default_limits(self) -> tuple[int, int]:
        if self.node.takes_batches:
            return 2, 2
        # Until it has met a request, it may be only a queue for small Python values.
        return (2, _IDLE_ITEMS) if self._passed > _IDLE_ITEMS else super().default_limits()

    def compute(self, run: Run, item: Item) -> None:
        if planned := self._plan(item):
            planned[1](self.run_here(planned[0], run, item))

    def submit(self, run: Run, item: Item, queue: OrderedQueue) -> Submitted | None:
        if not (planned := self._plan(item)):
            return None
        job, take = planned

        def take_and_fit(decoded: Decoded) -> None:
            take(decoded)
            queue.fit(size_of(item.value))

        return self.start(job, run, item, queue, 1), take_and_fit

    def _plan(self, item: Item) -> tuple[Job, Any] | None:
        if not (requests := leaves(item.value, Request)):
            self._passed += not self.meter.items
            return None
        self._passed, columns = 0, dict[int, Sequence[Request]]()
        template = take_requests(item.value, columns)
        try:
            if self.node.feeds_cache and (random := [r for r in requests if r._is_random()]):
                raise ValueError(
                    f"cache() would keep one random draw of {random[0]!r} for every epoch: keep "
                    "only the fixed transforms before it, and map to Image(pixels, the rest) after"
                )
            job = job_for(columns, [item.key], stack=False)
        except Exception as error:  # a mask that cannot be fetched, or else the program's fault
            self.fail(item, error, item.value, fatal=not isinstance(error, OSError))
            return None
        return job, functools.partial(self._take, item, template, list(columns))

    def _take(self, item: Item, template: Any, paths: list[int], decoded: Decoded) -> None:
        if not self.fail_if_bad(item, decoded):
            item.value = self.filled(template, dict(enumerate(paths)), decoded)

    def filled(self, template: Any, paths: dict[int, int], decoded: Decoded) -> Any:
        """Return the sample whose requests were the only rows of these fields."""
        for field, path in paths.items():
            if (request := decoded.request(field, 0))._hides_sample_rate():
                self._watch_rate(request, path, decoded.sample_rate(field, 0))
        return fill_holes(
            template, {path: decoded.sample(field, 0) for field, path in paths.items()}
        )

    def _watch_rate(self, request: Request, path: int, rate: int | None) -> None:
        """A later batch cannot check bare arrays, and the user may resample them."""
        first = self._first_rates.setdefault(path, rate)
        if rate != first and not self._has_told_of_rates:
            self._has_told_of_rates = True
            _log.warning(
                "%r is at %s Hz and earlier audio at %s Hz, which a batch after decode() cannot "
                "tell: give them one sample_rate",
                request,
                rate,
                first,
            )


DECODE = Step("decode", Decode, (), DECODES | Trait.NEEDS_ARRAYS)
