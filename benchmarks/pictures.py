"""Large photographs, masks and depth maps, made from small photographs."""

from __future__ import annotations

import itertools
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter


def mosaic(paths: list[Path], size: tuple[int, int]) -> Image.Image:
    """Photographs side by side, since enlarging one would lose its detail."""
    canvas, sources = Image.new("RGB", size), itertools.cycle(paths)
    for x in range(0, size[0], 500):
        for y in range(0, size[1], 375):
            photograph = Image.open(next(sources)).convert("RGB")
            canvas.paste(photograph.resize((500, 375), Image.Resampling.LANCZOS), (x, y))
    return canvas


def grey_mask(image: Image.Image) -> Image.Image:
    """Regions of up to 21 classes, which follow the photograph's shapes."""
    smooth = image.convert("L").filter(ImageFilter.GaussianBlur(image.width / 25))
    return smooth.point(lambda level: level // 24 * 5 % 21)


def palette_mask(image: Image.Image) -> Image.Image:
    mask = grey_mask(image)
    mask.putpalette(np.random.default_rng(0).bytes(768))
    return mask


def depth_map(image: Image.Image) -> Image.Image:
    """Sloping surfaces in millimetres, with a sensor's noise."""
    regions = np.asarray(grey_mask(image), np.float32)
    slope = np.linspace(3000, 500, image.height)[:, None]
    noise = np.random.default_rng(0).normal(0, 2, regions.shape)
    return Image.fromarray((regions * 200 + slope + noise).astype(np.uint16))
