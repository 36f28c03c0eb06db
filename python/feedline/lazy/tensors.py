"""An image tensor that is still a recording. Whatever it cannot record gets the real tensor.

Arithmetic with a number for each channel is done by torch itself, on a table of the 256 levels, so
the values come out as torch's to the bit.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import torch

from feedline import _native
from feedline.arrays.structure import rebuild_sequence
from feedline.arrays.tensors import numpy_view, tensor_view
from feedline.lazy import lifetimes
from feedline.lazy.recording import Recording
from feedline.lazy.replay import ValueTable

DTYPES = {
    torch.uint8: _native.Dtype.UINT8,
    torch.float16: _native.Dtype.FLOAT16,
    torch.bfloat16: _native.Dtype.BFLOAT16,
    torch.float32: _native.Dtype.FLOAT32,
}
_ARITHMETIC = ("add", "sub", "mul", "div")
_IN_PLACE = {f"{name}_" for name in _ARITHMETIC} | {f"__i{name}__" for name in _ARITHMETIC}
_BY_LEVEL = {*_ARITHMETIC, "__rsub__", "clamp", "clone", "to", "float", "half", "bfloat16"}
_MIRRORS = {-1: 0, 2: 0, -2: 1, 1: 1}  # from a dimension to Pillow's number

is_in_use = False


class Stack(NamedTuple):
    """Images of one shape and type, some of which may be real tensors."""

    rows: list[Any]
    shape: tuple[int, ...]
    dtype: Any


class _Storage:
    """What a tensor shares with its views: a `Recording`, a `Stack`, and at last a real tensor."""

    def __init__(self, content: Any) -> None:
        self.content = content
        if isinstance(content, Recording) and content.outweighs_its_pixels:
            lifetimes.if_kept(self, _Storage.make_real)

    def make_real(self) -> Any:
        self.content = rendered(self.content)
        return self.content


class _StandsIn(type(torch.Tensor)):  # type: ignore[misc]
    """torchvision looks up a fill or a dtype by `type(image)`, and must find the real class's."""

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.real_class

    def __hash__(cls) -> int:
        return hash(cls.real_class)


def _known(name: str) -> property:
    def get(self: LazyTensor) -> Any:
        return (
            self._facts[name] if self._real is None and self._facts else getattr(real(self), name)
        )

    return property(get)


class LazyTensor(torch.Tensor, metaclass=_StandsIn):
    real_class: ClassVar[type] = torch.Tensor
    subclasses: ClassVar[dict[type, type]] = {}

    # These stay so in a real tensor that was given this class, by `as_subclass(type(other))`.
    _storage: _Storage | None = None
    _window: tuple[int, int, int, int] | None = None
    _facts: dict[str, Any] | None = None
    _real: Any = None

    shape, ndim, dtype, device = _known("shape"), _known("ndim"), _known("dtype"), _known("device")

    def as_subclass(self, cls: Any) -> Any:
        kind = getattr(cls, "real_class", cls)
        if content_of(self) is None or kind not in self.subclasses:
            return real(self).as_subclass(kind)
        return _view(self.subclasses[kind], self._storage, self._window, self.shape, self.dtype)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        try:
            result = _record(func, name, *args, **kwargs) if args and "out" not in kwargs else None
        except TypeError, ValueError, RuntimeError:  # for torch to accept or to refuse
            result = None
        if result is None:
            result = func(*_unwrapped(args), **_unwrapped(kwargs))
            if args and isinstance(args[0], LazyTensor) and result is args[0]._real:
                return args[0]  # in place
        return result

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """For the calls that go straight to C++."""
        args, kwargs = _unwrapped(args), _unwrapped(kwargs or {})
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs)


LazyTensor.subclasses[torch.Tensor] = LazyTensor


def allow_subclass(kind: type) -> None:
    """Let `as_subclass(kind)` keep a recording. Only `clone` and `to` may return a `kind`."""
    namespace = {"real_class": kind, "__module__": kind.__module__}
    LazyTensor.subclasses[kind] = _StandsIn(kind.__name__, (LazyTensor, kind), namespace)


def lazy_tensor(content: Recording | Stack, kind: type = LazyTensor) -> LazyTensor:
    global is_in_use
    is_in_use = True
    if isinstance(content, Stack):
        return _view(kind, _Storage(content), None, content.shape, content.dtype)
    shape = len(content.mode), *content.size[::-1]
    return _view(kind, _Storage(content), None, shape, values_of(content).dtype)


