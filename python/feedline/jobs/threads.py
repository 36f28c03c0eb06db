"""How many decode threads this process runs."""

import math
import os
from pathlib import Path

from feedline import _native, checks
from feedline.inheritance import record_setting
from feedline.jobs.cgroups import cpu_quotas
from feedline.jobs.launcher import local_ranks

MAX_THREADS = 1024

_chosen: int | None = None
# The default, after the launcher's variables that it was worked out under.
_default: tuple[tuple[str | None, ...], int] | None = None


def set_num_threads(n: int) -> None:
    """Set the number of decode threads. It takes effect at once, and never changes a result."""
    global _chosen
    _chosen = checks.integer("the number of threads", n, 1, MAX_THREADS)
    _native.resize_pool(_chosen)
    record_setting(set_num_threads, n=_chosen)


def get_num_threads() -> int:
    """Return the number of decode threads.

    By default it is this process's share of the cores: those in its CPU affinity and within its
    cgroup's quota, divided among the ranks on this machine.
    """
    global _default
    if _chosen is not None:
        return _chosen
    # Lightning starts the other ranks from this process, which may have decoded by then.
    launch, known = (os.environ.get("LOCAL_RANK"), os.environ.get("WORLD_SIZE")), _default
    if known is not None and known[0] == launch:
        return known[1]
    _default = launch, default_thread_count()
    if known is not None and known[1] != _default[1]:
        _native.resize_pool(_default[1])
    return _default[1]


def size_pool() -> None:
    """Call it before the pool may be used."""
    _native.resize_pool(get_num_threads())


def default_thread_count(root: Path = Path("/")) -> int:
    ranks, may_be_bound = local_ranks()
    allowed = len(os.sched_getaffinity(0))
    # A launcher that has bound each rank to cores of its own has done the dividing.
    is_bound = may_be_bound and allowed * ranks <= (os.cpu_count() or 0)
    shares = [allowed if is_bound else allowed / ranks, *(q / ranks for q in cpu_quotas(root))]
    return max(1, min(math.ceil(min(shares)), MAX_THREADS))
