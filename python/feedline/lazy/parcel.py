"""Takes a batch that holds recordings from a worker to the trainer's process, and decodes it.

The files' bytes travel, and not their names: a dataset may delete or rewrite a file once it has
loaded the image.
"""

import io
import itertools
import math
import pickle
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

import numpy as np
import torch

from feedline import _native
from feedline.arrays.dtypes import Array, numpy_dtype
from feedline.arrays.tensors import numpy_view, tensor_view
from feedline.jobs.decoded import Decoded
from feedline.jobs.job import Job
from feedline.lazy import tally
from feedline.lazy.recording import Origin, Recording
from feedline.lazy.replay import Recipe, Replay, ValueTable
from feedline.lazy.segments import SharedBytes
from feedline.lazy.tensors import DTYPES, LazyTensor, Stack, content_of, real, rendered, table_of
from feedline.printable import printable

_LARGEST_COPIED = 1 << 14
_LABEL_TYPES = (torch.int64, torch.float32, torch.float64)


class _Row(NamedTuple):
    """Where its source is among the shared bytes. Without a recipe, those are the row itself."""

    start: int
    end: int
    name: str
    recipe: Recipe | None


class _Order(NamedTuple):
    """One tensor to make."""

    shape: tuple[int, ...]
    dtype: _native.Dtype
    kind: type
    rows: list[_Row]


def _part(number: int) -> Any:
    """Stands in a pickle for `_Unpacker`'s look-up."""
    raise pickle.UnpicklingError("a parcel's batch was unpickled without its parts")


def _is_small(value: Any) -> bool:
    """Passing a tensor's shared memory takes a millisecond, which labels are not worth."""
    if type(value) is not torch.Tensor or value.dtype not in _LABEL_TYPES or value.requires_grad:
        return False
    is_plain = value.is_cpu and value.layout == torch.strided and not value.is_nested
    return is_plain and value.nbytes <= _LARGEST_COPIED and not value.is_shared()


def _tensor_from(array: Array) -> Any:
    return torch.tensor(array, device="cpu")


class _Packer(ForkingPickler):
    """Pickling finds the tensors in a batch of any class. They travel beside the pickle."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.parts: list[Any] = []
        self.files: list[Any] = []
        self._places: dict[Origin, tuple[int, int]] = {}
        self._tables: dict[ValueTable, ValueTable] = {}
        self._end = 0

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, LazyTensor):
            self.parts.append(self._order(value))
        elif _is_small(value):
            return _tensor_from, (numpy_view(value),)
        elif isinstance(value, torch.Tensor) or (type(value) is np.ndarray and value.dtype != "O"):
            self.parts.append(value)
        else:
            return NotImplemented
        return _part, (len(self.parts) - 1,)

    def _order(self, tensor: LazyTensor) -> Any:
        if (content := content_of(tensor)) is None:
            return real(tensor)
        contents = content.rows if isinstance(content, Stack) else [content]
        row_bytes = math.prod(tensor.shape[-3:]) * tensor.dtype.itemsize
        rows = [self._row(each, row_bytes) for each in contents]
        return _Order(tuple(tensor.shape), DTYPES[tensor.dtype], tensor.real_class, rows)

    def _row(self, content: Any, row_bytes: int) -> _Row:
        if not isinstance(content, Recording) or not content.origin.claim_for_pool(row_bytes):
            made = numpy_view(rendered(content).contiguous())
            return _Row(*self._share(made.reshape(-1).view(np.uint8).data), "", None)
        origin, table = content.origin, table_of(content)
        if origin not in self._places:
            self._places[origin] = self._share(origin.data)
        table = self._tables.setdefault(table, table)  # so that it is pickled once
        recipe = Recipe(content.mode, origin.pixel_shape, content.steps, table)
        return _Row(*self._places[origin], origin.name, recipe)

    def _share(self, data: Any) -> tuple[int, int]:
        self.files.append(data)
        self._end += len(data)
        return self._end - len(data), self._end


class _Unpacker(pickle.Unpickler):
    def __init__(self, pickled: bytes, parts: list[Any]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._parts = parts

    def find_class(self, module: str, name: str) -> Any:
        is_part = (module, name) == (__name__, _part.__name__)
        return self._parts.__getitem__ if is_part else super().find_class(module, name)


class Parcel:
    """Made in a worker. The trainer's process runs its `job`, and then calls `open`."""

    def __init__(self, batch: Any) -> None:
        packer = _Packer(file := io.BytesIO())
        packer.dump(batch)
        self._pickled, self._parts = file.getvalue(), packer.parts
        self._files: Any = SharedBytes(packer.files) if packer.files else None
        self._runs: list[tuple[list[_Row], Array]] = []

    def job(self, allocate: Callable[[tuple[int, ...], Any], Any] | None) -> Job | None:
        """`allocate(shape, NumPy dtype)` gives the tensor that the pool writes to."""
        for at, order in enumerate(self._parts):
            if isinstance(order, _Order):
                tensor = (allocate or _recycled_tensor)(order.shape, numpy_dtype(order.dtype))
                self._place_rows(order, numpy_view(tensor).reshape(-1, *order.shape[-3:]))
                self._parts[at] = tensor.as_subclass(order.kind)
        if not self._runs:
            return None
        job = Job([list(map(self._request, rows)) for rows, _ in self._runs])
        for column, (_, array) in enumerate(self._runs):
            job.write_into(column, array)
        return job

    def open(self, decoded: Decoded | None, counts: tally.Tally) -> Any:
        errors = {} if decoded is None else decoded.errors
        for field, number in errors:
            rows, array = self._runs[field]
            try:
                array[number] = self._request(rows[number]).by_pillow()
            except Exception as error:
                name = rows[number].name or "an image held in memory"
                error.add_note(f"feedline: in {printable(name)}")
                raise
        refused = {self._runs[field][0][number].start for field, number in errors}
        moved = min(len(refused), counts.in_pool)
        counts.in_pool -= moved
        counts.by_pillow[tally.DAMAGED] += moved
        return _Unpacker(self._pickled, self._parts).load()

    def _place_rows(self, order: _Order, array: Array) -> None:
        at = 0
        for is_made, group in itertools.groupby(order.rows, lambda row: row.recipe is None):
            rows = list(group)
            run, at = array[at : at + len(rows)], at + len(rows)
            if is_made:  # and so side by side in the shared bytes too
                made = np.frombuffer(self._files[rows[0].start : rows[-1].end], np.uint8)
                run.reshape(-1).view(np.uint8)[:] = made
            else:
                self._runs.append((rows, run))

    def _request(self, row: _Row) -> Replay:
        assert row.recipe is not None
        return Replay(self._files[row.start : row.end], row.recipe)


def _recycled_tensor(shape: tuple[int, ...], dtype: Any) -> Any:
    """Fresh pages would cost a quarter as much as the decode."""
    memory: Any = _native.recycled_bytes(math.prod(shape) * dtype.itemsize)
    return tensor_view(memory.view(dtype).reshape(shape))
