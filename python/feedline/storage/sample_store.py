"""Where `Pipeline.cache` keeps samples.

Nothing is evicted: every epoch reads every sample, so evicting the least recent would never hit.
"""

import contextlib
import copy
import itertools
import json
import logging
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline import _native
from feedline.arrays.dtypes import is_bfloat16, numpy_dtype
from feedline.arrays.padding import AudioLength, FilledParts, audio_length
from feedline.arrays.structure import map_leaves, size_of
from feedline.arrays.tensors import is_tensor, numpy_view, tensor_view
from feedline.storage.disk_cache import DiskCache
from feedline.storage.sharing import unless_forked

_BYTES_PER_SAMPLE = 256
_ALIGNMENT = 16
_CHECKED_SAMPLES = 6
_SEARCHED_SAMPLES = 4096

MISSING = object()
_log = logging.getLogger("feedline")


def _read_only(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    view = array.view()
    view.flags.writeable = False
    return view


def _lend(leaf: Any, _: int) -> Any:
    """Share what cannot be changed, and copy the rest."""
    if isinstance(leaf, np.ndarray):
        return _read_only(leaf)
    return leaf if isinstance(leaf, (bytes, memoryview)) else copy.deepcopy(leaf)


def _own(leaf: Any, _: int) -> Any:
    """A copy takes exactly its size, and is safe from whoever made the original."""
    if isinstance(leaf, memoryview):
        return memoryview(leaf.tobytes())
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


class MemoryStore:
    def __init__(self, size: int) -> None:
        self._room = size
        self._samples: dict[int, Any] = {}

    def get(self, index: int) -> Any:
        return map_leaves(self._samples[index], _lend) if index in self._samples else MISSING

    def put(self, index: int, value: Any) -> Any:
        size = size_of(value) + _BYTES_PER_SAMPLE
        if size <= self._room and index not in self._samples:
            self._room -= size
            value = self._samples[index] = map_leaves(value, _own)
        return map_leaves(value, _lend)


class DiskStore:
    """A sample is a line of JSON that outlines it, then its arrays. Pickles could run code."""

    def __init__(self, size: int, folder: str) -> None:
        self._files = DiskCache(folder, size, evicts=False)

    @classmethod
    def private(cls, size: int, directory: str | os.PathLike[str]) -> DiskStore:
        os.makedirs(directory, exist_ok=True)
        store = cls(size, folder := tempfile.mkdtemp(prefix="samples-private-", dir=directory))
        weakref.finalize(store, unless_forked(shutil.rmtree, folder, ignore_errors=True))
        return store

    @classmethod
    def shared(
        cls,
        size: int,
        directory: str | os.PathLike[str],
        name: str,
        vague_name: str,
        count: int,
        make: Callable[[int], Any],
    ) -> DiskStore:
        """Open the folder `name`, or the older `vague_name` if it holds what `make` gives.

        Other data can have the same vague name. A link records that the check was passed.
        """
        os.makedirs(directory, exist_ok=True)
        folder, older = (os.path.join(directory, f"samples-{each}") for each in (name, vague_name))
        if os.path.exists(folder) or not os.path.isdir(older):
            return cls(size, folder)
        store, is_unchecked = cls(size, older), False
        indices = (_native.permute(0, count, at) for at in range(min(count, _SEARCHED_SAMPLES)))
        held = ((index, data) for index in indices if (data := store._files.get(str(index))))
        matches = 0
        for index, data in itertools.islice(held, _CHECKED_SAMPLES):
            if (fresh := make(index)) is MISSING:
                is_unchecked = True
            elif data != _serialize(fresh):
                return cls(size, folder)
            else:
                matches += 1
        if matches:
            with contextlib.suppress(OSError):
                os.symlink(os.path.basename(older), folder)
        elif is_unchecked:
            _log.warning("using %s unchecked: none of its samples could be made again", older)
        return store if matches or is_unchecked else cls(size, folder)

    def get(self, index: int) -> Any:
        data = self._files.get(str(index))
        return MISSING if data is None else _deserialize(data)

    def put(self, index: int, value: Any) -> Any:
        self._files.put(str(index), data := _serialize(value))
        return _deserialize(memoryview(data))


def _serialize(value: Any) -> bytes:
    body = bytearray()
    outline = json.dumps(_pack(value, body)).encode()
    outline += b" " * (-(8 + len(outline)) % _ALIGNMENT)
    return (8 + len(outline)).to_bytes(8, "little") + outline + body


def _deserialize(data: memoryview) -> Any:
    start = int.from_bytes(data[:8], "little")
    return _unpack(json.loads(bytes(data[8:start])), data[start:])


def _pack(value: Any, body: bytearray) -> Any:
    def append(data: Any) -> list[int]:
        body.extend(bytes(-len(body) % _ALIGNMENT))
        start = len(body)
        body.extend(data)
        return [start, len(body)]

    array = numpy_view(value) if is_tensor(value) else value
    if (
        isinstance(array, (np.ndarray, np.generic))
        and not array.dtype.hasobject
        and not array.dtype.names
    ):
        kind = (
            "tensor" if is_tensor(value) else "array" if isinstance(value, np.ndarray) else "scalar"
        )
        dtype = "bfloat16" if is_bfloat16(array.dtype) else array.dtype.str
        return {kind: [dtype, array.shape, append(array.tobytes())]}
    if type(value) is AudioLength:
        return {"audio_length": [int(value), value.sample_rate]}
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, (bytes, bytearray, memoryview)):
        return {"bytes": append(value)}
    if type(value) in (list, tuple):
        return {type(value).__name__: [_pack(each, body) for each in value]}
    if type(value) is FilledParts:
        return {"filled_parts": [_pack(dict(value), body), value.fills]}
    if type(value) is dict:
        return {"dict": [[_pack(key, body), _pack(each, body)] for key, each in value.items()]}
    raise TypeError(
        "a cache on disk holds arrays, tensors, numbers, text and bytes, in plain tuples, lists "
        f"and dicts; it cannot hold a {type(value).__name__}"
    )


def _unpack(outline: Any, body: memoryview) -> Any:
    if not isinstance(outline, dict):
        return outline
    ((kind, content),) = outline.items()
    if kind == "bytes":
        return bytes(body[slice(*content)])
    if kind == "dict":
        return {_unpack(key, body): _unpack(each, body) for key, each in content}
    if kind == "filled_parts":
        return FilledParts(_unpack(content[0], body), content[1])
    if kind == "audio_length":
        return audio_length(*content)
    if kind in ("list", "tuple"):
        parts = [_unpack(each, body) for each in content]
        return parts if kind == "list" else tuple(parts)
    name, shape, span = content
    dtype = numpy_dtype(_native.Dtype.BFLOAT16) if name == "bfloat16" else np.dtype(name)
    array = np.frombuffer(body[slice(*span)], dtype).reshape(shape)
    return tensor_view(array) if kind == "tensor" else array if kind == "array" else array[()]
