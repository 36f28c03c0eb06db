"""A video that stays open."""

import operator
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, Self

from feedline import _native
from feedline.arrays.dtypes import Array
from feedline.decoding.proxy import Proxy
from feedline.decoding.selection import checked_rows
from feedline.decoding.video import Video, VideoInfo, probe_video
from feedline.jobs.decoded import named_error, typed_array
from feedline.jobs.request import key_of
from feedline.jobs.threads import size_pool
from feedline.storage.media import (
    Media,
    Ranged,
    is_url,
    native_source,
    normalize_source,
    picklable_source,
    printable_name,
    source_name,
)
from feedline.storage.ranged import by_range, ranged_url
from feedline.transforms.base import Views, checked_transform


class _Opened:
    """What a reader has in one process. At a fork, another thread may have been reading."""

    def __init__(self, source: Media, request: Video, key: int) -> None:
        self.process, self.lock = os.getpid(), threading.Lock()
        self.source = source = ranged_url(source) if is_url(source) else source
        self.native = _native.VideoReader(request._compile(), key, not isinstance(source, str))
        if isinstance(source, bytes):  # hashed once, and not at each read
            source = len(source), [(0, source)], _native.checksum(source, b"")
        self.native_source = native_source(source)
        self.info: tuple[int, VideoInfo] | None = None


class VideoReader:
    """The frames of a video, as a sequence: `len(v)`, `v[i]`, `v[a:b:c]` and `v[[i, j]]`.

    It keeps its place, so reading in order decodes each frame once. All frames share one random
    draw of the transform. The other arguments are those of `Video`. Threads may share it, and take
    turns. It keeps no file open, and is pickled without its place. It follows a path whose file
    changes, but stays with the version that a URL had at first. A file object must stay open and
    unchanged.
    """

    def __init__(
        self,
        source: Media,
        transform: Any = None,
        *,
        seed: int | None = None,
        stream: int | None = None,
        mode: str = "RGB",
        proxy: Proxy | None = None,
    ) -> None:
        self._key = key_of(seed)
        self._request = Video(
            "", checked_transform(transform), stream=stream, mode=mode, proxy=proxy
        )
        if isinstance(self._request.transform, Views):
            raise ValueError("VideoReader takes a transform with one view")
        source = normalize_source(source) if proxy else by_range(source)
        if isinstance(source, str) and not is_url(source) and not os.path.isabs(source):
            source = os.path.join(os.getcwd(), source)
        self._source: Media = source if isinstance(source, Ranged) else picklable_source(source)
        self._opened: _Opened | None = None
        len(self)

    def _open(self) -> _Opened:
        opened = self._opened
        if opened is None or opened.process != os.getpid():
            opened = self._opened = _Opened(self._source, self._request, self._key)
        return opened

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        opened = self._open()
        size_pool()
        with opened.lock:
            try:
                return method(opened.native, opened.native_source, *arguments)
            except _native.Failure as failure:
                raise named_error(source_name(self._source), *failure.args) from None
            finally:
                if isinstance(self._source, Ranged):
                    self._source.rewind()
                    self._source.check_unchanged()

    def __len__(self) -> int:
        return self._call(_native.VideoReader.frame_count)

    def __getitem__(self, key: Any) -> Array:
        if isinstance(key, slice):
            return self._read(range(len(self))[key])
        if not hasattr(key, "__iter__") or getattr(key, "ndim", 1) == 0:
            return self._read([operator.index(key)])[0]
        rows, clips = checked_rows("frame numbers", key, "iu", "integers")
        if clips is not None or type(key) is tuple:
            raise TypeError("index a VideoReader with a number, a slice or a list of numbers")
        return self._read(rows[0])

    def __iter__(self) -> Iterator[Array]:
        return (self[index] for index in range(len(self)))

    def _read(self, indices: Any) -> Array:
        if indices and not -(2**63) <= min(indices) <= max(indices) < 2**63:
            raise IndexError(f"{printable_name(self._source)}: a frame number is out of range")
        frames = self._call(_native.VideoReader.read, _native.Selection([list(indices)]))
        self._request._warn_of_trouble()
        return typed_array(frames)

    @property
    def info(self) -> VideoInfo:
        """What `probe_video` says of it, such as `fps` and `timestamps`."""
        opened, openings = self._open(), self._call(_native.VideoReader.openings)
        if opened.info is None or opened.info[0] != openings:
            opened.info = openings, probe_video(opened.source, stream=self._request.stream)
        return opened.info[1]

    def close(self) -> None:
        """Free the decoder's memory. A later read takes it again."""
        self._opened = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        source = picklable_source(self._source)
        return {"_source": source, "_request": self._request, "_key": self._key, "_opened": None}

    def __repr__(self) -> str:
        return f"VideoReader({source_name(self._source)!r})"
