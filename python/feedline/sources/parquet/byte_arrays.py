"""A page's values. It has no table of them: each follows its length. So their places are learnt
by going forward through the page, which a reader that takes them in order does anyway.
"""

import os
import threading
from array import array
from collections.abc import Callable
from typing import Any

from feedline.sources.parquet.bodies import Body
from feedline.sources.parquet.records import DamagedError

LENGTH = 4
_STRIDE = 1 << 20
_FEW_REQUESTS = 8
_PADDINGS = (0, 8)  # fastparquet ends a page with 8 zeros

# After a resume hundreds of threads skip forward at once, each with a stride in memory.
_skipping: dict[int, threading.Semaphore] = {}


class ByteArrays:
    """PLAIN byte arrays, from `start` in a page's body."""

    def __init__(self, body: Body, start: int, count: int) -> None:
        self._body, self.count = body, count
        self._offsets = array("q", [start])  # of each length that has been found
        self._average = (body.size - start) // max(count, 1)
        self._lock = threading.Lock()

    def read(self, first: int, end: int, admit: Callable[[int, int], bool]) -> list[bytes]:
        """It stops at the first value whose number and size `admit` refuses."""
        if end > self.count:
            raise DamagedError("a value is not in its dictionary")
        if end + (end < self.count) >= len(self._offsets):
            with self._lock:
                self._skip_to(first)
                return self._walk(first, end, admit)
        return self._walk(first, end, admit)

    def _skip_to(self, number: int) -> None:
        if (known := len(self._offsets) - 1) >= number:
            return
        is_near = number - known <= _FEW_REQUESTS or self._average >= _STRIDE // 2
        if not self._body.is_remote or (self._body.skips_freely and is_near):
            while len(self._offsets) <= number:
                self._learn(self._body.read(self._offsets[-1], self._offsets[-1] + LENGTH))
        else:
            with _skipping.setdefault(os.getpid(), threading.Semaphore(16)):
                self._walk(known, number, None)

    def _learn(self, length: Any) -> None:
        end = self._offsets[-1] + LENGTH + int.from_bytes(length, "little")
        left = self._body.size - end
        if left < 0 or (len(self._offsets) == self.count and left not in _PADDINGS):
            raise DamagedError("the lengths of a page's values do not add up to its size")
        self._offsets.append(end)

    def _walk(self, first: int, end: int, admit: Callable[[int, int], bool] | None) -> list[bytes]:
        """Without `admit` it only learns the places.

        The last read takes the next length along, so that the next value needs only one.
        """
        offsets, values = self._offsets, list[bytes]()
        base, data = offsets[first], b""

        def fill(number: int, stop: int) -> None:
            """Have `data` reach from this value to `stop`, and guess at what else is wanted."""
            nonlocal base, data
            if stop > base + len(data):
                guess = stop + (end - number - 1) * self._average * 3 // 4
                goal = min(offsets[end] if end < len(offsets) else guess, stop + _STRIDE)
                more = self._body.read(base + len(data), goal + LENGTH)
                base, data = offsets[number], data[offsets[number] - base :] + more

        for number in range(first, end):
            if len(offsets) == number + 1:
                fill(number, offsets[number] + LENGTH)
                self._learn(data[offsets[number] - base : offsets[number] - base + LENGTH])
            if admit is not None and not admit(number, offsets[number + 1] - offsets[number]):
                return values
            fill(number, offsets[number + 1])
            if admit is not None:
                values.append(data[offsets[number] + LENGTH - base : offsets[number + 1] - base])
        length = data[offsets[end] - base : offsets[end] - base + LENGTH]
        if len(offsets) == end + 1 and end < self.count and len(length) == LENGTH:
            self._learn(length)
        return values
