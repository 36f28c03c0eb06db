"""Temporary local copies of what cannot be read at random where it lies.

The ranks of a machine share them, in one folder that the last to exit removes. Any copy may be
removed at any time, and is then made again.
"""

import atexit
import contextlib
import errno
import fcntl
import functools
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from typing import IO

from feedline import _native
from feedline.errors import StorageError
from feedline.storage.compression import is_compressed, open_unpacked
from feedline.storage.local import LocalFile
from feedline.storage.media import is_url
from feedline.storage.objects import Version
from feedline.storage.reading import identity_of, version_of
from feedline.storage.sharing import (
    alone_with,
    hashed_path,
    remove,
    unless_forked,
    write_atomically,
)

_held: dict[str, int] = {}  # each folder's descriptor, which has a shared lock


def hold_folder() -> str:
    """Return the folder. Call this before forking workers, which exit without tidying up."""
    folder = f"{tempfile.gettempdir()}/feedline-copies-{os.getuid()}"
    while not _is_at(_held.get(folder), folder):
        os.makedirs(folder, 0o700, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):  # another process has just removed it
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            if os.fstat(descriptor).st_uid != os.getuid():
                raise StorageError(f"{folder} belongs to another user; set TMPDIR")
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            atexit.register(unless_forked(_let_go, folder, descriptor))
            _held[folder] = descriptor
    return folder


def _is_at(descriptor: int | None, path: str) -> bool:
    try:
        return descriptor is not None and os.path.samestat(os.fstat(descriptor), os.stat(path))
    except FileNotFoundError:
        return False


def _let_go(folder: str, descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    with contextlib.suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if _is_at(descriptor, folder):
            shutil.rmtree(folder, ignore_errors=True)
        fcntl.flock(descriptor, fcntl.LOCK_UN)


def _path_of(identity: str) -> str:
    return hashed_path(hold_folder(), identity)


def shared_copy(identity: str, write: Callable[[IO[bytes]], None]) -> str:
    """Return the path of a file that `write` has filled, in this process or another."""
    if os.path.exists(path := _path_of(identity)):
        return path
    with alone_with(path):
        if not os.path.exists(path):
            try:
                write_atomically(path, write)
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                    raise
                raise StorageError(
                    f"{tempfile.gettempdir()} has no room for an unpacked copy: {error.strerror}. "
                    "Set TMPDIR to a larger disk"
                ) from None
    return path


class Copy(LocalFile):
    """A `shared_copy` that is made again if it has gone. Its maker removes it when done with it."""

    def __init__(self, identity: str, write: Callable[[IO[bytes]], None]) -> None:
        self._identity, self._fill = identity, write
        self._reopen()

    def _new_handle(self) -> _native.OpenFile:
        while True:
            self.path = shared_copy(self._identity, self._write)
            with contextlib.suppress(FileNotFoundError):
                self.size = os.stat(self.path).st_size
                return _native.OpenFile(self.path, -1, 0)

    def _write(self, file: IO[bytes]) -> None:
        self._fill(file)
        weakref.finalize(self, unless_forked(remove, _path_of(self._identity))).atexit = False


class PlainCopy(Copy):
    """The plain bytes of a remote or compressed file."""

    def __init__(self, location: str, version: Version) -> None:
        self._original = None if is_url(location) else local_file(location, version)
        identity = content_name(location, version) or os.urandom(16).hex()
        super().__init__(identity, functools.partial(_unpack, location, version))

    def read(self, start: int, end: int) -> bytes:
        if self._original is not None:
            self._original.read(0, 0)  # raises if it has changed
        return super().read(start, end)


def _unpack(location: str, version: Version, into: IO[bytes]) -> None:
    with open_unpacked(location, version) as plain:
        shutil.copyfileobj(plain, into, 1 << 20)


def content_name(location: str, version: Version) -> str | None:
    """Return a name that no other content has, unless the server gives nothing to tell it by."""
    if not is_url(location):
        return json.dumps([location, version])
    identity = identity_of(location, version)
    return None if identity is None else identity.decode()


def local_file(path: str, version: Version) -> LocalFile:
    return LocalFile(path, version.size, int(version.tag))


def plain_file(location: str) -> LocalFile:
    """Return the file itself if it is local and plain, and otherwise a copy."""
    version = version_of(location)
    if is_url(location) or is_compressed(location, version):
        return PlainCopy(location, version)
    return local_file(location, version)
