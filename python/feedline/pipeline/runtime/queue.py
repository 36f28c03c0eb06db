"""The bounded, ordered queue between two threads of a pipeline."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

from feedline.arrays.structure import size_of
from feedline.pipeline.runtime.item import Item
from feedline.pipeline.runtime.metrics import Meter
from feedline.waiting import wait_interruptibly

# The fewest items that a queue holds, and the most, which it holds if they fit in MOST_BYTES.
type Limits = Callable[[], tuple[int, int]]
MOST_BYTES = 512_000_000


class Closed(BaseException):
    """Unwinds a thread whose results nobody wants."""


class End:
    """The end of an epoch, or with `error`, of the whole stream."""

    pending = None

    def __init__(self, error: BaseException | None = None) -> None:
        self.error = error


class OrderedQueue:
    """One reader takes items in the order they were put, whatever order they are finished in.

    A thread is woken only when it has work to do, so under the GIL cheap items pass in long runs.
    """

    def __init__(self, limits: Limits, meter: Meter | None = None) -> None:
        self._limits, self._meter = limits, meter
        self.capacity = limits()[0]
        self._load = self._until_review = self._item_bytes = 0
        self._entries: deque[Item | End] = deque()
        # Re-entrant, because garbage collection can close a queue on any thread at any time.
        self._lock = threading.RLock()
        self._readable = threading.Condition(self._lock)
        self._writable = threading.Condition(self._lock)
        self._reader_waits = self._writer_waits = self.is_closed = False

    def wait_for_room(self) -> None:
        """Call this before making an item, so that the capacity also bounds work in progress."""
        if self._load >= self.capacity:
            with self._lock:
                while self._load >= self.capacity and not self.is_closed:
                    self._writer_waits = True
                    self._writable.wait()
        if self.is_closed:
            raise Closed

    def put(self, item: Item) -> None:
        with self._lock:
            if not self.is_closed:
                self._entries.append(item)
                self._load += 1
                return self._wake_reader() if self._reader_waits else None
        _cancel(item)
        raise Closed

    def put_all(self, items: Iterator[Item]) -> None:
        while True:
            self.wait_for_room()
            try:
                self.put(next(items))  # no variable holds it, or a batch would outlive its use
            except StopIteration:
                return

    def finish(self, item: Item) -> None:
        """Release an item that was put while it was pending."""
        with self._lock:
            item.pending = None
            self._wake_reader()

    def end(self, error: BaseException | None = None) -> None:
        with self._lock:
            self._entries.append(End(error))
            self._wake_reader()

    def fit(self, item_bytes: int) -> None:
        """Fit the capacity to the largest of the recent items."""
        least, most = self._limits()
        with self._lock:
            self._item_bytes = max(item_bytes, self._item_bytes * 31 // 32, 1)
            self.capacity = max(least, min(most, MOST_BYTES // self._item_bytes))
            self._wake_writer()

    def get(self, timeout: float | None = None) -> Item | End | None:
        """Return the next entry, or None on timeout. A stream's error is raised at every call."""
        with self._lock:
            is_ready = self._entries and self._entries[0].pending is None
            if not (is_ready or wait_interruptibly(self._wait_until_readable, timeout)):
                return None
            if self.is_closed:
                raise Closed
            if isinstance(entry := self._entries[0], End):
                if entry.error is not None:
                    raise entry.error
                return self._entries.popleft()
            self._entries.popleft()
            self._load -= 1
            if self._writer_waits:
                self._wake_writer()
        self._until_review -= 1
        if self._until_review < 0 and entry.stopped_by is None:
            self._until_review = self.capacity - 1
            least, most = self._limits()
            self.fit(size_of(entry.value) if most > least else 0)
            if self._meter is not None:
                self._meter.fills.append(min((self._load + 1) / self.capacity, 1))
        return entry

    def is_ready(self) -> bool:
        with self._lock:
            return bool(self._entries) and self._entries[0].pending is None

    def has_failed(self) -> bool:
        with self._lock:
            return self.is_ready() and isinstance(end := self._entries[0], End) and bool(end.error)

    def take_ready(self, most: int) -> list[Any]:
        """Return up to `most` items without waiting, and leave an end where it is."""
        items: list[Any] = []
        while len(items) < most and self.is_ready() and isinstance(self._entries[0], Item):
            items.append(self.get())
        return items

    def __iter__(self) -> Iterator[Item]:
        """Yield items up to the end. A reader that leaves early stops the writers."""
        try:
            yield from iter(self._next_item, None)
        finally:
            self.close()

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            entries, self._entries = self._entries, deque()
            self._readable.notify_all()
            self._writable.notify_all()
        for entry in entries:
            _cancel(entry)

    def _next_item(self) -> Item | None:
        return entry if isinstance(entry := self.get(), Item) else None

    def _wait_until_readable(self, timeout: float | None) -> bool:
        return self._readable.wait_for(self._ends_wait, timeout)

    def _ends_wait(self) -> bool:
        self._reader_waits = not (self.is_closed or self.is_ready())
        return not self._reader_waits

    def _wake_reader(self) -> None:
        if self._reader_waits and self.is_ready():
            self._reader_waits = False
            self._readable.notify_all()

    def _wake_writer(self) -> None:
        if self._writer_waits and self._load < self.capacity - self.capacity // 4:
            self._writer_waits = False
            self._writable.notify_all()


def _cancel(entry: Item | End) -> None:
    if isinstance(future := entry.pending, Future):
        future.cancel()
