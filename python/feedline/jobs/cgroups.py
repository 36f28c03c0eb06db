"""The limits of this process's cgroup and of each one above it, in version 1 or 2."""

from collections.abc import Iterator
from pathlib import Path


def cpu_quotas(root: Path) -> Iterator[float]:
    """Yield them in cores."""
    for folder in _folders(root, "cpu"):
        words = _words(folder / "cpu.max") or (
            _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        )
        if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
            yield int(words[0]) / int(words[1])


def memory_limits(root: Path) -> Iterator[int]:
    """Yield them in bytes."""
    for folder in _folders(root, "memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            yield from (int(word) for word in _words(folder / name) if word.isdecimal())


def _folders(root: Path, controller: str) -> Iterator[Path]:
    for line in _words(root / "proc/self/cgroup"):
        _, _, rest = line.partition(":")
        controllers, _, group = rest.partition(":")
        if not controllers or controller in controllers.split(","):
            below = Path(group.lstrip("/"))
            for each in (below, *below.parents):
                yield root / "sys/fs/cgroup" / controllers / each


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError, UnicodeError:
        return []
