"""One native job with one future: the requests of one batch."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from feedline import _native
from feedline.arrays.dtypes import Array, is_bfloat16, numpy_dtype
from feedline.jobs import completion
from feedline.jobs.decoded import Decoded, named_error
from feedline.jobs.fetching import call_with_ranges, fetch_sources
from feedline.jobs.request import KEY_MASK, Request
from feedline.storage.media import Media, is_remote, is_url, native_source, source_name
from feedline.storage.ranged import by_range, rewind
from feedline.waiting import wait_for_future

type Allocator = Callable[[tuple[int, ...], Any], Array]


class Job:
    """Decodes `fields`, each a column of requests that becomes one stacked batch.

    `keys` has the same shape, and gives each request a 64-bit key for its random draws. A
    request's own `seed` wins; with neither, the draw is fresh. `allocate(shape, dtype)` provides
    the memory of each output whose shape is known before decoding, such as pinned memory. With
    `stack=False` each row gets memory of its own and may have any shape. A field with a number
    in `pads` is padded with that to its largest row, which is measured before any is decoded.

    Tasks are numbered through the fields in order. One with a remote source waits until
    `fetching` calls `provide` or `fail` for it, from any thread.
    """

    def __init__(
        self,
        fields: Sequence[Sequence[Request]],
        keys: Sequence[Sequence[int]] | None = None,
        *,
        allocate: Allocator | None = None,
        stack: bool = True,
        pads: Sequence[float | None] | None = None,
    ) -> None:
        self.native = _native.Job(stack)
        self.fields = fields
        self.remote: dict[int, Request] = {}
        self.remote_keys: dict[int, int] = {}
        # Called as (task, offset, length) when a task needs more of a partly provided source.
        self.on_missing_range: Callable[[int, int, int], None] | None = None
        self.future: Future[Any] = Future()
        self._fetch_errors: dict[int, BaseException] = {}
        self._destinations: dict[int, Array] = {}
        self._finish: Callable[[Decoded], Any] | None = None
        self._task_count = 0
        self._allocate, self._pads = allocate if stack else None, pads or [None] * len(fields)
        for index, requests in enumerate(fields):
            self._add_field(requests, None if keys is None else keys[index], self._pads[index])
        if self._allocate is not None:
            self._lend_memory(self._allocate)
            self.native.pause_when_measured()

    def _lend_memory(self, allocate: Allocator) -> None:
        for column, known in enumerate(self.known_arrays()):
            if known is not None and column not in self._destinations and all(known[0]):
                self.write_into(column, allocate(*known))

    def known_arrays(self) -> list[tuple[tuple[int, ...], Any] | None]:
        """Return each output column's shape and type, where they are known before decoding."""
        return [
            known and (tuple(known[0]), numpy_dtype(known[1]))
            for known in self.native.known_columns()
        ]

    def _add_field(
        self, requests: Sequence[Request], keys: Sequence[int] | None, pad: float | None
    ) -> None:
        kind = type(requests[0])
        compiled: list[_native.Request] = []
        sources: list[Media] = []
        draws: list[int] = []
        options, native = requests[0]._options, requests[0]._compile()
        for row, request in enumerate(requests):
            if type(request) is not kind:
                raise TypeError(f"cannot batch {requests[0]!r} with {request!r}")
            if request._options != options:
                options, native = request._options, request._compile()
            compiled.append(native)
            if request.seed is not None:
                draws.append(request.seed & KEY_MASK)
            else:
                draws.append(_native.fresh_key() if keys is None else keys[row])
            source, attached = request.source, request._attachments()
            if type(source) is str and "://" not in source and not attached:
                sources.append(source)
            elif is_remote(source) or any(map(is_url, attached)):
                self.remote[self._task_count + row] = request
                self.remote_keys[self._task_count + row] = draws[-1]
                sources.append(None)
            else:
                sources.append(native_source(source, attached))
        self.native.add_field(compiled, sources, draws, pad)
        self._task_count += len(requests)

    def write_into(self, column: int, array: Array) -> None:
        """Decode an output column into `array`, which is writable and C-contiguous."""
        self.native.write_into(column, array.view("uint8"), array.shape, _native_dtype(array))
        self._destinations[column] = array

    def start(self, finish: Callable[[Decoded], Any] | None = None) -> Future[Any]:
        """Queue the job. The future gives a `Decoded`, or what `finish` makes of it.

        Bad samples do not fail the future; they are in `Decoded.errors`. It can be cancelled until
        it is done. Its callbacks and `finish` run on the one completion thread: keep them short.
        """
        self._finish = finish
        native, borrowed, process = self.native, bool(self._destinations), os.getpid()

        def stop_if_cancelled(future: Future[Any]) -> None:
            if future.cancelled() and os.getpid() == process:
                # The owner of borrowed memory may reuse it as soon as cancel() returns.
                native.cancel(wait=borrowed)

        self.future.add_done_callback(stop_if_cancelled)
        completion.submit(self)
        if self.remote:
            try:
                fetch_sources(self)
            except BaseException:
                self.future.cancel()
                raise
        return self.future

    def provide(self, task: int, source: Any) -> None:
        """Run a waiting task on what has been fetched, in a form that `_native` takes."""
        self.native.provide(task, source)

    def fail(self, task: int, error: BaseException) -> None:
        """End a waiting task with `error`, which names its source."""
        self._fetch_errors[task] = error
        self.native.abandon(task)

    def run_here(self) -> Decoded:
        """Decode on the caller's thread with the GIL released; remote sources use the pool."""
        if not self.remote:
            self.native.run_here()
            return self.decoded()
        future = self.start()
        try:
            wait_for_future(future)
            return future.result()
        finally:
            future.cancel()

    def unfinished(self) -> Request:
        """Return the first request that has not ended, or the last if all have."""
        field, row = self.native.unfinished()
        return self.fields[field][row]

    def decoded(self) -> Decoded:
        return Decoded(self.native, self.fields, self._destinations, self._fetch_errors, self._pads)

    def complete(self) -> None:
        """Resolve the future, once the native job has ended. One that has only paused goes on."""
        future, refusal = self.future, None
        if self._allocate is not None and self.native.is_paused():
            try:
                self._lend_memory(self._allocate)
                return completion.submit(self)
            except BaseException as error:
                refusal = error
        self.on_missing_range = None
        try:
            if not future.set_running_or_notify_cancel():
                return
            try:
                if refusal is not None:
                    raise refusal
                decoded = self.decoded()
                result = decoded if self._finish is None else self._finish(decoded)
            except BaseException as error:
                future.set_exception(error)
            else:
                future.set_result(result)
        finally:
            self.native.release_sources()


def _native_dtype(array: Array) -> _native.Dtype:
    # By name, since NumPy's bfloat16 takes most of a second to import.
    name = "BFLOAT16" if is_bfloat16(array.dtype) else array.dtype.name.upper()
    if name not in _native.Dtype.__members__ or not array.dtype.isnative:
        raise ValueError(f"no decode gives {array.dtype}")
    return _native.Dtype[name]


def decode_here(request: Request) -> Any:
    try:
        return Job([[request]], stack=False).run_here().sample(0, 0)
    finally:
        rewind(request.source)


def probe[Result](source: Media, function: Callable[[Any], Result]) -> Result:
    """Call a native `function` of a source, and name the source in its errors."""
    source = by_range(source)
    try:
        if is_url(source):
            return call_with_ranges(source, function)
        return function(native_source(source))
    except _native.Failure as failure:
        kind, number, message = failure.args
        raise named_error(source_name(source), kind, number, message) from None
    finally:
        rewind(source)
