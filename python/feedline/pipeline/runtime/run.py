"""The threads and queues of one running pipeline, and how they pause and stop."""

import atexit
import contextlib
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from feedline import _native
from feedline.pipeline.runtime.event_loop import is_blocked
from feedline.pipeline.runtime.item import Item
from feedline.pipeline.runtime.metrics import Meter
from feedline.pipeline.runtime.queue import Closed, Limits, OrderedQueue
from feedline.storage.threads import DaemonPool

# How long the end of a loop, and that of the process, wait for users' code to return.
PATIENCE_SECONDS = 1.0
_EXIT_SECONDS = 0.25
_MAX_AWAITED_CALL_SECONDS = 1.0  # a fork does not wait for a call that is older
_HELPERS = 32


class Run:
    """Its threads are daemons that hold no reference to the pipeline, so both can be abandoned."""

    def __init__(self, source: Any, key: int, timeout: float | None = None) -> None:
        self.source, self.key, self.timeout = source, key, timeout
        self.process = os.getpid()
        self.is_closed = self.is_paused = False
        self._fork_count = 0  # forks in progress, during which no call into user code begins
        self.reading = threading.Lock()  # held while the consumer takes a step
        # The work under way: since when, in which stage, and on what.
        self.calls: dict[Item, tuple[float, Any, Any]] = {}
        self.reader: Item | None = None  # the one pass that may read an iterable
        self.workers: Any = None
        self.transfer: Any = None
        self._changed = threading.Condition(threading.RLock())
        self._queues: weakref.WeakSet[OrderedQueue] = weakref.WeakSet()
        self._threads: list[threading.Thread] = []
        self._helpers = DaemonPool("feedline-replace", _HELPERS)
        _runs[id(self)] = self

    def queue(self, limits: Limits, meter: Meter | None = None) -> OrderedQueue:
        queue = OrderedQueue(limits, meter)
        with self._changed:
            self._queues.add(queue)
            if self.is_closed:
                queue.close()
        return queue

    def start(
        self, name: str, fill: Callable[[OrderedQueue], None], limits: Limits, meter: Any = None
    ) -> OrderedQueue:
        """Return a queue that a new thread fills."""

        def work() -> None:
            fill(queue)
            queue.end()

        self.spawn(name, work, queue := self.queue(limits, meter))
        return queue

    def buffer(self, name: str, items: Iterator[Item], least: int, most: int = 0) -> OrderedQueue:
        return self.start(name, lambda queue: queue.put_all(items), lambda: (least, most))

    def spawn(self, name: str, work: Callable[[], None], queue: OrderedQueue) -> None:
        """Run `work` on a new thread. What it raises ends the stream in `queue`."""

        def guarded() -> None:
            try:
                work()
            except Closed:
                queue.close()
            except BaseException as error:
                queue.end(error)

        thread = threading.Thread(target=guarded, name=f"feedline-{name}", daemon=True)
        with self._changed:
            if self.is_closed:
                raise Closed
            self._threads = [*filter(_is_unfinished, self._threads), thread]
        # Not under the lock: garbage collection on the new thread may close this run.
        thread.start()

    def help(self, work: Callable[[], None]) -> None:
        """Run slow work, which must not raise, for a callback whose thread cannot be spared."""
        if not self.is_closed:
            self._helpers.spawn(work)
        if self.is_closed:
            self._helpers.shutdown()

    def enter(self, item: Item, stage: Any, subject: Any) -> float:
        """Begin a call, and return the time. One into users' code takes a lane, unless paused."""
        while True:
            if stage.lanes is not None:
                stage.lanes.acquire()
            # Noted before the flags are read, so that whoever sets one finds the call.
            self.calls[item] = (start := time.perf_counter()), stage, subject
            is_suspended = self.is_paused or self._fork_count
            if not (self.is_closed or (is_suspended and stage.lanes is not None)):
                return start
            self.leave(item, stage)
            with self._changed:
                self._changed.wait_for(
                    lambda: self.is_closed or not (self.is_paused or self._fork_count)
                )
            if self.is_closed:
                raise Closed

    def leave(self, item: Item, stage: Any, start: float | None = None) -> None:
        """End a call, and with its `start`, count it in the stage's meter."""
        del self.calls[item]
        if stage.lanes is not None:
            stage.lanes.release()
        if start is not None:
            stage.meter.add(start)

    def pause(self, patience: float) -> None:
        self.is_paused = True
        self.wait_until_idle(time.monotonic() + patience)

    def resume(self) -> None:
        with self._changed:
            self.is_paused = False
            self._changed.notify_all()

    @contextlib.contextmanager
    def pause_for_fork(self) -> Iterator[None]:
        """Begin no call into user code. Unlike `pause`, any thread may do this at any time."""
        with self._changed:
            self._fork_count += 1
        try:
            yield
        finally:
            with self._changed:
                self._fork_count -= 1
                self._changed.notify_all()

    def has_recent_call(self, max_age_seconds: float) -> bool:
        """Say whether user code is running that began so recently, unless this thread may be it."""
        earliest_start = time.perf_counter() - max_age_seconds
        return threading.current_thread() not in self._threads and any(
            stage.lanes is not None and start > earliest_start
            for start, stage, _ in self.calls.copy().values()
        )

    def close(self) -> None:
        with self._changed:
            self.is_closed = True
            self._changed.notify_all()
            queues = list(self._queues)
        for queue in queues:
            queue.close()
        self._helpers.shutdown()
        self.stop_workers()

    def stop_workers(self) -> None:
        if self.workers is not None:
            self.workers.close()

    def wait_until_idle(self, deadline: float) -> bool:
        """A closed run's threads count too, since a generator's last lines run as they leave."""
        if threading.current_thread() in self._threads:  # collecting garbage
            return False
        while (self.is_closed and any(map(_is_unfinished, self._threads))) or any(
            stage.lanes is not None for _, stage, _ in self.calls.copy().values()
        ):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.0005)
        return True


