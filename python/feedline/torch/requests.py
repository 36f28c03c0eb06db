"""A batch whose samples hold `Image`, `Video` or `Audio` requests."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch.utils.data import default_collate

from feedline._native import derive_key
from feedline.arrays.dtypes import Array
from feedline.arrays.structure import map_leaves
from feedline.arrays.tensors import as_tensors, numpy_view
from feedline.jobs.collate import collate, fill_holes, job_for, take_requests
from feedline.jobs.decoded import Decoded
from feedline.jobs.job import Job
from feedline.jobs.request import Request
from feedline.lazy.tally import Tally


class RequestBatch:
    """Requests are decoded straight into the batch's rows or, for `own_collate`, each apart."""

    def __init__(
        self, samples: Sequence[Any], key: int, own_collate: Callable[[Any], Any] | None
    ) -> None:
        self.own_collate = own_collate
        self._columns: dict[int, Sequence[Request]] = {}
        self._allocated: dict[int, Any] = {}
        if own_collate is None:
            self._template = collate(samples, self._columns, default_collate)
            self._keys = [derive_key(key, row) for row in range(len(samples))]
        else:
            self._template, self._keys = take_requests(list(samples), self._columns), [key]

    def job(self, allocate: Callable[[tuple[int, ...], Any], Any] | None = None) -> Job:
        def allocate_array(shape: tuple[int, ...], dtype: Any) -> Array:
            assert allocate is not None
            array = numpy_view(tensor := allocate(shape, dtype))
            self._allocated[id(array)] = tensor  # torch tracks a pinned block by its own tensor
            return array

        stack = self.own_collate is None
        return job_for(self._columns, self._keys, stack=stack, allocate=allocate and allocate_array)

    def open(self, decoded: Decoded, counts: Tally) -> Any:
        stacks, results = self.own_collate is None, {}
        for field, path in enumerate(self._columns):
            arrays = decoded.batch(field) if stacks else decoded.sample(field, 0)
            own = map_leaves(
                arrays, lambda leaf, _: self._allocated.get(id(leaf), leaf), np.ndarray
            )
            results[path] = as_tensors(own)
        value = fill_holes(self._template, results)
        return value if self.own_collate is None else self.own_collate(value)
