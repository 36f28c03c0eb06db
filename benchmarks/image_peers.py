"""The ImageNet recipes in other loaders, each set up as its own examples are."""

from __future__ import annotations

import os
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
import torchvision
from harness import CORES
from image_loaders import BATCH, MEAN, STD, torch_folder

# Training to normalised floats, training to bytes, or a resize and a centre crop to bytes.
type Recipe = Literal["float32", "uint8", "evaluation"]
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks PyPI for its latest version


class Epochs:
    """Makes a function that returns one epoch into a loader."""

    def __init__(self, epoch: Callable[[], Iterator[Any]]) -> None:
        self._epoch = epoch

    def __iter__(self) -> Iterator[Any]:
        return self._epoch()


def by_opencv(path: Path | str) -> Any:
    import cv2

    cv2.setNumThreads(0)  # as Albumentations advises for a worker
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)


def albumentations(folder: Path, recipe: Recipe) -> Any:
    import albumentations as A

    steps = [A.RandomResizedCrop((224, 224)), A.HorizontalFlip()]
    if recipe == "evaluation":
        steps = [A.SmallestMaxSize(256), A.CenterCrop(224, 224)]
    if recipe == "float32":
        steps.append(A.Normalize(MEAN, STD))
    transform = A.Compose([*steps, A.ToTensorV2()])
    return torch_folder(folder, lambda image: transform(image=image)["image"], by_opencv)


def turboloader(shard: Path) -> Any:
    """It reads one tar, and its fast path gives only floats."""
    import turboloader as turbo

    loader = turbo.DataLoader(
        str(shard),
        BATCH,
        CORES,
        shuffle=True,
        transform=turbo.ImageNetNormalize(),
        image_size=224,
        output_format="pytorch",
        train_aug=True,
    )
    return Epochs(lambda: ((images, images) for images, _ in loader))


def spdl_batches(
    items: Sequence[Any], size: int, load: Callable[[list[Any]], Any]
) -> Iterable[Any]:
    """As in SPDL's ImageNet example, items are grouped first, and each thread loads a batch."""
    from spdl.pipeline import PipelineBuilder

    def epoch() -> Iterator[Any]:
        batches = PipelineBuilder().add_source(random.sample(items, len(items))).aggregate(size)
        pipeline = batches.pipe(load, concurrency=CORES).add_sink(2).build(num_threads=CORES)
        with pipeline.auto_stop():
            yield from pipeline

    load(list(items[:1]))  # SPDL can abort if two threads are the first to use it
    return Epochs(epoch)


def _random_crop_filters() -> str:
    area, ratio = random.uniform(0.08, 1), np.exp(random.uniform(np.log(3 / 4), np.log(4 / 3)))
    size = f"w='min(iw,sqrt(iw*ih*{area * ratio}))':h='min(ih,sqrt(iw*ih*{area / ratio}))'"
    crop = f"crop={size}:x=(iw-ow)*{random.random()}:y=(ih-oh)*{random.random()}"
    flip = ",hflip" * (random.random() < 0.5)
    return f"{crop}{flip},scale=224:224:flags=bilinear,format=rgb24"


def spdl(folder: Path, recipe: Recipe) -> Any:
    """Evaluation is its example's own call. That has one filter a batch, so training loops."""
    import spdl.io

    centre = spdl.io.get_video_filter_desc(
        scale_width=256, scale_height=256, crop_width=224, crop_height=224, pix_fmt="rgb24"
    )
    mean, std = (torch.tensor(each).view(3, 1, 1) * 255 for each in (MEAN, STD))
    torch.set_num_threads(1)

    def decode(paths: Sequence[str]) -> Any:
        if recipe == "evaluation":
            return spdl.io.load_image_batch(paths, width=None, height=None, filter_desc=centre)
        frames = [
            spdl.io.decode_packets(spdl.io.demux_image(path), filter_desc=_random_crop_filters())
            for path in paths
        ]
        return spdl.io.convert_frames(frames)

    def load(samples: list[tuple[str, int]]) -> Any:
        paths, labels = zip(*samples, strict=True)
        images = spdl.io.to_torch(decode(paths)).permute(0, 3, 1, 2)
        if recipe == "float32":
            images = images.to(torch.float32, memory_format=torch.contiguous_format)
            images.sub_(mean).div_(std)
        return images, torch.tensor(labels)

    return spdl_batches(torchvision.datasets.ImageFolder(folder).samples, BATCH, load)


def dali(source: Path | list[Path], recipe: Recipe) -> Any:
    """On the CPU, from a folder or from shards."""
    from nvidia.dali import fn, pipeline_def

    @pipeline_def(batch_size=BATCH, num_threads=CORES, device_id=None)
    def graph() -> Any:
        order = {"random_shuffle": True, "initial_fill": 100, "name": "reader"}
        if isinstance(source, Path):
            files, labels = fn.readers.file(file_root=str(source), **order)
        else:
            shards = list(map(str, source))
            files, labels = fn.readers.webdataset(paths=shards, ext=["jpg", "cls"], **order)
        if recipe == "evaluation":
            images = fn.resize(fn.decoders.image(files, device="cpu"), resize_shorter=256)
            return fn.crop(images, crop=[224, 224]), labels
        crops = fn.decoders.image_random_crop(files, device="cpu", random_area=[0.08, 1])
        images, mirror = fn.resize(crops, size=[224, 224]), fn.random.coin_flip()
        if recipe == "uint8":
            return fn.flip(images, horizontal=mirror), labels
        scaled = {"mean": [255 * each for each in MEAN], "std": [255 * each for each in STD]}
        return fn.crop_mirror_normalize(images, mirror=mirror, **scaled), labels

    (pipeline := graph()).build()
    return Epochs(lambda: (pipeline.run() for _ in range(pipeline.epoch_size("reader") // BATCH)))