def _view(kind: type, storage: Any, window: Any, shape: Any, dtype: Any) -> LazyTensor:
    tensor = torch.Tensor._make_wrapper_subclass(kind, shape, dtype=dtype, device=_CPU)
    torch._C._set_throw_on_mutable_data_ptr(tensor)  # or C++ that wants its memory would crash
    tensor._storage, tensor._window = storage, window
    tensor._facts = {"shape": torch.Size(shape), "ndim": len(shape), "dtype": dtype, "device": _CPU}
    return tensor


_CPU = torch.device("cpu")


@functools.cache
def levels(channels: int) -> Any:
    return torch.arange(256, dtype=torch.uint8, device=_CPU).repeat(channels, 1, 1)


def values_of(recording: Recording) -> Any:
    return levels(len(recording.mode)) if recording.values is None else recording.values


def table_of(recording: Recording) -> ValueTable:
    return _table(values_of(recording))


@functools.lru_cache(64)
def _table(values: Any) -> ValueTable:
    return ValueTable(DTYPES[values.dtype], numpy_view(values).tobytes())


def content_of(tensor: Any) -> Recording | Stack | None:
    """Return None for anything but a tensor that still waits."""
    if not isinstance(tensor, LazyTensor) or tensor._storage is None:
        return None
    if isinstance(content := tensor._storage.content, torch.Tensor):
        return None
    if isinstance(content, Recording) and content.origin.is_reused:
        return None
    return content if tensor._window is None else content.cropped(*tensor._window)


def real(tensor: LazyTensor) -> Any:
    if tensor._real is not None:
        return tensor._real
    if (storage := tensor._storage) is None:
        with torch._C.DisableTorchFunctionSubclass(), torch._C._DisableTorchDispatch():
            whole = torch.Tensor.as_subclass(tensor, torch.Tensor)
    else:
        whole = storage.make_real()
    if tensor._window is not None:
        left, top, right, bottom = tensor._window
        whole = whole[:, top:bottom, left:right]
    tensor._real = whole.as_subclass(tensor.real_class)
    return tensor._real


def rendered(content: Any) -> Any:
    if isinstance(content, Stack):
        return torch.stack([rendered(row) for row in content.rows]).view(content.shape)
    if not isinstance(content, Recording):
        return content
    origin, mode, _, steps, values, _ = content
    if values is None:  # laid out as by `pil_to_tensor`
        return tensor_view(origin.render(mode, steps, None)).permute(2, 0, 1)
    return tensor_view(origin.render(mode, steps, table_of(content)))


def _unwrapped(value: Any) -> Any:
    if isinstance(value, LazyTensor):
        return real(value)
    if isinstance(value, (list, tuple)) and not isinstance(value, torch.Size):
        return rebuild_sequence(value, map(_unwrapped, value))
    if type(value) is dict:
        return {name: _unwrapped(each) for name, each in value.items()}
    return value


def _record(func: Callable[..., Any], name: str, first: Any, *args: Any, **kwargs: Any) -> Any:
    """Return the result of a call if no pixel is needed for it, and None otherwise."""
    if func is torch.stack:
        return stacked(first, *args, **kwargs)
    if (content := content_of(first)) is None or func not in _torch_functions(name):
        return None
    if name in ("__get__", "size", "dim", "numel", "__len__", "is_floating_point"):
        with torch._C.DisableTorchFunctionSubclass():
            return func(first, *args, **kwargs)
    if name == "requires_grad_" and args == (False,):
        return first
    if isinstance(content, Stack):
        return None
    if name in _BY_LEVEL or name in _IN_PLACE:
        return _by_level(func, name, first, content, args, kwargs)
    if name == "__getitem__":
        return _sliced(first, *args)
    if name == "flip" and not kwargs:
        (dimension,) = args[0] if isinstance(args[0], Sequence) else args
        after = content.turned(_MIRRORS.get(dimension, -1))
        return None if after is None else lazy_tensor(after)
    if name == "contiguous" and type(first) is LazyTensor and not (args or kwargs):
        if first._window is None and (content.is_planar or content.mode == "L"):
            return first
        if first._window is None:
            return lazy_tensor(content._replace(values=values_of(content), is_planar=True))
    return None


