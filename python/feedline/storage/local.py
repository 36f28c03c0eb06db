"""Local files that are read in small parts, and may be more than a process can keep open."""

import collections
import contextlib
import os
import resource
import weakref
from typing import Any

from feedline import _native
from feedline.errors import StorageError

_MOST_OPEN = 4096
_opened: collections.deque[weakref.ref[LocalFile]] = collections.deque()


class LocalFile:
    """A file as it is now, or with this `size` and `modified` time. A change makes reads raise.

    It is not mapped, since a map of a file that is cut short kills the process.
    """

    _open: _native.OpenFile | None = None

    def __init__(self, path: str, size: int | None = None, modified: int = 0) -> None:
        if size is None:
            status = os.stat(path)
            size, modified = status.st_size, status.st_mtime_ns
        self.path, self.size, self._modified = path, size, modified

    def read(self, start: int, end: int) -> bytes:
        """Return bytes [start, end), cut at the file's end."""
        count = (end if end < self.size else self.size) - start
        data = (self._open or self._reopen()).read(start, count if count > 0 else 0)
        if data is None:
            raise StorageError(f"{self.path} changed while it was being read")
        return data

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": None}

    def _new_handle(self) -> _native.OpenFile:
        return _native.OpenFile(self.path, self.size, self._modified)

    def _reopen(self) -> _native.OpenFile:
        # No lock, which a fork could inherit while it is held. A read under way keeps its handle.
        most = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4, _MOST_OPEN)
        with contextlib.suppress(IndexError):
            while len(_opened) >= most:
                if (oldest := _opened.popleft()()) is not None:
                    oldest._open = None
        self._open = handle = self._new_handle()
        _opened.append(weakref.ref(self))
        return handle
