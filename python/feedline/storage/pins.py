"""The commit that each revision on the Hub stands for, the same in a process and its workers.

Any of them may be the first to ask, so the record is a file in memory that all can open. Its path
travels in multiprocessing's settings, which every start method passes on and no other program sees.
"""

import contextlib
import fcntl
import json
import os
from collections.abc import Callable, Iterator
from typing import IO

from feedline import _native
from feedline.inheritance import get_inherited_config

_SETTING = "feedline.pins"


def _new_record() -> tuple[str, int]:
    descriptor = _native.memory_file()
    return f"/proc/{os.getpid()}/fd/{descriptor}", os.fstat(descriptor).st_ino


with contextlib.suppress(OSError):
    if _SETTING not in get_inherited_config():
        get_inherited_config()[_SETTING] = _new_record()


@contextlib.contextmanager
def _record() -> Iterator[IO[str] | None]:
    """Give None if its process is gone."""
    path, inode = get_inherited_config().get(_SETTING, ("", 0))
    with contextlib.ExitStack() as stack:
        file = None
        with contextlib.suppress(OSError):
            if os.stat(path).st_ino == inode:
                file = stack.enter_context(open(path, "r+"))
                fcntl.flock(file, fcntl.LOCK_EX)
                stack.callback(fcntl.flock, file, fcntl.LOCK_UN)  # a fork would keep the lock
        yield file


def _first(revision: str, commit: str | None) -> str | None:
    """Return the commit on record, which is this one if there was none."""
    with _record() as file:
        if file is None:
            return commit
        known = dict(map(json.loads, file.read().splitlines()))
        if revision not in known and commit is not None:
            with contextlib.suppress(OSError):
                os.write(file.fileno(), f"{json.dumps([revision, commit])}\n".encode())
        return known.get(revision, commit)


def pinned(revision: str, look_up: Callable[[], str]) -> str:
    commit = _first(revision, None) or _first(revision, look_up())
    assert commit is not None
    return commit