@functools.cache
def _torch_functions(name: str) -> tuple[Any, ...]:
    """Other libraries' functions come here too, and may have the same names."""
    if name == "__get__":
        facts = ("requires_grad", "is_cuda", "is_nested", "is_sparse", "layout")
        return tuple(getattr(torch.Tensor, each).__get__ for each in facts)
    return getattr(torch.Tensor, name, None), getattr(torch, name, None)


def _by_level(
    func: Callable[..., Any], name: str, tensor: Any, content: Recording, args: Any, kwargs: Any
) -> Any:
    if not all(map(_is_even, (*args, *kwargs.values()))):
        return None
    is_in_place, before = name in _IN_PLACE, values_of(content)
    after = func(before.clone() if is_in_place else before, *args, **kwargs)
    return with_values(tensor, after, is_in_place, keeps_class=name in ("clone", "to"))


def with_values(tensor: Any, after: Any, is_in_place: bool, keeps_class: bool = False) -> Any:
    """Return the result of a call that gave `after` for the tensor's table, or None."""
    content: Any = content_of(tensor)
    before, keeps_class = values_of(content), keeps_class or type(tensor) is LazyTensor
    if after.shape != before.shape or after.dtype not in DTYPES or not after.is_cpu:
        return None
    if is_in_place and tensor._window is not None:
        return None
    if is_in_place:
        tensor._storage.content = content._replace(values=after)
    if is_in_place or after is before:
        return tensor if keeps_class else tensor.as_subclass(torch.Tensor)
    return lazy_tensor(content._replace(values=after), type(tensor) if keeps_class else LazyTensor)


def _is_even(operand: Any) -> bool:
    """Say whether it is the same for all the pixels of a channel."""
    if type(operand) is torch.Tensor:
        return math.prod(operand.shape[-2:]) == 1 and not operand.requires_grad
    return operand is None or isinstance(operand, (int, float, str, torch.dtype, torch.device))


def _sliced(tensor: Any, index: Any) -> Any:
    if type(index) is not tuple or len(index) != 3:
        return None
    channels, rows, columns = index
    is_whole = channels is Ellipsis or (type(channels) is slice and channels == slice(None))
    if not (is_whole and type(rows) is slice and type(columns) is slice):
        return None
    count, height, width = tensor.shape
    (top, bottom, down), (left, right, across) = rows.indices(height), columns.indices(width)
    if (down, across) != (1, 1) or top >= bottom or left >= right:
        return None
    x, y, _, _ = tensor._window or (0, 0, 0, 0)
    window, shape = (x + left, y + top, x + right, y + bottom), (count, bottom - top, right - left)
    return _view(LazyTensor, tensor._storage, window, shape, tensor.dtype)


def stacked(tensors: Sequence[Any], dim: int = 0) -> LazyTensor | None:
    contents = list(map(content_of, tensors))
    if dim != 0 or not any(contents):
        return None
    shape, dtype = tensors[0].shape, tensors[0].dtype
    rows: list[Any] = []
    for tensor, content in zip(tensors, contents, strict=True):
        if not isinstance(tensor, torch.Tensor) or (tensor.shape, tensor.dtype) != (shape, dtype):
            return None
        if content is not None:
            rows += content.rows if isinstance(content, Stack) else [content]
        elif type(tensor) in LazyTensor.subclasses and tensor.is_cpu and not tensor.requires_grad:
            plain = _unwrapped(tensor).as_subclass(torch.Tensor)
            rows += plain.reshape(-1, *shape[-3:]).clone().unbind()
        else:
            return None
    return lazy_tensor(Stack(rows, (len(tensors), *shape), dtype))


def install(patches: contextlib.ExitStack) -> None:
    """Let torch's default collate stack recordings, in this process."""
    module = torch.utils.data._utils.collate
    functions = module.default_collate_fn_map
    if (original := functions[torch.Tensor]) is not module.collate_tensor_fn:
        return  # the user's own function gets the lazy tensors

    def collate(batch: Sequence[Any], **options: Any) -> Any:
        if not is_in_use:
            return original(batch, **options)
        result = stacked(batch)
        return original(_unwrapped(batch), **options) if result is None else result

    patches.callback(functions.update, {torch.Tensor: original})
    functions[torch.Tensor] = collate
