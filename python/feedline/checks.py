"""Checks of arguments, with messages that name them."""

import math
import numbers
import operator
import re
import reprlib
from collections.abc import Callable, Collection
from typing import Any

_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def integer(name: str, value: Any, least: int | None = None, most: int | None = None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    _check_bounds(name, number, least, most)
    return number


def optional[Checked](
    check: Callable[..., Checked], name: str, value: Any, *bounds: Any
) -> Checked | None:
    return None if value is None else check(name, value, *bounds)


def position(index: Any, size: int) -> int:
    """Read an index as a list does."""
    at = operator.index(index)
    if not -size <= at < size:
        raise IndexError(f"index {at} is out of range for {size} samples")
    return at % size


def real(name: str, value: Any, least: float | None = None, most: float | None = None) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    _check_bounds(name, float(value), least, most)
    return float(value)


def positive(name: str, value: Any) -> float:
    if (number := real(name, value)) <= 0:
        raise ValueError(f"{name} must be above 0, not {value}")
    return number


def choice(name: str, value: Any, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value


def seconds_or_choice(name: str, value: Any, allowed: Collection[str]) -> float | str:
    if not isinstance(value, str):
        return real(name, value, 0)
    if value not in allowed:
        choices = ", ".join(map(repr, allowed))
        raise ValueError(f"{name} must be a number or one of {choices}, not the text {value!r}")
    return value


def flag(name: str, value: Any, advice: str) -> bool:
    """Text and lists are true, but were surely meant for another argument."""
    if isinstance(value, (str, list, tuple, range)) or getattr(value, "ndim", 0) > 0:
        raise TypeError(f"{name} must be True or False, not {reprlib.repr(value)}: {advice}")
    return bool(value)


def byte_count(name: str, value: int | str) -> int:
    """Read a count of bytes: a number, or text such as "500MB", "20G" or "1.5 GiB"."""
    if not isinstance(value, str):
        return int(real(name, value, 0))
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([kmgt]?)(i?)b?\s*", value.lower())
    if match is None:
        raise ValueError(
            f"{name} must be a size such as 1000000, '500MB' or '20GiB', not {value!r}"
        )
    return int(float(match[1]) * (1024 if match[3] else 1000) ** _UNITS[match[2]])


def _check_bounds(name: str, value: float, least: float | None, most: float | None) -> None:
    if least is not None and value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    if most is not None and value > most:
        raise ValueError(f"{name} must be at most {most}, not {value}")
