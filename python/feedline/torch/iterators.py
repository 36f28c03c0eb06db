"""torch's iterators, with and without worker processes. They give `Loaded` batches.

Each is made from a `view`: the loader, with tasks in place of its sampler.
"""

import contextlib
from collections import deque
from collections.abc import Iterator
from typing import Any

from torch._utils import ExceptionWrapper
from torch.utils.data import dataloader
from torch.utils.data._utils import MP_STATUS_CHECK_INTERVAL

from feedline.torch.decoder import Decoder
from feedline.torch.fetching import Fetcher, Loaded, Task
from feedline.torch.generators import Snapshot
from feedline.waiting import wait_interruptibly

_START_HINT = (
    "feedline: this happened as the workers started. They import the main script again, so check "
    'that its training code is under `if __name__ == "__main__":`'
)


class ProcessIterator(dataloader._MultiProcessingDataLoaderIter):
    """`generators` are each worker's as last heard of, also from batches that nobody wanted."""

    def __init__(self, view: Any) -> None:
        self._worker_seed = view.worker_seed
        snapshots = view.multiprocessing_context.start.snapshots
        self.generators: list[Snapshot] = list(snapshots) or [{}] * view.num_workers
        self._numbers: dict[int, int] = {}  # of the tasks under way, by torch's own
        self._is_starting = view.multiprocessing_context.get_start_method() != "fork"
        with self._explain_start_failure():
            super().__init__(view)

    @contextlib.contextmanager
    def _explain_start_failure(self) -> Iterator[None]:
        try:
            yield
        except (ConnectionError, EOFError, RuntimeError) as error:  # the server or a worker exited
            if self._is_starting:
                error.add_note(_START_HINT)
            raise

    # torch draws it, but a resumed epoch has the one that was saved.
    _base_seed = property(lambda self: self._worker_seed, lambda self, drawn: None)

    def _next_index(self) -> Task:
        self._numbers[self._send_idx] = (task := super()._next_index()).number
        return task

    def _try_get_data(self, timeout: float = MP_STATUS_CHECK_INTERVAL) -> tuple[bool, Any]:
        try_get_data, result = super()._try_get_data, (False, None)

        def receive_data(seconds: float | None) -> bool:
            nonlocal result
            return (result := try_get_data(seconds))[0]

        with self._explain_start_failure():
            self._is_starting &= not wait_interruptibly(receive_data, timeout)
        return result

    def _get_data(self) -> Any:
        number, loaded = super()._get_data()
        task_number = self._numbers.pop(number, -1)
        if isinstance(loaded, ExceptionWrapper):  # from `worker_init_fn`
            return number, Loaded(task_number, error=loaded)
        if isinstance(loaded, Loaded):
            changes = loaded.generators or {}
            loaded.generators = self.generators[loaded.worker] | changes
            self.generators[loaded.worker] = loaded.generators
        return number, loaded

    def _next_data(self) -> Loaded:
        while (loaded := super()._next_data()).is_last:
            pass
        return loaded


class InlineIterator(dataloader._SingleProcessDataLoaderIter):
    """Runs the dataset on the caller's thread. It prefetches only once it has seen requests."""

    generators: tuple[Snapshot, ...] = ()  # they are the trainer's

    def __init__(self, view: Any) -> None:
        super().__init__(view)
        self._decoder = Decoder(view.report, view.pin_memory, 0)
        self._fetcher = Fetcher(self._dataset_fetcher)
        self._prefetched: deque[Loaded] = deque()
        self._is_exhausted = False

    def _prefetch(self, min_count: int) -> None:
        with contextlib.suppress(StopIteration):
            while not self._is_exhausted and len(self._prefetched) < max(
                min_count, self._decoder.batches_ahead
            ):
                loaded = self._fetcher.load(self._next_index())
                self._is_exhausted = loaded.is_last
                if not loaded.is_last:
                    self._decoder.start(loaded)
                    self._prefetched.append(loaded)

    def _next_data(self) -> Loaded:
        self._prefetch(1)
        if not self._prefetched:
            raise StopIteration
        self._decoder.finish(self._prefetched[0], None)
        loaded = self._prefetched.popleft()
        self._prefetch(0)
        return loaded.pin_memory() if self._pin_memory else loaded

    def cancel_prefetched(self) -> None:
        """Drop the rest of the epoch."""
        while self._prefetched:
            if (decoding := self._prefetched.popleft().decoding) is not None:
                decoding.cancel()
