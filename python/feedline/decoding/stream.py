"""Long videos and live streams, in chunks."""

import collections
import contextlib
import functools
import io
import os
import threading
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from feedline import _native, checks
from feedline.arrays.dtypes import Array
from feedline.decoding.reader import VideoReader
from feedline.decoding.video import Video
from feedline.jobs.decoded import named_error, typed_array
from feedline.jobs.request import key_of
from feedline.jobs.threads import size_pool
from feedline.storage.media import Media, is_seekable, is_url, source_name
from feedline.storage.ranged import ranged_file
from feedline.storage.reading import open_file
from feedline.transforms.base import Views, checked_transform, compile_views
from feedline.waiting import wait_interruptibly


class Chunk(NamedTuple):
    """What `read_video` yields: a named pair of consecutive frames and their times.

    Attributes:
        frames: The frames, as (frames, height, width, 3) uint8 unless the transform changes that.
        timestamps: Each frame's time, in seconds from the first frame of the video.
    """

    frames: Array
    timestamps: Array


def read_video(
    source: Media,
    transform: Any = None,
    *,
    chunk: int = 16,
    stride: int = 1,
    fps: float | None = None,
    start: float = 0.0,
    newest: bool = False,
    stream: int | None = None,
    seed: int | None = None,
) -> Generator[Chunk]:
    """Yield every `stride`-th frame, or `fps` a second, from `start` on, `chunk` at a time.

    The frames are those that `decode_video` chooses, and all share one random draw. The source may
    also be a pipe, a socket or any other file object that cannot seek. With `newest`, a thread
    keeps decoding while you work, and each chunk has the frames that arrived since the last, or
    only the newest `chunk` of them.
    """
    if isinstance(transform := checked_transform(transform), Views):
        raise ValueError("read_video takes a transform with one view")
    chunk = checks.integer("chunk", chunk, 1, _native.MAX_FRAMES)
    key = key_of(seed)
    start = checks.real("start", start, 0)
    request = Video("", transform, stride=stride, fps=fps, start=start, stream=stream, seed=key)
    read = _sought_chunks if start and _can_seek(source) else _streamed_chunks
    return _newest(read(source, request, 1), chunk) if newest else read(source, request, chunk)


def _can_seek(source: Media) -> bool:
    if isinstance(source, (str, os.PathLike)):
        return is_url(source) or os.path.isfile(source)
    return is_seekable(source) or not (hasattr(source, "recv") or hasattr(source, "read"))


def _sought_chunks(source: Media, request: Video, count: int) -> Generator[Chunk]:
    reader = VideoReader(source, request.transform, seed=request.seed, stream=request.stream)
    frames, times = reader._call(_native.VideoReader.choose, request._selection().compile())
    for at in range(0, len(frames), count):
        yield Chunk(reader[frames[at : at + count]], np.array(times[at : at + count]))


def _streamed_chunks(source: Media, request: Video, count: int) -> Generator[Chunk]:
    (chain,), selection = compile_views(request.transform), request._selection().compile()
    assert request.seed is not None
    size_pool()
    with _opened(source) as file, _reading(file) as readable:
        try:
            decoder = _native.VideoStream(readable, request.stream, chain, request.seed, selection)
            while (result := decoder.read(count)) is not None:
                yield Chunk(typed_array(result[0]), np.array(result[1]))
        except _native.Failure as failure:
            name = source_name(os.fsdecode(source) if isinstance(source, os.PathLike) else source)
            raise named_error(name, *failure.args) from None


def _opened(source: Media) -> contextlib.AbstractContextManager[Any]:
    if isinstance(source, (str, os.PathLike)):
        return open_file(os.fsdecode(source))
    if hasattr(source, "recv") or hasattr(source, "read"):
        return contextlib.nullcontext(source)
    return io.BytesIO(source)


@contextlib.contextmanager
def _reading(file: Any) -> Iterator[tuple[Any, ...]]:
    """Give it as a native source, whose size is negative for a stream."""
    if not is_seekable(file):
        # Whatever has arrived, without waiting for a full buffer.
        receive = getattr(file, "recv", None) or getattr(file, "read1", None) or file.read
        yield -1, lambda _, count: receive(count), None
        return
    ranged = ranged_file(file)
    try:
        yield ranged.native()
    finally:
        ranged.rewind()


def _newest(frames: Iterator[Chunk], count: int) -> Generator[Chunk]:
    latest: collections.deque[Chunk] = collections.deque(maxlen=count)
    changed = threading.Condition()
    ending: list[BaseException | None] = []

    def decode() -> None:
        error = None
        try:
            for frame in frames:
                with changed:
                    if ending:
                        return
                    latest.append(frame)
                    changed.notify()
        except BaseException as raised:
            error = raised
        with changed:
            ending.append(error)
            changed.notify()

    threading.Thread(target=decode, name="feedline-live", daemon=True).start()
    try:
        while True:
            with changed:
                wait_interruptibly(functools.partial(changed.wait_for, lambda: latest or ending))
                taken = [latest.popleft() for _ in range(len(latest))]
            if not taken:
                break
            yield Chunk(*(np.concatenate(parts) for parts in zip(*taken, strict=True)))
        if ending[0] is not None:
            raise ending[0]
    finally:
        ending.append(None)
