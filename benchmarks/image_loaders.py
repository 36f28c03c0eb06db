"""The ImageNet training recipe in feedline and in torch's DataLoader, for several scripts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import torchvision
from harness import CORES
from PIL import Image
from torchvision.transforms import v2

import feedline as fl

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BATCH = 50
NORMALISE = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]


class Mapped(torch.utils.data.Dataset):
    def __init__(self, items: Sequence[Any], load: Callable[[Any], Any]) -> None:
        self._items, self._load = items, load

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> Any:
        return self._load(self._items[index])


def rows(batch: Any) -> int:
    return len(batch["label"] if isinstance(batch, dict) else batch[1])


def crop_and_flip(module: Any) -> list[Any]:
    return [module.RandomResizedCrop(224), module.RandomHorizontalFlip()]


def recipe(module: Any, *extra: Any, last: tuple[Any, ...] = ()) -> Any:
    floats = [module.ToTensor(), module.Normalize(MEAN, STD)]
    return module.Compose([*crop_and_flip(module), *extra, *floats, *last])


def tensor_recipe(*extra: Any, last: tuple[Any, ...] = ()) -> Any:
    """For images that torchvision.io has decoded, which stay uint8 for as long as they can."""
    return v2.Compose([*crop_and_flip(v2), *extra, *NORMALISE, *last])


def by_pillow(path: Path | str) -> Image.Image:
    return Image.open(path).convert("RGB")


def by_torchvision(source: Path | str | bytes) -> torch.Tensor:
    if isinstance(source, bytes):
        return torchvision.io.decode_image(
            torch.frombuffer(bytearray(source), dtype=torch.uint8), "RGB"
        )
    return torchvision.io.decode_image(str(source), "RGB")


def torch_loader(dataset: Any, kind: Any = torch.utils.data.DataLoader) -> Any:
    return kind(dataset, BATCH, shuffle=True, num_workers=CORES, persistent_workers=True)


def torch_folder(folder: Path, transform: Any, decode: Callable[[str], Any] = by_pillow) -> Any:
    return torch_loader(torchvision.datasets.ImageFolder(folder, transform, loader=decode))


def feedline(folder: Path | str, transform: Any = None) -> Any:
    source = fl.ImageFolder(folder, transform or recipe(fl.transforms))
    return fl.Pipeline(source, shuffle=True).batch(BATCH).to("cpu")
