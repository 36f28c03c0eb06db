"""Takes a batch apart, whether it was collated field by field or is a list of samples."""

from collections.abc import Mapping
from typing import Any


class Samples(list[Any]):
    """A batch that is known to be a list of samples, whatever their shapes suggest."""


def size_of_batch(batch: Any) -> int:
    return _size(batch, _is_fields(batch))


def samples_in(batch: Any) -> list[Any]:
    return [_row(batch, at, _is_fields(batch)) for at in range(size_of_batch(batch))]


def _is_fields(batch: Any) -> bool:
    return isinstance(batch, tuple) or (isinstance(batch, list) and not _is_rows(batch))


def _is_rows(values: Any) -> bool:
    """Samples are alike. Arrays of two or four axes are more likely batches, of tokens or views."""
    if isinstance(values, Samples):
        return True
    forms = {(type(each), getattr(each, "ndim", None)) for each in values}
    return len(forms) < 2 and not any(axes in (2, 4, 5) for _, axes in forms)


def _size(value: Any, is_fields: bool) -> int:
    if isinstance(value, Mapping):
        value, is_fields = list(value.values()), True
    if is_fields:
        return max((_size(each, _has_fields(each)) for each in value), default=0)
    return len(value) if _has_length(value) else 1


def _has_length(value: Any) -> bool:
    return isinstance(value, (tuple, list)) or getattr(value, "ndim", 0) > 0


def _has_fields(value: Any) -> bool:
    return isinstance(value, (tuple, list)) and not _is_rows(value)


def _row(value: Any, at: int, is_fields: bool) -> Any:
    if isinstance(value, Mapping):
        return {key: _row(each, at, _has_fields(each)) for key, each in value.items()}
    if is_fields:
        return tuple(_row(each, at, _has_fields(each)) for each in value)
    return value[at] if _has_length(value) and at < len(value) else value
