"""Measurements, taken cheaply enough to be always on."""

import time
from collections import deque
from concurrent.futures import Future

from feedline.jobs.decoded import Decoded

_RECENT = 2048


class Meter:
    """One stage's work. `lanes` is how much of it can go on at once."""

    def __init__(self, name: str, kind: str, lanes: int = 1) -> None:
        self.name = name
        self.kind = kind  # "storage", "source", "decoding", "function", "batching" or "transfer"
        self.lanes = lanes
        self.in_processes = False
        self.items = 0
        self.busy = 0.0
        self.cpu = 0.0  # an estimate, kept only for what `processes` could take over
        self.spans: deque[tuple[float, float]] = deque(maxlen=_RECENT)
        self.fills: deque[float] = deque(maxlen=_RECENT)

    def add(self, start: float, items: int = 1, busy: float | None = None) -> None:
        seconds = time.perf_counter() - start
        self.items += items
        self.busy += seconds if busy is None else busy
        self.spans.append((start, seconds))

    def items_in(self, seconds: float) -> int:
        return int(seconds * self.items / self.busy) if self.busy else 0


class Meters:
    """All of a pipeline's meters, and the consumer's own times."""

    def __init__(self) -> None:
        self.stages: dict[str, Meter] = {}
        self.consumer = Meter("consumer wait", "consumer")
        self.starting = 0.0  # waiting for the first batch of a run, which says little of the rest
        self.stepping = 0.0

    def get(self, name: str, kind: str, lanes: int = 1) -> Meter:
        return self.stages.setdefault(name, Meter(name, kind, lanes))

    def add_decode(
        self, start: float, rows: int, threads: int, slots: int, job: Future[Decoded]
    ) -> None:
        """Count one of the `slots` jobs that may be under way at once, if it ran to its end."""
        if job.cancelled() or job.exception() is not None:
            return
        done = job.result()
        storage, decode = self.get("storage", "storage"), self.get("decode", "decoding")
        decode.lanes = threads
        decode.add(start, rows, done.decode_seconds)
        storage.items += rows
        storage.busy += done.read_seconds / threads + done.fetch_seconds / slots
        storage.spans.append((start, done.read_seconds + done.fetch_seconds))
