"""Datasets shaped like COCO, Pascal VOC, Cityscapes and LAION, made from any photographs."""

from __future__ import annotations

import io
import json
import math
from pathlib import Path

import numpy as np
from generated import kept, photographs, write_copies
from harness import Options, scaled
from pictures import mosaic, palette_mask
from PIL import Image

# Width and height. Those above 500x375 are tiled from several photographs, to keep their detail.
WEB_SIZES = [(2048, 1365), (1365, 2048), (1600, 1200), (1920, 1080), (1500, 1500), (3000, 2000)]
_ORIGINALS = 12


def _pictures(options: Options, sizes: list[tuple[int, int]], count: int) -> list[Image.Image]:
    paths = photographs(options)
    return [mosaic(paths[at::count], sizes[at % len(sizes)]) for at in range(count)]


def _write(folder: Path, images: list[Image.Image], count: int, suffix: str) -> None:
    def encoded(image: Image.Image) -> bytes:
        image.save(file := io.BytesIO(), "JPEG" if suffix == "jpg" else "PNG", quality=90)
        return file.getvalue()

    write_copies(folder, list(map(encoded, images)), count, suffix)


def coco(options: Options, count: int) -> Path:
    """640x480 JPEGs and their coco.json, with 7 polygons each on average, as COCO has."""
    count = scaled(options, count, 4)
    return kept(options, f"coco-{count}", lambda root: _write_coco(options, root, count))


def _write_coco(options: Options, root: Path, count: int) -> None:
    _write(root, _pictures(options, [(640, 480)], 50), count, "jpg")
    rng, annotations = np.random.default_rng(0), []
    for number in range(count):
        for _ in range(rng.geometric(1 / 7)):
            angles = np.sort(rng.uniform(0, 2 * math.pi, 24))
            radii = min(rng.lognormal(3.5, 0.9), 230) * rng.uniform(0.6, 1, (24, 1))
            outline = rng.uniform(0, (640, 480)) + radii * np.c_[np.cos(angles), np.sin(angles)]
            outline = outline.clip(0, (640, 480))
            annotation = {
                "id": len(annotations),
                "image_id": number,
                "category_id": int(rng.integers(1, 81)),
                "iscrowd": 0,
                "bbox": [*outline.min(0), *np.ptp(outline, axis=0)],
                "segmentation": [outline.ravel().tolist()],
            }
            annotations.append(annotation)
    images = [
        {"id": number, "file_name": path.name, "width": 640, "height": 480}
        for number, path in enumerate(sorted(root.glob("*.jpg")))
    ]
    (root / "coco.json").write_text(json.dumps({"images": images, "annotations": annotations}))


def segmentation(
    options: Options, count: int, size: tuple[int, int], suffix: str
) -> list[tuple[Path, Path]]:
    """Return each image's path, and its mask's."""
    count = scaled(options, count, 4)

    def write(root: Path) -> None:
        images = _pictures(options, [size], min(count, _ORIGINALS if suffix == "png" else 50))
        _write(root / "images", images, count, suffix)
        _write(root / "masks", list(map(palette_mask, images)), count, "png")

    root = kept(options, f"segmentation-{size[0]}-{count}", write)
    return list(zip(sorted(root.glob("images/*")), sorted(root.glob("masks/*")), strict=True))


def web_images(options: Options, count: int) -> list[tuple[Path, int, int]]:
    """Return each JPEG's path, height and width. Each size fills whole batches of 4."""
    count = scaled(options, count, 4 * len(WEB_SIZES))

    def write(root: Path) -> None:
        _write(root, _pictures(options, WEB_SIZES, _ORIGINALS), count, "jpg")

    files = sorted(kept(options, f"web-{count}", write).iterdir())
    return [(path, *WEB_SIZES[at % len(WEB_SIZES)][::-1]) for at, path in enumerate(files)]
