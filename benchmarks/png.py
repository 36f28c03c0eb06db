"""Decoding PNG on one thread, beside Pillow and OpenCV: photographs, masks and depth maps."""

from __future__ import annotations

import functools
import io
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import generated
import numpy as np
from harness import Contenders, Figures, Options, arguments, in_turn, run_tables, scaled
from pictures import depth_map, grey_mask, mosaic, palette_mask
from PIL import Image

import feedline as fl

Draw = Callable[[Image.Image], Image.Image]
Save = Callable[[Image.Image], bytes]


def by_pillow(image: Image.Image, **options: Any) -> bytes:
    image.save(file := io.BytesIO(), "PNG", **options)
    return file.getvalue()


def by_opencv(image: Image.Image, *options: int) -> bytes:
    pixels = np.asarray(image)
    _, data = cv2.imencode(".png", pixels[..., ::-1] if pixels.ndim == 3 else pixels, options)
    return data.tobytes()


def by_libpng(image: Image.Image) -> bytes:
    """Given a level, OpenCV leaves the choice of filters to libpng."""
    return by_opencv(image, cv2.IMWRITE_PNG_COMPRESSION, 6)


def by_ffmpeg(image: Image.Image) -> bytes:
    command = ["ffmpeg", "-v", "error", "-i", "-", "-c:v", "png", "-f", "image2pipe", "-"]
    plain = by_pillow(image, compress_level=0)
    return subprocess.run(command, input=plain, capture_output=True, check=True).stdout


KINDS: dict[str, tuple[Draw, Save]] = {
    "photograph by Pillow": (Image.Image.copy, by_pillow),
    "photograph by OpenCV": (Image.Image.copy, by_opencv),
    "photograph by libpng": (Image.Image.copy, by_libpng),
    "photograph by ffmpeg": (Image.Image.copy, by_ffmpeg),
    "palette mask by Pillow": (palette_mask, by_pillow),
    "grey mask by Pillow": (grey_mask, by_pillow),
    "grey mask by OpenCV": (grey_mask, by_opencv),
    "depth map by Pillow": (depth_map, by_pillow),
    "depth map by OpenCV": (depth_map, by_opencv),
}


def speed(files: list[bytes]) -> Figures:
    """Pillow is not charged for making an array. OpenCV cannot give a palette's indices."""
    cv2.setNumThreads(1)
    fl.set_num_threads(1)
    calls: dict[str, Callable[[bytes], Any]] = {
        "Pillow": lambda data: Image.open(io.BytesIO(data)).load(),
        "OpenCV": lambda data: cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED),
        "feedline": lambda data: fl.decode_image(data, mode="unchanged"),
    }
    first = Image.open(io.BytesIO(files[0]))
    np.testing.assert_array_equal(calls["feedline"](files[0]), np.atleast_3d(first))
    if first.mode == "P":
        del calls["OpenCV"]
    return in_turn(calls, files * 2)


def decoding(size: tuple[int, int], count: int, options: Options) -> Contenders:
    count, paths = scaled(options, count), generated.photographs(options)

    def write(folder: Path) -> None:
        for number in range(count):
            image = mosaic(paths[number::count], size)
            for name, (draw, save) in KINDS.items():
                (folder / f"{name}-{number}.png").write_bytes(save(draw(image)))

    folder = generated.kept(options, f"png-{size[0]}-{count}", write)
    return {
        name: functools.partial(speed, [path.read_bytes() for path in folder.glob(f"{name}-*")])
        for name in KINDS
    }


TABLES = {
    "PNG: 500x375": functools.partial(decoding, (500, 375), 24),
    "PNG: 2048x1024": functools.partial(decoding, (2048, 1024), 3),
}

if __name__ == "__main__":
    run_tables(arguments(__doc__, generated.PHOTOGRAPHS), TABLES)
