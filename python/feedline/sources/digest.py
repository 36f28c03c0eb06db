"""Short digests, by which a saved state or a cache is told from one for other data."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from feedline.arrays.structure import fields_of, is_dataclass
from feedline.arrays.tensors import is_tensor, numpy_view
from feedline.decoding.annotated import Annotated
from feedline.decoding.audio import Audio
from feedline.decoding.image import Image
from feedline.decoding.video import Video
from feedline.jobs.request import Request
from feedline.storage.media import source_name
from feedline.transforms.base import Transform

_PROBES = 256
_DEEPEST = 4


def digest_of(parts: Iterable[Any]) -> str:
    digest = hashlib.blake2b(digest_size=12)
    for part in parts:
        digest.update(
            part
            if isinstance(part, (bytes, bytearray))
            else str(part).encode(errors="surrogateescape")
        )
        digest.update(b"\0")
    return digest.hexdigest()


def sequence_digest(samples: Any) -> str:
    """It is probed at evenly spaced places, and paths count by their last two parts, so that the
    digest is quick and survives a move of the data.
    """
    return digest_of(_outline(samples[at], 0) for at in evenly_spaced(len(samples), _PROBES + 1))


def sample_digest(value: Any, depth: int = 0) -> str:
    """Digest all of a sample that is the same in every run, with whole paths and all options."""
    parts: Iterable[Any] = ()
    if isinstance(value, Request):
        parts = type(value).__name__, value.source, value.seed, _get_digest_options(value)
    elif isinstance(value, Mapping) or is_dataclass(value):
        parts = (fields_of(value) if is_dataclass(value) else value).items()
    elif isinstance(value, (tuple, list)):
        parts = value
    elif isinstance(value, (str, os.PathLike)):
        # Two runs can mean other files by one relative path.
        path = source_name(os.fsdecode(value))
        return digest_of([os.path.realpath(path) if os.path.exists(path) else path])
    elif isinstance(value, (bytes, bytearray, memoryview)):
        return digest_of([bytes(value)])
    elif isinstance(value, (bool, int, float, Transform)):
        return digest_of([repr(value)])
    elif is_tensor(value) or hasattr(value, "__array_interface__"):
        array = numpy_view(value.cpu()) if is_tensor(value) else np.asarray(value)
        return digest_of([array.shape if array.dtype.hasobject else array.tobytes()])
    return digest_of(sample_digest(part, depth + 1) for part in parts if depth < 2 * _DEEPEST)


def _get_digest_options(request: Request) -> tuple[Any, ...]:
    """Return the request's options in the layout that names the directory of a keyed cache.

    The layout is a stored format. Append a new option to `optional`, as None at its default value:
    trailing Nones are omitted, so existing directories keep their names.
    """
    required: tuple[Any, ...] = request._options
    optional: list[Any] = []
    if isinstance(request, Image):
        required = request.transform, request.mode, request.exif_orientation, request.pixel_shape
        optional = [request.pixel_dtype]
    elif isinstance(request, Audio):
        required = request.sample_rate, request.channels, request.stream, request.start
        required += request.duration, request._has_batch_lengths()
        optional = [request.lengths or None]
    elif isinstance(request, Video):
        required = request.transform, request.indices, request.frames, request.stride, request.fps
        required += request.spread, request.start, request.end, request.short, request.clips
        required += request.stream, request.timestamps, request.sound
        optional = [request.times, request.tolerance, request.window, request.unchanged or None]
        optional += request.proxy, bool(request.sound) or None, request.is_list or None
    elif isinstance(request, Annotated):
        mask_source, mask_shape, mask_dtype, mask_order = request.mask or (None,) * 4
        base_options = _get_digest_options(request._subject())
        required = base_options, request.boxes, request.keypoints, mask_source, mask_shape
        optional = [mask_dtype, request.mask_fill, request.stack, request.labels]
        optional += request.box_keypoints, request.paired, request.is_clip or None, mask_order
    while optional and optional[-1] is None:
        optional.pop()
    return *required, *optional


def evenly_spaced(size: int, count: int) -> list[int]:
    return sorted({at * (size - 1) // (count - 1) for at in range(count)}) if size else []


def _outline(value: Any, depth: int) -> Any:
    if isinstance(value, Request):
        value = source_name(value.source)
    if isinstance(value, (str, os.PathLike)):
        return source_name(os.fsdecode(value)).split("/")[-2:]
    if is_tensor(value) and value.device.type == "cpu":
        value = numpy_view(value)
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype != object:
        return value.shape, value.flat[:16].tolist()
    if isinstance(value, (bool, int, float, type(None))):
        return value
    if isinstance(value, bytes):
        return len(value), bytes(value[:16])
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, (tuple, list)) and depth < _DEEPEST:
        return [_outline(each, depth + 1) for each in value[:16]]
    return "?"
