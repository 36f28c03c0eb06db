"""Fetches the bytes of a job's remote sources, so that no decode thread waits for a network."""

import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Protocol

from feedline import _native
from feedline.jobs.completion import Completable
from feedline.jobs.request import Request
from feedline.storage import reading, remote
from feedline.storage.media import FrameFiles, Media, is_url, native_source
from feedline.storage.objects import Version
from feedline.storage.settings import disk_cache

_UNIT = 64 << 10
# In the cache, ranges are kept in fixed blocks, so that other clips of the video find them.
_CACHED_UNIT = 256 << 10
# The rest of an object of up to this size costs less than another round trip.
_SMALL = 256 << 10


class RemoteJob(Completable, Protocol):
    remote: dict[int, Request]
    remote_keys: dict[int, int]

    def provide(self, task: int, source: Any) -> None: ...

    def fail(self, task: int, error: BaseException) -> None: ...


def _all_at_once[Result](calls: Sequence[Callable[[], Result]]) -> list[Result]:
    """Work that has not started is done here, so that a busy pool cannot wait on itself."""
    others = [None, *map(remote.readers.submit, calls[1:])]
    return [
        call() if other is None or other.cancel() else other.result()
        for call, other in zip(calls, others, strict=False)
    ]


class _Range:
    """Requests that want it at the same time, as for the scan of one file, fetch it once."""

    _in_use: ClassVar[weakref.WeakValueDictionary[Any, _Range]] = weakref.WeakValueDictionary()

    def __init__(self, place: tuple[str, Version, int, int]) -> None:
        self._place, self._lock = place, threading.Lock()
        self._data: memoryview | None = None

    @classmethod
    def at(cls, url: str, version: Version, start: int, end: int) -> _Range:
        place = url, version, start, end
        return cls._in_use.setdefault((os.getpid(), place), cls(place))

    def fetch(self) -> tuple[int, memoryview]:
        with self._lock:
            if self._data is None:
                self._data = reading.read_range(*self._place)
            return self._place[2], self._data


class _Partial:
    """The ranges fetched so far of one object."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._pieces: list[tuple[int, memoryview]] = []
        self._ranges: list[_Range] = []
        self._misses = 0
        if disk_cache() is None:
            offset, data, self._version = remote.get(url, (0, _UNIT))
            self._pieces.append((offset, data))
        else:
            self._version = remote.head(url)

    def source(self) -> tuple[Any, ...]:
        identity = reading.identity_of(self._url, self._version)
        return self._version.size, list(self._pieces), identity

    def add(self, offset: int, length: int) -> None:
        # A few bytes are asked for at the start of a box, whose rest will be wanted next. Each miss
        # starts the decode again, so a task that has many gets ever more at a time.
        self._misses += 1
        least = _UNIT << min(max(self._misses - 8, 0) // 2, 20)
        size = self._version.size
        if size <= _SMALL:
            offset, least = len(self._pieces[0][1]) if self._pieces else 0, size
        end = min(offset + max(length, least), size)
        if disk_cache() is None:
            spans = [(offset, end)]
        else:
            starts = range(offset - offset % _CACHED_UNIT, end, _CACHED_UNIT)
            held = {start for start, data in self._pieces if len(data) >= _CACHED_UNIT}
            spans = [(start, start + _CACHED_UNIT) for start in starts if start not in held]
        ranges = [_Range.at(self._url, self._version, *span) for span in spans]
        self._ranges += ranges
        self._pieces += _all_at_once([each.fetch for each in ranges])


def _whole(url: str) -> tuple[Any, ...]:
    data = reading.read_whole(url).data
    return len(data), [(0, data)], None


def _fetched(sources: Sequence[Media], needed: Iterable[int]) -> list[Any]:
    """Return the sources, with the URLs at the `needed` places fetched."""
    files = list(sources)
    places = [at for at in needed if is_url(files[at])]
    fetched = _all_at_once([functools.partial(_whole, files[at]) for at in places])
    for at, source in zip(places, fetched, strict=True):
        files[at] = source
    return files


def _first_sources(request: Request, key: int) -> list[Any]:
    """Return the request's own source, and then its attachments."""
    own = request.source
    if type(own) is FrameFiles:  # only the frames that the draw chooses are fetched
        own = _fetched(own, request._parts_needed(key))
    elif is_url(own) and request._reads_ranges():
        own = _Partial(own)
    sources = [own, *request._attachments()]
    return _fetched(sources, range(len(sources)))


def fetch_sources(job: RemoteJob) -> None:
    partly_fetched: dict[int, list[Any]] = {}

    def fetch(task: int, *missing: int) -> None:
        if job.future.done():
            return
        try:
            if missing:
                own, *attached = partly_fetched[task]
                own.add(*missing)
            else:
                own, *attached = _first_sources(job.remote[task], job.remote_keys[task])
            if type(own) is _Partial:
                partly_fetched[task] = [own, *attached]
                own = own.source()
            job.provide(task, native_source(own, attached))
        except BaseException as error:
            job.fail(task, error)

    job.on_missing_range = lambda *event: remote.readers.spawn(fetch, *event)
    for task in job.remote:
        remote.readers.spawn(fetch, task)


def call_with_ranges[Result](url: str, function: Callable[[Any], Result]) -> Result:
    partial = _Partial(url)
    while True:
        try:
            return function(partial.source())
        except _native.MissingRange as missing:
            partial.add(*missing.args)
