"""Clips from video files, and from lists of frames."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline import _native, checks
from feedline.arrays.dtypes import Array
from feedline.arrays.padding import audio_length
from feedline.decoding.audio import checked_stream, sound_format
from feedline.decoding.indexes import index_cache
from feedline.decoding.proxy import Proxy, store_of
from feedline.decoding.selection import Selection
from feedline.jobs.job import decode_here, probe
from feedline.jobs.request import Request
from feedline.jobs.threads import size_pool
from feedline.storage.media import FrameFiles, Media, is_frame_list
from feedline.storage.ranged import by_range
from feedline.transforms.base import (
    Transform,
    Views,
    checked_transform,
    compile_views,
    first_to_change_values,
    is_random,
    remarks_on,
)


class Video(Request):
    """A deferred `decode_video`, for `submit` or a pipeline. Immutable and picklable.

    Frames are chosen by `indices`, in any order, or are those nearest to `times`, in seconds from
    the first frame; one farther than `tolerance` is an IndexError. A list of lists gives several
    clips. Otherwise they are `frames` frames, or all, that are `stride` apart or shown at `fps` a
    second, between `start` and `end` seconds.

    `start` may also be "random", "center", or "keyframe", which draws among keyframes and is much
    cheaper. `window=(from, to)` keeps such a clip within those seconds. `spread=True` spaces
    `frames` from the first frame to the last, or takes one from each equal part: at random, or at
    its centre. `clips` adds a first axis with that many clips, at random or evenly spaced starts.
    When the video is too short, `short` is "repeat" for its last chosen frame again, "loop" for
    all its chosen frames again, or "error" for an IndexError.

    `source` may be a list of image files, or of their bytes, whose frames are chosen by number.
    `stream` is an index among all the file's streams. `mode="unchanged"` gives a grey video's
    stored values, as uint8 or uint16 with one channel. With a `Proxy`, frames come from that.

    With `timestamps` or `audio` the result is a dict of "video" and those. The audio starts with
    the first frame, in `sample_rate` and `channels`. A batch pads it, so "audio_lengths" is given.
    """

    __slots__ = ()
    _OPTIONS = (
        "transform",
        *Selection._fields,
        *("is_list", "stream", "unchanged", "proxy", "timestamps", "sound"),
    )
    _REMOTE_AHEAD = 32
    _UNEQUAL_ADVICE = "choose a number of frames, and add a resize or a crop to the transform"

    def __init__(
        self,
        source: Media,
        transform: Any = None,
        *,
        indices: Any = None,
        times: Any = None,
        tolerance: float | None = None,
        frames: int | None = None,
        stride: int = 1,
        fps: float | None = None,
        start: float | str = 0.0,
        seed: int | None = None,
        end: float | None = None,
        window: tuple[float, float] | None = None,
        spread: bool = False,
        clips: int | None = None,
        short: str = "repeat",
        stream: int | None = None,
        mode: str = "RGB",
        proxy: Proxy | None = None,
        timestamps: bool = False,
        audio: bool = False,
        sample_rate: int | None = None,
        channels: int | None = None,
    ) -> None:
        transform = checked_transform(transform, of_clip=True)
        selection = Selection(
            indices, frames, stride, fps, spread, start, end, short, clips, times, tolerance, window
        ).checked()
        timestamps = checks.flag("timestamps", timestamps, "`times` chooses frames by time")
        listed = selection.indices or selection.times
        if audio and (selection.clips or (listed and not listed[0])):
            raise ValueError("audio goes with one clip of at least one frame")
        if not audio and (sample_rate or channels):
            raise ValueError("sample_rate and channels need audio=True")
        if proxy is not None and not isinstance(proxy, Proxy):
            raise TypeError(f"proxy must be a feedline.Proxy, not {type(proxy).__name__}")
        if unchanged := checks.choice("mode", mode, ("RGB", "unchanged")) == "unchanged":
            _check_unchanged(transform, proxy)
        if is_list := is_frame_list(source):
            source = FrameFiles.of(source)
            of_files = {"timestamps": timestamps, "audio": audio, "stream": stream, "proxy": proxy}
            _check_unused(selection.in_seconds() | of_files | {"mode": unchanged})
        sound = sound_format(sample_rate, channels, None) if audio else None
        options = is_list, checked_stream(stream), unchanged, proxy, timestamps, sound
        self._describe(source, seed, (transform, *selection, *options))

    def _selection(self) -> Selection:
        return Selection._make(self._options[1 : 1 + len(Selection._fields)])

    def _compile(self) -> _native.Request:
        views, selection = compile_views(self.transform), self._selection().compile()
        if self.is_list:
            return _native.frame_list_request(views, selection)
        sound = self.sound and _native.SoundFormat(*self.sound)
        proxy = self.proxy and (store_of(self.proxy).native, self.proxy.short_side)
        return _native.video_request(
            views, selection, self.unchanged, self.stream, sound, proxy, index_cache()
        )

    def _is_random(self) -> bool:
        return self.seed is None and (self._selection().is_drawn() or is_random(self.transform))

    def _reads_ranges(self) -> bool:
        return True

    def _parts_needed(self, key: int) -> list[int]:
        return self._selection().compile().needed_from_list(len(self.source), key)

    def _sample_rates(self, arrays: Sequence[Any]) -> Array | None:
        return arrays[-1] if self.sound else None

    def _gives_one_array(self) -> bool:
        is_rearranged = isinstance(self.transform, Views) or remarks_on(
            "clip layout", self.transform
        )
        return not (is_rearranged or self.timestamps or self.sound)

    def _warn_of_trouble(self) -> None:
        if self.proxy:
            store_of(self.proxy).warn_of_trouble()

    def _assemble(self, arrays: Sequence[Any], lengths: Sequence[Array | None] | None) -> Any:
        self._warn_of_trouble()
        *views, timestamps = arrays[:-2] if self.sound else arrays
        if remarks_on("clip layout", self.transform):
            views = [np.swapaxes(view, -4, -3) for view in views]
        video = views if isinstance(self.transform, Views) else views[0]
        result = {"video": video}
        if self.timestamps:
            result["timestamps"] = timestamps
        if self.sound:
            result["audio"] = arrays[-2]
            if lengths is not None:
                result["audio_lengths"] = lengths[-2]
            else:
                result["audio_lengths"] = audio_length(arrays[-2].shape[1], arrays[-1])
        return result if len(result) > 1 else video


def _check_unused(arguments: dict[str, Any]) -> None:
    if given := [name for name, value in arguments.items() if value]:
        raise ValueError(
            f"a list of frames cannot take {given[0]}: choose its frames by number, with indices, "
            "or with frames, stride, spread and clips"
        )


def _check_unchanged(transform: Transform | None, proxy: Proxy | None) -> None:
    if proxy is not None:
        raise ValueError("a proxy is lossy, so it cannot give mode='unchanged'")
    if (leaf := first_to_change_values(transform)) is not None:
        raise ValueError(
            f"mode='unchanged' takes only crops, flips, resizes and pads with zeros, not {leaf!r}"
        )


def decode_video(
    source: Media,
    transform: Any = None,
    *,
    indices: Any = None,
    frames: int | None = None,
    stride: int = 1,
    fps: float | None = None,
    start: float | str = 0.0,
    seed: int | None = None,
    **options: Any,
) -> Any:
    """Decode frames to (frames, height, width, 3) uint8; all of them by default.

    Frame i is always the i-th that a player shows. The arguments are those of `Video`.
    """
    # A proxy knows a file object by its bytes.
    if not is_frame_list(source) and options.get("proxy") is None:
        source = by_range(source)
    size_pool()
    result = decode_here(
        Video(
            source,
            transform,
            indices=indices,
            frames=frames,
            stride=stride,
            fps=fps,
            start=start,
            seed=seed,
            **options,
        )
    )
    if isinstance(result, dict):
        result.pop("audio_lengths", None)
    return result


@dataclass(frozen=True, eq=False)
class VideoInfo:
    """What `probe_video` returns.

    Attributes:
        height: The first frame's height in pixels, after any rotation.
        width: The first frame's width in pixels, after any rotation.
        duration: The length in seconds, in which the last frame counts as one of mean length.
        timestamps: Each frame's time, in seconds from the first frame, as float64.
        keyframes: The numbers of the frames at which decoding can start, as int64.
        codec: FFmpeg's name for the codec, such as "h264".
        pixel_format: FFmpeg's name for how the pixels are stored, such as "yuv420p".
        pixel_aspect: A pixel's width over its height, which is 1 unless the video is anamorphic.
        interlaced: Whether the first frame is interlaced.
        hdr: Whether the first frame's transfer function is PQ or HLG.
        stream: The index of this stream among all the file's streams.
        frames: The exact number of frames that a player shows.
        fps: The mean number of frames a second, which is `frames / duration`.
        start_time: When the first frame is shown, in seconds on the container's own clock.
    """

    height: int
    width: int
    duration: float
    timestamps: Array = field(repr=False)
    keyframes: Array = field(repr=False)
    codec: str
    pixel_format: str
    pixel_aspect: float
    interlaced: bool
    hdr: bool
    stream: int
    frames: int
    fps: float
    start_time: float = 0.0


def probe_video(source: Media, *, stream: int | None = None) -> VideoInfo:
    """Describe a video from its frame index and its first frame. `fps` is the mean rate."""
    stream, cache = checked_stream(stream), index_cache()
    height, width, duration, times, keyframes, start_time, *rest = probe(
        source, lambda data: _native.probe_video(data, stream, cache)
    )
    facts: list[Any] = [*rest, len(times), len(times) / duration, start_time]
    return VideoInfo(
        height, width, duration, np.array(times), np.array(keyframes, np.int64), *facts
    )
