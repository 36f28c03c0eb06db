"""First epochs of detection, segmentation, diffusion and vision-language recipes; mosaics."""

from __future__ import annotations

import contextlib
import functools
import io
import math
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import generated
import numpy as np
import task_data
import torch
from harness import CORES, Contenders, Figures, Options, arguments, epochs, isolated, run_tables
from image_loaders import MEAN, NORMALISE, STD, Mapped, by_pillow, by_torchvision
from image_peers import by_opencv
from PIL import Image
from pycocotools.coco import COCO
from torchvision import tv_tensors
from torchvision.transforms import v2

import feedline as fl
from feedline import transforms as T

BATCH = 4
BUCKETS = [(1024, 1024), (896, 1152), (1152, 896), (832, 1216), (1216, 832), (768, 1344)]


def by_torch(
    rows: Sequence[Any], load: Callable[[Any], Any], stacks: bool = True, **order: Any
) -> Figures:
    """With a worker for each core. Samples of unequal shapes stay a list."""
    order = order or {"batch_size": BATCH, "shuffle": True}

    def size(batch: Any) -> int:
        return len(batch["image"] if isinstance(batch, dict) else batch)

    options = {"num_workers": CORES, "collate_fn": None if stacks else list}
    return epochs(lambda: torch.utils.data.DataLoader(Mapped(rows, load), **options, **order), size)


def by_feedline(rows: Sequence[Any], load: Callable[[Any], Any], **options: Any) -> Figures:
    samples = fl.Pipeline(rows, shuffle=True).map(load)
    return epochs(
        lambda: samples.batch(BATCH, **options).to("cpu"), lambda batch: len(batch["image"])
    )


def as_tensor(path: Path) -> Any:
    return tv_tensors.Image(by_torchvision(path))


def albumented(scales: tuple[float, float], crop: int, fill_mask: int, **options: Any) -> Any:
    """A random scale, crop and flip. Its resize does not antialias, which is less work."""
    import albumentations as A

    steps = [
        A.RandomScale((scales[0] - 1, scales[1] - 1), p=1),
        A.RandomCrop(crop, crop, pad_if_needed=True, fill_mask=fill_mask),
        A.HorizontalFlip(),
        A.Normalize(MEAN, STD),
        A.ToTensorV2(),
    ]
    return A.Compose(steps, **options)


def detection(options: Options) -> Contenders:
    """All get their masks from pycocotools. We run the very same Compose as torchvision."""
    root = task_data.coco(options, 200)
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(root / "coco.json")
    steps = v2.Compose(
        [
            v2.ToImage(),
            v2.ScaleJitter((1024, 1024)),
            v2.RandomCrop(1024, pad_if_needed=True),
            v2.RandomHorizontalFlip(),
            v2.SanitizeBoundingBoxes(),
            *NORMALISE,
        ]
    )

    def parts(number: int) -> tuple[Path, Any, list[int], list[Any]]:
        found = coco.imgToAnns[number]
        boxes = [(x, y, x + w, y + h) for x, y, w, h in (each["bbox"] for each in found)]
        labels = [each["category_id"] for each in found]
        return (
            root / coco.imgs[number]["file_name"],
            boxes,
            labels,
            list(map(coco.annToMask, found)),
        )

    def theirs(number: int) -> Any:
        path, boxes, labels, masks = parts(number)
        target = {
            "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(480, 640)),
            "labels": torch.tensor(labels),
            "masks": tv_tensors.Mask(torch.stack(list(map(torch.from_numpy, masks)))),
        }
        return steps(as_tensor(path), target)

    def ours(number: int) -> Any:
        path, boxes, labels, masks = parts(number)
        return fl.Annotated(fl.Image(path, steps), boxes=boxes, labels=labels, mask=masks)

    def with_albumentations() -> Figures:
        box_options = {
            "format": "pascal_voc",
            "label_fields": ["labels"],
            "filter_invalid_bboxes": True,
        }
        transform = albumented((0.1 * 1024 / 640, 2 * 1024 / 640), 1024, 0, bbox_params=box_options)

        def load(number: int) -> Any:
            path, boxes, labels, masks = parts(number)
            return transform(
                image=by_opencv(path), bboxes=boxes, labels=labels, masks=np.stack(masks)
            )

        return by_torch(list(coco.imgs), load, stacks=False)

    return {
        "torchvision v2": lambda: by_torch(list(coco.imgs), theirs, stacks=False),
        "Albumentations": with_albumentations,
        "feedline": lambda: by_feedline(list(coco.imgs), ours),
    }


