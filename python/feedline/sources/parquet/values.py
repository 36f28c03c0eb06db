"""From Arrow's columns to the values of samples."""

import itertools
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

_BYTE_STRINGS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def python_values(array: Any) -> list[Any]:
    """As `to_pylist`, but a list of numbers, at any depth, is an array of their own type."""
    if isinstance(array, pa.ChunkedArray):
        return [value for chunk in array.chunks for value in python_values(chunk)]
    kind = array.type
    if isinstance(kind, pa.FixedShapeTensorType):
        axes = kind.permutation or range(len(kind.shape))
        return [
            each.reshape(kind.shape).transpose(axes).copy()
            if isinstance(each, np.ndarray)
            else each
            for each in python_values(array.storage)
        ]
    if isinstance(kind, pa.BaseExtensionType) and _has_numeric_list(kind.storage_type):
        return python_values(array.storage)
    if not _has_numeric_list(kind):
        return array.to_pylist()
    present = array.drop_null() if array.null_count else array
    if types.is_struct(kind):
        names, columns = [field.name for field in kind], map(python_values, present.flatten())
        values = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    else:
        values = _lists(present)
    if not array.null_count:
        return values
    found = iter(values)
    return [next(found) if is_valid else None for is_valid in array.is_valid().to_pylist()]


def spelt_out(array: Any) -> int:
    """Return the bytes of the values that an array's dictionaries stand for."""
    kind = array.type
    if types.is_struct(kind):
        return sum(map(spelt_out, array.flatten()))
    if _is_list(kind):
        return spelt_out(array.values)
    if types.is_dictionary(kind) and kind.value_type in _BYTE_STRINGS:
        import pyarrow.compute as pc  # which is slow to import

        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    return 0


def _lists(array: Any) -> list[Any]:
    items = array.flatten()
    lengths = array.value_lengths().to_pylist()
    spans = list(itertools.pairwise([0, *itertools.accumulate(lengths)]))
    if _is_number(items.type) and not items.null_count:
        numbers = _view(items)
        return [numbers[start:end].copy() for start, end in spans]
    if _is_number(items.type):  # an array cannot hold a null
        parts = (items[start:end] for start, end in spans)
        return [part.to_pylist() if part.null_count else _view(part).copy() for part in parts]
    values, leaf, shape = python_values(items), items.type, [0]
    while _is_list(leaf):
        leaf, shape = leaf.value_type, [*shape, getattr(leaf, "list_size", 0)]

    def joined(rows: list[Any]) -> Any:
        if not rows and _is_number(leaf):
            return np.empty(shape, _dtype(leaf))
        is_even = all(type(row) is np.ndarray and row.shape == rows[0].shape for row in rows)
        return np.stack(rows) if rows and is_even else rows

    return [joined(values[start:end]) for start, end in spans]


def _dtype(kind: Any) -> np.dtype[Any]:
    return np.dtype(f"float{kind.bit_width}" if types.is_floating(kind) else str(kind))


def _view(numbers: Any) -> Any:
    """`to_numpy` would import pandas, which takes a second."""
    if types.is_boolean(numbers.type) or not len(numbers):
        return np.array(numbers.to_pylist(), _dtype(numbers.type))
    dtype = _dtype(numbers.type)
    return np.frombuffer(numbers.buffers()[1], dtype, len(numbers), numbers.offset * dtype.itemsize)


def _is_list(kind: Any) -> bool:
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)


def _is_number(kind: Any) -> bool:
    return types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)


def _has_numeric_list(kind: Any) -> bool:
    kind = getattr(kind, "storage_type", kind)
    if _is_list(kind):
        return _is_number(kind.value_type) or _has_numeric_list(kind.value_type)
    return types.is_struct(kind) and any(_has_numeric_list(field.type) for field in kind)
