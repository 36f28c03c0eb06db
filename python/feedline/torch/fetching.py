"""What a worker does with a task, be it a process or the caller itself."""

import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch.utils.data import default_collate
from torch.utils.data._utils.pin_memory import pin_memory

from feedline._native import derive_key
from feedline.arrays.structure import leaves
from feedline.jobs.decoded import Decoded
from feedline.jobs.request import Request
from feedline.lazy.tally import Tally
from feedline.torch.generators import Snapshot
from feedline.torch.requests import RequestBatch
from feedline.torch.trace import trace


class Task(NamedTuple):
    """One batch to load. `seed` is the epoch's, from which its requests draw."""

    number: int
    seed: int
    indices: Any
    was_delivered: bool = False  # before the state was saved


@dataclass
class Loaded:
    """A task's outcome. While `undecoded` is set, its `job` must run and its `open` be called."""

    number: int
    batch: Any = None
    undecoded: Any = None
    error: Any = None
    is_void: bool = False  # nothing to deliver: the task was delivered before, or `is_last`
    is_last: bool = False  # this worker's iterable has ended
    seconds: float = 0.0
    tally: Tally = field(default_factory=Tally)
    trace: int = 0  # of an iterable's samples
    self_check_failure: str | None = None  # why this worker has no lazy images
    worker: int = 0
    generators: Snapshot | None = None
    decoding: Future[Decoded] | None = None

    def pin_memory(self, *_: Any) -> Loaded:
        """torch calls this to pin it."""
        try:
            self.batch = pin_memory(self.batch)
        except Exception as error:
            self.batch, self.error = None, error
        return self


def holds_requests(samples: Any) -> bool:
    return Request.is_in_use and bool(leaves(samples, Request))


class Fetcher:
    """Wraps torch's own fetcher for one epoch, so that samples may hold requests."""

    def __init__(self, stock: Any, worker: int = 0, workers: int = 1) -> None:
        self._fetch, self._worker, self._workers = stock.fetch, worker, workers
        self._is_iterable = hasattr(stock, "dataset_iter")
        self._is_batched, self._collate = stock.auto_collation, stock.collate_fn
        stock.collate_fn = lambda samples: samples
        self._turns = 0

    def load(self, task: Task) -> Loaded:
        loaded = Loaded(task.number, is_void=task.was_delivered, worker=self._worker)
        if task.was_delivered and not self._is_iterable:
            return loaded
        # An iterable's batches are numbered as if no worker's ever ended.
        number = self._turns * self._workers + self._worker if self._is_iterable else task.number
        self._turns += 1
        start = time.perf_counter()
        try:
            self._fill(loaded, self._fetch(task.indices), derive_key(task.seed, number))
        except Exception as error:
            if isinstance(error, StopIteration) and self._is_iterable:
                loaded.is_void = loaded.is_last = True
            else:
                loaded.error = error
        if loaded.is_void:  # it was loaded only to move the iterable and the generators on
            loaded.batch = loaded.undecoded = loaded.error = None
            loaded.tally = Tally()
        loaded.seconds = time.perf_counter() - start
        return loaded

    def _fill(self, loaded: Loaded, fetched: Any, key: int) -> None:
        samples = fetched if self._is_batched else [fetched]
        is_listed = isinstance(samples, (list, tuple))
        loaded.trace = trace(samples) if self._is_iterable else 0
        loaded.tally.samples = len(samples) if is_listed else 1
        if not (is_listed and holds_requests(samples)):
            loaded.batch = self._collated(samples)
            return
        loaded.tally.in_pool = len(samples)
        stacks = self._is_batched and self._collate is default_collate
        loaded.undecoded = RequestBatch(samples, key, None if stacks else self._collated)

    def _collated(self, samples: Sequence[Any]) -> Any:
        return self._collate(samples if self._is_batched else samples[0])
