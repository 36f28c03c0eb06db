"""What flows between stages."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

STOPPED = sys.maxsize  # as `Item.next`: no operation applies any more


@dataclass(slots=True)
class ResumePoint:
    """One stage's state, and through `upstream`, those of the stages before it that keep one."""

    stage: str
    state: Any
    upstream: Any = None


class Deferred:
    """A sample that goes straight to `collate`, where `join` makes the batch from all the parts."""

    __slots__ = ("join", "parts")  # no dataclass, which collating would search for requests

    def __init__(self, join: Callable[[list[Any]], Any], parts: Any) -> None:
        self.join, self.parts = join, parts


class Item:
    """A sample or a batch. `key` seeds its draws, and `point` resumes the stream just after it.

    A sample is known by its `index` and by `piece`, its place within each one-to-many step. A bad
    one travels on with its `error`, so that counts and order hold whatever `on_error` says.
    """

    piece: tuple[int, ...] = ()
    # What any rank can make it again from: a position, or for the item of a stream stage, a tuple
    # with the origins of its inputs.
    origin: Any = None
    lap = 0  # tells one pass over the source from the next
    done = 0  # how many of its pieces or tokens were delivered before the state was saved
    next = 0  # it skips the operations numbered below this
    stopped_by: int | None = None  # the operation that failed on it or, with no error, rejected it
    error: BaseException | None = None
    is_fatal = False
    failures: tuple[Any, ...] = ()  # those of it and its replacements that are not yet counted
    bucket: Any = None
    batch_bucket: Any = None
    cost = 0.0
    batch_cost = math.inf  # the most that its batch allows
    pending: Any = None  # true, or a future, while its value is being made

    def __init__(self, value: Any, key: int, index: int, point: Any) -> None:
        self.value = value
        self.key = key
        self.index = index
        self.point = point

    @property
    def fits_batch(self) -> bool:
        """Whether, as a replacement, it may have its place."""
        return self.bucket == self.batch_bucket and self.cost <= self.batch_cost

    def stop(self, by: int | None, error: BaseException | None = None, fatal: bool = False) -> None:
        self.value, self.next, self.stopped_by = None, STOPPED, by
        self.error, self.is_fatal = error, fatal
