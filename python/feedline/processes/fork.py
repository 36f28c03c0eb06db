"""Forks a process that has threads, without passing on a locked global generator."""

import signal
import sys

import numpy as np

from feedline import _native

# The exit status of a child that inherited torch's generator locked. Fork again.
LOCKED_GENERATOR_STATUS = -signal.SIGALRM
_SEEDING_TIMEOUT_SECONDS = 0.1


def fork_process(timeout: float) -> int:
    """Return the child's process id, or 0 in the child.

    NumPy's lock is held across the fork. torch's is not exposed, but `get_state` waits for it with
    the GIL held, so no other draw can begin. A draw that has already released the GIL can still
    acquire it before the fork, which `seed_torch_or_exit` detects.
    """
    torch_generator = getattr(sys.modules.get("torch"), "default_generator", None)
    if not (numpy_lock := np.random.get_bit_generator().lock).acquire(timeout=timeout):
        raise TimeoutError(
            f"a worker process could not be forked in {timeout:.1f} s, because another thread "
            "held the lock of NumPy's global generator"
        )
    try:
        return _native.fork_process(tuple if torch_generator is None else torch_generator.get_state)
    finally:
        numpy_lock.release()


def seed_torch_or_exit(seed: int) -> None:
    """Call it in the child, which ends with `LOCKED_GENERATOR_STATUS` instead of deadlocking."""
    previous_handler = signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, _SEEDING_TIMEOUT_SECONDS)
    sys.modules["torch"].default_generator.manual_seed(seed)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous_handler or signal.SIG_DFL)
