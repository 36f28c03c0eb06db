"""Starts the right iterator for an epoch."""

import itertools
from collections.abc import Iterator
from typing import Any

from torch.utils.data import IterableDataset

from feedline.torch import generators
from feedline.torch.fetching import Task
from feedline.torch.iterators import InlineIterator, ProcessIterator
from feedline.torch.sampling import Sampling
from feedline.torch.worker_process import Start


class _Tasks:
    """torch may start its sampler twice, and must find the same tasks."""

    def __init__(self, tasks: Iterator[Task]) -> None:
        self._tasks = tasks

    def __iter__(self) -> Iterator[Task]:
        return self._tasks


class View:
    """The loader as torch's iterators are to see it for one epoch. They do not keep it."""

    def __init__(self, loader: Any, sampling: Sampling) -> None:
        self._loader, self._sampling, self.report = loader, sampling, loader._memory.report
        self.generator, self.worker_seed = sampling.shared_seeds, sampling.place.worker_seed
        self._is_iterable = isinstance(loader.dataset, IterableDataset)
        # An iterable resumes by its count of batches, which only an order makes exact.
        self.in_order = self._is_iterable or loader.in_order
        self._index_sampler = _Tasks(sampling.tasks(loader.num_workers))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def start(self, persistent: Any) -> Any:
        """Return an iterator: the `persistent` one, if that has workers."""
        if not self.num_workers:
            return self._start_inline()
        if (iterator := persistent) is not None:
            iterator._index_sampler = self._index_sampler
            iterator._reset(self)
        else:
            iterator = self._start_processes()
        self._sampling.place.worker_generators = list(iterator.generators)
        return iterator

    def _start_processes(self) -> ProcessIterator:
        place = self._sampling.place
        fit = len(place.worker_generators) == self.num_workers
        snapshots = tuple(place.worker_generators) if fit else ()
        start = Start(self.lazy_images, snapshots, self._sampling.new_stream)
        self.multiprocessing_context = self._loader._context(start, is_ours=True)
        self.check_worker_number_rationality()
        return ProcessIterator(self)

    def _start_inline(self) -> InlineIterator:
        place = self._sampling.place
        if not (self._is_iterable and place.steps):
            place.worker_generators = [generators.capture()] if self._is_iterable else []
            return InlineIterator(self)
        with generators.kept():
            generators.restore(next(iter(place.worker_generators), {}))
            for loaded in itertools.islice(iterator := InlineIterator(self), place.steps):
                self._sampling.deliver(loaded)
        return iterator
