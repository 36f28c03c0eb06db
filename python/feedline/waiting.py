"""Blocking waits that cannot lose a signal.

Python runs signal handlers on the main thread, between bytecodes. A wait on a lock is not
interrupted by a signal that arrives just before it, or that the kernel delivers to another thread.
So the main thread returns to the interpreter at intervals.
"""

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

_SIGNAL_CHECK_SECONDS = 0.1


def wait_interruptibly(
    wait: Callable[[float | None], object], timeout: float | None = None
) -> bool:
    """Call `wait(seconds)` until it returns true. Return False once `timeout` has expired."""
    if threading.current_thread() is not threading.main_thread():
        return bool(wait(timeout))
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while (remaining_seconds := deadline - time.monotonic()) > _SIGNAL_CHECK_SECONDS:
        if wait(_SIGNAL_CHECK_SECONDS):
            return True
    return bool(wait(max(remaining_seconds, 0)))


def wait_for_future(future: Future[Any], timeout: float | None = None) -> None:
    """Raise TimeoutError if it is not done in `timeout` seconds, or CancelledError."""

    def wait_until_done(seconds: float | None) -> bool:
        with contextlib.suppress(TimeoutError):
            Future.exception(future, seconds)
        return future.done()

    if not wait_interruptibly(wait_until_done, timeout):
        raise TimeoutError


class InterruptibleFuture[Result](Future[Result]):
    """For internal pools. The futures that users get are exactly `Future`."""

    def result(self, timeout: float | None = None) -> Result:
        wait_for_future(self, timeout)
        try:
            return super().result()
        finally:
            del self  # or a raised exception and this future would form a reference cycle

    def exception(self, timeout: float | None = None) -> BaseException | None:
        wait_for_future(self, timeout)
        return super().exception()
