"""What a worker process does beyond torch's own loop."""

import gc
import itertools
import multiprocessing
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from torch._utils import ExceptionWrapper
from torch.utils.data import _DatasetKind, get_worker_info

from feedline import _native
from feedline.lazy import hooks, tally
from feedline.storage import relay
from feedline.torch import generators
from feedline.torch.fetching import Fetcher, Loaded, Task


class Start(NamedTuple):
    """A resumed worker gets its `snapshots` back or, lacking them, a `new_stream` to draw from."""

    lazy_images: bool
    snapshots: tuple[generators.Snapshot, ...] = ()
    new_stream: int = 0


class Environment:
    """Unpickling it sets the child's environment variables to those of its parent.

    A fork server's children would otherwise get those from when the server started.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return _set_environment, (dict(os.environ),)


def _set_environment(variables: dict[str, str]) -> None:
    os.environ.update(variables)
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]


def work(
    _: Environment | None,  # first, so that it is unpickled before the dataset
    start: Start,
    checkpoint_memory: int,
    channel: Any,
    loop: Callable[..., None],
    *args: Any,
    **kwargs: Any,
) -> None:
    if channel is not None:
        relay.relay_through(channel)
    if multiprocessing.get_start_method() != "spawn":
        gc.freeze()  # inherited objects must not be finalized here, and a collection copies pages
    _native.reset_checkpoints(checkpoint_memory)
    if start.lazy_images:
        hooks.enable_lazy_images()
    worker, create = _Worker(start), _DatasetKind.create_fetcher

    def create_fetcher(*arguments: Any) -> Any:
        # The dataset may run a loader of its own.
        if sys._getframe(1).f_globals["__name__"] != loop.__module__:
            return create(*arguments)
        worker.begin_epoch()
        return worker.serve(create(*arguments))

    _DatasetKind.create_fetcher = staticmethod(create_fetcher)
    loop(*args, **kwargs)


class _Worker:
    def __init__(self, start: Start) -> None:
        self._start: Start | None = start
        self._numbers = itertools.count()
        self._sent: generators.Snapshot = {}

    def begin_epoch(self) -> None:
        """The first call comes just after `worker_init_fn`."""
        self._info, self._has_ended = get_worker_info(), False
        start, self._start = self._start, None
        if start is not None and start.snapshots:
            generators.restore(start.snapshots[self._info.id])
        elif start is not None and start.new_stream:
            generators.reseed(start.new_stream)
        hooks.refresh()

    def serve(self, stock: Any) -> Any:
        self._fetcher = Fetcher(stock, self._info.id, self._info.num_workers)
        stock.fetch = self._fetch
        return stock

    def _fetch(self, task: Any) -> Loaded:
        if self._has_ended:
            raise StopIteration
        if is_ours := isinstance(task, Task):
            loaded = self._load(task)
            now = generators.capture()
            loaded.generators = dict(now.items() - self._sent.items())
            # An iterable's end is a result of its own, to carry the generators' last state.
            self._sent, self._has_ended = now, loaded.is_last
        else:  # from a loader of torch's that was built from our arguments
            number = next(self._numbers)
            loaded = self._load(Task(number, self._info.seed + number, task))
        if loaded.is_last and not is_ours:
            raise StopIteration
        return loaded

    def _load(self, task: Task) -> Loaded:
        hooks.refresh()
        loaded = self._fetcher.load(task)
        try:
            if loaded.error is not None:
                raise loaded.error
            if loaded.undecoded is None:
                loaded.undecoded = hooks.pack(loaded.batch)
                loaded.batch = loaded.batch if loaded.undecoded is None else None
            elif loaded.undecoded.own_collate is not None:  # the user's code belongs here
                requests, loaded.undecoded = loaded.undecoded, None
                loaded.batch = requests.open(requests.job().run_here(), loaded.tally)
            hooks.end_batch()
        except Exception as error:
            hooks.explain(error)
            loaded.batch = loaded.undecoded = None
            loaded.error = ExceptionWrapper(where=f"in DataLoader worker process {self._info.id}")
        loaded.tally.add(tally.take())
        loaded.self_check_failure = hooks.self_check_failure
        return loaded
