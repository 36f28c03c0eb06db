"""Sources that a decode on the caller's thread reads by range, through Python."""

import functools
import io
import mmap
import os
import threading
from typing import Any

from feedline.errors import StorageError
from feedline.storage import reading, remote
from feedline.storage.media import (
    Media,
    Ranged,
    is_seekable,
    normalize_source,
    printable_name,
    source_name,
)

_FILE_BLOCK = 64 << 10
_REMOTE_BLOCK = 1 << 20
# A file up to this size takes less time to read whole.
_SMALL = 256 << 10
_LARGE = 16 << 20


class _FileRanges:
    """A seekable file object from its present position on."""

    def __init__(self, file: Any) -> None:
        self._file, self._start = file, file.tell()
        file.seek(0, os.SEEK_END)
        self.size = max(file.tell() - self._start, 0)
        file.seek(self._start)
        # A forked process shares a descriptor's position, so a plain file is read without it.
        self._is_plain = _is_plain_file(file)
        self._process, self._lock = os.getpid(), threading.Lock()
        self._first_version = self._version()

    def _version(self) -> tuple[int, int] | None:
        if not self._is_plain:
            return None
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns

    def check_unchanged(self) -> None:
        if getattr(self._file, "closed", False):
            name = printable_name(self._file)
            raise ValueError(f"{name} was closed: keep it open, or give a path or bytes")
        if self._version() != self._first_version:
            raise StorageError(f"{source_name(self._file)} changed while it was being read")

    def read(self, begin: int, end: int) -> bytes:
        data = b""
        while (at := begin + len(data)) < end:
            if not (more := self._read_some(self._start + at, end - at)):
                name = source_name(self._file)
                raise StorageError(f"{name} was cut short while it was being read")
            data += more
        return data

    def _read_some(self, offset: int, count: int) -> bytes:
        if self._is_plain:
            return os.pread(self._file.fileno(), count, offset)
        if self._process != os.getpid():
            raise StorageError(
                f"{source_name(self._file)} was opened before a fork, and would share its "
                "position: open it in this process, or give a path, a URL or bytes"
            )
        with self._lock:
            if self._file.tell() != offset:
                self._file.seek(offset)
            return self._file.read(count)

    def rewind(self) -> None:
        if not (
            self._is_plain or self._process != os.getpid() or getattr(self._file, "closed", False)
        ):
            with self._lock:
                self._file.seek(self._start)


def ranged_file(file: Any) -> Ranged:
    ranges = _FileRanges(file)
    return Ranged(
        source_name(file),
        ranges.size,
        ranges.read,
        _FILE_BLOCK,
        rewind=ranges.rewind,
        check_unchanged=ranges.check_unchanged,
    )


def ranged_url(url: str) -> Ranged:
    version = remote.head(url)
    read = functools.partial(reading.read_range, url, version)
    identity = reading.identity_of(url, version)
    return Ranged(source_name(url), version.size, read, _REMOTE_BLOCK, identity=identity)


def by_range(source: Media) -> Media:
    """Like `normalize_source`, but it leaves a large seekable file object unread."""
    is_in_memory = type(source) is io.BytesIO or isinstance(source, mmap.mmap)
    if is_in_memory or hasattr(source, "encoding") or not is_seekable(source):
        return normalize_source(source)
    ranged = ranged_file(source)
    return ranged if ranged.size > _SMALL else normalize_source(source)


def _is_plain_file(file: Any) -> bool:
    return type(file.raw if type(file) is io.BufferedReader else file) is io.FileIO


def is_large_plain_file(source: Any) -> bool:
    """Whether it is an open file whose header is worth a look before all of it is read."""
    return _is_plain_file(source) and os.fstat(source.fileno()).st_size > _LARGE


def rewind(source: Media) -> None:
    """Put a file object back where it was, so that it can be used again."""
    if isinstance(source, Ranged):
        source.rewind()
