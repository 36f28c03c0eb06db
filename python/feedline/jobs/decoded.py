"""The result of a job: its batches, its single samples and its failures."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline import _native
from feedline.arrays.dtypes import Array, numpy_dtype
from feedline.arrays.unequal import (
    RowName,
    Shape,
    differ,
    likely_channel_axis,
    of_one_kind,
    stack_padded,
    unlike,
)
from feedline.errors import DecodeError
from feedline.jobs.request import Request
from feedline.printable import printable
from feedline.storage.media import printable_name, source_name

_ERROR_TYPES: dict[_native.FailureKind, type[Exception]] = {
    _native.FailureKind.DECODE: DecodeError,
    _native.FailureKind.INDEX: IndexError,
    _native.FailureKind.VALUE: ValueError,
    _native.FailureKind.MEMORY: MemoryError,
}
_SAME_MODE = "types and channels are not padded, so give them one mode and one transform"


def named_error(name: str, kind: _native.FailureKind, number: int, message: str) -> Exception:
    if kind == _native.FailureKind.OS:
        return OSError(number, os.strerror(number), message or name)
    error, text = _ERROR_TYPES.get(kind, RuntimeError), f"{name}: {message}"
    return error(text if error is DecodeError else printable(text))


class _Rules(NamedTuple):
    """How an output is padded; `Output` in csrc/core/request.h describes each."""

    padded_axis: int | None
    fill: float | None
    channel_axis: int | None

    def channels(self, shapes: Sequence[Shape]) -> int | None:
        if self.channel_axis is None and self.padded_axis is None and len(shapes[0]) >= 3:
            return likely_channel_axis(shapes)
        return self.channel_axis

    def misfits(self, shapes: Sequence[Shape], is_padded: bool) -> tuple[int, int] | None:
        """Return two rows that differ along an axis that cannot be padded."""
        axis = self.padded_axis
        if axis is None:
            channels = self.channels(shapes)
            if not is_padded:
                return unlike(shapes)
            return None if channels is None else unlike([shape[channels] for shape in shapes])
        later = [] if is_padded else [s[axis + 1 :] if s[axis] else None for s in shapes]
        return unlike([shape[:axis] for shape in shapes]) or unlike(later)

    def sizes(self, shapes: Sequence[Shape]) -> Array:
        sizes, channels = np.array(shapes, np.int64), self.channels(shapes)
        return sizes if channels is None else np.delete(sizes, channels, axis=1)


class Decoded:
    """What a finished job made.

    `errors` maps (field, row) to that sample's exception, in order. `read_seconds` and
    `decode_seconds` are summed over the workers; `fetch_seconds` is how long the job had nothing
    to run because it waited for remote bytes.
    """

    def __init__(
        self,
        native: _native.Job,
        fields: Sequence[Sequence[Request]],
        destinations: Mapping[int, Array],
        fetch_errors: Mapping[int, BaseException],
        pads: Sequence[float | None],
    ) -> None:
        self._pads = pads
        self._native = native
        self._fields = fields
        self._destinations = destinations
        self.read_seconds, self.decode_seconds, self.fetch_seconds = native.seconds()
        self.errors: dict[tuple[int, int], BaseException] = {}
        for task, field, row, kind, number, message in native.failures():
            name = source_name(fields[field][row].source)
            error = fetch_errors.get(task) or named_error(name, kind, number, message)
            self.errors[field, row] = error

    def request(self, field: int, row: int) -> Request:
        return self._fields[field][row]

    def sample(self, field: int, row: int) -> Any:
        """Return one request's result, or raise its error."""
        if (field, row) in self.errors:
            raise self.errors[field, row]
        return self._fields[field][row]._assemble(self._outputs(field, row), None)

    def batch(self, field: int, sizes: bool = False) -> Any:
        """Return a field's stacked result, without a copy, or raise its first error."""
        for (failed_field, _), error in self.errors.items():
            if failed_field == field:
                raise error
        columns, pad, requests = self._native.columns(field), self._pads[field], self._fields[field]
        arrays, rules = [self._column(column, pad) for column in columns], self._rules(field)

        def shapes(output: int) -> Sequence[Shape]:
            return self._native.row_shapes(columns[output])

        if any(array is None for array in arrays) or (
            pad is not None and any(own.misfits(shapes(at), True) for at, own in enumerate(rules))
        ):
            return stack_samples([(self, field, row) for row in range(len(requests))], pad, sizes)
        return _assemble_batch(requests, arrays, rules, shapes, sizes and pad is not None)

    def sample_rate(self, field: int, row: int) -> int | None:
        rate = self._fields[field][row]._sample_rates(self._outputs(field, row))
        return None if rate is None else int(rate)

    def _rules(self, field: int) -> list[_Rules]:
        return [_Rules(*self._native.padding(column)) for column in self._native.columns(field)]

    def _column(self, column: int, pad: float | None) -> Array | None:
        if column in self._destinations:
            array = self._destinations[column]
            if pad is not None or self._native.is_measured(column):
                return array if self._native.is_stacked(column) else None
            if (misfit := self._native.misfit(column)) is None:
                return array
            field, row, shape, dtype = misfit
            raise ValueError(
                f"{printable_name(self._fields[field][row].source)}: decodes to "
                f"{numpy_dtype(dtype)} {tuple(shape)}, but the batch's rows are {array.dtype} "
                f"{array.shape[1:]}; add a resize or a crop to the transform, or pass an `out` "
                "that fits"
            )
        stacked = self._native.column(column)
        return stacked and typed_array(stacked)

    def _outputs(self, field: int, row: int) -> list[Any]:
        outputs = []
        for column in self._native.columns(field):
            own = self._native.row(column, row)
            array = typed_array(own) if own else self._destinations[column][row]
            if self._native.is_measured(column):
                corner: Any = (*map(slice, self._native.row_shape(column, row)), ...)
                array = array[corner]
            outputs.append(array)
        return outputs


