"""The transforms that make and change the finished tensor."""

from collections.abc import Sequence
from typing import Any

from feedline import _native, checks
from feedline.transforms import arguments
from feedline.transforms.arguments import Pair
from feedline.transforms.base import Kind, Sometimes, Transform

_DTYPES = ("float32", "float16", "bfloat16", "uint8")


class ToTensor(Transform):
    """Move channels first, and scale 8-bit levels to floats in 0..1. Other types keep their values.

    `dtype` is "float32", "float16", "bfloat16" or "uint8". `channels_last=True` keeps the channels
    last. The result is a NumPy array; a pipeline's `.to(device)` makes it a torch tensor.
    """

    _kind = Kind.TO_TENSOR
    dtype: str
    channels_last: bool

    def __init__(self, dtype: Any = "float32", channels_last: bool = False) -> None:
        name = getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")
        self._describe(
            dtype=checks.choice("dtype", name, _DTYPES), channels_last=bool(channels_last)
        )

    def _operation(self) -> _native.Operation:
        return _native.to_tensor(_native.Dtype[self.dtype.upper()], self.channels_last)


class Normalize(Transform):
    """Subtract `mean` and divide by `std`, channel by channel. `inplace` makes no difference."""

    _kind = Kind.NORMALIZE
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __init__(
        self, mean: float | Sequence[float], std: float | Sequence[float], inplace: bool = False
    ) -> None:
        self._describe(
            mean=arguments.per_channel("mean", mean), std=arguments.per_channel("std", std)
        )
        if 0 in self.std:
            raise ValueError("std must not be zero")

    def _operation(self) -> _native.Operation:
        return _native.normalize(self.mean, self.std)


class RandomErasing(Sometimes):
    """With probability `p`, overwrite a random box with `value`, or with noise for "random"."""

    _kind = Kind.ERASE
    scale: Pair
    ratio: Pair
    value: tuple[float, ...] | str

    def __init__(
        self,
        p: float = 0.5,
        scale: Pair = (0.02, 0.33),
        ratio: Pair = (0.3, 3.3),
        value: float | Sequence[float] | str = 0,
        inplace: bool = False,
    ) -> None:
        self._describe(
            p=arguments.probability(p),
            scale=arguments.span("scale", scale, 0, 1),
            ratio=arguments.positive_span("ratio", ratio),
            value=checks.choice("value", value, ["random"])
            if isinstance(value, str)
            else arguments.per_channel("value", value),
        )

    def _operation(self) -> _native.Operation:
        value = None if isinstance(self.value, str) else self.value
        return _native.erase(self.scale, self.ratio, value, False)
