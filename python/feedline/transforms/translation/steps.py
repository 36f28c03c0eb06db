"""The steps that only translations use. Their makers have checked their arguments."""

from collections.abc import Iterable, Iterator
from typing import Any

from feedline import _native, checks
from feedline.transforms.arguments import Fill, Pair
from feedline.transforms.augment import Warping
from feedline.transforms.base import Kind, RandomChoice, Transform
from feedline.transforms.geometry import TenCrop


class _Plain(Transform):
    def __init__(self) -> None:
        self._describe()


class ChannelsFirst(_Plain):
    _kind = Kind.CONVERSION

    def _operation(self) -> _native.Operation:
        return _native.channels_first()


class ToRgb(_Plain):
    def _operation(self) -> _native.Operation:
        return _native.to_rgb()


class RandomChannelPermutation(_Plain):
    def _operation(self) -> _native.Operation:
        return _native.shuffle_channels()


class ClampBoundingBoxes(_Plain):
    _kind = Kind.NEUTRAL

    def _operation(self) -> _native.Operation:
        return _native.clamp_boxes()


class ToDtype(Transform):
    _kind = Kind.CONVERSION
    dtype: str
    scale: bool

    def __init__(self, dtype: str, scale: bool) -> None:
        allowed = ("float32", "float16", "bfloat16", "float64", "uint8")
        self._describe(dtype=checks.choice("dtype", dtype, allowed), scale=bool(scale))

    def _operation(self) -> _native.Operation:
        return _native.to_dtype(_native.Dtype[self.dtype.upper()], self.scale)


class ColourChange(Transform):
    name: str
    amount: float

    def __init__(self, name: str, amount: float = 0) -> None:
        self._describe(name=name, amount=checks.real(name, amount))

    def _operation(self) -> _native.Operation:
        return _native.adjust(_native.Adjustment[self.name], self.amount)


class AutoAugment(Warping):
    """One step of one of its policies."""

    name: str
    magnitude: int

    def __init__(self, name: str, magnitude: int, interpolation: Any, fill: Fill) -> None:
        name = checks.choice("a step", name, _native.Augmentation.__members__)
        bin_ = checks.integer("magnitude", magnitude, 0, 9)
        self._describe_warp(interpolation, fill, name=name, magnitude=bin_)

    def _warp(self, how: _native.Sampling) -> _native.Operation:
        return _native.auto_augment_step(_native.Augmentation[self.name], self.magnitude, how)


class RandomSubset(RandomChoice):
    """Applies `count` different ones of its transforms, in the order drawn."""

    count: int = 1  # the base constructor reads it, through `_leaves`

    def __init__(self, transforms: Iterable[Any], p: Iterable[float] | None, count: int) -> None:
        super().__init__(transforms, p)
        most = sum(weight > 0 for weight in self.p)
        self._describe(**self._arguments, count=checks.integer("count", count, 0, most))

    def _operation(self) -> _native.Operation:
        options = [each._operations() for each in self.transforms]
        return _native.random_choice(options, self.p, self.count)

    def _leaves(self) -> Iterator[Transform]:
        """Any may follow any other, so the check of their order must see each after all."""
        for _ in range(min(self.count, 2)):
            yield from super()._leaves()


class FiveCrop(TenCrop):
    def _variants(self) -> list[Transform]:
        return super()._variants()[:5]


class RandomColourErasing(Transform):
    """Erases a box with one value for each channel, drawn from a normal distribution."""

    _kind = Kind.ERASE
    scale: Pair
    ratio: Pair

    def __init__(self, scale: Pair, ratio: Pair) -> None:
        self._describe(scale=scale, ratio=ratio)

    def _operation(self) -> _native.Operation:
        return _native.erase(self.scale, self.ratio, None, True)
