"""Sources that are pixels already: arrays, tensors and Pillow images."""

from typing import Any

import numpy as np

from feedline import _native
from feedline.arrays.dtypes import Array
from feedline.arrays.tensors import is_tensor, numpy_view

_EXIF_ORIENTATION = 0x0112
_FEW_BANDS = 16


def array_of(source: Any) -> Array | None:
    """Return an array, a tensor or a Pillow image as an array of a native type, or else None."""
    if is_tensor(source):
        source = numpy_view(source)
    elif hasattr(source, "getbands"):
        source = np.asarray(source)
    elif not isinstance(source, np.ndarray):
        return None
    if source.dtype == bool:
        return np.not_equal(source, False).view(np.uint8)  # Pillow's true is 255
    return source if source.dtype.isnative else source.astype(source.dtype.newbyteorder("="))


def check_type(pixels: Array, what: str) -> None:
    if pixels.dtype.kind not in "uif" or pixels.dtype.itemsize > 8:
        raise ValueError(f"{what} must be integers or floats, not {pixels.dtype}")


def pixels_of(source: Any, mode: str, upright: bool) -> Array | None:
    """Return (height, width, channels) that suit `mode`, or None for an encoded source."""
    if hasattr(source, "getbands"):
        source = _prepared(source, mode, upright)
    pixels = array_of(source)
    if pixels is None or pixels.ndim < 2 or _is_encoded(pixels):
        return None
    if pixels.ndim > 3 or not pixels.size:
        raise ValueError(f"pixels must be (height, width, channels), not {pixels.shape}")
    pixels = np.atleast_3d(pixels)
    _check_channels_last(pixels.shape, mode)
    if mode != "unchanged" and (pixels.dtype != np.uint8 or pixels.shape[2] > 4):
        raise ValueError(
            "pixels must be uint8 (height, width, channels) with 1 to 4 channels, "
            f"not {pixels.dtype} {pixels.shape}; mode='unchanged' takes any"
        )
    check_type(pixels, "pixels")
    return pixels


def natural_mode(source: Any) -> str:
    """Return the mode that changes a source's pixels least."""
    if hasattr(source, "getbands"):
        wide = source.mode.startswith(("I", "F"))
        return "unchanged" if wide else source.mode if source.mode in ("L", "RGBA") else "RGB"
    pixels = array_of(source)
    if pixels is None or pixels.ndim not in (2, 3) or _is_encoded(pixels):
        return "RGB"
    channels = np.atleast_3d(pixels).shape[2]
    if pixels.dtype != np.uint8 or channels > 4:
        return "unchanged"
    return {1: "L", 4: "RGBA"}.get(channels, "RGB")


def turned_upright(image: Any) -> Any:
    """Apply a Pillow image's EXIF orientation."""
    if image.getexif().get(_EXIF_ORIENTATION, 1) == 1:
        return image
    from PIL import ImageOps

    return ImageOps.exif_transpose(image)


def _prepared(image: Any, mode: str, upright: bool) -> Any:
    """Do to a Pillow image what the decoder would do to its file."""
    if upright:
        image = turned_upright(image)
    if mode == "unchanged" or image.mode in (mode, "I", "F"):
        return image
    if image.mode.startswith("I;16"):
        return (np.asarray(image) >> 8).astype(np.uint8)
    return image.convert(mode)


def _is_encoded(array: Array) -> bool:
    """OpenCV's `imencode` has given a file's bytes as one column."""
    is_line = array.ndim == 2 and array.dtype == np.uint8 and min(array.shape) == 1
    return is_line and _native.has_image_signature(array.ravel()[:256].tobytes())


def _check_channels_last(shape: tuple[int, ...], mode: str) -> None:
    first, middle, last = shape
    if mode == "unchanged":  # any count of bands may come last, so only a clear case is refused
        is_square = middle == last and (first <= 4 < last or _FEW_BANDS < first < last)
        is_few = first <= _FEW_BANDS < min(middle, last) or first <= 4 < middle <= _FEW_BANDS < last
        is_first = is_square or is_few
    else:
        is_first = first <= 4 < last
    if is_first:
        raise ValueError(
            f"pixels of shape {shape} have their channels first, and must be (height, width, "
            "channels): pass array.transpose(1, 2, 0), or tensor.permute(1, 2, 0)"
        )
