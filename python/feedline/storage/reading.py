"""Reads paths and URLs alike. Remote bytes go through the disk cache, if there is one."""

import io
import json
import logging
import os
from concurrent.futures import Future
from typing import IO, Any

from feedline.errors import StorageError
from feedline.storage import remote
from feedline.storage.media import is_url, source_name
from feedline.storage.objects import Piece, Version
from feedline.storage.settings import disk_cache
from feedline.storage.stores import endpoint_of

_SEQUENTIAL_BYTES = 8 << 20

_log = logging.getLogger("feedline")
_unversioned_servers: set[str] = set()


def version_of(location: str) -> Version:
    if is_url(location):
        return remote.head(location)
    return _local_version(os.stat(location))


def _local_version(status: os.stat_result) -> Version:
    return Version(status.st_size, str(status.st_mtime_ns))


def is_versioned(url: str, version: Version) -> bool:
    """Say whether the server gives an ETag or a date, and warn once if it does not."""
    if version.tag and not version.tag.startswith("1970-01-01T00:00:00"):
        return True
    if (server := "/".join(source_name(url).split("/")[:3])) not in _unversioned_servers:
        _unversioned_servers.add(server)
        _log.warning("%s sends neither an ETag nor a date, so nothing of its files is kept", server)
    return False


def identity_of(url: str, version: Version) -> bytes | None:
    """Return a name for this very content, if it has one."""
    if not is_versioned(url, version):
        return None
    return json.dumps([endpoint_of(url), url, version]).encode()


def read_whole(url: str) -> Piece:
    """A cached copy is used only once the server has confirmed its version."""
    cache = disk_cache()
    if cache is None:
        return remote.get(url)
    key = json.dumps([endpoint_of(url), url])
    if (entry := cache.get(key)) is not None:
        start = 4 + int.from_bytes(entry[:4], "little")
        version = Version(*json.loads(bytes(entry[4:start])))
        is_sound = len(entry) - start == version.size and is_versioned(url, version)
        if is_sound and remote.head(url).matches(version):
            return Piece(0, entry[start:], version)
    piece = remote.get(url)
    if is_versioned(url, piece.version):
        label = json.dumps(piece.version).encode()
        cache.put(key, len(label).to_bytes(4, "little") + label + piece.data)
    return piece


def read_range(location: str, version: Version, start: int, end: int) -> memoryview:
    """Return bytes [start, end) of this very version, cut at its end."""
    end = min(end, version.size)
    if start >= end:
        return memoryview(b"")
    if not is_url(location):
        with open(location, "rb") as file:
            file.seek(start)
            data = file.read(end - start)
            check_unchanged(location, version, _local_version(os.fstat(file.fileno())))
        return memoryview(data)
    if (cache := disk_cache()) is not None and not is_versioned(location, version):
        cache = None
    key = json.dumps([endpoint_of(location), location, version, start, end])
    # Earlier releases kept a reply that was too short.
    if cache is not None and (entry := cache.get(key)) is not None and len(entry) == end - start:
        return entry
    piece = remote.get(location, (start, end), version)
    check_unchanged(location, version, piece.version)
    wanted = piece.data[start - piece.offset : end - piece.offset]
    if len(wanted) < len(piece.data):
        wanted = memoryview(bytes(wanted))  # or it would keep the whole object alive
    if cache is not None:
        cache.put(key, wanted)
    return wanted


def check_unchanged(location: str, expected: Version, found: Version) -> None:
    if not found.matches(expected):
        raise StorageError(f"{source_name(location)} changed while it was being read")


def open_file(location: str, version: Version | None = None) -> IO[bytes]:
    """Open for reading that mostly goes forward."""
    if not is_url(location):
        return open(location, "rb")
    return io.BufferedReader(_RemoteFile(location, version or remote.head(location)))


class Seekable(io.RawIOBase):
    """A file object that keeps its own position. A subclass does the reading."""

    def __init__(self, position: int, end: int) -> None:
        self._position, self._end = position, end

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._end)[whence]
        return self._position


class _RemoteFile(Seekable):
    """Holds one block, and fetches the next meanwhile."""

    def __init__(self, url: str, version: Version) -> None:
        super().__init__(0, version.size)
        self.name = source_name(url)
        self._url, self._version = url, version
        self._current = -1, memoryview(b"")
        self._next: tuple[int, Future[memoryview]] | None = None

    def readinto(self, into: Any) -> int:
        number, inside = divmod(self._position, _SEQUENTIAL_BYTES)
        if self._current[0] != number:
            ahead, self._next = (
                self._next,
                (number + 1, remote.readers.submit(self._read, number + 1)),
            )
            # Work that has not started is done here, so that a busy pool cannot wait on itself.
            is_under_way = ahead is not None and not ahead[1].cancel() and ahead[0] == number
            self._current = (
                number,
                ahead[1].result() if ahead and is_under_way else self._read(number),
            )
        data = self._current[1][inside : inside + len(into)]
        into[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _read(self, number: int) -> memoryview:
        start = number * _SEQUENTIAL_BYTES
        return read_range(self._url, self._version, start, start + _SEQUENTIAL_BYTES)
