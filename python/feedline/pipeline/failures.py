"""Which faults are a sample's, how one is named, and the budget for those passed over."""

import errno
import logging
import math
import re
import reprlib
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from typing import Any

from feedline.arrays.structure import leaves
from feedline.errors import DecodeError, StorageError
from feedline.jobs.request import Request
from feedline.pipeline.runtime import Item
from feedline.printable import printable
from feedline.storage.media import source_name

_log = logging.getLogger("feedline")

_OUTAGES = (StorageError, ConnectionError, TimeoutError, MemoryError, ImportError, BrokenExecutor)
# Of the system's errors, only these are about one file rather than the disk, network or process.
_ONE_FILE = {"ENOENT", "EISDIR", "ENOTDIR", "EACCES", "ELOOP", "ENAMETOOLONG", "EINVAL"}
# torch, OpenCV and Pillow say so only in words.
_WORDY = ("RuntimeError", "OutOfMemoryError", "error", "OSError")
_NO_MEMORY = re.compile(r"out of memory|can(not|'t) allocate memory|insufficient memory", re.I)


def is_outage(error: BaseException) -> bool:
    """Say whether the fault is the machine's or the storage's, so that no sample is to blame."""
    if not isinstance(error, Exception) or isinstance(error, _OUTAGES):
        return True
    if isinstance(error, OSError) and error.errno is not None:
        if errno.errorcode.get(error.errno) not in _ONE_FILE:
            return True
    elif type(error).__name__ in _WORDY and _NO_MEMORY.search(str(error)):
        return True
    cause = error.__cause__
    return cause is not None and cause is not error and is_outage(cause)


@dataclass(frozen=True)
class Failure:
    """A sample that was skipped or replaced.

    Attributes:
        index: The sample's index in the source.
        source: Its file's name, or another description of it.
        stage: The name of the stage in which it failed.
        error: The exception, as text.
        piece: Its place within a `flat_map` or `pack`, or else empty.
    """

    index: int
    source: str
    stage: str
    error: str
    piece: tuple[int, ...] = ()


def blame(error: BaseException, stage: str, what: str, origin: str) -> BaseException:
    """Note the stage and the sample on the error."""
    if isinstance(error, (StopIteration, StopAsyncIteration)):
        error = caused_by(f"{stage} raised {type(error).__name__}", error)
    if isinstance(error, DecodeError):  # say which bytes they were
        error.args = (re.sub(r"^<\d+ bytes>", lambda _: origin, ValueError.__str__(error)),)
    kept = [n for n in getattr(error, "__notes__", []) if not n.startswith("feedline: stage")]
    # A frozen exception refuses add_note.
    vars(error)["__notes__"] = [*kept, printable(f"feedline: stage {stage} failed on {what}")]
    return error


def name_of(sample: Any) -> str | None:
    """Find something in a sample by which a person would know it."""
    if requests := leaves(sample, Request):
        name = source_name(requests[0].source)
        return None if name.startswith("<") else name
    first = sample[0] if isinstance(sample, (tuple, list)) and sample else sample
    if isinstance(first, str):
        return source_name(first)[:200]
    return reprlib.repr(sample) if isinstance(sample, (int, float)) else None


def caused_by(message: str, cause: BaseException | None) -> Exception:
    error = RuntimeError(printable(message))
    error.__cause__ = cause
    return error


def give_up(item: Item, reason: str, last: BaseException | None) -> None:
    item.stop(item.stopped_by or 0, caused_by(f"{reason}. The last failure: {last}", last), True)


class FailureLog:
    def __init__(self, budget: int | None) -> None:
        self.budget = math.inf if budget is None else budget
        self._failures: dict[tuple[int, ...], Failure] = {}

    def listed(self) -> list[Failure]:
        return list(self._failures.copy().values())

    def record(self, item: Item) -> None:
        """Count each bad sample once, however often it fails. One too many is fatal to the item."""
        failures, item.failures = item.failures, ()
        for failure, error in failures:
            if self._failures.setdefault((failure.index, *failure.piece), failure) is failure:
                _log.warning("bad sample %d in %s: %s", failure.index, failure.stage, failure.error)
            if (count := len(self._failures)) > self.budget:
                reason = f"{count} bad samples are over the budget of max_failures={self.budget}"
                return give_up(item, reason, error)
