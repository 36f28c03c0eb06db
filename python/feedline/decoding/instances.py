"""Values that belong to an image's boxes, one row each, and stay with those that are kept."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.arrays.dtypes import Array
from feedline.decoding.pixels import array_of


class Frozen(NamedTuple):
    """An array that can be compared and is never changed."""

    data: bytes
    shape: tuple[int, ...]
    dtype: str

    @classmethod
    def of(cls, array: Array) -> Frozen:
        return cls(array.tobytes(), array.shape, array.dtype.name)

    def array(self) -> Array:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)


def frozen_labels(name: str, values: Any, count: int) -> Frozen:
    """Whole numbers become int64, so that -1 can pad them. Floats keep their type."""
    array = array_of(values)
    array = np.asarray(values) if array is None else array
    if array.dtype.kind not in "buif":
        raise TypeError(
            f"{name} must be numbers, not {array.dtype}; give places in a list of names"
        )
    if array.ndim == 0 or len(array) != count:
        raise ValueError(
            f"{name} must have a row for each of the {count} instances, not shape {array.shape}"
        )
    # An empty list is floats to NumPy, whatever it would have held.
    is_whole = array.dtype.kind != "f" or (array.shape == (0,) and not hasattr(values, "dtype"))
    return Frozen.of(array.astype(np.int64) if is_whole else array)


def stack_rows(name: str, rows: Sequence[Array | None], counts: Sequence[int], fill: int) -> Array:
    """Pad the samples' instances into one array. Those with none have no say in its form."""
    if any(row is None and count for row, count in zip(rows, counts, strict=True)):
        raise ValueError(f"some samples of a batch have {name}, and others do not")
    given = [row for row in rows if row is not None]
    shaped = [row for row in given if len(row)] or [max(given, key=lambda row: row.ndim)]
    if len(shapes := {row.shape[1:] for row in shaped}) > 1:
        raise ValueError(f"the {name} of a batch differ in shape: {sorted(shapes)}")
    dtype = np.result_type(*{row.dtype for row in shaped})
    batch = np.full((len(rows), max(counts), *shapes.pop()), fill, dtype)
    for place, row in zip(batch, rows, strict=True):
        if row is not None and len(row):
            place[: len(row)] = row
    return batch
