"""Frames and audio at random from long recordings, beside torchcodec with its decoder kept open."""

from __future__ import annotations

import functools
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import psutil
import torch
from generated import VIDEOS, ffmpeg, kept, write_noise
from harness import (
    CORES,
    Contenders,
    Figures,
    Options,
    arguments,
    in_turn,
    isolated,
    preload,
    run_tables,
    scaled,
)

import feedline as fl
from feedline import transforms as T

type Read = Callable[[Any], Any]
type Readers = dict[str, Callable[[str], Read]]
SIZE = (224, 224)
FPS = 30
AUDIO_SECONDS, WINDOW_SECONDS = 1200, 10


def codec_frames(path: str, mode: str = "approximate") -> Read:
    from torchcodec.decoders import VideoDecoder
    from torchcodec.transforms import Resize

    decoder = VideoDecoder(path, seek_mode=mode, num_ffmpeg_threads=1, transforms=[Resize(SIZE)])
    return lambda indices: decoder.get_frames_at(indices).data


def our_frames(path: str) -> Read:
    resize = T.Resize(SIZE)
    return lambda indices: fl.decode_video(path, resize, indices=indices)


def codec_one_by_one(path: str, mode: str = "approximate") -> Read:
    from torchcodec.decoders import VideoDecoder

    decoder = VideoDecoder(path, seek_mode=mode, num_ffmpeg_threads=1)
    return lambda indices: [decoder[index] for index in indices]


def ours_one_by_one(path: str) -> Read:
    reader = fl.VideoReader(path)
    return lambda indices: [reader[index] for index in indices]


def codec_window(path: str, *, reopens: bool = False) -> Read:
    from torchcodec.decoders import AudioDecoder

    make = functools.partial(AudioDecoder, path, sample_rate=16000, num_channels=1)
    decoder = make if reopens else functools.cache(make)
    return lambda start: decoder().get_samples_played_in_range(start, start + WINDOW_SECONDS)


def our_window(path: str) -> Read:
    return lambda start: fl.decode_audio(
        path, sample_rate=16000, channels=1, start=start, duration=WINDOW_SECONDS
    )


def on_one_thread() -> None:
    torch.set_num_threads(1)
    fl.set_num_threads(1)


def speeds(readers: Readers, path: Path, asks: Sequence[Any]) -> Figures:
    on_one_thread()
    return in_turn({name: open_file(str(path)) for name, open_file in readers.items()}, asks)


def first_touch(
    open_file: Callable[[str], Read], path: Path, asks: Sequence[Any], cache: Path | None = None
) -> Figures:
    """Open the file and read once, after a short file has loaded the libraries."""
    on_one_thread()
    open_file(str(path.with_stem(f"short-{path.stem}")))(0 if isinstance(asks[0], float) else [0])
    fl.set_cache(cache)
    memory, start = psutil.Process().memory_info().rss, time.process_time()
    (read := open_file(str(path)))(asks[0])
    spent = time.process_time() - start
    for ask in asks[1:4]:
        read(ask)
    return {"CPU ms": spent * 1e3, "added MB": (psutil.Process().memory_info().rss - memory) / 1e6}


def on_threads(path: Path, threads: int) -> Figures:
    fl.set_num_threads(threads)
    fl.probe_video(path)
    start = time.perf_counter()
    fl.decode_video(path, frames=600)
    return {"wall ms": (time.perf_counter() - start) * 1e3}


