"""`map`: a user's function, on threads, on an event loop or on an executor."""

import annotationlib
import functools
import inspect
import types
from collections.abc import Callable
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from queue import SimpleQueue
from typing import Any

import numpy as np

from feedline import _native, checks
from feedline.arrays.structure import map_leaves
from feedline.pipeline.runtime import Item, OrderedQueue, Run, event_loop
from feedline.pipeline.stages.operation import Operation, Submitted
from feedline.pipeline.steps import Step, Trait

MOST_THREADS = 1024
MOST_CONCURRENCY = 1 << 16
_GENERATOR = 1 << 61  # sets a generator's seed apart from other keys derived from the sample's


class _Lanes(SimpleQueue[None]):
    """A semaphore, and several times as quick as the standard one."""

    def __init__(self, count: int) -> None:
        self.acquire, self.release = self.get, functools.partial(self.put, None)
        for _ in range(count):
            self.release()


class Map(Operation):
    """The base of every stage that calls a user's function. `take` says what its result means."""

    verb = "map"
    own_traits = Trait.YIELDS_REQUESTS
    gives_many = False

    @classmethod
    def step(cls, function: Any, concurrency: int = 1, executor: Executor | None = None) -> Step:
        if not callable(function):
            raise TypeError(f"{cls.verb} takes a function, not {type(function).__name__}")
        if _is_async(function) and executor is not None:
            raise ValueError("an async function runs on an event loop, not on an executor")
        traits, most = cls.own_traits | Trait.OPERATION | Trait.THREADED, MOST_CONCURRENCY
        if executor is None and not _is_async(function):
            traits, most = traits | Trait.PORTABLE, MOST_THREADS
        traits |= Trait.RANDOM if _wants_generator(function) else Trait.NONE
        concurrency = checks.integer("concurrency", concurrency, 1, most)
        return Step(
            f"{cls.verb}({_name(function)})", cls, (function, executor), traits, concurrency
        )

    def configure(self, function: Any, executor: Any) -> None:
        self._function, self._executor = function, executor
        self._is_random = Trait.RANDOM in self.traits
        self.submits = Trait.PORTABLE not in self.traits
        self._is_plain = not (self.submits or self._is_random or self.node.on_device)
        # Replacements and abandoned runs keep to the concurrency too.
        self.lanes = _Lanes(self.node.step.concurrency)

    def take(self, item: Item, result: Any) -> None:
        item.value = result

    def compute(self, run: Run, item: Item) -> None:
        if self._is_plain:
            return self.take(item, _result(self._function(item.value), self.gives_many))
        call = self._arguments(run, item)
        self.take(item, self._start(*call).result() if self.submits else _call(*call))

    def submit(self, run: Run, item: Item, queue: OrderedQueue) -> Submitted | None:
        start = run.enter(item, self, item.value)

        try:
            future = self._start(*self._arguments(run, item))
        except Exception as error:  # the executor's, and no fault of the sample
            run.leave(item, self)
            self.fail(item, error, item.value, fatal=True)
            return None
        future.add_done_callback(lambda _: run.leave(item, self, start))
        return future, functools.partial(self.take, item)

    def _arguments(self, run: Run, item: Item) -> tuple[Any, ...]:
        function, seed = self._function, None
        if self.node.on_device and not isinstance(self._executor, ProcessPoolExecutor):
            function = run.transfer.on_consumer_stream(function)
        if self._is_random:
            seed = _native.derive_key(item.key, _GENERATOR + self.node.generator)
        return function, item.value, seed, self.gives_many

    def _start(self, function: Any, value: Any, seed: int | None, many: bool) -> Future[Any]:
        if self._executor is None:
            return event_loop.submit(_call_async(function, value, seed, many))
        if isinstance(self._executor, ProcessPoolExecutor):
            value = map_leaves(value, _picklable, memoryview)
        return self._executor.submit(_call, function, value, seed, many)


def _name(function: Callable[..., Any]) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__name__", None) or type(function).__name__


def _is_async(function: Callable[..., Any]) -> bool:
    return any(
        inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
        for each in (function, type(function).__call__)
    )


def _wants_generator(function: Callable[..., Any]) -> bool:
    if isinstance(function, functools.partial) and "rng" in function.keywords:
        return False
    try:
        # An annotation may name something that is imported only under TYPE_CHECKING.
        signature = inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
    except TypeError, ValueError:
        return False
    return "rng" in list(signature.parameters)[1:]


def _picklable(leaf: Any, _: int) -> Any:
    return leaf.tobytes() if isinstance(leaf, memoryview) else leaf


def _invoke(function: Callable[..., Any], value: Any, seed: int | None) -> Any:
    return function(value) if seed is None else function(value, rng=np.random.default_rng(seed))


def _call(function: Callable[..., Any], value: Any, seed: int | None, many: bool) -> Any:
    return _result(_invoke(function, value, seed), many)


def _result(result: Any, many: bool) -> Any:
    if type(result) in (types.CoroutineType, types.AsyncGeneratorType):  # say, from a lambda
        return event_loop.submit(_call_async(lambda _: result, None, None, many)).result()
    return list(result) if many else result


async def _call_async(function: Any, value: Any, seed: int | None, many: bool) -> Any:
    try:
        if inspect.isasyncgen(result := _invoke(function, value, seed)):
            return [each async for each in result]
        return list(await result) if many else await result
    except (SystemExit, KeyboardInterrupt) as error:  # either would stop the loop for everyone
        raise RuntimeError(f"an async function raised {type(error).__name__}") from error