def typed_array(result: tuple[Array, _native.Dtype]) -> Array:
    array, dtype = result
    return array.view(numpy_dtype(dtype)) if dtype == _native.Dtype.BFLOAT16 else array


def stack_samples(
    rows: Sequence[tuple[Decoded, int, int]], pad: float | None = None, sizes: bool = False
) -> Any:
    """Build, by copying, the batch that these good (job, field, row) samples would make."""
    requests = [decoded.request(field, row) for decoded, field, row in rows]
    samples = [decoded._outputs(field, row) for decoded, field, row in rows]
    jobs = dict.fromkeys((decoded, field) for decoded, field, _ in rows)
    rules = [
        _Rules._make(map(_first_set, zip(*each, strict=True)))
        for each in zip(*(decoded._rules(field) for decoded, field in jobs), strict=True)
    ]
    name, advice = _namer(requests), requests[0]._UNEQUAL_ADVICE
    if pad is not None and requests[0]._sample_rates(samples[0]) is None:
        advice = _SAME_MODE
    arrays, shapes = [], []
    for own, given in zip(rules, zip(*samples, strict=True), strict=True):
        parts = of_one_kind(given, name, advice)
        if pair := own.misfits([part.shape for part in parts], pad is not None):
            raise differ(name, parts, pair, advice)
        value = _first_set((own.fill, pad, 0))
        arrays.append(stack_padded(parts, value, name, limited=pad is not None))
        shapes.append([part.shape for part in parts])
    return _assemble_batch(requests, arrays, rules, shapes.__getitem__, sizes and pad is not None)


def _first_set(values: Iterable[Any]) -> Any:
    return next((value for value in values if value is not None), None)


def _namer(requests: Sequence[Request]) -> RowName:
    return lambda row: printable_name(requests[row].source)


def _assemble_batch(
    requests: Sequence[Request],
    arrays: Sequence[Any],
    rules: Sequence[_Rules],
    shapes: Callable[[int], Sequence[Shape]],
    sizes: bool,
) -> Any:
    _check_rates(requests, arrays)
    leader = requests[0]._leader_of(requests)
    lengths = [
        None if axis is None else np.array([shape[axis] for shape in shapes(output)], np.int64)
        for output, (axis, _, _) in enumerate(rules)
    ]
    batch = leader._assemble(arrays, lengths)
    leader._check_fills(shapes, len(arrays))
    if not sizes:
        return batch
    return leader._with_sizes(batch, arrays, lambda output: rules[output].sizes(shapes(output)))


def _check_rates(requests: Sequence[Request], arrays: Sequence[Any]) -> None:
    rates = requests[0]._sample_rates(arrays)
    if rates is not None and (other := int(np.argmax(rates != rates[0]))):
        raise ValueError(
            f"samples of one batch differ in sample rate: {printable_name(requests[0].source)} is "
            f"at {rates[0]} Hz and {printable_name(requests[other].source)} at {rates[other]} Hz; "
            "give them one sample_rate"
        )
