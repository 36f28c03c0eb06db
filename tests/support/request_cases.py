"""Requests that cover every option. `formats/request-digests-1.json` has their cache digests."""

import itertools

import numpy as np

import feedline as fl
from feedline import transforms as T

CROP = T.Compose([T.RandomResizedCrop(8), T.RandomHorizontalFlip()])
PIXELS = np.arange(24, dtype=np.uint8).reshape(4, 6)


def combine_options(*groups):
    """Yield each union of one dict, or none, from every group."""
    for choice in itertools.product(*([{}, *group] for group in groups)):
        yield {name: value for options in choice for name, value in options.items()}


def make_images():
    for options in combine_options([{"transform": CROP, "seed": 3}], [{"exif_orientation": False}]):
        for source in ("a.jpg", b"bytes", PIXELS):
            for mode in ("RGB", "L", "unchanged"):
                yield fl.Image(source, mode=mode, **options)
        yield fl.Image(PIXELS.astype(np.uint16), mode="unchanged", **options)


def make_audio():
    for options in combine_options(
        [{"sample_rate": 8000, "channels": 1, "stream": 2}],
        [{"duration": 1.5}, {"start": 0.5}, {"start": "random", "duration": 2, "seed": 1}],
        [{"lengths": True}],
    ):
        yield fl.Audio("a.wav", **options)


def make_videos():
    selections = [
        {"indices": [3, 1]},
        {"times": [0.5]},
        {"times": [0.5], "tolerance": 0.1},
        {"frames": 4, "stride": 2, "start": 0.25, "end": 3.0, "short": "loop"},
        {"frames": 4, "fps": 5.0, "start": "center", "window": (1, 2)},
        {"frames": 3, "spread": True},
    ]
    for options in combine_options(
        selections,
        [{"mode": "unchanged"}, {"proxy": fl.Proxy("/proxies", 16)}],
        [{"audio": True}, {"audio": True, "sample_rate": 8000, "channels": 1, "stream": 0}],
    ):
        yield fl.Video("a.mp4", **options)
    yield fl.Video("a.mp4", CROP, frames=2, start="random", clips=3, seed=4, timestamps=True)
    yield fl.Video(["0.jpg", b"bytes"], CROP, frames=2)


def make_annotated():
    boxes = {"boxes": [[0, 0, 1, 2]]}
    instances = [
        boxes,
        boxes | {"labels": [7]},
        boxes | {"labels": {"area": [2.0]}, "keypoints": [[[1, 2, 1]]]},
        {"keypoints": [[1, 2]]},
    ]
    masks = [
        {"mask": "m.png"},
        {"mask": "m.png", "mask_fill": 0},
        {"mask": PIXELS},
        {"mask": PIXELS.astype(np.uint16)},
        {"mask": np.asfortranarray(PIXELS)},
        {"mask": ["m.png"]},
        {"mask": PIXELS[None].astype(np.int32)},
    ]
    pairs = [{"paired": fl.Image("b.jpg")}, {"paired": {"depth": fl.Image(PIXELS, mode="L")}}]
    for options in combine_options(instances, masks):
        yield fl.Annotated(fl.Image("a.jpg", CROP), **options)
    for base in (
        fl.Image(PIXELS.astype(np.float32), mode="unchanged", seed=2),
        fl.Video("a.mp4", frames=2),
        fl.Video("a.mp4", times=[0.5], audio=True),
    ):
        for options in combine_options([boxes | masks[4]], pairs):
            yield fl.Annotated(base, **options)


REQUEST_FACTORIES = {
    "Image": make_images,
    "Audio": make_audio,
    "Video": make_videos,
    "Annotated": make_annotated,
}
