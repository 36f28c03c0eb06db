"""A folder of JPEGs that cost as much to decode as ImageNet's, and the recipe that reads it."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from torchvision import datasets, transforms

import feedline as fl
from feedline import transforms as T

_SIZES = (500, 375), (500, 333), (375, 500), (500, 375)
_ORIGINALS, _CLASSES = 48, 10


def photograph(seed: int) -> bytes:
    """Smooth shapes with grain, in about 100 kB."""
    rng, (width, height) = np.random.default_rng(seed), _SIZES[seed % len(_SIZES)]
    shapes = PIL.Image.fromarray(rng.integers(0, 256, (30, 40, 3), np.uint8))
    pixels = np.asarray(shapes.resize((width, height))) + rng.integers(-20, 21, (height, width, 1))
    image = PIL.Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8))
    image.save(file := io.BytesIO(), "JPEG", quality=92)
    return file.getvalue()


def write_photographs(folder: Path, numbers: range) -> None:
    """The files' bytes all differ, so that a first epoch finds no checkpoints."""
    originals = [photograph(seed) for seed in range(min(len(numbers), _ORIGINALS))]
    for number in numbers:
        (own := folder / str(number % _CLASSES)).mkdir(exist_ok=True)
        (own / f"{number}.jpg").write_bytes(originals[number % len(originals)] + b"%d" % number)


# Both give bytes, which are a quarter of the transfer. The GPU is the place to normalise.


def torch_dataset(folder: Path, side: int = 224) -> Any:
    crop = transforms.RandomResizedCrop(side), transforms.RandomHorizontalFlip()
    return datasets.ImageFolder(folder, transforms.Compose([*crop, transforms.PILToTensor()]))


def feedline_source(folder: Path, side: int = 224) -> Any:
    crop = T.RandomResizedCrop(side), T.RandomHorizontalFlip()
    return fl.ImageFolder(folder, T.Compose([*crop, T.ToTensor("uint8")]))
