"""Reads a pipeline's coming samples on other threads, within one budget for all of its sources.

A source's `read_ahead` calls `announce`, and its `__getitem__` calls `claim`. They find the
pipeline by the thread, so that a `Mix` or a user's wrapper in between needs to know nothing. Only
announced samples are read, so a rank reads its own share whatever the order is.
"""

import atexit
import collections
import concurrent.futures
import os
import threading
import weakref
from collections.abc import Callable, Hashable, MutableMapping
from typing import Any, NamedTuple

from feedline import _native
from feedline.errors import DecodeError
from feedline.storage.threads import DaemonPool

# Of the samples that are announced, by their estimates, and of what they turn out to have more.
_BUDGET, _EXCESS = 160 << 20, 64 << 20
# A read starts when its first sample is this near, and takes along its group's later ones.
_NEAR_BYTES, NEAR_SAMPLES = 64 << 20, 512
_EXIT_SECONDS = 0.25

local_readers = DaemonPool("feedline-read", 16)

# Takes an index and its sample's size as far as it is known, and says whether there is room now.
type Admit = Callable[[int, int], bool]


class Reader(NamedTuple):
    """`read` takes sorted indices, and returns samples by index. It may leave out any."""

    read: Callable[[list[int], Admit], dict[int, Any]]
    pool: DaemonPool
    most: int = 1 << 30  # samples in one read
    near: int = NEAR_SAMPLES
    # Names the stream that an index lies in. The reads of one stream then run in their order.
    stream_of: Callable[[int], Hashable] | None = None


class _Read:
    """Samples of one group, which are read together."""

    def __init__(self, source: Any, reader: Reader, key: Any, due: int, due_bytes: int) -> None:
        self.source, self.reader, self.key = source, reader, key
        self.due, self.due_bytes = due, due_bytes  # how much is to be taken before it starts
        self.sizes: dict[int, int] = {}
        self.excess: dict[int, int] = {}
        self.future: concurrent.futures.Future[dict[int, Any]] | None = None
        self.samples: dict[int, Any] | None = None


type Ticket = tuple[_Read, int]


class _Current(threading.local):
    ahead: ReadAhead | None = None
    tickets: Any = ()


current = _Current()
_running: set[concurrent.futures.Future[Any]] = set()
os.register_at_fork(after_in_child=_running.clear)


class ReadAhead:
    """One pass over a source. Set `current.ahead` to it, and collect each sample's `tickets`."""

    def __init__(self) -> None:
        self.tickets: list[Ticket] = []
        self._open: dict[Any, _Read] = {}
        self._waiting: collections.deque[_Read] = collections.deque()
        self._started: set[concurrent.futures.Future[Any]] = set()
        self._last_reads: MutableMapping[Any, Any] = weakref.WeakValueDictionary()  # by stream
        self._announced = self._announced_bytes = self._taken = self._taken_bytes = 0
        self._excess, self._lock = 0, threading.Lock()

    def is_full(self) -> bool:
        return self._announced_bytes - self._taken_bytes > _BUDGET

    def add(self, source: Any, reader: Reader, group: Hashable, index: int, size: int) -> None:
        read = self._open.get(key := (id(source), group))
        if read is None or index in read.sizes or len(read.sizes) >= reader.most:
            due = self._announced - reader.near, self._announced_bytes - _NEAR_BYTES
            read = self._open[key] = _Read(source, reader, key, *due)
            self._waiting.append(read)
        read.sizes[index] = size
        self._announced += 1
        self._announced_bytes += size
        self.tickets.append((read, index))

    def hand_over(self, tickets: list[Ticket]) -> None:
        """Call this as a sample's turn comes. It makes room, and starts the reads that are due."""
        for read, index in tickets:
            self._taken += 1
            self._taken_bytes += read.sizes[index]
        waiting = self._waiting
        while waiting and waiting[0].due < self._taken and waiting[0].due_bytes < self._taken_bytes:
            self._start(waiting.popleft())

    def close(self) -> None:
        for future in self._started.copy():
            future.cancel()

    def free(self, size: int) -> None:
        with self._lock:
            self._excess -= size

    def _start(self, read: _Read) -> None:
        def admit(index: int, size: int) -> bool:
            granted = read.excess.get(index, 0)
            if (excess := size - read.sizes[index] - granted) <= 0:
                return True
            with self._lock:
                if self._excess + excess > _EXCESS:
                    return False
                self._excess += excess
            read.excess[index] = granted + excess
            return True

        if self._open.get(read.key) is read:
            del self._open[read.key]
        reader, indices = read.reader, sorted(read.sizes)
        if reader.stream_of is None:
            future = reader.pool.submit(reader.read, indices, admit)
        else:
            stream = id(read.source), reader.stream_of(indices[0])
            earlier = self._last_reads.get(stream)
            future = reader.pool.submit(_read_after, earlier, reader, indices, admit)
            self._last_reads[stream] = future
        read.future = future
        for futures in (self._started, _running):
            futures.add(future)
            future.add_done_callback(futures.discard)


def _read_after(earlier: Any, reader: Reader, indices: list[int], admit: Admit) -> dict[int, Any]:
    """The pool starts its tasks in order, so the `earlier` one never waits for this thread."""
    if earlier is not None:
        concurrent.futures.wait([earlier])
    return reader.read(indices, admit)


def announce(source: Any, reader: Reader, group: Hashable, index: int, size: int) -> None:
    """Say that a sample of about `size` bytes is coming. Outside a pipeline it does nothing."""
    if (ahead := current.ahead) is not None:
        ahead.add(source, reader, group, index, size)


def admit_all(index: int, size: int) -> bool:
    """For a sample that is wanted now, and was not announced."""
    return True


def claim(source: Any, reader: Reader, index: int) -> Any:
    """Return a sample: the one that was read ahead, or else read now."""
    for read, announced in current.tickets:
        if announced == index and read.source is source and read.future is not None:
            if read.samples is None:
                try:
                    read.samples = read.future.result()
                except DecodeError, concurrent.futures.CancelledError:
                    read.samples = {}  # one by one, so that only the damaged ones fail
            if index in read.excess and current.ahead is not None:
                current.ahead.free(read.excess.pop(index))
            if index in read.samples:
                return read.samples.pop(index)
    return reader.read([index], admit_all)[index]


@atexit.register
def _stop_reading() -> None:
    """A thread that is killed inside pyarrow would abort the process."""
    under_way = [future for future in _running.copy() if not future.cancel()]
    if concurrent.futures.wait(under_way, _EXIT_SECONDS).not_done:
        _native.abandon_threads()
