"""Keeps objects that a server sends only whole, so that their ranges cost one download.

They lie in files without a name, which no exit can leave behind. Many share one file, to spare
descriptors, and the oldest file goes when the disk fills.
"""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterable
from typing import NamedTuple

from feedline.storage.nameless import NamelessFile
from feedline.storage.objects import Piece, Span, Version
from feedline.storage.retrying import Fault

_SHARE_OF_FREE_SPACE = 1 / 4
_FILES = 16


class Spooled(NamedTuple):
    file: NamelessFile
    offset: int
    version: Version

    def piece(self, span: Span) -> Piece:
        start, end = (self.offset + min(at, self.version.size) for at in span)
        return Piece(start - self.offset, memoryview(self.file.read(start, end)), self.version)


_lock = threading.Lock()
_files: list[NamelessFile] = []
_objects: dict[str, Spooled] = {}


def _leave_the_parents_files() -> None:
    """A forked child may read them, but not append to them."""
    global _lock
    _lock = threading.Lock()
    _files.clear()


os.register_at_fork(after_in_child=_leave_the_parents_files)


def find(url: str) -> Spooled | None:
    return _objects.get(url)


def forget(url: str) -> None:
    _objects.pop(url, None)


def keep(url: str, tag: str, chunks: Iterable[bytes]) -> Spooled:
    try:
        own = NamelessFile()
        own.append(chunks)
        free = shutil.disk_usage(tempfile.gettempdir()).free
        with _lock:
            _objects[url] = spooled = _place(own, tag, int(free * _SHARE_OF_FREE_SPACE))
        return spooled
    except OSError as error:
        raise Fault(
            "the server sends it only whole, and it cannot be kept in a temporary file "
            f"(set TMPDIR): {error.strerror}"
        ) from None


def _place(own: NamelessFile, tag: str, budget: int) -> Spooled:
    while _files and (sum(file.size for file in _files) > budget or len(_files) > 4 * _FILES):
        oldest = _files.pop(0)
        for url, spooled in list(_objects.items()):
            if spooled.file is oldest:
                forget(url)
    if _files and (offset := _files[-1].size) + own.size <= budget // _FILES:
        starts = range(0, own.size, 1 << 20)
        _files[-1].append(own.read(start, start + (1 << 20)) for start in starts)
    else:
        _files.append(own)
        offset = 0
    return Spooled(_files[-1], offset, Version(own.size, tag))
