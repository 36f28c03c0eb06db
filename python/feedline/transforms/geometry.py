"""Crops, flips and pads."""

from typing import Any

from feedline import _native, checks
from feedline.transforms import arguments
from feedline.transforms.arguments import Fill, Size
from feedline.transforms.base import Kind, Sometimes, Transform

_BORDERS = [border.name.lower() for border in _native.Border]


def _padding_arguments(padding: Size, fill: Fill, padding_mode: str) -> dict[str, Any]:
    limit = _native.MAX_SIDE
    sides = tuple(checks.integer("padding", n, -limit, limit) for n in arguments.listed(padding))
    if len(sides) not in (1, 2, 4):
        raise ValueError(f"padding must be 1, 2 or 4 numbers, not {padding!r}")
    return {
        "padding": sides * (4 // len(sides)),
        "fill": arguments.fill_levels(fill),
        "padding_mode": checks.choice("padding_mode", padding_mode, _BORDERS),
    }


def _native_padding(given: dict[str, Any]) -> _native.Padding:
    border = _native.Border[given["padding_mode"].upper()]
    return _native.Padding(given["padding"], border, given["fill"])


class Crop(Transform):
    """Keep `height` by `width` pixels from (`top`, `left`) on. What lies outside is black."""

    _kind = Kind.GEOMETRY
    top: int
    left: int
    height: int
    width: int

    def __init__(self, top: int, left: int, height: int, width: int) -> None:
        limit = _native.MAX_SIDE
        self._describe(
            top=checks.integer("top", top, -limit, limit),
            left=checks.integer("left", left, -limit, limit),
            height=arguments.side("height", height),
            width=arguments.side("width", width),
        )

    def _operation(self) -> _native.Operation:
        return _native.crop(self.left, self.top, self.width, self.height)


class CenterCrop(Transform):
    """Keep the middle (height, width). A smaller image is padded with black."""

    _kind = Kind.GEOMETRY
    size: tuple[int, int]

    def __init__(self, size: Size) -> None:
        self._describe(size=arguments.two_sides("size", size))

    def _operation(self) -> _native.Operation:
        return _native.center_crop(self.size[1], self.size[0])


class _ManyCrops(Transform):
    _kind = Kind.GEOMETRY
    size: tuple[int, int]

    def _operation(self) -> _native.Operation:
        raise ValueError(
            f"{type(self).__name__} makes the views: use one such crop, and no Views round it"
        )


class ThreeCrop(_ManyCrops):
    """Crop at both ends of the longer side, then in the middle, as mmaction2 does.

    The result is a list of three, each of which has passed the transforms after this one.
    """

    def __init__(self, size: Size) -> None:
        self._describe(size=arguments.two_sides("size", size))

    def _variants(self) -> list[Transform]:
        return [_LengthwiseCrop(self.size, anchor) for anchor in (0, 2, 1)]


class TenCrop(_ManyCrops):
    """Crop the four corners and the middle, then those of the mirror image.

    The result is a list of ten, each of which has passed the transforms after this one.
    """

    vertical_flip: bool

    def __init__(self, size: Size, vertical_flip: bool = False) -> None:
        self._describe(size=arguments.two_sides("size", size), vertical_flip=bool(vertical_flip))

    def _variants(self) -> list[Transform]:
        return [
            _AnchoredCrop(self.size, anchors, flip)
            for flip in (None, "vertical" if self.vertical_flip else "horizontal")
            for anchors in ((0, 0), (2, 0), (0, 2), (2, 2), (1, 1))
        ]


class _LengthwiseCrop(Transform):
    _kind = Kind.GEOMETRY
    size: tuple[int, int]
    anchor: int

    def __init__(self, size: tuple[int, int], anchor: int) -> None:
        self._describe(size=size, anchor=anchor)

    def _operation(self) -> _native.Operation:
        return _native.lengthwise_crop(self.size[1], self.size[0], self.anchor)


class _AnchoredCrop(Transform):
    _kind = Kind.GEOMETRY
    size: tuple[int, int]
    anchors: tuple[int, int]
    flip: str | None

    def __init__(self, size: tuple[int, int], anchors: tuple[int, int], flip: str | None) -> None:
        self._describe(size=size, anchors=anchors, flip=flip)

    def _operations(self) -> list[_native.Operation]:
        crop = _native.anchored_crop(self.size[1], self.size[0], *self.anchors)
        return [_native.flip(self.flip == "vertical"), crop] if self.flip else [crop]


class RandomCrop(Transform):
    """Keep (height, width) at a random place, after any padding."""

    _kind = Kind.GEOMETRY
    size: tuple[int, int]
    pad_if_needed: bool

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        self._describe(
            size=arguments.two_sides("size", size),
            pad_if_needed=bool(pad_if_needed),
            **_padding_arguments(0 if padding is None else padding, fill, padding_mode),
        )

    def _operation(self) -> _native.Operation:
        padding = _native_padding(self._arguments)
        return _native.random_crop(self.size[1], self.size[0], padding, self.pad_if_needed)


class RandomHorizontalFlip(Sometimes):
    """Mirror left and right with probability `p`."""

    _kind = Kind.GEOMETRY

    def __init__(self, p: float = 0.5) -> None:
        self._describe(p=arguments.probability(p))

    def _operation(self) -> _native.Operation:
        return _native.flip(False)


class RandomVerticalFlip(Sometimes):
    """Mirror top and bottom with probability `p`."""

    _kind = Kind.GEOMETRY

    def __init__(self, p: float = 0.5) -> None:
        self._describe(p=arguments.probability(p))

    def _operation(self) -> _native.Operation:
        return _native.flip(True)


class Pad(Transform):
    """Pad by one number, by (left and right, top and bottom), or by (left, top, right, bottom).

    `padding_mode` is "constant", "edge", "reflect" or "symmetric". Negative padding crops.
    """

    _kind = Kind.GEOMETRY

    def __init__(self, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> None:
        self._describe(**_padding_arguments(padding, fill, padding_mode))

    def _operation(self) -> _native.Operation:
        return _native.pad(_native_padding(self._arguments))


class PadToSize(Transform):
    """Pad to at least (height, width), and then to a `multiple`. A larger image is not cropped.

    The padding goes below and to the right, or with `center=True`, all round.
    """

    _kind = Kind.GEOMETRY
    size: tuple[int, int]
    multiple: int
    center: bool

    def __init__(
        self,
        size: Size = 1,
        fill: Fill = 0,
        padding_mode: str = "constant",
        *,
        multiple: int = 1,
        center: bool = False,
    ) -> None:
        self._describe(
            size=arguments.two_sides("size", size),
            multiple=arguments.side("multiple", multiple),
            center=bool(center),
            **_padding_arguments(0, fill, padding_mode),
        )

    def _operation(self) -> _native.Operation:
        (height, width), how = self.size, _native_padding(self._arguments)
        return _native.pad_to_size(width, height, self.multiple, self.center, how)
