"""Starts, abandons, resizes and cancels from several threads at once, for the sanitizers."""

import concurrent.futures
import itertools
import logging
import random
import tempfile
from pathlib import Path

import numpy as np

import feedline as fl
from feedline import transforms as T

CASES = Path(__file__).parents[1] / "cases"
CROP = T.Compose([T.RandomResizedCrop(33), T.RandAugment(), T.ToTensor()])
IMAGES = [fl.Image(path.read_bytes(), CROP) for path in sorted((CASES / "image").iterdir())]
CLIPS = [
    fl.Video(path, CROP, frames=3, start="random") for path in sorted((CASES / "video").iterdir())
]
SOUNDS = [
    fl.Audio(path, sample_rate=8000, channels=1) for path in sorted((CASES / "audio").iterdir())
]
# Large enough for a direct read to use the pool.
LARGE = b"YUV4MPEG2 W640 H480 F25:1\n" + b"".join(
    b"FRAME\n" + bytes([level]) * (640 * 720) for level in range(48)
)
SMALL = T.Resize(16)


def loader(requests):
    return (
        fl.Pipeline(requests, shuffle=True, on_error="replace").map(lambda each: each, 2).batch(5)
    )


def stress(seed):
    rng = random.Random(seed)
    for _ in range(40):
        fl.set_num_threads(rng.randint(1, 6))
        requests, expected = rng.choice(EXPECTED)
        steps = rng.randint(0, len(expected))
        np.testing.assert_equal(list(itertools.islice(loader(requests), steps)), expected[:steps])
        out = np.empty((len(IMAGES), 3, 33, 33), np.float32)
        fl.submit(IMAGES, out=out).cancel()


def stress_video(seed):
    rng = random.Random(seed)
    for _ in range(4):
        fl.set_index_memory(rng.choice([0, 5000, "1MB"]))
        proxy = fl.Proxy(f"{FOLDER.name}/{rng.randrange(2)}", 16, rng.choice([9000, "1MB"]))
        np.testing.assert_array_equal(fl.decode_video(LARGE, proxy=proxy), PROXIED)
        np.testing.assert_array_equal(READER[seed:], FRAMES[seed:])
        np.testing.assert_array_equal(next(fl.read_video(LARGE, SMALL)).frames, FRAMES[:16])


logging.disable(logging.WARNING)
EXPECTED = [(requests, list(loader(requests))) for requests in (IMAGES, CLIPS, SOUNDS)]
FOLDER, READER = tempfile.TemporaryDirectory(), fl.VideoReader(LARGE, SMALL)
FRAMES = fl.decode_video(LARGE, SMALL)
PROXIED = fl.decode_video(LARGE, proxy=fl.Proxy(FOLDER.name, 16, 0))
with concurrent.futures.ThreadPoolExecutor(3) as pool:
    list(pool.map(stress, range(3)))
    fl.set_num_threads(4)
    list(pool.map(stress_video, range(3)))
print("the pipelines agreed")
