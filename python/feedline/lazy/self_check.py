"""Verifies the patches against the installed Pillow and torchvision, in about 20 ms.

Each case is applied to a lazy JPEG and to the same file as Pillow decodes it, and the results must
agree. The cases use only public functions, and draw no random numbers from a global generator.
"""

import contextlib
import functools
import io
import operator
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from PIL import ExifTags, Image

from feedline.jobs.request import Request
from feedline.lazy import images, tally, tensors, vision
from feedline.lazy.replay import disable_recording

type _Cases = Mapping[str, Callable[[Any], Any]]

# For resampled pixels, in 8-bit units. Another filter, or a shift by half a pixel, exceeds it.
_RESAMPLING_TOLERANCE = 3
_MEAN, _STD = (0.4, 0.5, 0.6), (0.2, 0.3, 0.1)


class SelfCheckError(Exception):
    pass


def verify_pillow() -> None:
    exact_cases: _Cases = {
        "load": _write_pixel,
        "convert": lambda image: [image.convert("L"), image.convert("RGB").copy()],
        "crop": lambda image: [image.crop((3, -2, 19, 30)), image.crop((-0.5, 2.5, 9.5, 12.4))],
    } | {method.name: operator.methodcaller("transpose", method) for method in Image.Transpose}
    resampled_cases: _Cases = {
        "resize": lambda image: [image.resize((17, 21)), image.resize((30, 11), Image.BILINEAR)],
        "rotate": lambda image: image.resize((20, 14)).rotate(
            9, Image.BILINEAR, fillcolor=(9,) * 3
        ),
    }
    with _isolate_state():
        if images.recording_of(_open_jpeg("RGB").convert("RGB").crop((1, 1, 9, 9))) is None:
            raise SelfCheckError("a JPEG is decoded instead of recorded")
        _compare_cases(exact_cases, 0)
        _compare_cases({"grayscale": lambda image: image.convert("RGB")}, 0, "L")
        _compare_cases(resampled_cases, _RESAMPLING_TOLERANCE)


def verify_v1_transforms() -> None:
    functional = sys.modules[vision.V1_MODULE]
    _verify_transforms(functional, functional.to_tensor, functional.convert_image_dtype)


def verify_v2_transforms() -> None:
    functional = sys.modules[vision.V2_MODULE]
    _verify_transforms(
        functional, functional.to_image, functools.partial(functional.to_dtype, scale=True)
    )


def _verify_transforms(functional: Any, to_tensor: Any, convert_dtype: Any) -> None:
    def normalize(image: Any) -> Any:
        tensor = convert_dtype(functional.hflip(to_tensor(image)), torch.float32)
        return torch.stack([functional.normalize(tensor, _MEAN, _STD)])

    def resize(image: Any) -> Any:
        return functional.resize(functional.crop(functional.pil_to_tensor(image), 1, 2, 14, 20), 11)

    with _isolate_state():
        if tensors.content_of(functional.pil_to_tensor(_open_jpeg("RGB"))) is None:
            raise SelfCheckError("pil_to_tensor decodes a JPEG instead of recording")
        _compare_cases({"normalize": normalize}, 0)
        _compare_cases({"resize": resize}, _RESAMPLING_TOLERANCE)


def _write_pixel(image: Any) -> Any:
    before, pixels = image.copy(), image.load()
    pixels[1, 2] = pixels[7, 9]
    return [before, image]


@contextlib.contextmanager
def _isolate_state() -> Iterator[None]:
    """Restore the statistics, and the flags that let datasets without images skip work."""
    state = images.is_in_use, tensors.is_in_use, Request.is_in_use, tally.take()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        images.is_in_use, tensors.is_in_use, Request.is_in_use, tally.current = state


@functools.cache
def _encode_jpeg(mode: str) -> bytes:
    """The pattern has detail at every pixel, and no value that a filter would clip."""
    pixels = (np.arange(24 * 16 * len(mode)) ** 2 // 3 % 127 + 64).astype(np.uint8)
    image, exif = Image.frombytes(mode, (24, 16), pixels.tobytes()), Image.Exif()
    exif[ExifTags.Base.Orientation] = 3  # the decoder ignores this and the profile, as Pillow does
    image.save(file := io.BytesIO(), "JPEG", quality=95, exif=exif, icc_profile=bytes(128))
    return file.getvalue()


def _open_jpeg(mode: str) -> Any:
    return Image.open(io.BytesIO(_encode_jpeg(mode)))


def _compare_cases(cases: _Cases, tolerance: int, mode: str = "RGB") -> None:
    for name, case in cases.items():
        expected = case(disable_recording(_open_jpeg(mode)))
        if not _is_close(case(_open_jpeg(mode)), expected, tolerance):
            raise SelfCheckError(f"the case {name!r} gives a different result")


def _is_close(actual: Any, expected: Any, tolerance: int) -> bool:
    if isinstance(expected, list):
        return all(_is_close(*pair, tolerance) for pair in zip(actual, expected, strict=True))
    if _get_metadata(actual) != _get_metadata(expected):
        return False
    actual_values, expected_values = (
        each.double().numpy() if isinstance(each, torch.Tensor) else np.asarray(each, np.float64)
        for each in (actual, expected)
    )
    return bool(np.abs(actual_values - expected_values).max() <= tolerance)


def _get_metadata(result: Any) -> tuple[Any, ...]:
    if isinstance(result, torch.Tensor):
        return type(result), result.shape, result.dtype
    return type(result), result.size, result.mode, result.info
