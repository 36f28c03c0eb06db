"""Importing this gives torch a GPU that is really the CPU, so that CUDA code can be rehearsed.

It finds plain mistakes, and copies that torch could not keep safe. Nothing here is asynchronous,
so it cannot find a missing wait between streams. `python fake_cuda.py script.py ...` runs a script.
"""

import contextlib
import os
import runpy
import sys
import threading
import time
import types
import weakref

import torch
import torchvision  # noqa: F401  (its import takes stock of the functions that are replaced here)

_DEVICE = torch.device("cuda", 0)
_OWNER = os.getpid()
_empty, _to = torch.empty, torch.Tensor.to
_pinned = weakref.WeakValueDictionary()  # storages, by their address
_current = threading.local()


def _call_cuda(*_, **__):
    if os.getpid() != _OWNER:
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
    return 0


class Stream:
    def __init__(self, device=None):
        _call_cuda()

    def record_event(self):
        _call_cuda()
        return object()

    wait_event = _call_cuda


_default_stream = Stream()


def _current_stream(device=None):
    return getattr(_current, "stream", _default_stream)


@contextlib.contextmanager
def _use_stream(stream):
    before, _current.stream = _current_stream(), stream
    try:
        yield
    finally:
        _current.stream = before


class _UseDevice(contextlib.nullcontext):
    __enter__ = _call_cuda


class OnDevice(torch.Tensor):
    """What is computed from one is one too."""

    is_cuda, is_cpu, device = True, False, _DEVICE

    @classmethod
    def __torch_function__(cls, function, kinds, arguments=(), options=None):
        if function in (torch.Tensor.numpy, torch.Tensor.__array__):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        return super().__torch_function__(function, kinds, arguments, options)

    def __del__(self, getpid=os.getpid, owner=_OWNER, abort=os.abort):
        if getpid() != owner:  # as torch does, when it cannot record the free in a forked child
            abort()

    def cpu(self):
        with torch._C.DisableTorchFunctionSubclass():
            return self.clone()

    def record_stream(self, stream):
        assert isinstance(stream, Stream)
        if self.layout != torch.strided:
            raise NotImplementedError(f"record_stream is not for {self.layout}")


def _block_around(tensor):
    if tensor.layout != torch.strided:
        return None
    address = tensor.untyped_storage().data_ptr()
    blocks = filter(None, (reference() for reference in _pinned.valuerefs()))
    return next((each for each in blocks if 0 <= address - each.data_ptr() < each.nbytes()), None)


def _as_pinned(tensor):
    _call_cuda()
    _pinned[tensor.data_ptr()] = tensor.untyped_storage()
    return tensor


def _allocate(*arguments, pin_memory=False, **options):
    tensor = _empty(*arguments, **options)
    return _as_pinned(tensor) if pin_memory else tensor


def _pin_memory(self, *_):
    if self.is_pinned() or self.layout != torch.strided:
        return self
    return _as_pinned(torch.empty_strided(self.shape, self.stride(), dtype=self.dtype).copy_(self))


def _move(self, *arguments, **options):
    parsed = {key: value for key, value in options.items() if key != "copy"}
    device, dtype, non_blocking, _ = torch._C._nn._parse_to(*arguments, **parsed)
    if device is None or device.type != "cuda":
        return _to(self, *arguments, **options)
    _call_cuda()
    if non_blocking and (block := _block_around(self)) is not None:
        is_tracked = block is self.untyped_storage() or block.data_ptr() == self.data_ptr()
        assert is_tracked, "torch may reuse this pinned memory before the copy has read it"
    layout = options.get("memory_format", torch.preserve_format)
    moved = _to(self, dtype or self.dtype, copy=not self.is_cuda, memory_format=layout)
    moved.__class__ = OnDevice  # `as_subclass` refuses sparse tensors
    return moved


_PROPERTIES = types.SimpleNamespace(
    name="none, as this is a REHEARSAL on the CPU", uuid="none", total_memory=0, major=9, minor=0
)
_CHANGES = {
    torch: {"empty": _allocate},
    torch.Tensor: {
        "to": _move,
        "cuda": lambda self, **options: _move(self, _DEVICE, **options),
        "pin_memory": _pin_memory,
        "is_pinned": lambda self: _block_around(self) is not None,
    },
    torch._C: {"_cuda_getDevice": _call_cuda},
    torch.cuda: {
        "_initialized": True,
        "is_initialized": lambda: os.getpid() == _OWNER,
        "is_available": lambda: True,
        "is_bf16_supported": lambda *_, **__: True,
        "is_current_stream_capturing": lambda: False,
        "device_count": lambda: 1,
        "get_device_properties": lambda device=None: _PROPERTIES,
        "default_generators": (torch.Generator(),),
        "device": _UseDevice,
        "set_device": _call_cuda,
        "synchronize": _call_cuda,
        "Stream": Stream,
        "current_stream": _current_stream,
        "stream": _use_stream,
        "_sleep": lambda cycles: time.sleep(0.001),
    },
    torch.cuda.random: {"device_count": lambda: 1},
    torch.accelerator: {
        "is_available": lambda: True,
        "current_accelerator": lambda **_: torch.device("cuda"),
        "current_device_index": _call_cuda,
        "set_device_index": _call_cuda,
    },
}
for _owner, _values in _CHANGES.items():
    for _name, _value in _values.items():
        setattr(_owner, _name, _value)

if __name__ == "__main__":
    del sys.argv[0]
    sys.path.insert(0, os.path.dirname(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")
