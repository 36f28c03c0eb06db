"""First epochs of video clips beside torchcodec, decord and SPDL, and live video's delay."""

from __future__ import annotations

import functools
import json
import random
import shutil
import socket
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from generated import VIDEOS, ffmpeg, kept
from harness import (
    CORES,
    Contenders,
    Figures,
    Options,
    arguments,
    epochs,
    isolated,
    preload,
    run_tables,
    scaled,
)
from image_loaders import Mapped
from image_peers import spdl_batches

import feedline as fl
from feedline import transforms as T

Clip = tuple[str, list[int]]
FRAMES, STRIDE = 8, 8
BATCH = 2  # so that a short epoch still ends with every worker busy
RESIZE = T.Resize((224, 224))


def with_torchcodec(path: str, indices: list[int]) -> Any:
    from torchcodec.decoders import VideoDecoder
    from torchcodec.transforms import Resize

    # Its default, exact seeking, is the faster on short files.
    decoder = VideoDecoder(path, num_ffmpeg_threads=1, transforms=[Resize((224, 224))])
    return decoder.get_frames_at(indices).data


def with_decord(path: str, indices: list[int]) -> Any:
    import decord

    return (
        decord.VideoReader(path, width=224, height=224, num_threads=1).get_batch(indices).asnumpy()
    )


def with_spdl(path: str, indices: list[int]) -> Any:
    import spdl.io

    filters = spdl.io.get_video_filter_desc(scale_width=224, scale_height=224, scale_mode=None)
    frames = spdl.io.sample_decode_video(spdl.io.demux_video(path), indices, filter_desc=filters)
    return spdl.io.to_torch(spdl.io.convert_frames(frames))


def clips_of(path: Path, count: int) -> list[Clip]:
    rng, starts = (
        random.Random(0),
        isolated(lambda: fl.probe_video(path).frames) - (FRAMES - 1) * STRIDE,
    )
    return [
        (str(path), list(range(start := rng.randrange(starts), start + FRAMES * STRIDE, STRIDE)))
        for _ in range(count)
    ]


def clip_loaders(video: Path, options: Options) -> Contenders:
    """Each clip is from a file of its own, so that we too must open and index it."""
    count = scaled(options, 20 * CORES, BATCH)

    def write(folder: Path) -> None:
        for number in range(count):
            shutil.copy(video, folder / f"{number}.mp4")

    copies = kept(options, f"{video.stem}-{count}", write).iterdir()
    clips = [(str(copy), at) for copy, (_, at) in zip(copies, clips_of(video, count), strict=True)]

    def data_loader(read: Callable[..., Any]) -> Callable[[], Figures]:
        dataset = Mapped(clips, lambda clip: read(*clip))
        make = functools.partial(torch.utils.data.DataLoader, dataset, BATCH, num_workers=CORES)
        return lambda: epochs(make)

    def spdl() -> Figures:
        def load(batch: list[Clip]) -> Any:
            return torch.stack([with_spdl(*clip) for clip in batch])

        torch.set_num_threads(1)
        loader = spdl_batches(clips, BATCH, load)  # untimed, as it decodes an extra clip
        return epochs(lambda: loader)

    def ours(request: Callable[[str, list[int]], fl.Video]) -> Callable[[], Figures]:
        return lambda: epochs(
            lambda: fl.Pipeline([request(*clip) for clip in clips]).batch(BATCH).to("cpu")
        )

    steps = T.Compose([RESIZE, T.ToTensor("uint8")])
    return {
        "DataLoader + torchcodec": data_loader(with_torchcodec),
        "DataLoader + decord": data_loader(with_decord),
        "SPDL": spdl,
        "feedline": ours(lambda path, indices: fl.Video(path, steps, indices=indices)),
        "feedline from a keyframe": ours(
            lambda path, _: fl.Video(path, steps, frames=FRAMES, stride=STRIDE, start="keyframe")
        ),
    }


def live_delay(path: Path) -> Figures:
    """Send one frame at a time, and count how many more must follow before it comes out."""
    listing = subprocess.check_output(
        ["ffprobe", "-v", "error", "-show_entries", "packet=pos", "-of", "json", path]
    )
    data = path.read_bytes()
    ends = [int(packet["pos"]) for packet in json.loads(listing)["packets"]][1:]
    ends.append(len(data))
    sent_at: list[float] = []
    ours, theirs = socket.socketpair()

    class Camera:
        def read(self, count: int) -> bytes:
            try:
                return ours.recv(count, socket.MSG_DONTWAIT)
            except BlockingIOError:
                if len(sent_at) == len(ends):
                    return b""
                theirs.sendall(data[ends[len(sent_at) - 1] if sent_at else 0 : ends[len(sent_at)]])
                sent_at.append(time.perf_counter())
                return ours.recv(count)

    delays = [
        (time.perf_counter() - sent_at[-1], len(sent_at) - 1 - at)
        for at, _ in enumerate(fl.read_video(Camera(), chunk=1))
    ]
    seconds, frames = map(statistics.median, zip(*delays, strict=True))
    return {"ms after the last bytes": seconds * 1e3, "frames held back": frames}


def live(options: Options) -> Contenders:
    def write(folder: Path) -> None:
        for suffix in ("mkv", "ts"):
            camera = "-f lavfi -i testsrc2=s=1280x720:d=3 -preset veryfast -tune zerolatency"
            ffmpeg(*camera.split(), folder / f"live.{suffix}")

    paths = sorted(kept(options, "live", write).iterdir())
    return {path.suffix[1:]: functools.partial(live_delay, path) for path in paths}


def main() -> None:
    options = arguments(__doc__, VIDEOS)
    preload("torchcodec")
    videos = sorted(options.data.glob("*.mp4"))
    tables = {f"clips: {path.stem}": functools.partial(clip_loaders, path) for path in videos}
    run_tables(options, tables | {"live 720p": live})


if __name__ == "__main__":
    main()
