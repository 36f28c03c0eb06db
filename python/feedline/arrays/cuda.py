"""All the code that needs a GPU: pinned memory, and copies on a side stream."""

import inspect
import os
import types
import weakref
from collections.abc import AsyncIterator, Callable, Generator
from typing import Any, NamedTuple

import numpy as np

from feedline.arrays.dtypes import Array
from feedline.arrays.structure import leaves, map_leaves
from feedline.arrays.tensors import (
    has_tensor_form,
    import_torch,
    is_tensor,
    numpy_view,
    tensor_view,
)


def check_available(device: Any) -> None:
    torch = import_torch("CUDA")
    if not torch.cuda.is_available():
        raise RuntimeError(f"cannot use {str(device)!r}: PyTorch sees no CUDA GPU; use 'cpu'")
    if (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"there is no {device}: PyTorch sees {torch.cuda.device_count()} GPUs")


def _own_device(device: Any) -> Any:
    """Plain "cuda" is the current device, or the local rank's if none other was chosen."""
    if device.index is not None:
        return device
    torch = import_torch("CUDA")
    index, local_rank = torch.cuda.current_device(), os.environ.get("LOCAL_RANK", "")
    if index == 0 and local_rank.isdecimal() and int(local_rank) < torch.cuda.device_count():
        index = int(local_rank)
    return torch.device("cuda", index)


def pinned_tensor(device: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    """`dtype` is NumPy's. Call it on any thread."""
    torch, kind = import_torch("CUDA"), tensor_view(np.empty(0, dtype)).dtype
    with torch.cuda.device(device):
        return torch.empty(shape, dtype=kind, device="cpu", pin_memory=True)


class Sent(NamedTuple):
    batch: Any
    tensors: list[Any]
    copied: Any


class Transfer:
    """Moves batches to one device. Make it on the consumer's thread, whose device is the one meant.

    Nothing is reused by hand. torch's host allocator holds a pinned block until its copy is done,
    provided the copy is made from torch's own tensor; `record_stream` does that on the device.
    """

    def __init__(self, device: Any, copy_streams: dict[Any, Any]) -> None:
        self._torch = torch = import_torch("CUDA")
        self._asked, self.device = device, _own_device(device)
        # torch caches memory for each stream apart, so a new one each epoch would waste it.
        if self.device not in copy_streams:
            copy_streams[self.device] = torch.cuda.Stream(self.device)
        self._copy_stream = copy_streams[self.device]
        self._consumer_stream = torch.cuda.current_stream(self.device)
        self._pinned: dict[int, Any] = {}

    def is_still_meant(self) -> bool:
        return _own_device(self._asked) == self.device

    def allocate(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """Return pinned memory for the decoder to write to."""
        tensor = pinned_tensor(self.device, shape, dtype)
        array = numpy_view(tensor)
        self._pinned[id(array)] = tensor
        weakref.finalize(array, self._pinned.pop, id(array), None)
        return array

    def send(self, batch: Any) -> Sent:
        """Start the copies. Call it on any thread."""
        torch, tensors = self._torch, []

        def copy(leaf: Any, _: int) -> Any:
            if has_tensor_form(leaf):
                leaf = self._tensor_for(leaf)
            if not is_tensor(leaf) or leaf.is_cuda:
                return leaf
            if not _is_dense(leaf):  # `record_stream` refuses it, so the consumer's stream owns it
                with torch.cuda.stream(self._consumer_stream):
                    return leaf.to(self.device)
            if 0 in leaf.stride():  # `pin_memory` keeps the strides, and cannot write to these
                leaf = leaf.contiguous()
            pinned = leaf if leaf.is_pinned() else leaf.pin_memory()
            tensors.append(pinned.to(self.device, non_blocking=True))
            return tensors[-1]

        with torch.cuda.device(self.device), torch.cuda.stream(self._copy_stream):
            moved = map_leaves(batch, copy, (np.ndarray, torch.Tensor))
            return Sent(moved, tensors, self._copy_stream.record_event())

    def _tensor_for(self, array: Array) -> Any:
        if id(array) in self._pinned:
            return self._pinned[id(array)]
        # torch finds the pinned block of an array only by its first address.
        tensor, blocks = tensor_view(array), self._pinned.copy().values()
        is_known = any(block.data_ptr() == tensor.data_ptr() for block in blocks)
        return tensor.clone() if not is_known and tensor.is_pinned() else tensor

    def receive(self, value: Any) -> Any:
        """Order the calling thread's current stream after the batch's making. It does not block."""
        if type(value) is not Sent:  # later steps have worked on it
            found = leaves(value, self._torch.Tensor)
            tensors = [each for each in found if each.is_cuda and _is_dense(each)]
            value = Sent(value, tensors, self._consumer_stream.record_event())
        return _hand_over(value, self._torch.cuda.current_stream(self.device))

    def receive_early(self, sent: Sent | None) -> Any:
        """Receive a batch for later steps, which run on the stream that the loop began on."""
        return sent and _hand_over(sent, self._consumer_stream)

    def on_consumer_stream(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Make the device and the stream, which are a thread's own, current while it runs."""

        def call(*args: Any, **kwargs: Any) -> Any:
            result = self._call(function, *args, **kwargs)
            if inspect.isgenerator(result):
                return self._call(list, result)
            if inspect.isasyncgen(result):
                return self._each(result)
            return self._awaited(result) if inspect.iscoroutine(result) else result

        return call

    def _call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with self._torch.cuda.device(self.device), self._torch.cuda.stream(self._consumer_stream):
            return function(*args, **kwargs)

    async def _each(self, values: Any) -> AsyncIterator[Any]:
        while (value := await self._awaited(anext(values, self))) is not self:
            yield value

    async def _awaited(self, awaitable: Any) -> Any:
        return await self._stepped(awaitable.__await__())

    @types.coroutine
    def _stepped(self, steps: Any) -> Generator[Any, Any, Any]:
        """Other coroutines run on the same thread between its steps."""
        resume, given = steps.send, None
        while True:
            try:
                waiting_for = self._call(resume, given)
            except StopIteration as end:
                return end.value
            try:
                resume, given = steps.send, (yield waiting_for)
            except BaseException as error:
                resume, given = steps.throw, error


def _is_dense(tensor: Any) -> bool:
    return tensor.layout == import_torch("CUDA").strided and not tensor.is_nested


def _hand_over(sent: Sent, stream: Any) -> Any:
    stream.wait_event(sent.copied)
    for tensor in sent.tensors:
        tensor.record_stream(stream)
    return sent.batch
