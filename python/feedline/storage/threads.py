"""Threads that never hold up the exit of the process, as those of the standard pool do."""

import os
import queue
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Executor, Future
from typing import Any

from feedline.waiting import InterruptibleFuture

_IDLE_SECONDS = 30


class DaemonPool(Executor):
    """Up to `most` daemon threads, started as needed. Those that stay idle leave."""

    def __init__(self, name: str, most: int) -> None:
        self._name, self._most = name, most
        self._reset()

    def _reset(self) -> None:
        self._process = os.getpid()
        self._tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads = self._unfinished = 0

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = InterruptibleFuture()
        self.spawn(fulfil, future, fn, args, kwargs)
        return future

    def spawn(self, function: Callable[..., None], *arguments: Any) -> None:
        """Like `submit`, without the cost of a future. `function` must not raise."""
        if self._process != os.getpid():
            self._reset()
        with self._lock:
            self._unfinished += 1
            needs_thread = self._threads < min(self._unfinished, self._most)
            self._threads += needs_thread
        self._tasks.put((function, arguments))
        if needs_thread:
            threading.Thread(target=self._serve, name=self._name, daemon=True).start()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Let the threads leave once the queued work is done. It never waits."""
        for _ in range(self._threads):
            self._tasks.put(None)

    def _serve(self) -> None:
        while True:
            try:
                task = self._tasks.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                with self._lock:
                    if self._unfinished < self._threads:
                        self._threads -= 1
                        return
                continue
            if task is None:
                return
            task[0](*task[1])
            del task
            with self._lock:
                self._unfinished -= 1


def fulfil(future: Future[Any], function: Callable[..., Any], args: Any, kwargs: Any) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)


_stand_ins = DaemonPool("feedline-wait", 256)


def interruptibly[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a `function` that blocks in native code, where the main thread would miss Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        return function(*arguments)
    return _stand_ins.submit(function, *arguments).result()


class SingleFlight:
    """Threads that ask for one key at the same time share one call, and its result or error."""

    def __init__(self) -> None:
        self._calls: dict[Hashable, Future[Any]] = {}

    def run[Result](
        self, key: Hashable, function: Callable[..., Result], *arguments: Any
    ) -> Result:
        own: Future[Any] = InterruptibleFuture()
        key = os.getpid(), key  # a call that was under way at a fork never ends in the child
        try:
            while (call := self._calls.setdefault(key, own)) is not own:
                # One thread's Ctrl-C is not the others' error: one of them calls instead.
                if isinstance(call.exception(), Exception | None):
                    return call.result()
            result = function(*arguments)
        except BaseException as error:
            self._land(key, own)
            own.set_exception(error)
            raise
        self._land(key, own)
        own.set_result(result)
        return result

    def _land(self, key: Hashable, call: Future[Any]) -> None:
        if self._calls.get(key) is call:
            del self._calls[key]
