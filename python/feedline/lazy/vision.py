"""Carries a recording through the few torchvision functions that would read its pixels."""

import contextlib
import functools
import inspect
import sys
import types
from collections.abc import Callable
from numbers import Real
from typing import Any

import torch
from PIL import Image

from feedline.lazy import tensors
from feedline.lazy.images import recording_of
from feedline.lazy.recording import Origin, Recording

# From this size on, real pixels too are cheaper to send as levels than to scale and stack in torch.
_LEAST_PIXELS = 96 * 96
_MOST_TABLES = 64
_FILTERS = {"bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC}
_FILTERS |= {number: number for number in _FILTERS.values()}
V1_MODULE = "torchvision.transforms.functional"
V2_MODULE = "torchvision.transforms.v2.functional"

type _Recorder = Callable[..., Any]


def install_v1(patches: contextlib.ExitStack) -> None:
    functional = sys.modules[V1_MODULE]
    tensors.install(patches)
    _divert(patches, functional.to_tensor, lambda _: to_tensor)
    _divert(patches, functional.pil_to_tensor, lambda _: pil_to_tensor)
    _divert(patches, functional.resize, _make_resize_recorder)
    # These only save time, since torch's operations record as well.
    for function in (functional.normalize, functional.convert_image_dtype):
        _divert(patches, function, _by_level)


def install_v2(patches: contextlib.ExitStack) -> None:
    functional = sys.modules[V2_MODULE]
    _divert(patches, functional.resize_image, _make_resize_recorder)
    for function in (functional.normalize_image, functional.to_dtype_image):
        _divert(patches, function, _by_level)
    image_class = sys.modules["torchvision.tv_tensors"].Image
    # After tv_tensors.set_return_type("TVTensor"), every operation returns the subclass.
    if type(image_class(tensors.levels(1)) + 0) is torch.Tensor:
        tensors.allow_subclass(image_class)


def _pixels(image: Any) -> Recording | None:
    if not isinstance(image, Image.Image):
        return None
    if (recording := recording_of(image)) is not None:
        return recording
    if image.mode != "RGB" or image.width * image.height < _LEAST_PIXELS:
        return None
    origin = Origin(image.tobytes(), "RGB", pixel_shape=(image.height, image.width, 3))
    return Recording(origin, "RGB", image.size)


@functools.cache
def _scaled_levels(channels: int, dtype: Any) -> Any:
    return tensors.levels(channels).to(dtype).div(255)


def to_tensor(pic: Any) -> Any:
    dtype = torch.get_default_dtype()
    if dtype not in tensors.DTYPES or (recording := _pixels(pic)) is None:
        return None
    values = _scaled_levels(len(recording.mode), dtype)
    return tensors.lazy_tensor(recording._replace(values=values, is_planar=True))


def pil_to_tensor(pic: Any) -> Any:
    return None if (recording := _pixels(pic)) is None else tensors.lazy_tensor(recording)


def _make_resize_recorder(original: Callable[..., Any]) -> _Recorder:
    signature = inspect.signature(original)

    def record(image: Any, *args: Any, **kwargs: Any) -> Any:
        before = tensors.content_of(image)
        # What Pillow decoded may be a mask, which must stay exact.
        if not isinstance(before, Recording) or before.origin.pixel_shape is not None:
            return None
        (bound := signature.bind(image, *args, **kwargs)).apply_defaults()
        interpolation = bound.arguments["interpolation"]
        resample = _FILTERS.get(getattr(interpolation, "value", interpolation))
        if resample is None or not bound.arguments["antialias"]:
            return None
        # The decoder resizes levels, and clamps them, before it looks up their values.
        is_uint8 = before.values is None
        if not (is_uint8 or (resample == Image.BILINEAR and _is_linear(before.values))):
            return None
        # torchvision validates the arguments and computes the size, on a batch of no images.
        empty_batch = torch.empty((0, *image.shape), dtype=torch.float32, device="cpu")
        height, width = original(empty_batch, *args, **kwargs).shape[-2:]
        after = None if (width, height) == before.size else before.resized(width, height, resample)
        return None if after is None else tensors.lazy_tensor(after)

    return record


def _is_linear(values: Any) -> bool:
    steps = values.double().diff()
    return bool((steps - steps[..., :1]).abs().max() <= 0.01 * steps.abs().min())


def _by_level(original: Callable[..., Any]) -> _Recorder:
    """Run a function of single values on the table, and only once for the same arguments."""
    signature = inspect.signature(original)
    known: dict[Any, tuple[Any, bool]] = {}

    def record(image: Any, *args: Any, **kwargs: Any) -> Any:
        before = tensors.content_of(image)
        if type(image) is not tensors.LazyTensor or not isinstance(before, Recording):
            return None
        values = tensors.values_of(before)
        key = values, *map(_constant, (*args, *kwargs.values())), *kwargs
        if key not in known:
            if len(known) > _MOST_TABLES:
                known.clear()
            is_in_place = signature.bind(image, *args, **kwargs).arguments.get("inplace", False)
            after = original(given := values.clone(), *args, **kwargs)
            known[key] = (values if after is given and not is_in_place else after), is_in_place
        return tensors.with_values(image, *known[key])

    return record


def _constant(argument: Any) -> Any:
    """Raises TypeError for what may differ between the pixels of a channel."""
    if isinstance(argument, torch.Tensor) and argument.ndim < 2 and not argument.requires_grad:
        argument = argument.tolist()
    if isinstance(argument, (list, tuple)) and all(isinstance(each, Real) for each in argument):
        return tuple(argument)
    if isinstance(argument, (Real, torch.dtype)):
        return argument
    raise TypeError


def _divert(
    patches: contextlib.ExitStack, function: Any, make_recorder: Callable[[Any], _Recorder]
) -> None:
    """Other modules hold the function by name, so its code has to change, and not its name."""
    if not isinstance(function, types.FunctionType) or function.__closure__:
        return
    original = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__
    )
    original.__kwdefaults__ = function.__kwdefaults__
    recorder = make_recorder(original)

    def diverted(args: Any, kwargs: Any) -> Any:
        try:
            result = recorder(*args, **kwargs)
        except AttributeError, RuntimeError, TypeError, ValueError:
            result = None  # for torchvision to accept or to refuse
        return original(*args, **kwargs) if result is None else result

    def forward(*args: Any, _diverted: Any = None, **kwargs: Any) -> Any:
        return _diverted(args, kwargs)

    for name in ("__code__", "__kwdefaults__"):
        patches.callback(setattr, function, name, getattr(function, name))
    function.__code__, function.__kwdefaults__ = forward.__code__, {"_diverted": diverted}
