"""Audio."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from feedline import _native, checks
from feedline.arrays.dtypes import Array
from feedline.arrays.padding import audio_length
from feedline.decoding.indexes import index_cache
from feedline.jobs.job import decode_here, probe
from feedline.jobs.padding import Sized
from feedline.jobs.request import Request
from feedline.storage.media import Media
from feedline.storage.ranged import by_range


def checked_stream(stream: int | None) -> int | None:
    return checks.optional(checks.integer, "stream", stream, 0, 1 << 20)


def sound_format(
    sample_rate: int | None, channels: int | None, stream: int | None
) -> tuple[int | None, ...]:
    return (
        checks.optional(checks.integer, "sample_rate", sample_rate, 1, _native.MAX_SAMPLE_RATE),
        checks.optional(checks.integer, "channels", channels, 1, _native.MAX_AUDIO_CHANNELS),
        checked_stream(stream),
    )


class Audio(Request):
    """A deferred `decode_audio`, for `submit` or a pipeline. Immutable and picklable.

    With a `duration`, silence makes up for what the file lacks. With `lengths`, the result is a
    pair: (audio, its real length in samples). A batch is padded to its longest, and is that pair if
    any row has `lengths` or no `duration`. All its rows must have one sample rate.
    """

    __slots__ = ()
    _OPTIONS = ("sample_rate", "channels", "stream", "start", "duration", "lengths")
    _UNEQUAL_ADVICE = "give them one sample_rate and one number of channels"

    def __init__(
        self,
        source: Media,
        *,
        sample_rate: int | None = None,
        channels: int | None = None,
        start: float | str = 0.0,
        duration: float | None = None,
        seed: int | None = None,
        stream: int | None = None,
        lengths: bool = False,
    ) -> None:
        start = checks.seconds_or_choice("start", start, ["random"])
        if start == "random" and duration is None:
            raise ValueError("a random start needs a duration")
        duration = checks.optional(checks.positive, "duration", duration)
        form = sound_format(sample_rate, channels, stream)
        self._describe(source, seed, (*form, start, duration, bool(lengths)))

    def _has_batch_lengths(self) -> bool:
        return self.lengths or self.duration is None

    def _compile(self) -> _native.Request:
        start = None if self.start == "random" else self.start
        form = _native.SoundFormat(*self._options[:3])
        return _native.audio_request(form, start, self.duration, index_cache())

    def _reads_ranges(self) -> bool:
        return bool(self.start or self.duration)

    def _sample_rates(self, arrays: Sequence[Any]) -> Array | None:
        return arrays[2]

    def _hides_sample_rate(self) -> bool:
        return self.sample_rate is None and not self.lengths

    @classmethod
    def _leader_of(cls, rows: Sequence[Self]) -> Self:
        return next((row for row in rows if row._has_batch_lengths()), rows[0])

    def _is_random(self) -> bool:
        return self.seed is None and self.start == "random"

    def _gives_one_array(self) -> bool:
        return not self._has_batch_lengths()

    def _assemble(self, arrays: Sequence[Any], lengths: Sequence[Array | None] | None) -> Any:
        sound, length, rate = arrays
        if lengths is None:
            return (sound, audio_length(length, rate)) if self.lengths else sound
        return (sound, length) if self._has_batch_lengths() else sound

    def _with_sizes(self, batch: Any, arrays: Sequence[Any], sizes: Callable[[int], Array]) -> Any:
        return batch if self._has_batch_lengths() else Sized(batch, arrays[1])


def decode_audio(
    source: Media,
    *,
    sample_rate: int | None = None,
    channels: int | None = None,
    start: float | str = 0.0,
    duration: float | None = None,
    seed: int | None = None,
    stream: int | None = None,
) -> Any:
    """Decode an audio file, or a video's audio, to (channels, samples) float32.

    `sample_rate` resamples, and `channels=1` takes the mean of all channels. The window from
    `start`, in seconds or "random", is exact to the sample, and ends early if the audio does.
    `stream` is an index among all the file's streams.
    """
    sound, length = decode_here(
        Audio(
            by_range(source) if start or duration else source,
            sample_rate=sample_rate,
            channels=channels,
            start=start,
            duration=duration,
            seed=seed,
            stream=stream,
            lengths=True,
        )
    )
    return np.ascontiguousarray(sound[:, :length])


@dataclass(frozen=True)
class AudioInfo:
    """What `probe_audio` returns.

    Attributes:
        sample_rate: Samples a second, in Hz.
        channels: The number of channels.
        samples: The exact length, in samples of each channel.
        codec: FFmpeg's name for the codec, such as "flac" or "pcm_s16le".
        stream: The index of this stream among all the file's streams.
        start_time: When the first sample is played, in seconds on the container's own clock.
        duration: The length in seconds.
    """

    sample_rate: int
    channels: int
    samples: int
    codec: str
    stream: int
    start_time: float = field(default=0.0, compare=False)

    @property
    def duration(self) -> float:
        return self.samples / self.sample_rate


def probe_audio(source: Media, *, stream: int | None = None) -> AudioInfo:
    """Describe audio. Its length is exact, so most lossy files are scanned for their index."""
    stream, cache = checked_stream(stream), index_cache()
    return AudioInfo(*probe(source, lambda data: _native.probe_audio(data, stream, cache)))
