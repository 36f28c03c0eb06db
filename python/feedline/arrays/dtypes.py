"""NumPy's names for the native types. NumPy has no bfloat16 of its own."""

import functools
from typing import Any

import numpy as np

from feedline import _native

type Array = np.ndarray[Any, Any]


@functools.cache
def numpy_dtype(dtype: _native.Dtype) -> np.dtype[Any]:
    if dtype != _native.Dtype.BFLOAT16:
        return np.dtype(dtype.name.lower())
    try:
        import ml_dtypes
    except ImportError:
        return np.dtype(np.uint16, metadata={"bfloat16": True})
    return np.dtype(ml_dtypes.bfloat16)


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    """Say whether an array's 16-bit items are bfloat16, so that torch can view them as such."""
    return dtype.name == "bfloat16" or "bfloat16" in (dtype.metadata or {})
