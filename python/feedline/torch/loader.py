"""`feedline.DataLoader`."""

import dataclasses
import logging
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from torch.utils import data

from feedline.decoding.jpeg import share_checkpoints
from feedline.jobs.lightning import Progress, progress_at_checkpoint
from feedline.lazy import hooks
from feedline.torch import sampling
from feedline.torch import state as states
from feedline.torch.accelerate import DecodingCollate, is_accelerate_asking
from feedline.torch.context import Context
from feedline.torch.epoch import Epoch
from feedline.torch.sampling import Sampling
from feedline.torch.state import Place
from feedline.torch.stats import LoaderStats, Report
from feedline.torch.view import View
from feedline.torch.worker_process import Start

_log = logging.getLogger("feedline")


class _Memory:
    """What a loader keeps between epochs."""

    def __init__(self) -> None:
        self.report = Report()
        self.saved: Place | None = None  # from `load_state_dict`, until a batch is asked for
        self.place: Place | None = None  # of the latest epoch
        self.before_last_step: Place | None = None
        self.is_mid_epoch = False
        self.epoch: weakref.ref[Epoch] | None = None


class DataLoader[Sample](data.DataLoader[Sample]):
    """Takes the arguments of torch's DataLoader, and for one seed gives its batches.

    In its worker processes Pillow's JPEGs only record what is done to them, and are then decoded
    natively, within our resize tolerance. `lazy_images=False` leaves them to Pillow. Samples may
    also hold `Image`, `Video` and `Audio` requests.
    """

    _feedline_memory: _Memory | None = None

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Any = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Any = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        lazy_images: bool = True,
        **options: Any,
    ) -> None:
        self.lazy_images = lazy_images
        batching = batch_size, shuffle, sampler, batch_sampler, num_workers, collate_fn, pin_memory
        rest = drop_last, timeout, worker_init_fn, multiprocessing_context, generator
        super().__init__(dataset, *batching, *rest, **options)

    def __iter__(self) -> Iterator[Any]:
        memory = self._memory
        earlier = None if memory.epoch is None else memory.epoch()
        hands_over = earlier is not None and earlier.make_way()
        share_checkpoints()
        if (saved := memory.saved) is None:
            tasks = Sampling.begin(self, self._last_workers())
        elif saved.seed is None:
            tasks, memory.saved = Sampling.begin(self, saved), None
        else:
            tasks = Sampling.resume(self, saved)
        iterator = View(self, tasks).start(self._iterator if saved is None else None)
        self._iterator: Any = iterator if self.persistent_workers else None
        epoch = Epoch(self, tasks, iterator)
        memory.place, memory.is_mid_epoch, memory.epoch = tasks.place, True, weakref.ref(epoch)
        if earlier is not None and hands_over:
            earlier.successor = epoch
        return epoch

    def state_dict(self) -> dict[str, Any]:
        """Return this rank's place after the last delivered batch, as JSON data."""
        memory = self._memory
        if memory.report.was_rebuilt:
            _log.warning(
                "this loader has not moved, but one that was built from its arguments has, as by "
                "Accelerate's prepare(). Resume that one with skip_first_batches"
            )
        place = memory.saved or (memory.place if memory.is_mid_epoch else None)
        progress = progress_at_checkpoint()
        if progress is Progress.ONE_BEHIND and memory.before_last_step is not None:
            place = memory.before_last_step
        elif progress is Progress.EPOCH_ENDED:
            place = sampling.observe(self, self._last_workers())
            place.ended_sampler_epoch = place.sampler_epoch
        elif place is None or place.seed is None:
            place = sampling.observe(self, place or self._last_workers())
        return states.save(self, place)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next `for` finish the saved epoch. The sampler is run again up to its place."""
        memory, place = self._memory, states.load(self, state)
        if place.seed is None:
            sampling.restore(self, place)
        memory.saved, memory.place, memory.report.was_rebuilt = place, None, False

    def stats(self) -> LoaderStats:
        """As `Pipeline.stats`, with the share decoded natively, and what stopped the rest."""
        return self._memory.report.stats()

    # Accelerate builds a loader of torch's from the arguments. These two carry our work into it.

    @property
    def multiprocessing_context(self) -> Any:
        if self.num_workers and is_accelerate_asking():
            return self._context(Start(self.lazy_images))
        return data.DataLoader.multiprocessing_context.fget(self)

    @multiprocessing_context.setter
    def multiprocessing_context(self, context: Any) -> None:
        data.DataLoader.multiprocessing_context.fset(self, context)

    @property
    def collate_fn(self) -> Any:
        if self.num_workers or not is_accelerate_asking():
            return vars(self)["collate_fn"]
        return DecodingCollate(vars(self)["collate_fn"], self._auto_collation, self._memory.report)

    @collate_fn.setter
    def collate_fn(self, function: Any) -> None:
        self.__dict__["collate_fn"] = function

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts afresh."""
        return vars(self) | {"_iterator": None, "_feedline_memory": None}

    @property
    def _memory(self) -> _Memory:
        self._feedline_memory = self._feedline_memory or _Memory()
        return self._feedline_memory

    def _context(self, start: Start, *, is_ours: bool = False) -> Context:
        report = self._memory.report
        report.why_not = hooks.why_not(self.lazy_images)
        return Context(self.multiprocessing_context, start, report, self, is_ours=is_ours)

    def _last_workers(self) -> Place | None:
        """Return the place that persistent workers go on from."""
        if self._iterator is None or (place := self._memory.place) is None:
            return None
        return dataclasses.replace(place, worker_generators=list(self._iterator.generators))
