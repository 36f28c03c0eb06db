"""What a decode call may read from: a path, a URL, bytes, a binary file or a media cell."""

import functools
import os
import re
from collections.abc import Buffer, Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from feedline.printable import printable

type Media = Any

_URL = re.compile(r"(s3|gs|az|hf|https?)://", re.IGNORECASE)
_KEPT_BYTES = 16 << 20


class NamedBytes(bytes):
    """Bytes that remember where they came from. Errors quote any bytes-like object's `name`."""

    name: str


class Ranged:
    """`size` bytes that `read(begin, end)` gives, on the caller's thread.

    Recent blocks are kept, since a scan looks at its bytes twice and going back may be slow.
    """

    def __init__(
        self,
        name: str,
        size: int,
        read: Callable[[int, int], Any],
        block: int,
        *,
        identity: bytes | None = None,
        rewind: Callable[[], object] = lambda: None,
        check_unchanged: Callable[[], object] = lambda: None,
    ) -> None:
        self.name, self.size = name, size
        self.rewind, self.check_unchanged = rewind, check_unchanged
        self._identity, self._block = identity, block
        self._read_block = functools.lru_cache(_KEPT_BYTES // block)(
            lambda begin: read(begin, min(begin + block, size))
        )

    def read(self, offset: int, count: int) -> bytes:
        begins = range(offset - offset % self._block, min(offset + count, self.size), self._block)
        return b"".join(
            memoryview(self._read_block(begin))[max(offset - begin, 0) : offset + count - begin]
            for begin in begins
        )

    def native(self) -> tuple[Any, ...]:
        return self.size, self.read, self._identity


class FrameFiles(tuple[Media, ...]):
    """The images of a clip."""

    __slots__ = ()

    @classmethod
    def of(cls, sources: Iterable[Media]) -> FrameFiles:
        files = cls(
            each if type(each) is str else picklable_source(normalize_source(each))
            for each in sources
        )
        if not files:
            raise ValueError("a list of frames needs at least one")
        return files

    @property
    def name(self) -> str:
        return f"{source_name(self[0])} (the first of {len(self)} frames)"


def named_bytes(data: Any, name: str) -> NamedBytes:
    named = NamedBytes(data)
    named.name = name
    return named


def is_url(source: object) -> bool:
    return isinstance(source, str) and "://" in source and _URL.match(source) is not None


def is_seekable(source: Any) -> bool:
    try:
        return hasattr(source, "read") and source.seekable() and source.tell() >= 0
    except AttributeError, OSError:  # as from a member of a streamed tar
        return False


def is_frame_list(source: Any) -> bool:
    is_array_of_paths = isinstance(source, np.ndarray) and source.dtype.kind in "UO"
    return isinstance(source, (list, tuple)) or is_array_of_paths


def redact(url: str) -> str:
    """Drop the parts of a URL that can hold a secret: the user information and the query."""
    if url[:4].lower() != "http":
        return url
    return re.sub(r"(?<=://)[^/]*@", "", re.split(r"[?#]", url, maxsplit=1)[0], count=1)


def source_name(source: Media) -> str:
    """Say which source this is, by its real name."""
    if isinstance(source, str):
        return redact(source) if is_url(source) else source
    name = getattr(source, "name", None)
    if isinstance(name, str):
        return name
    if isinstance(source, Buffer):
        return f"<{memoryview(source).nbytes} bytes>"
    return f"<{type(source).__name__}>"


def printable_name(source: Media) -> str:
    """Name a source in a warning, or in one of Python's own errors. Ours escape by themselves."""
    return printable(source_name(source))


def normalize_source(source: Media) -> Media:
    """Return a string or a contiguous bytes-like object.

    A file object is read at once, from its current position to its end, and put back there.
    """
    if isinstance(source, (bytes, Ranged, FrameFiles)):
        return source
    if isinstance(source, (str, os.PathLike)):
        return str(os.fsdecode(source))
    if isinstance(source, Mapping) and ("bytes" in source or "path" in source):
        return normalize_source(_cell_content(source))
    if isinstance(source, Buffer):
        with memoryview(source) as view:
            return source if view.c_contiguous else view.tobytes()
    if not hasattr(source, "read"):
        raise TypeError(
            "a source is a path, a URL, a bytes-like object or a binary file object, "
            f"not {type(source).__name__}"
        )
    position = source.tell() if is_seekable(source) else None
    if hasattr(source, "encoding") or isinstance(data := source.read(), str):
        raise TypeError(f"{printable_name(source)} is open in text mode; open it with 'rb'")
    if position is not None:
        source.seek(position)
    if position and not data:
        return named_bytes(data, f"{source_name(source)} from its present position, {position}")
    name = getattr(source, "name", None)
    return named_bytes(data, name) if isinstance(name, str) else bytes(data)


def _cell_content(cell: Mapping[str, Any]) -> Media:
    """A Hugging Face media cell has the file's bytes, or else its path."""
    content = cell.get("path") if cell.get("bytes") is None else cell["bytes"]
    if content is None:
        raise ValueError("the media cell has neither bytes nor a path")
    return content


def is_remote(source: Media) -> bool:
    return any(map(is_url, source)) if type(source) is FrameFiles else is_url(source)


def native_source(source: Media, attached: Sequence[Media] = ()) -> Any:
    """Return what `_native` takes for a normalised source that is not remote, and those with it."""
    if attached:
        return [native_source(source), *attached]
    if type(source) is FrameFiles:
        return list(source)
    return source.native() if type(source) is Ranged else source


def picklable_source(source: Media) -> Media:
    if isinstance(source, (str, bytes, FrameFiles)):
        return source
    name = getattr(source, "name", None)
    if isinstance(source, Ranged):
        data = source.read(0, source.size)
        source.rewind()
    else:
        data = memoryview(source).tobytes()
    return named_bytes(data, name) if isinstance(name, str) else data
