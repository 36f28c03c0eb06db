"""What was read lately of Parquet files, within one size for the whole process."""

import collections
import os
import threading
from collections.abc import Callable, Hashable
from typing import Any

MOST_BYTES = 96 << 20


class _Recent:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._entries: collections.OrderedDict[Any, tuple[Any, int]] = collections.OrderedDict()
        self._makers: dict[Any, threading.Lock] = {}
        self._bytes, self._lock = 0, threading.Lock()

    def get[Value](self, key: Hashable, make: Callable[[], tuple[Value, int]]) -> Value:
        """`make` gives a value and its size. Threads that want the same one make it once."""
        if (entry := self._find(key)) is not None:
            return entry[0]
        with self._makers.setdefault(key, threading.Lock()):
            try:
                if (entry := self._find(key)) is None:
                    self.put(key, *(entry := make()))
            finally:
                self._makers.pop(key, None)
        return entry[0]

    def put(self, key: Hashable, value: Any, size: int) -> None:
        with self._lock:
            self._bytes += size - self._entries.pop(key, (None, 0))[1]
            self._entries[key] = value, size
            while self._bytes > MOST_BYTES and len(self._entries) > 1:
                self._bytes -= self._entries.popitem(last=False)[1][1]

    def _find(self, key: Hashable) -> tuple[Any, int] | None:
        with self._lock:
            if (entry := self._entries.get(key)) is not None:
                self._entries.move_to_end(key)
        return entry


recent = _Recent()
os.register_at_fork(after_in_child=recent.reset)
