"""The transforms of torchvision's detection and segmentation recipes."""

from collections.abc import Sequence
from typing import Any

from feedline import _native, checks
from feedline.transforms import arguments
from feedline.transforms.arguments import Fill, Pair, Size
from feedline.transforms.base import Kind, Sometimes, Transform
from feedline.transforms.resizing import Resizing, checked_filter


class ScaleJitter(Resizing):
    """Resize to fit `target_size`, which is (width, height) here, times a random scale."""

    target_size: tuple[int, int]
    scale_range: Pair

    def __init__(
        self,
        target_size: Size,
        scale_range: Pair = (0.1, 2.0),
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        self._describe(
            target_size=arguments.two_sides("target_size", target_size),
            scale_range=arguments.positive_span("scale_range", scale_range),
            interpolation=checked_filter(interpolation, antialias),
        )

    def _resize(self, how: _native.Filter) -> _native.Operation:
        return _native.scale_jitter(*self.target_size, self.scale_range, how)


class RandomShortestSize(Resizing):
    """Resize the shorter side to one of `min_size`, with the longer within `max_size`."""

    min_size: tuple[int, ...]
    max_size: int | None

    def __init__(
        self,
        min_size: Size,
        max_size: int | None = None,
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        sizes = tuple(arguments.side("min_size", each) for each in arguments.listed(min_size))
        if not sizes:
            raise ValueError("min_size needs at least one number")
        self._describe(
            min_size=sizes,
            max_size=checks.optional(arguments.side, "max_size", max_size),
            interpolation=checked_filter(interpolation, antialias),
        )

    def _resize(self, how: _native.Filter) -> _native.Operation:
        return _native.random_shortest_size(self.min_size, self.max_size, how)


class RandomResize(Resizing):
    """Resize the shorter side to a random size, from `min_size` up to but not `max_size`."""

    min_size: int
    max_size: int

    def __init__(
        self,
        min_size: int,
        max_size: int,
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        least = arguments.side("min_size", min_size)
        self._describe(
            min_size=least,
            max_size=checks.integer("max_size", max_size, least + 1, _native.MAX_SIDE),
            interpolation=checked_filter(interpolation, antialias),
        )

    def _resize(self, how: _native.Filter) -> _native.Operation:
        return _native.random_resize(self.min_size, self.max_size, how)


class RandomZoomOut(Sometimes):
    """With probability `p`, place the image at random on a canvas `side_range` times as large."""

    _kind = Kind.GEOMETRY
    fill: tuple[float, ...]
    side_range: Pair

    def __init__(self, fill: Fill = 0, side_range: Pair = (1.0, 4.0), p: float = 0.5) -> None:
        self._describe(
            fill=arguments.fill_levels(fill),
            side_range=arguments.span("side_range", side_range, 1),
            p=arguments.probability(p),
        )

    def _operation(self) -> _native.Operation:
        return _native.zoom_out(self.side_range, self.fill)


class RandomIoUCrop(Transform):
    """SSD's crop, which overlaps some box of an `Annotated` by one of `sampler_options`.

    A box whose centre is outside it becomes empty: follow it with `SanitizeBoundingBoxes`.
    """

    _kind = Kind.GEOMETRY
    min_scale: float
    max_scale: float
    min_aspect_ratio: float
    max_aspect_ratio: float
    sampler_options: tuple[float, ...]
    trials: int

    def __init__(
        self,
        min_scale: float = 0.3,
        max_scale: float = 1.0,
        min_aspect_ratio: float = 0.5,
        max_aspect_ratio: float = 2.0,
        sampler_options: Sequence[float] | None = None,
        trials: int = 40,
    ) -> None:
        overlaps = (
            (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0) if sampler_options is None else sampler_options
        )
        self._describe(
            min_scale=checks.real("min_scale", min_scale, 0, 1),
            max_scale=checks.real("max_scale", max_scale, min_scale, 1),
            min_aspect_ratio=checks.real("min_aspect_ratio", min_aspect_ratio, 0),
            max_aspect_ratio=checks.real("max_aspect_ratio", max_aspect_ratio, min_aspect_ratio),
            sampler_options=tuple(checks.real("sampler_options", each) for each in overlaps),
            trials=checks.integer("trials", trials, 1, 10_000),
        )
        if not self.sampler_options:
            raise ValueError("sampler_options needs at least one overlap")

    def _operation(self) -> _native.Operation:
        scale, ratio = (
            (self.min_scale, self.max_scale),
            (self.min_aspect_ratio, self.max_aspect_ratio),
        )
        return _native.random_iou_crop(scale, ratio, self.sampler_options, self.trials)


class SanitizeBoundingBoxes(Transform):
    """Drop the boxes of an `Annotated` that are by now smaller than this, or outside the image.

    Their labels, their masks in a stack and their own keypoints go with them.
    """

    _kind = Kind.NEUTRAL
    min_size: float
    min_area: float

    def __init__(self, min_size: float = 1.0, min_area: float = 1.0) -> None:
        self._describe(
            min_size=checks.real("min_size", min_size, 0),
            min_area=checks.positive("min_area", min_area),
        )

    def _operation(self) -> _native.Operation:
        return _native.drop_small_boxes(self.min_size, self.min_area)
