"""Resizes, to a given size or by a rule."""

import enum
import math
from typing import Any

from feedline import _native, checks
from feedline.transforms import arguments
from feedline.transforms.arguments import Fill, Pair, Size
from feedline.transforms.base import Kind, Transform


class InterpolationMode(enum.StrEnum):
    """The filters. Their names as strings, and torchvision's enumeration, work too.

    LINEAR is bilinear with no antialiasing, as OpenCV's. RANDOM draws bilinear or bicubic for each
    image, as timm does. Rotations take neither LANCZOS nor LINEAR.
    """

    NEAREST = "nearest"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    LANCZOS = "lanczos"
    LINEAR = "linear"
    RANDOM = "random"


class Resizing(Transform):
    """A transform that resamples with its `interpolation`."""

    _kind = Kind.GEOMETRY
    interpolation: str

    def _resize(self, how: _native.Filter) -> _native.Operation:
        raise NotImplementedError

    def _operation(self) -> _native.Operation:
        return arguments.with_filter(self.interpolation, self._resize)


def checked_filter(interpolation: Any, antialias: bool | None = True) -> str:
    if antialias is False:
        raise ValueError(
            "feedline antialiases, as Pillow does: remove antialias=False, or for OpenCV's pixels, "
            "pass interpolation='linear' in its place"
        )
    return arguments.filter_name(interpolation)


class Resize(Resizing):
    """Resize to (height, width), or the shorter side to `size`, the longer within `max_size`.

    With `size=None` the longer side becomes `max_size`.
    """

    size: int | tuple[int, int] | None
    max_size: int | None

    def __init__(
        self,
        size: Size | None,
        interpolation: Any = "bilinear",
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        sides: int | tuple[int, int] | None = None
        if size is not None:
            sides = arguments.two_sides("size", size)
            sides = sides[0] if len(arguments.listed(size)) == 1 else sides
        elif max_size is None:
            raise ValueError("size=None needs max_size, for the longer side")
        if max_size is not None:
            if isinstance(sides, tuple):
                raise ValueError("max_size goes with a size that is one number")
            max_size = checks.integer("max_size", max_size, (sides or 0) + 1, _native.MAX_SIDE)
        how = checked_filter(interpolation, antialias)
        self._describe(size=sides, interpolation=how, max_size=max_size)

    def _resize(self, how: _native.Filter) -> _native.Operation:
        if isinstance(self.size, tuple):
            return _native.resize(self.size[1], self.size[0], how)
        if self.size is not None:
            return _native.resize_shorter_side(self.size, self.max_size, how)
        assert self.max_size is not None
        return _native.resize_longer_side(self.max_size, how)


class ResizeKeepRatio(Resizing):
    """Resize until it just covers (height, width), or with `longest=1`, just fits inside it.

    The aspect ratio stays. This is timm's transform of the same name.
    """

    size: tuple[int, int]
    longest: float

    def __init__(self, size: Size, longest: float = 0.0, interpolation: Any = "bilinear") -> None:
        self._describe(
            size=arguments.two_sides("size", size),
            longest=checks.real("longest", longest, 0, 1),
            interpolation=checked_filter(interpolation),
        )

    def _resize(self, how: _native.Filter) -> _native.Operation:
        return _native.resize_keeping_ratio(self.size[1], self.size[0], self.longest, how)


class ResizeToBudget(Resizing):
    """Round both sides to a `multiple`, scaling them to between `min_pixels` and `max_pixels`.

    This is Qwen-VL's `smart_resize`. No side becomes shorter than `multiple`, so a very thin image
    can pass the budget.
    """

    max_pixels: int | None
    min_pixels: int
    multiple: int

    def __init__(
        self,
        max_pixels: int | None = None,
        min_pixels: int = 0,
        multiple: int = 1,
        interpolation: Any = "bicubic",
    ) -> None:
        least = checks.integer("min_pixels", min_pixels, 0, _native.MAX_SIDE**2)
        self._describe(
            max_pixels=checks.optional(checks.integer, "max_pixels", max_pixels, max(least, 1)),
            min_pixels=least,
            multiple=arguments.side("multiple", multiple),
            interpolation=checked_filter(interpolation),
        )

    def _resize(self, how: _native.Filter) -> _native.Operation:
        most = self.max_pixels or math.inf
        return _native.resize_to_budget(self.min_pixels, most, self.multiple, how)


class Letterbox(Resizing):
    """Resize to fit inside (height, width), and pad to it, as YOLO does.

    With `multiple`, it pads only up to a multiple of that. `scale_up=False` never enlarges, and
    `center=False` pads below and to the right. YOLO's pixels are those of `interpolation="linear"`.
    """

    size: tuple[int, int]
    fill: tuple[float, ...]
    multiple: int | None
    center: bool
    scale_up: bool

    def __init__(
        self,
        size: Size,
        fill: Fill = 114,
        interpolation: Any = "bilinear",
        *,
        multiple: int | None = None,
        center: bool = True,
        scale_up: bool = True,
    ) -> None:
        self._describe(
            size=arguments.two_sides("size", size),
            fill=arguments.fill_levels(fill),
            interpolation=checked_filter(interpolation),
            multiple=checks.optional(arguments.side, "multiple", multiple),
            center=bool(center),
            scale_up=bool(scale_up),
        )

    def _resize(self, how: _native.Filter) -> _native.Operation:
        return _native.resize_to_fit(self.size[1], self.size[0], self.scale_up, how)

    def _operations(self) -> list[_native.Operation]:
        height, width = (1, 1) if self.multiple else self.size
        how = _native.Padding((0, 0, 0, 0), _native.Border.CONSTANT, self.fill)
        pad = _native.pad_to_size(width, height, self.multiple or 1, self.center, how)
        return [self._operation(), pad]


class RandomResizedCrop(Resizing):
    """Crop a random share `scale` of the area, at a random aspect `ratio`, and resize it."""

    size: tuple[int, int]
    scale: Pair
    ratio: Pair

    def __init__(
        self,
        size: Size,
        scale: Pair = (0.08, 1.0),
        ratio: Pair = (3 / 4, 4 / 3),
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        self._describe(
            size=arguments.two_sides("size", size),
            scale=arguments.span("scale", scale, 0),
            ratio=arguments.positive_span("ratio", ratio),
            interpolation=checked_filter(interpolation, antialias),
        )

    def _resize(self, how: _native.Filter) -> _native.Operation:
        return _native.random_resized_crop(self.size[1], self.size[0], self.scale, self.ratio, how)
