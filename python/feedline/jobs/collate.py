"""Takes the requests out of samples, as the columns of a job, and puts the results back."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from feedline import _native
from feedline.arrays import structure
from feedline.arrays.padding import FilledParts, audio_with_lengths, padded_with_silence
from feedline.arrays.structure import child_path, map_leaves, rebuild_mapping, rebuild_sequence
from feedline.arrays.tensors import import_torch, is_tensor, numpy_view
from feedline.arrays.unequal import differ, unlike
from feedline.jobs.job import Allocator, Job
from feedline.jobs.padding import Padding, as_arrays, pad_arrays
from feedline.jobs.request import Request

type StackLeaves = Callable[[Sequence[Any]], Any]


class Hole:
    """Where a decoded column goes, and what pads it."""

    __slots__ = ("pad", "path")

    def __init__(self, path: int, pad: float | None = None) -> None:
        self.path, self.pad = path, pad


def collate(
    samples: Sequence[Any],
    columns: dict[int, Sequence[Request]],
    stack: StackLeaves,
    path: int = 0,
    padding: Padding | None = None,
) -> Any:
    """Collate as torch does, and move the requests to `columns`, by their place in the sample.

    With `padding`, a list of numbers is an array, where torch has a part for each number.
    """
    first = samples[0]
    if isinstance(first, Request):
        columns[path] = samples
        return Hole(path, None if padding is None else padding.number())
    if padding is not None and (arrays := as_arrays(samples, padding)) is not None:
        return pad_arrays(arrays, padding)
    if isinstance(first, Mapping):
        if any(not isinstance(each, Mapping) or each.keys() != first.keys() for each in samples):
            raise ValueError(
                f"the samples of a batch must all be dicts with the keys {list(first)}"
            )
        named: dict[Any, Sequence[Any]] = {key: [each[key] for each in samples] for key in first}
        paddings = {} if padding is None else padding.of_keys(first)
        parts = _collate_parts(named, columns, stack, path, paddings)
        if not isinstance(first, FilledParts):
            return rebuild_mapping(first, parts)
        if padding is not None and any(getattr(x, "fills", None) != first.fills for x in samples):
            raise ValueError("masks that a batch pads need one mask_fill")
        return parts
    if isinstance(first, (tuple, list)):
        if any(not isinstance(each, (tuple, list)) or len(each) != len(first) for each in samples):
            advice = "give batch() a pad value or a collate function"
            if padding is not None:
                advice = "only arrays and lists of numbers can be padded"
            raise ValueError(
                f"the samples of a batch must all have {len(first)} parts, as the first has; "
                + advice
            )
        placed: dict[Any, Sequence[Any]] = dict(enumerate(zip(*samples, strict=True)))
        paddings = {} if padding is None else padding.of_places(len(first))
        listed = list(_collate_parts(placed, columns, stack, path, paddings).values())
        return rebuild_sequence(first, listed) if hasattr(first, "_fields") else listed
    if structure.is_dataclass(first) and any(structure.leaves(each, Request) for each in samples):
        if any(type(each) is not type(first) for each in samples):
            raise ValueError(f"the samples of a batch must all be of type {type(first).__name__}")
        fields = [structure.fields_of(each) for each in samples]
        return structure.rebuild_dataclass(first, collate(fields, columns, stack, path, padding))
    if any(issubclass(kind, Request) for kind in set(map(type, samples))):
        raise TypeError(f"cannot batch a request with {type(first).__name__}")
    return stack(samples)


def _collate_parts(
    parts: dict[Any, Sequence[Any]],
    columns: dict[int, Sequence[Request]],
    stack: StackLeaves,
    path: int,
    paddings: dict[Any, Padding],
) -> dict[Any, Any]:
    for key in audio_with_lengths(parts):
        if key in paddings and paddings[key].value is not None:
            paddings[key] = paddings[key]._replace(sizes=False)
            if rows := unlike([tuple(each.shape[:-1]) for each in parts[key]]):
                advice = "give them one number of channels"
                raise differ(paddings[key].name_part, parts[key], rows, advice)
        else:
            parts[key] = padded_with_silence(parts[key])
    return {
        key: collate(part, columns, stack, child_path(path, key), paddings.get(key))
        for key, part in parts.items()
    }


def pads_in(template: Any) -> dict[int, float | None]:
    """Return the value that pads each column."""
    return {hole.path: hole.pad for hole in structure.leaves(template, Hole)}


def take_requests(value: Any, columns: dict[int, Sequence[Request]]) -> Any:
    """Return a copy with holes, and move each request to a column of its own."""

    def take(leaf: Any, path: int) -> Any:
        if not isinstance(leaf, Request):
            return leaf
        columns[path] = [leaf]
        return Hole(path)

    return map_leaves(value, take, Request)


def job_for(
    columns: dict[int, Sequence[Request]],
    keys: Sequence[int],
    *,
    stack: bool,
    allocate: Allocator | None = None,
    pads: Sequence[float | None] | None = None,
) -> Job:
    """A request's draws depend on its sample's key and its place there, never on the batch."""
    draws = [[_native.derive_key(key, path) for key in keys] for path in columns]
    return Job(list(columns.values()), draws, stack=stack, allocate=allocate, pads=pads)


def fill_holes(template: Any, results: dict[int, Any]) -> Any:
    return map_leaves(
        template, lambda leaf, _: results[leaf.path] if type(leaf) is Hole else leaf, Hole
    )


def stack_arrays(leaves: Sequence[Any]) -> Any:
    """Stack numbers, arrays and tensors into a NumPy array. Anything else stays a list."""
    kinds = set(map(type, leaves))
    if all(issubclass(kind, (numbers.Number, np.bool_)) for kind in kinds):
        array = np.array(leaves)
        if array.dtype.kind == "f" and all(issubclass(kind, numbers.Integral) for kind in kinds):
            return list(leaves)  # no integer type holds them all
        return list(leaves) if array.dtype == object else array
    is_array = all(issubclass(kind, np.ndarray) for kind in kinds)
    if not is_array and not all(map(is_tensor, leaves)):
        return list(leaves)
    if len(shapes := {tuple(leaf.shape) for leaf in leaves}) > 1:
        raise ValueError(
            f"the samples of a batch differ in shape: {sorted(shapes)[:4]}; "
            "add a resize, or give batch() a pad value or a collate function. Audio is padded if "
            "the length that lengths=True gives still follows it, unchanged"
        )
    if is_array:
        return np.array(leaves) if leaves[0].ndim else np.stack(leaves)
    if leaves[0].device.type != "cpu" or leaves[0].is_sparse:
        return import_torch("stacking").stack(list(leaves))
    return np.stack([numpy_view(leaf) for leaf in leaves])
