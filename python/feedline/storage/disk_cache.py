"""A folder of entries that processes share. csrc/core/disk_cache.h has the format."""

import contextlib
import logging
import os
from typing import Any

from feedline import _native

_log = logging.getLogger("feedline")


class DiskCache:
    """`native` is the same cache, for the decode threads."""

    def __init__(
        self, directory: str | os.PathLike[str], size: int, *, evicts: bool = True
    ) -> None:
        self.directory = os.path.abspath(os.path.expanduser(directory))
        self.native = _native.disk_cache(self.directory, min(size, 1 << 62), evicts)
        self._has_warned = False

    def get(self, key: str) -> memoryview | None:
        entry = self.native.get(key)
        return None if entry is None else memoryview(entry).toreadonly()

    def put(self, key: str, data: Any) -> None:
        self.native.put(key, data)
        self.warn_if_unwritable()

    def warn_if_unwritable(self) -> None:
        if not self._has_warned and (number := self.native.write_error()):
            self._has_warned = True
            _log.warning(
                "cannot write to the cache in %s, and going on without: %s",
                self.directory,
                os.strerror(number),
            )

    def listed(self, group: str) -> list[str]:
        """Return the keys of the form "@group/name", which alone are stored under their names."""
        with contextlib.suppress(OSError):
            names = os.listdir(f"{self.directory}/v1/@{group}")
            return [f"@{group}/{name}" for name in names if not name.endswith(".partial")]
        return []
