"""A multiprocessing context that turns torch's worker processes into ours.

Accelerate builds a loader of torch's anew from our arguments. This is one of them, so that loader
is as fast as ours.
"""

import multiprocessing
import queue
import time
import weakref
from multiprocessing.context import BaseContext
from typing import Any

from torch._utils import ExceptionWrapper

from feedline.decoding.jpeg import checkpoint_memory_for_workers
from feedline.pipeline.runtime import Item, OrderedQueue, Run
from feedline.pipeline.runtime.run import stop
from feedline.processes.channel import Channel
from feedline.processes.pool import serve_remote_reads
from feedline.storage.stores import is_in_use
from feedline.torch.decoder import Decoder
from feedline.torch.fetching import Loaded
from feedline.torch.stats import Report
from feedline.torch.worker_process import Environment, Start, work

_POLL_SECONDS = 0.2


class Context(BaseContext):
    """`chosen` is the user's context, or None. Only our own iterator takes a `Loaded` whole."""

    def __init__(
        self, chosen: Any, start: Start, report: Report, loader: Any, *, is_ours: bool = False
    ) -> None:
        self.chosen, self.start, self.report, self.is_ours = chosen, start, report, is_ours
        self.pins, self.workers = loader.pin_memory, loader.num_workers

    def get_context(self, method: str | None = None) -> Any:
        return (self.chosen or multiprocessing).get_context(method)

    def get_start_method(self, allow_none: bool = False) -> Any:
        return (self.chosen or multiprocessing).get_start_method(allow_none)

    def Queue(self, maxsize: int = 0) -> Any:
        self.report.was_rebuilt |= not self.is_ours
        decoder = Decoder(self.report, self.pins, self.workers)
        return _Inbox(self.get_context().Queue(maxsize), decoder, self.is_ours)

    def Process(self, *, target: Any, args: Any = (), **options: Any) -> Any:
        args = [each.queue if isinstance(each, _Inbox) else each for each in args]
        # A fork server imports the main module, and may have used storage too by then.
        needs_relay = self.get_start_method() != "spawn" and is_in_use()
        ours, theirs = Channel.pair() if needs_relay else (None, None)
        checkpoint_memory = checkpoint_memory_for_workers()
        process = self.get_context().Process(
            target=work,
            args=(Environment(), self.start, checkpoint_memory, theirs, target, *args),
            **options,
        )
        if ours is not None and theirs is not None:
            serve_remote_reads(ours)
            weakref.finalize(process, _hang_up, ours, theirs, multiprocessing.current_process())
        return process


def _hang_up(ours: Channel, theirs: Channel, owner: Any) -> None:
    if multiprocessing.current_process() is owner:
        ours.hang_up()
        theirs.close()


class _Inbox:
    """The trainer's end of a queue, which gives batches decoded.

    From the first that needs the pool, a thread starts each decode as its batch arrives. Until
    then there is none, to compete with the trainer for the GIL.
    """

    def __init__(self, source: Any, decoder: Decoder, gives_loaded: bool) -> None:
        self.queue, self._decoder, self._gives_loaded = source, decoder, gives_loaded
        self._run: Run | None = None
        self._arrived: OrderedQueue | None = None
        self._head: list[Any] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self.queue, name)

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        start = time.monotonic()
        if not self._head:
            self._head.append(self._receive(timeout if block else 0))
        if (loaded := _loaded_in(self._head[0])) is None:
            return self._head.pop()
        try:
            self._decoder.finish(loaded, timeout and max(start + timeout - time.monotonic(), 0))
        except TimeoutError:
            raise queue.Empty from None
        message = self._head.pop()
        return message if self._gives_loaded else _unwrapped(message)

    def close(self) -> None:
        if self._run is None:
            self.queue.close()
        self.__del__()

    def __del__(self) -> None:
        if self._run is not None:
            stop([self._run], 0)

    def _receive(self, timeout: float | None) -> Any:
        if self._arrived is not None:
            if not isinstance(item := self._arrived.get(timeout), Item):
                raise queue.Empty
            if item.error is not None:
                raise vars(item).pop("error")
            return item.value
        message = self.queue.get(timeout=timeout)
        if (loaded := _loaded_in(message)) is not None and loaded.undecoded is not None:
            self._decoder.start(loaded)
            source, decoder, self._run = weakref.proxy(self.queue), self._decoder, Run(None, 0)
            self._arrived = self._run.start(
                "receive", lambda arrived: _receive_all(source, decoder, arrived), lambda: (1, 1)
            )
        return message


def _receive_all(source: Any, decoder: Decoder, arrived: OrderedQueue) -> None:
    """torch bounds the batches under way, so this need not.

    It waits on the pipe, and holds `source` weakly. If it were the one to free the queue's
    semaphores, an exit could stop it halfway, and Python would warn that they had leaked.
    """
    pipe = source._reader
    while not arrived.is_closed:
        item = Item(None, 0, 0, None)
        try:
            if not pipe.poll(_POLL_SECONDS):
                continue
            item.value = source.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            continue
        except Exception as error:  # torch then looks for a worker that has died
            item.error = error.with_traceback(None)  # which would keep this frame, and the queue
            time.sleep(_POLL_SECONDS)
        if (loaded := _loaded_in(item.value)) is not None:
            decoder.start(loaded)
        arrived.put(item)
        del item, loaded


def _loaded_in(message: Any) -> Loaded | None:
    """torch sends (number, result), and torchdata nests one tuple more."""
    if type(message) is tuple:
        return next(filter(None, map(_loaded_in, message)), None)
    return message if isinstance(message, Loaded) else None


def _unwrapped(message: Any) -> Any:
    if type(message) is tuple:
        return tuple(map(_unwrapped, message))
    if not isinstance(message, Loaded):
        return message
    if isinstance(error := message.error, Exception):
        return ExceptionWrapper((type(error), error, error.__traceback__), "in feedline's decoder")
    return message.batch if error is None else error
