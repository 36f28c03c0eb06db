"""Stacks arrays of unequal shapes, each padded at the end of every axis."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline import _native
from feedline.arrays.dtypes import Array, is_bfloat16
from feedline.errors import DecodeError

type Shape = Sequence[int]
type RowName = Callable[[int], str]
MOST_CHANNELS = 4  # of an ordinary image


def differ(name: RowName, parts: Sequence[Any], rows: Sequence[int], advice: str) -> ValueError:
    first, second = (
        f"{name(row)} gives {parts[row].dtype} {tuple(parts[row].shape)}" for row in sorted(rows)
    )
    return ValueError(f"samples of one batch differ: {first} and {second}; {advice}")


def unlike(values: Sequence[Any]) -> tuple[int, int] | None:
    """Return the places of two values that differ. None is like any value."""
    known = [at for at, value in enumerate(values) if value is not None]
    return next(((known[0], at) for at in known if values[at] != values[known[0]]), None)


def likely_channel_axis(shapes: Sequence[Shape]) -> int:
    """Return -3 or -1, for images or clips: the axis that does not vary, or else the shorter."""
    first, last = ({shape[axis] for shape in shapes} for axis in (-3, -1))
    if len(first) == 1 < len(last) and max(last) > MOST_CHANNELS:
        return -3
    if len(last) == 1 < len(first) and max(first) > MOST_CHANNELS:
        return -1
    return -3 if max(first) < max(last) else -1


def mixed_channels(parts: Sequence[Array]) -> tuple[int, int] | None:
    """Find grey beside colour, or mono beside stereo, in arrays that only their shapes describe."""
    shapes, is_whole = [part.shape for part in parts], parts[0].dtype.kind in "biu"
    if len(shapes[0]) == 2:
        is_audio = {shape[0] for shape in shapes} == {1, 2} and len({s[1] for s in shapes}) > 1
        return unlike([shape[0] for shape in shapes]) if is_audio and not is_whole else None
    if len(shapes[0]) < 2:
        return None
    axis = likely_channel_axis(shapes)
    counts = [shape[axis] for shape in shapes]
    sides = [max(shape[side] for shape in shapes) for side in (-3, -2, -1) if side != axis]
    if len(set(counts)) == 1 or not set(counts) <= {1, 3, 4} or min(sides) <= MOST_CHANNELS:
        return None
    are_masks = axis == -3 and is_whole and all(part.max(initial=0) <= 1 for part in parts)
    return None if are_masks else unlike(counts)


def fill_of(value: float, dtype: np.dtype[Any]) -> Array | None:
    """Return the value as one item, if the type holds it. Floats are rounded, never to infinity."""
    if dtype.kind in "biu" and not is_bfloat16(dtype):
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        is_held = least <= value <= most and value == int(value)
        return np.array(int(value), dtype) if is_held else None
    if dtype.kind not in "fc" and not is_bfloat16(dtype):
        return None
    with np.errstate(over="ignore"):
        item = np.array(float(value), np.float32 if dtype.itemsize < 4 else dtype)
        if not is_bfloat16(dtype):
            item = item.astype(dtype)
            return item if np.isfinite(item) == math.isfinite(value) else None
    bits = int(item.view(np.uint32))
    bits = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    is_finite = bits & 0x7F80 != 0x7F80
    return np.array(bits, np.uint16).view(dtype) if is_finite == math.isfinite(value) else None


def of_one_kind(parts: Sequence[Array], name: RowName, advice: str) -> Sequence[Array]:
    """Check that they have one type and rank. An empty one takes those of the others."""
    if len({(part.dtype, part.ndim) for part in parts}) == 1:
        return parts
    if rows := unlike([(part.dtype, part.ndim) if part.size else None for part in parts]):
        raise differ(name, parts, rows, advice)
    like = max(parts, key=lambda part: (part.size > 0, part.ndim))
    if like.ndim == 0:
        raise differ(name, parts, unlike([part.ndim for part in parts]) or (), advice)
    return [
        part
        if part.size
        else np.empty(part.shape if part.ndim == like.ndim else [0] * like.ndim, like.dtype)
        for part in parts
    ]


def stack_padded(parts: Sequence[Array], value: float, name: RowName, limited: bool) -> Array:
    """Take arrays of one kind. If it is `limited`, padding must keep within max_output_bytes."""
    shapes, dtype = [part.shape for part in parts], parts[0].dtype
    room = tuple(map(max, zip(*shapes, strict=True)))
    batch_shape, item = (len(parts), *room), np.zeros((), dtype)
    if rows := unlike(shapes):
        if (fill := fill_of(value, dtype)) is None:
            advice = f"{dtype} cannot hold the padding {value}, so give this part another value"
            raise differ(name, parts, rows, advice)
        item, limit = fill, _native.limits().max_output_bytes
        if limited and math.prod(batch_shape) * dtype.itemsize > limit:
            largest = max(range(len(parts)), key=lambda row: parts[row].size)
            raise DecodeError(
                f"a batch padded to {dtype} {batch_shape} is over the limit of {limit} bytes, and "
                f"its largest is {name(largest)}; give batch() a cost and a budget, or raise "
                "max_output_bytes with feedline.set_limits"
            )
    if all(shape[1:] == room[1:] for shape in shapes):
        # Bytes are joined, because NumPy would hand the GIL to another thread at every copy.
        size = math.prod(room) * dtype.itemsize
        filler = memoryview(item.tobytes() * (math.prod(room) - min(p.size for p in parts)))
        pieces: list[Any] = []
        for part in parts:
            pieces += _bytes_of(part), filler[: size - part.nbytes]
        return np.ndarray(batch_shape, dtype, bytearray().join(pieces))
    batch = np.empty(batch_shape, dtype)
    for at, part in enumerate(parts):
        corner: Any = (at, *map(slice, part.shape))
        batch[corner] = part
        for axis, size in enumerate(part.shape, 1):
            if size < batch_shape[axis]:
                batch[(*corner[:axis], slice(size, None))] = item
    return batch


def _bytes_of(part: Array) -> Any:
    return part.tobytes() if part.nbytes < 1 << 16 else part.ravel().view(np.uint8)
