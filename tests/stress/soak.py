"""A long run that is killed and resumed must deliver what an undisturbed run does.

    PYTHONPATH=tests python tests/stress/soak.py [SAMPLES]

The stream mixes images, remote images, shards, clips and sounds, some of them bad. In the disturbed
run the server fails now and then, and all ranks get SIGKILL at random times and come back as
another number of ranks, with another number of worker processes.
"""

import json
import logging
import os
import random
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

import psutil

import feedline as fl
from feedline import transforms as T
from support.media import CASES, encode, picture, write_image_folder, write_tar
from support.servers import WebServer

CROP = T.Compose([T.RandomResizedCrop(16), T.RandomHorizontalFlip(), T.ColorJitter(0.3)])
BATCH = 64


def write_data(root):
    write_image_folder(root / "images", 40, 4)
    (root / "images/class0/bad.jpg").write_bytes(encode(picture(40, 40))[:700])
    write_tar(
        root / "a.tar",
        {i: {"jpg": encode(picture(30, 30, i)) if i else b"bad"} for i in range(200)},
    )


def as_request(sample):
    if isinstance(sample, dict):
        return fl.Image(sample["jpg"], CROP)
    return sample[0] if isinstance(sample, tuple) else sample


def pipeline(root, url, length, rank=0, world_size=1):
    images = fl.ImageFolder(root / "images", CROP)
    remote = [fl.Image(image.source.replace(str(root), url), CROP) for image, _ in images]
    clips = [
        fl.Video(CASES / "video" / name, CROP, frames=2, start="random")
        for name in ("plain.mp4", "vp8.webm", "truncated.mp4")
    ]
    sounds = [
        fl.Audio(CASES / "audio" / name, start="random", duration=0.05)
        for name in ("s16.wav", "cbr.mp3", "empty.wav")
    ]
    shards = fl.TarShards(f"{url}/a.tar", index_dir=root / "index")
    mix = fl.Mix([images, shards, remote, clips, sounds], [60, 38, 1, 0.3, 0.7], length=length)
    ranks = {"rank": rank, "world_size": world_size}
    samples = fl.Pipeline(mix, shuffle=True, on_error="replace", processes=world_size - 1, **ranks)
    return samples.map(as_request).batch(
        BATCH, collate=lambda arrays: list(map(zlib.crc32, arrays))
    )


def work(root, url, length, rank, world_size, state):
    """Print each step's checksums, the state after it, and this process's memory."""
    logging.disable(logging.WARNING)
    loader = pipeline(root, url, length, rank, world_size)
    if state:
        loader.load_state_dict(state)
    for sums in loader:
        print(
            json.dumps([sums, loader.state_dict(), psutil.Process().memory_info().rss]), flush=True
        )


def run_ranks(root, url, length, world_size, state, seconds):
    """Return each rank's whole lines, up to the last step that all of them finished."""
    logs = [root / f"{rank}.log" for rank in range(world_size)]
    children = []
    for rank, log in enumerate(logs):
        arguments = json.dumps([str(root), url, length, rank, world_size, state])
        with log.open("w") as output:
            children.append(
                subprocess.Popen([sys.executable, __file__, "--work", arguments], stdout=output)
            )
    while not all(log.stat().st_size for log in logs) and not any(
        child.poll() for child in children
    ):
        time.sleep(0.02)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and any(child.poll() is None for child in children):
        time.sleep(0.02)
    for child in children:
        child.kill()
        assert child.wait() in (0, -9)
    return list(
        zip(*(map(json.loads, log.read_text().split("\n")[:-1]) for log in logs), strict=False)
    )


def soak(length, longest_life):
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch, WebServer(root := Path(scratch)) as server:
        write_data(root)
        calm = [step for (step,) in run_ranks(root, server.url, length, 1, None, float("inf"))]
        expected = [value for sums, _, _ in calm for value in sums]
        growth = (calm[-1][2] - calm[len(calm) // 4][2]) / 1e6

        server.always = lambda: random.choice([503, "cut", "reset", *[None] * 60])
        os.environ["FEEDLINE_CACHE_DIR"] = f"{root}/cache"
        delivered, state, lives = [], None, 0
        while len(delivered) < length:
            # The last few samples cannot be shared out evenly.
            world_size = rng.choice([1, 2, 3]) if length - len(delivered) > 3 else 1
            for step in run_ranks(
                root, server.url, length, world_size, state, rng.uniform(0, longest_life)
            ):
                state = step[0][1]
                assert all(each[1] == state for each in step)
                delivered += [
                    sums[row] for row in range(BATCH) for sums, _, _ in step if row < len(sums)
                ]
            lives += 1
    assert len(expected) == length
    assert delivered == expected
    print(
        f"{length} samples equal over {lives} lives; memory grew {growth:.1f} MB after the "
        "first quarter"
    )
    assert growth < 30


if __name__ == "__main__":
    if sys.argv[1:2] == ["--work"]:
        root, *rest = json.loads(sys.argv[2])
        work(Path(root), *rest)
    else:
        samples = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
        soak(samples, longest_life=max(samples / 80_000, 0.4))
