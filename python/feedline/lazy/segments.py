"""Shared memory for files' bytes. It is reused, since fresh pages cost more than filling them.

A segment has no name, so it is freed with the last process that holds it. Its reader gets it with a
lock, which the kernel lifts once the reader's mapping is gone, however that comes about.
"""

import contextlib
import fcntl
import mmap
from multiprocessing.reduction import DupFd
from typing import Any

from feedline import _native

_segments: list[int] = []


class SharedBytes:
    """It is unpickled, once, as a memoryview of the parts, joined, and perhaps of more."""

    def __init__(self, parts: list[Any]) -> None:
        with open(f"/proc/self/fd/{_idle_segment()}", "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.writelines(parts)
            self._descriptor = DupFd(file.fileno())

    def __reduce__(self) -> tuple[Any, ...]:
        return _map, (self._descriptor,)


def _idle_segment() -> int:
    for segment in _segments:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(segment, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(segment, fcntl.LOCK_UN)
            return segment
    _segments.append(_native.memory_file())
    return _segments[-1]


def _map(descriptor: Any) -> memoryview:
    with open(descriptor.detach(), "rb", buffering=0) as file:
        return memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
