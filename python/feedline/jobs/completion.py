"""The one Python thread that hears from the native workers and completes futures."""

import atexit
import itertools
import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol

from feedline import _native
from feedline.jobs.threads import size_pool

_log = logging.getLogger("feedline")


class Completable(Protocol):
    native: _native.Job
    future: Future[Any]
    on_missing_range: Callable[[int, int, int], None] | None

    def complete(self) -> None: ...


class _Completer:
    def __init__(self) -> None:
        self._jobs: dict[int, Completable] = {}
        self._numbers = itertools.count()
        self._lock = threading.RLock()
        self._started = False

    def submit(self, job: Completable) -> None:
        with self._lock:
            if not self._started:
                size_pool()
                threading.Thread(target=self._serve, name="feedline-futures", daemon=True).start()
                self._started = True
            number = next(self._numbers)
        self._jobs[number] = job
        job.native.submit(number)

    def cancel_all(self) -> None:
        for job in self._jobs.copy().values():
            job.future.cancel()

    def _serve(self) -> None:
        while True:
            for event in _native.next_events():
                try:
                    self._handle(*event)
                except BaseException:  # every later future depends on this thread
                    _log.exception("a future's callback failed")

    def _handle(self, number: int, task: int, offset: int, length: int) -> None:
        if task == _native.ENDED:
            self._jobs.pop(number).complete()
        elif (job := self._jobs.get(number)) and job.on_missing_range:
            job.on_missing_range(task, offset, length)


_completer = _Completer()


def submit(job: Completable) -> None:
    _completer.submit(job)


def _start_afresh() -> None:
    global _completer
    _completer = _Completer()


os.register_at_fork(after_in_child=_start_afresh)
atexit.register(lambda: _completer.cancel_all())
