"""Still images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from feedline import _native, checks
from feedline.arrays.dtypes import Array
from feedline.decoding.pixels import natural_mode, pixels_of
from feedline.jobs.job import decode_here, probe
from feedline.jobs.request import Request
from feedline.storage.media import Media
from feedline.storage.ranged import by_range, is_large_plain_file
from feedline.transforms.base import Transform, Views, checked_transform, compile_views, is_random

_MODES = _native.Mode.__members__


class Image(Request):
    """A deferred `decode_image`, for `submit` or a pipeline. Immutable and picklable."""

    __slots__ = ()
    _OPTIONS = ("transform", "mode", "exif_orientation", "pixel_shape", "pixel_dtype")

    def __init__(
        self,
        source: Media,
        transform: Any = None,
        *,
        mode: str = "RGB",
        seed: int | None = None,
        exif_orientation: bool = True,
    ) -> None:
        if mode != "RGB":
            checks.choice("mode", mode, _MODES)
        transform = checked_transform(transform)
        if type(source) is str or (pixels := pixels_of(source, mode, exif_orientation)) is None:
            self._describe(source, seed, (transform, mode, exif_orientation, None, None))
            return
        dtype = None if pixels.dtype == "uint8" else pixels.dtype.name
        self._describe(pixels, seed, (transform, mode, exif_orientation, pixels.shape, dtype))

    def _native_options(self) -> _native.ImageOptions:
        return native_options(*self._options[1:])

    def _compile(self) -> _native.Request:
        return _native.image_request(compile_views(self.transform), self._native_options())

    def _is_random(self) -> bool:
        return self.seed is None and is_random(self.transform)

    def _gives_one_array(self) -> bool:
        return not isinstance(self.transform, Views)

    def _assemble(self, arrays: Sequence[Any], lengths: Sequence[Array | None] | None) -> Any:
        return list(arrays) if isinstance(self._options[0], Views) else arrays[0]


def native_options(
    mode: str,
    upright: bool,
    shape: tuple[int, ...] | None,
    dtype: str | None,
    order: str | None = None,
) -> _native.ImageOptions:
    native_dtype = _native.Dtype[(dtype or "uint8").upper()]
    return _native.image_options(_MODES[mode], bool(upright), shape, native_dtype, order == "F")


def decode_image(
    source: Media,
    transform: Any = None,
    *,
    mode: str = "RGB",
    seed: int | None = None,
    exif_orientation: bool = True,
) -> Any:
    """Decode a JPEG, PNG, WebP, GIF, BMP, TIFF, AVIF, HEIF, JPEG 2000 or Netpbm image.

    The result is (height, width, channels), and uint8 unless the mode or the transform says not.

    `source` is a path, a URL, a bytes-like object, a binary file object, a Pillow image, or an
    array of (height, width) or (height, width, channels). `transform` is ours, torchvision's or
    timm's. `mode` is "RGB", "L", "RGBA", or "unchanged" for every band in its stored type. `seed`
    fixes the transform's random draws. `exif_orientation=False` leaves the image as it is stored.
    """
    if is_large_plain_file(source):
        source = by_range(source)
    return decode_here(
        Image(source, transform, mode=mode, seed=seed, exif_orientation=exif_orientation)
    )


def _apply(source: Any, transform: Transform) -> Any:
    is_pillow = hasattr(source, "getbands")
    return decode_image(
        source, transform, mode=natural_mode(source), exif_orientation=not is_pillow
    )


Transform._apply = staticmethod(_apply)


@dataclass(frozen=True)
class ImageInfo:
    """What `probe_image` returns.

    Attributes:
        height: The height in pixels, once the image is upright.
        width: The width in pixels, once the image is upright.
        format: "JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "JPEG2000", or "PPM"
            for any Netpbm file.
        orientation: The EXIF orientation, from 1 to 8. With 1 the image is stored upright, and
            with 5 to 8 its stored height and width are swapped.
    """

    height: int
    width: int
    format: str
    orientation: int


def probe_image(source: Media) -> ImageInfo:
    """Describe an image from its header, without decoding it."""
    return ImageInfo(*probe(source, _native.probe_image))
