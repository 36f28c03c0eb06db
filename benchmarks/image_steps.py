"""Single steps beside other libraries: resizing, rotation and JPEG's Huffman decoding."""

from __future__ import annotations

import functools
import io
from pathlib import Path
from typing import Any

import cv2
import generated
import numpy as np
import torch
from harness import Contenders, Figures, Options, arguments, epochs, in_turn, run_tables, scaled
from image_loaders import BATCH, recipe
from image_peers import Epochs
from pictures import mosaic
from PIL import Image
from torchvision.transforms import v2

import feedline as fl
from feedline import transforms as T


def resizing(options: Options) -> Contenders:
    """Bicubic and antialiased, from decoded pixels. OpenCV's bicubic does not antialias."""

    def speed(width: int, height: int, to: tuple[int, int]) -> Figures:
        pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
        image, tensor = Image.fromarray(pixels), torch.from_numpy(pixels).permute(2, 0, 1)
        theirs = v2.Resize(to[::-1], v2.InterpolationMode.BICUBIC)
        ours = T.Resize(to[::-1], interpolation="bicubic")
        torch.set_num_threads(1)
        calls = {
            "Pillow": lambda _: image.resize(to, Image.Resampling.BICUBIC),
            "torchvision": lambda _: theirs(tensor),
            "feedline": lambda _: fl.decode_image(pixels, ours),
        }
        return in_turn(calls, range(scaled(options, 6)))

    return {
        "640x480 to 1024x768": lambda: speed(640, 480, (1024, 768)),
        "4000x3000 to 1152x864": lambda: speed(4000, 3000, (1152, 864)),
        "4000x3000 to 256x192": lambda: speed(4000, 3000, (256, 192)),
    }


def rotation(options: Options) -> Contenders:
    """1280x1280 pixels in memory to the middle 640x640, on one thread."""
    pixels = np.asarray(mosaic(generated.photographs(options), (1280, 1280)))

    def speed(name: str, flag: int, most: float) -> Figures:
        def theirs(angle: float) -> Any:
            matrix = cv2.getRotationMatrix2D((639.5, 639.5), angle, 1)
            matrix[:, 2] -= 320
            return cv2.warpAffine(pixels, matrix, (640, 640), flags=flag)

        cv2.setNumThreads(1)
        angles = np.linspace(-most, most, scaled(options, 100)).tolist()
        steps = {
            angle: T.Compose([T.RandomRotation((angle, angle), name), T.CenterCrop(640)])
            for angle in angles
        }
        assert np.abs(steps[angles[1]](pixels) - theirs(angles[1]).astype(int)).mean() < 2
        return in_turn({"OpenCV": theirs, "feedline": lambda angle: steps[angle](pixels)}, angles)

    return {
        "bilinear, within 10 degrees": lambda: speed("bilinear", cv2.INTER_LINEAR, 10),
        "bilinear, any angle": lambda: speed("bilinear", cv2.INTER_LINEAR, 180),
        "nearest, any angle": lambda: speed("nearest", cv2.INTER_NEAREST, 180),
        "bicubic, any angle": lambda: speed("bicubic", cv2.INTER_CUBIC, 180),
    }


def reencoded(width: int, path: Path) -> bytes:
    """A 4:2:0 JPEG. Large ones are tiled, not enlarged, to keep a photograph's detail."""
    image, size = Image.open(path).convert("RGB"), (width, width * 3 // 4)
    canvas = image.resize(size)
    for x in range(0, size[0] * (width > 1000), image.width):
        for y in range(0, size[1], image.height):
            canvas.paste(image, (x, y))
    canvas.save(data := io.BytesIO(), "JPEG", quality=85, subsampling=2)
    return data.getvalue()


def huffman(width: int, count: int, options: Options) -> Contenders:
    """Without a pipeline, whose prefetch would hide much of so short an epoch."""
    folder = generated.image_folder(
        options, count, f"{width}-wide", functools.partial(reencoded, width)
    )

    def speed(own_huffman: bool) -> Figures:
        fl.set_jpeg_options(own_huffman=own_huffman)
        requests = [image for image, _ in fl.ImageFolder(folder, recipe(T))]
        batches = [requests[at : at + BATCH] for at in range(0, len(requests), BATCH)]
        loader = Epochs(lambda: (fl.submit(batch).result() for batch in batches))
        return epochs(lambda: loader, later=True)

    return {"libjpeg-turbo": lambda: speed(False), "feedline": lambda: speed(True)}


TABLES = {
    "resizing": resizing,
    "rotation": rotation,
    "Huffman: 256 pixels": functools.partial(huffman, 256, 1500),
    "Huffman: 2 megapixels": functools.partial(huffman, 1632, 200),
    "Huffman: 12 megapixels": functools.partial(huffman, 4000, 100),
}

if __name__ == "__main__":
    run_tables(arguments(__doc__, generated.PHOTOGRAPHS), TABLES)
