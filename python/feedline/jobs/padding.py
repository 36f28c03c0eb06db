"""`batch(pad=..., sizes=...)`: which value pads which part of a sample, and where the sizes go."""

import numbers
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.arrays import structure
from feedline.arrays.dtypes import Array
from feedline.arrays.padding import FilledParts
from feedline.arrays.tensors import has_tensor_form, is_tensor, numpy_view
from feedline.arrays.unequal import RowName, differ, mixed_channels, of_one_kind, stack_padded

_NUMBERS = (numbers.Number, np.bool_)


def checked_pad(pad: Any) -> Any:
    """Return None, a plain number, or a dict or tuple of those."""
    if pad is None:
        return None
    if isinstance(pad, Mapping):
        return {key: checked_pad(each) for key, each in pad.items()}
    if isinstance(pad, (tuple, list)):
        return tuple(map(checked_pad, pad))
    if not isinstance(pad, (numbers.Real, np.bool_)):
        raise TypeError(f"pad must be a number, or a dict or tuple of numbers, not {pad!r}")
    if not isinstance(pad, numbers.Integral):
        return float(pad)
    if not -(2**63) <= (number := operator.index(pad)) < 2**64:
        raise ValueError(f"no type holds the padding {number}")
    return number


class Sized:
    """A padded part of a batch and its rows' sizes, until `place_sizes` parts them."""

    __slots__ = ("batch", "sizes")

    def __init__(self, batch: Any, sizes: Any) -> None:
        self.batch, self.sizes = batch, sizes


class Padding(NamedTuple):
    """How one part of a batch's samples is padded. With a `value` of None, it is not."""

    value: Any
    sizes: bool
    name: RowName
    place: str = ""

    def of_keys(self, sample: Mapping[Any, Any]) -> dict[Any, Padding]:
        own = sample.fills if isinstance(sample, FilledParts) and self.value is not None else {}
        keys = list(sample)
        if not isinstance(self.value, (dict, tuple)):
            return {key: self._part(key, own.get(key, self.value)) for key in keys}
        if isinstance(self.value, tuple) or not self.value.keys() <= set(keys):
            raise self._misfit(f"has the keys {keys}")
        return {key: self._part(key, self.value.get(key)) for key in keys}

    def of_places(self, count: int) -> dict[Any, Padding]:
        if isinstance(self.value, dict) or (self.has_parts and len(self.value) != count):
            raise self._misfit(f"is a sequence of {count} parts")
        values = self.value if self.has_parts else [self.value] * count
        return {at: self._part(at, value) for at, value in enumerate(values)}

    @property
    def has_parts(self) -> bool:
        return isinstance(self.value, (dict, tuple))

    def number(self) -> float | None:
        if self.has_parts:
            raise self._misfit("takes one number; the masks of Annotated have its mask_fill")
        return self.value

    def name_part(self, row: int) -> str:
        return f"{self.place} of {self.name(row)}" if self.place else self.name(row)

    def _part(self, key: Any, value: Any) -> Padding:
        return self._replace(value=value, place=f"{self.place}[{key!r}]")

    def _misfit(self, what: str) -> ValueError:
        return ValueError(f"pad{self.place} is {self.value}, but sample{self.place} {what}")


def as_arrays(leaves: Sequence[Any], padding: Padding) -> Sequence[Array] | None:
    """Return the arrays that these are, if each is an array, a host's tensor or a list of numbers.

    A list of such lists is one too, unless it is the whole sample.
    """
    if not all(
        isinstance(leaf, list) or has_tensor_form(leaf) or _is_on_host(leaf) for leaf in leaves
    ):
        return None
    lists = [leaf for leaf in leaves if isinstance(leaf, list)]
    if lists and (
        padding.has_parts or not all(_has_numbers(x, bool(padding.place)) for x in lists)
    ):
        return None
    arrays = []
    for row, leaf in enumerate(leaves):
        try:
            arrays.append(numpy_view(leaf) if is_tensor(leaf) else np.asarray(leaf))
        except ValueError:
            raise ValueError(
                f"{padding.name_part(row)} is a list whose rows differ in length; make it a tuple "
                "to pad each row apart"
            ) from None
        if isinstance(leaf, list) and arrays[-1].dtype.kind not in "biufc":
            return None
    if len(lists) < len(leaves):
        return arrays
    # A list has no type of its own: [1] goes with [0.5].
    dtypes = {array.dtype for array in arrays if array.size} or {np.dtype(np.int64)}
    if {"i", "u"} <= {dtype.kind for dtype in dtypes}:
        return arrays
    dtype = np.result_type(*dtypes)
    return [array.astype(dtype, copy=False) for array in arrays]


def _is_on_host(leaf: Any) -> bool:
    return is_tensor(leaf) and leaf.device.type == "cpu" and not leaf.is_sparse


def _has_numbers(values: list[Any], may_nest: bool) -> bool:
    if values and isinstance(values[0], list):
        return may_nest and _has_numbers(values[0], True)
    return not values or (isinstance(values[0], _NUMBERS) and isinstance(values[-1], _NUMBERS))


def pad_arrays(parts: Sequence[Array], padding: Padding) -> Any:
    value, name = padding.number(), padding.name_part
    parts = of_one_kind(parts, name, "only arrays of one type and rank can be padded")
    if value is None:
        for row, part in enumerate(parts):
            if part.shape != parts[0].shape:
                raise differ(name, parts, (0, row), "give pad a value for this part too")
    elif rows := mixed_channels(parts):
        advice = (
            "channels are not padded, so give them one mode. A stack of masks can be bool, and "
            "any other stack can take a further axis, as array[:, None]"
        )
        raise differ(name, parts, rows, advice)
    batch = stack_padded(parts, value or 0, name, limited=True)
    if value is None or not padding.sizes or batch.ndim == 1:
        return batch
    sizes = np.array([part.shape for part in parts], np.int64)
    return Sized(batch, sizes.reshape(-1) if batch.ndim == 2 else sizes)


def place_sizes(batch: Any) -> Any:
    """Give a part's sizes a key beside its own in a dict, and elsewhere make the two a pair."""
    if type(batch) is Sized:
        return batch.batch, batch.sizes
    if not structure.leaves(batch, Sized):
        return batch
    if isinstance(batch, (tuple, list)):
        return structure.rebuild_sequence(batch, map(place_sizes, batch))
    if not isinstance(batch, Mapping):
        fields = structure.fields_of(batch).items()
        return structure.rebuild_dataclass(batch, {key: place_sizes(x) for key, x in fields})
    items = {}
    for key, part in batch.items():
        if type(part) is not Sized:
            items[key] = place_sizes(part)
        elif (name := f"{key}_sizes") in batch:
            raise ValueError(f"sizes=True would replace the samples' own {name!r}")
        else:
            items[key], items[name] = part.batch, part.sizes
    return structure.rebuild_mapping(batch, items)
