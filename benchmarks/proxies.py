"""The clips of video.py from a proxy: their speed and quality, the disk, and when it has paid."""

from __future__ import annotations

import functools
import math
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from generated import VIDEOS, ffmpeg, kept
from harness import Contenders, Figures, Options, arguments, in_turn, preload, run_tables, scaled
from video import RESIZE, Clip, clips_of, with_torchcodec

import feedline as fl

SHORT_SIDE = 256
TRIALS, EPOCHS = 2, 16


def exactly(path: str, indices: list[int]) -> Any:
    return fl.decode_video(path, RESIZE, indices=indices)


def from_proxy(folder: Path | str, path: str, indices: list[int]) -> Any:
    return fl.decode_video(path, RESIZE, indices=indices, proxy=fl.Proxy(folder, SHORT_SIDE))


def filled(clips: list[Clip], copy: Path, folder: str) -> Figures:
    """Beside torchcodec on the original and on a small copy. Quality is the worst clip's."""
    torch.set_num_threads(1)
    fl.set_num_threads(1)
    original = Path(clips[0][0])
    fl.decode_video(original, RESIZE, proxy=fl.Proxy(folder, SHORT_SIDE))
    calls = {
        "torchcodec": lambda clip: with_torchcodec(*clip),
        "torchcodec on a copy": lambda clip: with_torchcodec(str(copy), clip[1]),
        "feedline": lambda clip: from_proxy(folder, *clip),
    }
    figures, truths = in_turn(calls, clips), [exactly(*clip).astype(float) for clip in clips]
    for name, files, read in [
        ("proxy", Path(folder).rglob("*"), calls["feedline"]),
        ("copy", [copy], lambda clip: exactly(str(copy), clip[1])),
    ]:
        error = max(
            np.mean((read(clip) - truth) ** 2) for clip, truth in zip(clips, truths, strict=True)
        )
        size = sum(file.stat().st_size for file in files if file.is_file())
        figures[f"{name} dB"] = 10 * math.log10(255**2 / error)
        figures[f"{name} disk"] = size / original.stat().st_size
    return figures


def filling(clips: list[Clip], folder: str) -> Figures:
    """An epoch takes one random clip of the video, and the proxy starts empty."""
    spent = np.zeros((2, EPOCHS))
    for number, clip in enumerate(clips):
        trial, epoch = divmod(number, EPOCHS)
        for row, read in enumerate([exactly, functools.partial(from_proxy, f"{folder}/{trial}")]):
            start = time.process_time()
            read(*clip)
            spent[row, epoch] += time.process_time() - start
    exact, proxy = np.cumsum(spent, axis=1)
    paid = np.flatnonzero(proxy <= exact)
    return {
        "first epoch over exact": proxy[0] / exact[0],
        "paid at epoch": 1 + int(paid[0]) if len(paid) else EPOCHS + 1,
    }


def proxy_of(video: Path, options: Options) -> Contenders:
    def write(folder: Path) -> None:
        """What one would make by hand: small, and with a keyframe every 8."""
        encoding = f"-an -vf scale=-2:{SHORT_SIDE} -c:v mpeg4 -g 8 -q:v 2"
        ffmpeg("-i", video, *encoding.split(), folder / "copy.mp4")

    copy = kept(options, f"{video.stem}-small", write) / "copy.mp4"
    clips = clips_of(video, scaled(options, TRIALS * EPOCHS))

    def measure() -> Figures:
        with tempfile.TemporaryDirectory() as full, tempfile.TemporaryDirectory() as empty:
            return filled(clips[:8], copy, full) | filling(clips, empty)

    return {"CPU ms": measure}


def main() -> None:
    options = arguments(__doc__, VIDEOS)
    preload("torchcodec")
    videos = sorted(options.data.glob("*.mp4"))
    run_tables(
        options, {f"proxy: {path.stem}": functools.partial(proxy_of, path) for path in videos}
    )


if __name__ == "__main__":
    main()
