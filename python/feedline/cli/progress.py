"""A progress bar on standard error."""

import sys
import time

from feedline.cli.output import write
from feedline.printable import printable

_WIDTH = 30


class Progress:
    """In a terminal it is redrawn in place; in a log it gets a line now and then.

    Without a `total` it only counts.
    """

    def __init__(self, title: str, total: float | None, unit: str = "") -> None:
        self._title, self._total, self._unit = title, total, unit
        self._in_place = sys.stderr.isatty()
        self._drawn_at = time.monotonic()
        self._done = 0.0

    def __enter__(self) -> Progress:
        return self

    def update(self, done: float) -> None:
        self._done = min(done, self._total or done)
        if time.monotonic() - self._drawn_at > (0.1 if self._in_place else 10):
            self._draw("\r" if self._in_place else "\n")

    def __exit__(self, *_: object) -> None:
        self._draw("\n")

    def _draw(self, end: str) -> None:
        self._drawn_at = time.monotonic()
        count = f"{self._done:.0f}"
        if self._total is not None:
            bar = "#" * round(_WIDTH * self._done / (self._total or 1))
            count = f"[{bar:{_WIDTH}}] {count}/{self._total:.0f}"
        write(sys.stderr, printable(f"{self._title} {count}{self._unit}"), end)
