"""Reads the forms that torchvision allows for sizes, ranges, fills and interpolations."""

import numbers
from collections.abc import Callable, Collection, Sequence
from typing import Any

from feedline import _native, checks

Pair = tuple[float, float]
Size = int | Sequence[int]
Fill = float | Sequence[float] | None

_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}
WARP_FILTERS = ("nearest", "bilinear", "bicubic", "random")
_RESIZE_FILTERS = (*WARP_FILTERS, "lanczos", "linear")
_RANDOM_FILTERS = ("bilinear", "bicubic")


def listed(value: Any) -> list[Any]:
    """Return a number as a list of one, and a sequence, array or tensor as a list."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return [value] if isinstance(value, (numbers.Number, str, type(None))) else list(value)


def side(name: str, value: Any) -> int:
    return checks.integer(name, value, 1, _native.MAX_SIDE)


def two_sides(name: str, value: Any) -> tuple[int, int]:
    sides = [side(name, each) for each in listed(value)]
    if len(sides) not in (1, 2):
        raise ValueError(f"{name} must be one number or two, not {value!r}")
    return sides[0], sides[-1]


def pair(name: str, value: Any, least: float | None = None, most: float | None = None) -> Pair:
    values = [checks.real(name, each, least, most) for each in listed(value)]
    if len(values) != 2:
        raise ValueError(f"{name} must be two numbers, not {value!r}")
    return values[0], values[1]


def span(name: str, value: Any, least: float | None = None, most: float | None = None) -> Pair:
    low, high = pair(name, value, least, most)
    if low > high:
        raise ValueError(f"{name} must be (lowest, highest), not {value!r}")
    return low, high


def positive_span(name: str, value: Any) -> Pair:
    low, high = span(name, value)
    return checks.positive(name, low), high


def symmetric_span(name: str, value: Any) -> Pair:
    if isinstance(value, numbers.Real):
        return -checks.real(name, value, 0), float(value)
    return span(name, value)


def per_channel(
    name: str, value: Any, least: float | None = None, most: float | None = None
) -> tuple[float, ...]:
    values = tuple(checks.real(name, each, least, most) for each in listed(value))
    if not values:
        raise ValueError(f"{name} must be one number, or one for each channel, not {value!r}")
    return values


def fill_levels(value: Any) -> tuple[float, ...]:
    if isinstance(value, dict):
        raise TypeError("fill is the image's; give Annotated a mask_fill for masks")
    return per_channel("fill", 0 if value is None else value)


def probability(value: Any) -> float:
    return checks.real("p", value, 0, 1)


def filter_name(interpolation: Any, allowed: Collection[str] = _RESIZE_FILTERS) -> str:
    """Accept a name, torchvision's `InterpolationMode`, Pillow's constant, or timm's pair."""
    if isinstance(interpolation, (list, tuple)):
        is_timms = tuple(map(filter_name, interpolation)) == _RANDOM_FILTERS
        interpolation = "random" if is_timms else interpolation
    value = getattr(interpolation, "value", interpolation)
    name = _PILLOW_FILTERS.get(value, value) if isinstance(value, int) else value
    # Pillow's nearest is what torch calls nearest-exact.
    name = "nearest" if name == "nearest-exact" else name
    return checks.choice("interpolation", name, allowed)


def with_filter(
    name: str, make: Callable[[_native.Filter], _native.Operation]
) -> _native.Operation:
    """Make an operation with the filter of that name, or a choice of two for "random"."""
    if name != "random":
        return make(_native.Filter[name.upper()])
    return _native.random_choice([[with_filter(each, make)] for each in _RANDOM_FILTERS], [1, 1], 1)
