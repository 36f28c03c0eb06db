"""The drop-in for `torch.utils.data.DataLoader`. Importing this imports torch."""

from feedline.arrays.tensors import import_torch

import_torch("feedline.DataLoader")

from torch.utils.data import get_worker_info  # noqa: E402

from feedline.torch.loader import DataLoader  # noqa: E402

__all__ = ["DataLoader", "get_worker_info"]