def write_recording(data: Path, name: str, folder: Path) -> None:
    """A video is a short one, looped by stream copy. A short file loads the libraries."""
    short, long = folder / f"short-{name}", folder / name
    if name.startswith("audio"):
        write_noise(short, WINDOW_SECONDS + 1, 48000, 2)
        write_noise(long, AUDIO_SECONDS, 48000, 2)
        return
    smallest, *_, largest = sorted(data.glob("*.mp4"), key=lambda path: path.stat().st_size)
    source, seconds, encoding = {
        "av1": (largest, 1800, "-s 640x480 -c:v libsvtav1 -g 2 -crf 30"),
        "h264": (smallest, 3600, "-s 640x360 -c:v libx264 -g 60"),
    }[long.stem]
    ffmpeg("-i", source, "-an", "-r", FPS, *encoding.split(), seed := folder / "seed.mp4")
    ffmpeg("-i", seed, "-c", "copy", short)
    ffmpeg(
        "-stream_loop", -1, "-i", seed, "-t", seconds, "-c", "copy", looped := folder / "loop.mp4"
    )
    ffmpeg("-i", looped, "-c", "copy", long)
    looped.unlink()


def recording(options: Options, name: str) -> Path:
    write = functools.partial(write_recording, options.data, name)
    return kept(options, f"long-{name}", write) / name


def clips(count: int, seconds: int, frames: int, stride: int) -> list[list[int]]:
    rng, span = random.Random(0), frames * stride
    starts = [rng.randrange(seconds * FPS - 2 * span) for _ in range(count)]
    return [list(range(start, start + span, stride)) for start in starts]


def reads(name: str, asks: Sequence[Any], readers: Readers, options: Options) -> Contenders:
    asks = asks[: scaled(options, len(asks))]
    return {"CPU ms": functools.partial(speeds, readers, recording(options, name), asks)}


def touches(name: str, asks: Sequence[Any], readers: Readers, options: Options) -> Contenders:
    path = recording(options, name)
    contenders: Contenders = {
        who: functools.partial(first_touch, read, path, asks)
        for who, read in readers.items()
        if who != "torchcodec, opened each time"  # which is the same at first
    }
    if path.suffix not in (".mp4", ".m4a"):  # whose indexes take no scan
        cached = functools.partial(contenders["feedline"], cache=path.parent / "cache")
        isolated(cached)
        contenders["feedline, from the disk cache"] = cached
    return contenders


def threads(options: Options) -> Contenders:
    path = recording(options, "h264.mp4")
    return {
        f"{count} at a time": functools.partial(on_threads, path, count) for count in (1, CORES)
    }


def main() -> None:
    options = arguments(__doc__, VIDEOS)
    preload("torchcodec")
    rng = random.Random(0)
    starts = [rng.uniform(0, AUDIO_SECONDS - WINDOW_SECONDS) for _ in range(21)]
    frames: Readers = {
        "torchcodec, exact seek": functools.partial(codec_frames, mode="exact"),  # its default
        "torchcodec, approximate": codec_frames,
        "feedline": our_frames,
    }
    in_order: Readers = {
        "torchcodec, exact seek": functools.partial(codec_one_by_one, mode="exact"),
        "torchcodec, approximate": codec_one_by_one,
        "feedline": ours_one_by_one,
    }
    windows: Readers = {
        "torchcodec": codec_window,
        "torchcodec, opened each time": functools.partial(codec_window, reopens=True),
        "feedline": our_window,
    }
    cases = {
        "2 frames of AV1": ("av1.mp4", clips(101, 1800, 2, 1), frames),
        "16 frames of MP4": ("h264.mp4", clips(16, 3600, 16, 4), frames),
        "16 frames of MKV": ("h264.mkv", clips(16, 3600, 16, 4), frames),
    } | {
        f"10 s of {suffix}": (f"audio.{suffix}", starts, windows)
        for suffix in ("m4a", "opus", "ogg", "webm", "mp3")
    }
    tables: dict[str, Callable[[Options], Contenders]] = {}
    for title, case in cases.items():
        tables[f"long: {title}"] = functools.partial(reads, *case)
        tables[f"long: {title}, first touch"] = functools.partial(touches, *case)
    one_by_one = functools.partial(reads, "h264.mp4", clips(11, 3600, 60, 1), in_order)
    tables |= {"long: 60 frames one by one": one_by_one, "long: 600 frames on threads": threads}
    run_tables(options, tables)


if __name__ == "__main__":
    main()
