"""A cheap checksum of an iterable's samples, to tell whether reading it again gives the same."""

import zlib
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import torch

from feedline.jobs.request import Request
from feedline.lazy.tensors import LazyTensor

_WIDEST, _DEEPEST = 8, 3


def trace(samples: Any) -> int:
    """It goes by the first and the last sample's text, integers and shapes, never by pixels."""
    ends = [*samples[:1], *samples[-1:]] if isinstance(samples, list) else [samples]
    return zlib.crc32(repr(list(_marks(ends, 0))).encode())


def _marks(value: Any, depth: int) -> Iterator[Any]:
    if isinstance(value, Request):
        value = value.source
    if isinstance(value, (str, bytes)):
        yield len(value), value[-64:]
    elif isinstance(value, (int, np.integer)):
        yield int(value)
    elif isinstance(value, (np.ndarray, torch.Tensor)):
        yield tuple(value.shape)
        if value.ndim < 3 and not isinstance(value, LazyTensor) and "int" in str(value.dtype):
            yield value[(slice(_WIDEST),) * value.ndim].tolist() if _is_dense(value) else None
    elif isinstance(value, (list, tuple, Mapping)) and depth <= _DEEPEST:
        for each in islice(value.values() if isinstance(value, Mapping) else value, _WIDEST):
            yield from _marks(each, depth + 1)


def _is_dense(value: Any) -> bool:
    return getattr(value, "layout", torch.strided) == torch.strided
