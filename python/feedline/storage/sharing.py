"""Makes and removes local files that other processes may want at the same time."""

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Callable, Iterator
from typing import IO, Any


def hashed_path(folder: str, identity: str) -> str:
    """Stored indexes are found by it, so it never changes."""
    return f"{folder}/{hashlib.blake2b(identity.encode(), digest_size=16).hexdigest()}"


@contextlib.contextmanager
def alone_with(path: str) -> Iterator[None]:
    """Keep other processes from making the same file meanwhile, where a lock can be had."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            lock = os.open(f"{path}.lock", os.O_WRONLY | os.O_CREAT, 0o666)
            stack.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX)
            stack.callback(fcntl.flock, lock, fcntl.LOCK_UN)
            stack.callback(remove, f"{path}.lock")
        yield


def write_atomically(path: str, write: Callable[[IO[bytes]], object]) -> None:
    partial = f"{path}.{os.urandom(6).hex()}.partial"
    try:
        with open(partial, "wb") as file:
            write(file)
        os.replace(partial, path)
    finally:
        remove(partial)


def remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


def unless_forked(tidy: Callable[..., object], *args: Any, **kwargs: Any) -> Callable[[], None]:
    """Return a call that does nothing in a forked child, which leaves its parent's files alone."""
    process = os.getpid()

    def call() -> None:
        if process == os.getpid():
            tidy(*args, **kwargs)

    return call
