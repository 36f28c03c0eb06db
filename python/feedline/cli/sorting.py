"""Notices shards that are sorted by label, which a shuffle by blocks does not mix."""

import collections
from typing import Any

# Labels are sorted if they change this many times less often than in a random order,
_RARER = 4
# where chance alone would hardly give so few changes.
_LEAST_EXPECTED = 12
# Captions all differ, and would fill the memory. The samples up to there decide.
_MOST_LABELS = 100_000


class LabelOrder:
    def __init__(self) -> None:
        self._counts: collections.Counter[str] = collections.Counter()
        self._last: str | None = None
        self._changes = 0

    def add(self, label: str) -> None:
        if label and len(self._counts) < _MOST_LABELS:
            self._counts[label] += 1
            self._changes += self._last not in (None, label)
            self._last = label

    def finding(self) -> dict[str, Any] | None:
        if not (total := self._counts.total()):
            return None
        expected = total - sum(count * count for count in self._counts.values()) / total
        if expected < _LEAST_EXPECTED or self._changes * _RARER > expected:
            return None
        return {"labels": len(self._counts), "mean_run": total / (self._changes + 1)}