def segmentation(
    size: tuple[int, int], suffix: str, count: int, crop: int, options: Options
) -> Contenders:
    rows = task_data.segmentation(options, count, size, suffix)
    base = max(size[1], 520)
    steps = v2.Compose(
        [
            v2.ToImage(),
            v2.RandomResize(base // 2, base * 2),
            v2.RandomCrop(crop, pad_if_needed=True, fill={tv_tensors.Mask: 255, "others": 0}),
            v2.RandomHorizontalFlip(),
            *NORMALISE,
        ]
    )

    def theirs(row: tuple[Path, Path]) -> Any:
        return steps({"image": as_tensor(row[0]), "mask": tv_tensors.Mask(Image.open(row[1]))})

    def ours(row: tuple[Path, Path]) -> Any:
        return fl.Annotated(fl.Image(row[0], steps), mask=row[1])

    def with_albumentations() -> Figures:
        transform = albumented((base / 2 / size[1], base * 2 / size[1]), crop, 255)
        return by_torch(
            rows,
            lambda row: transform(image=by_opencv(row[0]), mask=np.asarray(Image.open(row[1]))),
        )

    return {
        "torchvision v2": lambda: by_torch(rows, theirs),
        "Albumentations": with_albumentations,
        "feedline": lambda: by_feedline(rows, ours),
    }


def bucket_of(row: tuple[Path, int, int]) -> tuple[int, int]:
    return min(BUCKETS, key=lambda each: abs(math.log(each[0] * row[2] / (each[1] * row[1]))))


def aspect_buckets(options: Options) -> Contenders:
    rows = task_data.web_images(options, 144)
    floats = v2.Compose([v2.ToImage(), NORMALISE[0], v2.Normalize([0.5], [0.5], inplace=True)])
    order = sorted(range(len(rows)), key=lambda at: bucket_of(rows[at]))
    batches = [order[at : at + BATCH] for at in range(0, len(order), BATCH)]

    def lanczos(path: Path, size: tuple[int, int]) -> Any:
        return by_pillow(path).resize(size, Image.Resampling.LANCZOS)

    def area(path: Path, size: tuple[int, int]) -> Any:
        """A cheaper filter, which many diffusion trainers use to shrink."""
        pixels = cv2.resize(by_opencv(path), size, interpolation=cv2.INTER_AREA)
        return torch.from_numpy(pixels).permute(2, 0, 1)

    def theirs(resized: Callable[[Path, tuple[int, int]], Any]) -> Figures:
        def load(row: tuple[Path, int, int]) -> Any:
            (path, height, width), bucket = row, bucket_of(row)
            scale = max(bucket[0] / height, bucket[1] / width)
            image = resized(path, (round(width * scale), round(height * scale)))
            return floats(v2.functional.center_crop(image, bucket))

        return by_torch(rows, load, batch_sampler=batches)

    def ours(row: tuple[Path, int, int]) -> Any:
        bucket = bucket_of(row)
        steps = [T.ResizeKeepRatio(bucket, interpolation="lanczos"), T.CenterCrop(bucket)]
        image = fl.Image(row[0], T.Compose([*steps, T.ToTensor(), T.Normalize(0.5, 0.5)]))
        return {"image": image, "bucket": bucket}

    return {
        "Pillow": lambda: theirs(lanczos),
        "OpenCV": lambda: theirs(area),
        "feedline": lambda: by_feedline(rows, ours, bucket=lambda sample: sample["bucket"]),
    }


def qwen(options: Options) -> Contenders:
    """Half are ImageNet's own files, and half are large. Neither side cuts them into patches."""
    from transformers import Qwen2VLImageProcessor

    large = [path for path, *_ in task_data.web_images(options, 144)]
    rows = [*large, *generated.photographs(options)[: len(large)]]
    processor = Qwen2VLImageProcessor(min_pixels=56 * 56, max_pixels=28 * 28 * 1280)
    mean, std = tuple(processor.image_mean), tuple(processor.image_std)
    steps = T.Compose(
        [T.ResizeToBudget(28 * 28 * 1280, 56 * 56, 28), T.ToTensor(), T.Normalize(mean, std)]
    )

    def theirs(decode: Callable[[Path], Any], path: Path) -> Any:
        image = processor.process_image(decode(path))[None]
        image = processor.resize(image, processor.size, processor.resample, 28)
        return processor.rescale_and_normalize(image, True, 1 / 255, True, mean, std)[0]

    def ours() -> Figures:
        requests = [fl.Image(path, steps) for path in rows]
        return epochs(
            lambda: fl.Pipeline(requests, shuffle=True).batch(BATCH, collate=list).to("cpu")
        )

    def difference() -> float:
        return float(np.abs(steps(rows[-1]) - theirs(by_pillow, rows[-1]).numpy()).mean())

    assert isolated(difference) < 0.01  # in a child, so that no contender inherits its threads
    return {
        "transformers + Pillow": lambda: by_torch(
            rows, functools.partial(theirs, by_pillow), stacks=False
        ),
        "transformers + torchvision.io": lambda: by_torch(
            rows, functools.partial(theirs, by_torchvision), stacks=False
        ),
        "feedline": ours,
    }


def yolo_mosaic(options: Options) -> Contenders:
    """Four 640x480 JPEGs are pasted together, turned, scaled and cropped. Both sides give uint8."""
    files = sorted(task_data.coco(options, 2400).glob("*.jpg"))
    rows = [files[at : at + 4] for at in range(0, len(files), 4)]
    turn = T.RandomAffine(10, (0.05, 0.05), (0.5, 1.5), interpolation="bilinear", fill=114)
    steps = T.Compose([turn, T.CenterCrop(640)])

    def pasted(tiles: list[Any]) -> Any:
        canvas = np.full((1280, 1280, 3), 114, np.uint8)
        for quarter, tile in enumerate(tiles):
            top, left = (160, 640)[quarter // 2], 640 * (quarter % 2)
            canvas[top : top + 480, left : left + 640] = tile
        return canvas

    def theirs(row: list[Path]) -> Any:
        matrix = cv2.getRotationMatrix2D(
            (640, 640), random.uniform(-10, 10), random.uniform(0.5, 1.5)
        )
        matrix[:, 2] += np.random.uniform(-64, 64, 2) - 320
        canvas = pasted(list(map(by_opencv, row)))
        return torch.from_numpy(cv2.warpAffine(canvas, matrix, (640, 640), borderValue=[114] * 3))

    def ours() -> Figures:
        tiles = fl.Pipeline(rows, shuffle=True).map(lambda row: list(map(fl.Image, row))).decode()
        loader = tiles.map(lambda row: fl.Image(pasted(row), steps)).batch(BATCH)
        return epochs(lambda: loader.to("cpu"))

    return {
        "OpenCV": lambda: by_torch(rows, theirs),
        "feedline": ours,
    }


TABLES = {
    "detection": detection,
    "segmentation: 500x375 JPEG": functools.partial(segmentation, (500, 375), "jpg", 800, 480),
    "segmentation: 2048x1024 PNG": functools.partial(segmentation, (2048, 1024), "png", 96, 768),
    "aspect buckets": aspect_buckets,
    "Qwen's images": qwen,
    "mosaic": yolo_mosaic,
}

if __name__ == "__main__":
    torch.set_num_threads(1)  # a fork inherits no threads
    run_tables(arguments(__doc__, generated.PHOTOGRAPHS), TABLES)
