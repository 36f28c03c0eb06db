"""Keeps two threads out of one dataset, also when they come from different pipelines."""

import contextlib
import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from feedline.sources.protocol import Adapter, is_indexed

_DEEPEST = 8

# By the id of a dataset, which the holders of its lock keep alive.
_locks: weakref.WeakValueDictionary[int, threading.Lock] = weakref.WeakValueDictionary()
os.register_at_fork(after_in_child=_locks.clear)


class _Locks:
    """Several locks as one. All threads take them in one order, so none can wait in a circle."""

    def __init__(self, locks: Iterable[threading.Lock]) -> None:
        self._locks = sorted(locks, key=id)

    def acquire(self, timeout: float = -1) -> bool:
        for count, lock in enumerate(self._locks):
            if not lock.acquire(timeout=timeout):
                _Locks(self._locks[:count]).release()
                return False
        return True

    def release(self) -> None:
        for lock in self._locks:
            lock.release()


def lock_of(dataset: Any) -> threading.Lock | _Locks:
    """Return the lock that a dataset shares with its subsets, and with all that joins it."""
    # A function makes a new iterable at each call.
    is_shared = hasattr(dataset, "__iter__") or is_indexed(dataset) or not callable(dataset)
    members = list(_members(dataset, 0)) if is_shared else []
    first = next(filter(None, map(_locks.get, members)), None) or threading.Lock()
    locks = {_locks.setdefault(member, first) for member in members}
    return _Locks(locks) if len(locks) > 1 else first


@contextlib.contextmanager
def while_idle(lock: threading.Lock | _Locks, patience: float) -> Iterator[None]:
    """Hold the lock, unless a read that is stuck does."""
    is_held = lock.acquire(timeout=patience)
    try:
        yield
    finally:
        if is_held:
            lock.release()


def _members(dataset: Any, depth: int) -> Iterator[int]:
    if Adapter(dataset).is_static:
        return
    yield id(dataset)
    if is_indexed(dataset) and depth < _DEEPEST:
        for name in ("dataset", "datasets", "sources"):
            held: Any = getattr(dataset, "__dict__", {}).get(name)
            is_many = name != "dataset" and isinstance(held, (list, tuple))
            for each in filter(is_indexed, held if is_many else [held]):
                yield from _members(each, depth + 1)
