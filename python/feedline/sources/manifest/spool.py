"""Bytes that are kept in memory while they are few, and in a temporary file beyond that."""

import contextlib
from typing import Any

from feedline.storage.nameless import NamelessFile

_MEMORY_BYTES = 64 << 20


class Spool:
    def __init__(self) -> None:
        self._file: NamelessFile | None = None
        self._kept, self._is_writable = 0, True

    def keep(self, data: bytes) -> bytes | Spooled:
        """Return what gives the same slices as `data`."""
        self._kept += len(data)
        if self._kept > _MEMORY_BYTES and self._is_writable:
            with contextlib.suppress(OSError):
                self._file = file = self._file or NamelessFile()
                file.append([data])
                return Spooled(file, file.size - len(data), len(data))
            self._is_writable = False  # memory will do where the disk is full or read-only
        return data


class Spooled:
    __slots__ = ("_file", "_offset", "_size")

    def __init__(self, file: NamelessFile, offset: int, size: int) -> None:
        self._file, self._offset, self._size = file, offset, size

    def __getitem__(self, span: slice) -> bytes:
        start, stop, _ = span.indices(self._size)
        return self._file.read(self._offset + start, self._offset + stop)

    def __reduce__(self) -> tuple[Any, ...]:
        return bytes, (self[:],)
