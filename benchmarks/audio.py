"""Whole recordings beside torchcodec and soundfile: each format alone, and in padded batches."""

from __future__ import annotations

import functools
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from generated import kept, write_noise
from harness import (
    CORES,
    Contenders,
    Figures,
    Options,
    arguments,
    epochs,
    in_turn,
    preload,
    run_tables,
    scaled,
)
from image_loaders import Mapped
from torch.nn.utils.rnn import pad_sequence

import feedline as fl

RATE, BATCH = 16000, 16


def with_torchcodec(path: Path) -> Any:
    from torchcodec.decoders import AudioDecoder

    return AudioDecoder(path, sample_rate=RATE, num_channels=1).get_all_samples().data[0]


def with_soundfile(path: Path) -> Any:
    import soundfile
    import soxr

    sound, rate = soundfile.read(path, dtype="float32")
    mono = sound if sound.ndim == 1 else (sound[:, 0] + sound[:, 1]) * 0.5
    return torch.from_numpy(mono if rate == RATE else soxr.resample(mono, rate, RATE))


def with_feedline(path: Path) -> Any:
    return fl.decode_audio(path, sample_rate=RATE, channels=1)


def recordings(
    options: Options, count: int, suffix: str, rate: int, channels: int, seconds: list[float]
) -> list[Path]:
    """Each is a file of its own, so that no read finds an index that an earlier one made."""
    count = scaled(options, count)

    def write(folder: Path) -> None:
        paths = [folder / f"{number:05}.{suffix}" for number in range(count)]
        for number, path in enumerate(paths):
            if number < len(seconds):
                write_noise(path, seconds[number], rate, channels)
            else:
                shutil.copy(paths[number % len(seconds)], path)

    return sorted(kept(options, f"audio-{count}-{suffix}-{rate}-{channels}", write).iterdir())


def formats(options: Options) -> Contenders:
    """Ten seconds of stereo, on one thread."""

    def speed(paths: list[Path]) -> Figures:
        torch.set_num_threads(1)
        fl.set_num_threads(1)
        calls = {
            "torchcodec": with_torchcodec,
            "soundfile": with_soundfile,
            "feedline": with_feedline,
        }
        if paths[0].suffix == ".m4a":
            del calls["soundfile"]
        return in_turn(calls, paths)

    return {
        suffix: functools.partial(speed, recordings(options, 13, suffix, 44100, 2, [10]))
        for suffix in ("wav", "flac", "mp3", "m4a", "opus", "ogg")
    }


def speech(suffix: str, rate: int, longest: int, count: int, options: Options) -> Contenders:
    seconds = np.linspace(longest / 4, longest, 12).round(2).tolist()
    paths = recordings(options, count * CORES, suffix, rate, 1, seconds)

    def theirs(read: Callable[[Path], Any]) -> Any:
        pad = functools.partial(pad_sequence, batch_first=True)
        return torch.utils.data.DataLoader(
            Mapped(paths, read), BATCH, shuffle=True, num_workers=CORES, collate_fn=pad
        )

    def ours() -> Any:
        requests = [fl.Audio(path, sample_rate=RATE, channels=1) for path in paths]
        return fl.Pipeline(requests, shuffle=True).batch(BATCH).to("cpu")

    return {
        "DataLoader + torchcodec": lambda: epochs(lambda: theirs(with_torchcodec)),
        "DataLoader + soundfile": lambda: epochs(lambda: theirs(with_soundfile)),
        "feedline": lambda: epochs(ours, lambda batch: len(batch[1])),
    }


TABLES = {
    "audio formats": formats,
    "speech: FLAC": functools.partial(speech, "flac", 16000, 16, 1000),  # as in LibriSpeech
    "speech: MP3": functools.partial(speech, "mp3", 48000, 8, 600),  # as in Common Voice
}

if __name__ == "__main__":
    options = arguments(__doc__, None)
    preload("torchcodec")
    run_tables(options, TABLES)
