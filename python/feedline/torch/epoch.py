"""The iterator that a training loop holds."""

import time
from typing import Any

from torch._utils import ExceptionWrapper

from feedline.torch.iterators import ProcessIterator
from feedline.torch.sampling import Sampling


class Epoch:
    """What `iter(loader)` returns. After a batch's error, `next` gives the next batch."""

    def __init__(self, loader: Any, sampling: Sampling, iterator: Any) -> None:
        self._loader, self._sampling, self._iterator = loader, sampling, iterator
        self._left_at: float | None = None
        self._is_over = False
        self.successor: Epoch | None = None  # torch has but one iterator for persistent workers

    def __iter__(self) -> Epoch:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self.successor is not None:
            return next(self.successor)
        if self._is_over:
            raise StopIteration
        memory, entered = self._loader._memory, time.perf_counter()
        if is_latest := memory.place is self._sampling.place:
            memory.saved, memory.report.was_rebuilt = None, False
        meters, before = memory.report.meters, self._sampling.place.copy()
        meters.stepping += entered - (self._left_at or entered)
        try:
            loaded = next(filter(self._sampling.deliver, self._iterator))
        except StopIteration:
            memory.is_mid_epoch &= not is_latest
            self._end_epoch()
            raise
        finally:
            is_first, self._left_at = self._left_at is None, time.perf_counter()
            meters.consumer.busy += self._left_at - entered
            meters.starting += (self._left_at - entered) * is_first
        meters.consumer.add(entered, busy=0)
        memory.before_last_step = before
        if isinstance(loaded.error, ExceptionWrapper):
            loaded.error = _unwrapped(loaded.error)
        if loaded.error is not None:
            # A frozen exception refuses add_note.
            notes = vars(loaded.error).setdefault("__notes__", [])
            notes.append(f"feedline: in batch {loaded.number}")
            raise vars(loaded).pop("error")  # or its traceback would keep the workers, by `loaded`
        return loaded.batch

    def __getattr__(self, name: str) -> Any:
        """Such as `_num_yielded`, which scripts read on torch's iterator."""
        return getattr(vars(self).get("_iterator"), name)

    def make_way(self) -> bool:
        """The next epoch begins. Say whether it takes these workers over."""
        if self._iterator is self._loader._iterator and self._iterator._num_workers:
            self._end_epoch()
            return True
        return False

    def _shutdown_workers(self) -> None:
        """Scripts call this on torch's iterator, private though it is."""
        if isinstance(self._iterator, ProcessIterator):
            self._iterator._shutdown_workers()
        self._end_epoch()

    def _end_epoch(self) -> None:
        self._is_over = True
        if not isinstance(self._iterator, ProcessIterator):
            self._iterator.cancel_prefetched()

    def __del__(self) -> None:
        self._end_epoch()


def _unwrapped(wrapper: Any) -> Any:
    """The frame that `reraise` leaves would keep the workers until the next garbage collection."""
    try:
        wrapper.reraise()
    except Exception as error:
        return error.with_traceback(None)
