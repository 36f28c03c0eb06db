"""What a benchmark may use of this machine, and keeping it to some of the cores."""

from __future__ import annotations

import contextlib
import os
import shutil

import feedline as fl

_ALLOWED = sorted(os.sched_getaffinity(0))
# Our default also keeps to a cgroup's quota, which the affinity does not show.
USABLE_CORES = fl.get_num_threads()


def confine(cores: int) -> None:
    """Affinity is each thread's own. Later threads and processes inherit it."""
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), _ALLOWED[:cores])
    fl.set_num_threads(cores)


def check_shared_memory(workers: int, batch_bytes: int) -> None:
    """torch's workers would die of a bus error, or hang. Each has two batches under way."""
    needed, free = (2 * workers + 2) * batch_bytes, shutil.disk_usage("/dev/shm").free
    if free < needed:
        raise OSError(
            f"torch's loader needs {needed / 1e6:.0f} MB of /dev/shm, which has {free / 1e6:.0f}: "
            "raise it, as with Docker's --shm-size"
        )
