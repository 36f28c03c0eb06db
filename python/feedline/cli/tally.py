"""Counts files by what is said of them, and keeps a few names."""

from typing import Any

_EXAMPLES = 5


class Tally:
    def __init__(self) -> None:
        self._groups: dict[str, dict[str, Any]] = {}

    def add(self, remark: str, name: str) -> None:
        group = self._groups.setdefault(remark, {"count": 0, "examples": []})
        group["count"] += 1
        if len(group["examples"]) < _EXAMPLES:
            group["examples"].append(name)

    def report(self) -> dict[str, dict[str, Any]]:
        return dict(sorted(self._groups.items(), key=lambda pair: -pair[1]["count"]))


def tally_lines(title: str, report: dict[str, dict[str, Any]]) -> list[str]:
    return [
        f"{title}: {remark} ({group['count']}), such as {group['examples'][0]}"
        for remark, group in report.items()
    ]
