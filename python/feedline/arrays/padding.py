"""Decoded samples that say how a batch pads them: audio with its length, and annotations."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feedline.arrays.tensors import is_tensor


class FilledParts(dict[str, Any]):
    """A dict in which some parts have a padding of their own, as a mask has its "ignore"."""

    def __init__(self, parts: Mapping[str, Any], fills: dict[str, int]) -> None:
        super().__init__(parts)
        self.fills = fills


class AudioLength(int):
    """A count of samples that knows their rate. Arithmetic on it gives a plain number."""

    sample_rate: int


def audio_length(samples: Any, sample_rate: Any) -> AudioLength:
    length = AudioLength(samples)
    length.sample_rate = int(sample_rate)
    return length


def audio_with_lengths(columns: dict[Any, Sequence[Any]]) -> Iterator[Any]:
    """Take the parts of a batch's samples, by place or key. Yield that of any audio that has a
    length: the part just before it in a tuple, or "audio" in a dict.
    """
    for key, lengths in list(columns.items()):
        if not all(type(each) is AudioLength for each in lengths):
            continue
        if len(rates := {each.sample_rate for each in lengths}) > 1:
            raise ValueError(
                f"samples of one batch differ in sample rate: {sorted(rates)} Hz; "
                "give them one sample_rate"
            )
        place = key - 1 if isinstance(key, int) else "audio"
        waveforms = columns.get(place, [None])
        are_arrays = all(isinstance(each, np.ndarray) or is_tensor(each) for each in waveforms)
        if are_arrays and all(each.ndim == waveforms[0].ndim > 0 for each in waveforms):
            yield place


def padded_with_silence(waveforms: Sequence[Any]) -> list[Any]:
    longest = max(each.shape[-1] for each in waveforms)
    return [_padded(each, longest) for each in waveforms]


def _padded(waveform: Any, length: int) -> Any:
    shape = (*waveform.shape[:-1], length)
    padded = waveform.new_zeros(shape) if is_tensor(waveform) else np.zeros(shape, waveform.dtype)
    padded[..., : waveform.shape[-1]] = waveform
    return padded
