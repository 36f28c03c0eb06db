"""Views between NumPy arrays and torch tensors. Importing this does not import torch."""

import sys
from typing import Any

import numpy as np

from feedline import _native
from feedline.arrays.dtypes import is_bfloat16, numpy_dtype
from feedline.arrays.structure import map_leaves


def import_torch(needed_by: str) -> Any:
    try:
        import torch
    except ImportError as error:
        raise ImportError(f"{needed_by} needs PyTorch: pip install 'feedline[torch]'") from error
    return torch


def is_tensor(value: object) -> bool:
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    return tensor is not None and isinstance(value, tensor)


def numpy_view(tensor: Any) -> np.ndarray[Any, Any]:
    torch = sys.modules["torch"]
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy().view(numpy_dtype(_native.Dtype.BFLOAT16))
    return tensor.detach().numpy()


def tensor_view(array: np.ndarray[Any, Any]) -> Any:
    """Return a tensor on the array's memory, or on a copy if torch cannot share it."""
    torch = import_torch("a tensor")
    if not (array.flags.writeable and array.dtype.isnative) or min(array.strides, default=0) < 0:
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    if is_bfloat16(array.dtype):
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def has_tensor_form(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind not in "OSUMm"


def as_tensors(batch: Any) -> Any:
    return map_leaves(
        batch, lambda leaf, _: tensor_view(leaf) if has_tensor_form(leaf) else leaf, np.ndarray
    )
