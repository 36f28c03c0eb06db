"""`from feedline import DataLoader` against torch's, in a first epoch, on unchanged datasets."""

from __future__ import annotations

import functools
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import generated
import numpy as np
import torch
from generated import smaller_folder, standard_folder
from harness import CORES, Contenders, Figures, Options, arguments, epochs, run_tables, scaled
from image_loaders import (
    BATCH,
    MEAN,
    STD,
    Mapped,
    by_pillow,
    by_torchvision,
    recipe,
    rows,
    tensor_recipe,
)
from PIL import Image
from torchvision import transforms as V
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from feedline import DataLoader


def photos(folder: Path, transform: Any, decode: Callable[[Path], Any] = by_pillow) -> Any:
    return Mapped(sorted(folder.glob("*/*.jpg")), lambda path: (transform(decode(path)), 0))


def arithmetic(options: Options) -> Any:
    def load(index: int) -> tuple[int, int]:
        return sum(n * n % 7 for n in range(index, index + 12_000)), index

    return Mapped(range(scaled(options, 3000)), load)


def cifar(options: Options) -> Any:
    arrays = np.random.default_rng(0).integers(0, 256, (scaled(options, 6000), 32, 32, 3), np.uint8)
    crop = [V.RandomCrop(32, padding=4), V.RandomHorizontalFlip()]
    transform = V.Compose([*crop, V.ToTensor(), V.Normalize(MEAN, STD)])
    return Mapped(arrays, lambda array: (transform(Image.fromarray(array)), 0))


def timm_recipe(folder: Path) -> Any:
    import timm.data

    options = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}
    transform = timm.data.create_transform(224, True, interpolation="bicubic", **options)
    return ImageFolder(folder, transform)


def v2_recipe(folder: Path) -> Any:
    steps = [v2.ToImage(), v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]
    floats = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
    return ImageFolder(folder, v2.Compose([*steps, *floats]))


def hugging_face(folder: Path) -> Any:
    import datasets

    cells = [{"bytes": path.read_bytes(), "path": None} for path in folder.glob("*/*.jpg")]
    table = datasets.Dataset.from_dict({"image": cells, "label": range(len(cells))})
    transform = recipe(V)

    def prepare(rows: dict[str, Any]) -> dict[str, Any]:
        images = [transform(image.convert("RGB")) for image in rows["image"]]
        return {"pixel_values": images, "label": rows["label"]}

    return table.cast_column("image", datasets.Image()).with_transform(prepare)


def web_dataset(shards: list[Path]) -> Any:
    import webdataset

    samples = webdataset.WebDataset(list(map(str, shards)), shardshuffle=False).decode("pil")
    return samples.to_tuple("jpg", "cls").map_tuple(recipe(V), None)


def as_png(path: Path) -> bytes:
    by_pillow(path).save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def with_tiny_operations(batches: Any) -> Iterator[Any]:
    for batch in batches:
        value = torch.zeros(8)
        for _ in range(4000):
            value = value + 1
        yield batch


def first_epochs(
    make: Callable[[Options], Any], options: Options, step: Any = iter, workers: int = CORES
) -> Contenders:
    dataset = make(options)
    shuffle = not isinstance(dataset, torch.utils.data.IterableDataset)

    def first_epoch(kind: type) -> Figures:
        torch.set_num_threads(1)  # more only slow operations this small
        return epochs(
            lambda: step(kind(dataset, BATCH, shuffle=shuffle, num_workers=workers)), rows
        )

    return {
        "DataLoader": lambda: first_epoch(torch.utils.data.DataLoader),
        "feedline": lambda: first_epoch(DataLoader),
    }


DATASETS: dict[str, Callable[[Options], Any]] = {
    "hand-written": lambda options: photos(standard_folder(options), recipe(V)),
    "timm": lambda options: timm_recipe(standard_folder(options)),
    "Hugging Face": lambda options: hugging_face(standard_folder(options)),
    "WebDataset": lambda options: web_dataset(generated.shards(options, 3 * CORES)),
    "v2 on tensors": lambda options: v2_recipe(smaller_folder(options)),
    "ColorJitter": lambda options: photos(
        smaller_folder(options), recipe(V, V.ColorJitter(0.4, 0.4, 0.4))
    ),
    "torchvision.io": lambda options: photos(
        smaller_folder(options), tensor_recipe(), by_torchvision
    ),
    "PNG": lambda options: photos(
        generated.image_folder(options, 400 * CORES, "png", as_png), recipe(V)
    ),
    "pure Python": arithmetic,
}
TABLES = {
    f"drop-in: {name}": functools.partial(first_epochs, make) for name, make in DATASETS.items()
} | {
    "drop-in: no workers": functools.partial(
        first_epochs,
        lambda options: photos(generated.image_folder(options, 400 * CORES), recipe(V)),
        workers=0,
    ),
    "drop-in: CIFAR": functools.partial(first_epochs, cifar, step=with_tiny_operations),
}

if __name__ == "__main__":
    run_tables(arguments(__doc__, generated.PHOTOGRAPHS), TABLES)