def _is_unfinished(thread: threading.Thread) -> bool:
    return thread.ident is None or thread.is_alive()


class Lap(NamedTuple):
    """One pass over a stage's input. Its `number` chooses the shuffle."""

    run: Run
    number: int
    replay: int = 0  # how many of the first steps were delivered before the state was saved
    is_inline: bool = False  # make each item when it is asked for, with no threads
    look_up: Callable[[Item], None] | None = None  # a cache's
    origins: Sequence[Any] | None = None  # make just the items that have these, in this order


_runs: weakref.WeakValueDictionary[int, Run] = weakref.WeakValueDictionary()


def live_runs() -> list[Run]:
    """Leave out those from before a fork: their threads stayed behind, and may hold the locks."""
    return [run for ref in _runs.valuerefs() if (run := ref()) and run.process == os.getpid()]


@contextlib.contextmanager
def pause_other_runs(current: Run) -> Iterator[None]:
    """Keep other pipelines' threads out of user code, where they may hold locks, for a fork."""
    with contextlib.ExitStack() as stack:
        for run in (runs := [run for run in live_runs() if run is not current]):
            stack.enter_context(run.pause_for_fork())
        while any(run.has_recent_call(_MAX_AWAITED_CALL_SECONDS) for run in runs):
            time.sleep(0.0005)
        yield


def stop(runs: list[Run], patience: float) -> None:
    runs = [run for run in runs if run.process == os.getpid() and not run.is_closed]
    for run in runs:
        run.close()
    deadline = time.monotonic() + patience
    for run in runs:
        run.wait_until_idle(deadline)


@atexit.register
def _stop_all() -> None:
    stop(runs := live_runs(), _EXIT_SECONDS)
    if not all(run.wait_until_idle(0) for run in runs) or is_blocked(_EXIT_SECONDS):
        _native.abandon_threads()
