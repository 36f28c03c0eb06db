"""Rotations, affine maps, and the policies that choose among many changes."""

from collections.abc import Sequence
from typing import Any

from feedline import _native, checks
from feedline.transforms import arguments
from feedline.transforms.arguments import Fill, Pair
from feedline.transforms.base import Transform

_MOST_BINS = 1 << 16


class Warping(Transform):
    """A transform that may rotate or shear, and fills what that leaves empty."""

    interpolation: str
    fill: tuple[float, ...]

    def _describe_warp(self, interpolation: Any, fill: Fill, **others: Any) -> None:
        name = arguments.filter_name(interpolation, arguments.WARP_FILTERS)
        self._describe(**others, interpolation=name, fill=arguments.fill_levels(fill))

    def _warp(self, how: _native.Sampling) -> _native.Operation:
        raise NotImplementedError

    def _operation(self) -> _native.Operation:
        return arguments.with_filter(
            self.interpolation, lambda how: self._warp(_native.Sampling(how, self.fill))
        )


class RandomRotation(Warping):
    """Rotate anticlockwise by a random angle. `expand` grows the picture to hold all of it."""

    degrees: Pair
    expand: bool
    center: Pair | None

    def __init__(
        self,
        degrees: float | Pair,
        interpolation: Any = "nearest",
        expand: bool = False,
        center: Pair | None = None,
        fill: Fill = 0,
    ) -> None:
        self._describe_warp(
            interpolation,
            fill,
            degrees=arguments.symmetric_span("degrees", degrees),
            expand=bool(expand),
            center=None if center is None else arguments.pair("center", center),
        )

    def _warp(self, how: _native.Sampling) -> _native.Operation:
        return _native.random_rotation(self.degrees, self.expand, self.center, how)


class RandomAffine(Warping):
    """Rotate, move, scale and shear at random. `translate` is in shares of (width, height)."""

    degrees: Pair
    translate: Pair
    scale: Pair
    shear: tuple[Pair, Pair]
    center: Pair | None

    def __init__(
        self,
        degrees: float | Pair,
        translate: Pair | None = None,
        scale: Pair | None = None,
        shear: float | Sequence[float] | None = None,
        interpolation: Any = "nearest",
        fill: Fill = 0,
        center: Pair | None = None,
    ) -> None:
        angles = arguments.listed(0 if shear is None else shear)
        across = angles[0] if len(angles) == 1 else angles[:2]
        self._describe_warp(
            interpolation,
            fill,
            degrees=arguments.symmetric_span("degrees", degrees),
            translate=arguments.pair("translate", (0, 0) if translate is None else translate, 0, 1),
            scale=arguments.positive_span("scale", (1, 1) if scale is None else scale),
            shear=tuple(
                arguments.symmetric_span("shear", each) for each in (across, angles[2:] or 0)
            ),
            center=None if center is None else arguments.pair("center", center),
        )

    def _warp(self, how: _native.Sampling) -> _native.Operation:
        return _native.random_affine(
            self.degrees, self.translate, self.scale, *self.shear, self.center, how
        )


class RandAugment(Warping):
    """Apply `num_ops` of 14 changes, chosen at random, at one magnitude."""

    num_ops: int
    magnitude: int
    num_magnitude_bins: int

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Any = "nearest",
        fill: Fill = None,
    ) -> None:
        bins = checks.integer("num_magnitude_bins", num_magnitude_bins, 2, _MOST_BINS)
        self._describe_warp(
            interpolation,
            fill,
            num_ops=checks.integer("num_ops", num_ops, 0, 1000),
            magnitude=checks.integer("magnitude", magnitude, 0, bins - 1),
            num_magnitude_bins=bins,
        )

    def _warp(self, how: _native.Sampling) -> _native.Operation:
        return _native.rand_augment(self.num_ops, self.magnitude, self.num_magnitude_bins, how)


class TrivialAugmentWide(Warping):
    """Apply one of 14 changes, chosen at random, at a random magnitude."""

    num_magnitude_bins: int

    def __init__(
        self, num_magnitude_bins: int = 31, interpolation: Any = "nearest", fill: Fill = None
    ) -> None:
        bins = checks.integer("num_magnitude_bins", num_magnitude_bins, 2, _MOST_BINS)
        self._describe_warp(interpolation, fill, num_magnitude_bins=bins)

    def _warp(self, how: _native.Sampling) -> _native.Operation:
        return _native.trivial_augment_wide(self.num_magnitude_bins, how)
