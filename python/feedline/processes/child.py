"""What a forked worker must put right before it runs its parent's code."""

import contextlib
import ctypes
import fcntl
import gc
import io
import os
import random
import signal
import stat
import sys

import numpy as np

from feedline.processes.fork import seed_torch_or_exit

_PR_SET_PDEATHSIG = 1
_KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_DIRECT
_libc = ctypes.CDLL(None)


def become_worker(parent: int, seed: int) -> None:
    # The kernel sends this when the thread that forked is gone, even after kill -9.
    _libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        os._exit(1)
    gc.freeze()  # the parent's garbage is not ours to finalise, and a collection copies pages
    signal.set_wakeup_fd(-1)
    # Ctrl-C and a scheduler's warnings reach the whole job, and are for the trainer to act on.
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, lambda *_: None)
    if (multiprocessing := sys.modules.get("multiprocessing.util")) is not None:
        multiprocessing._run_after_forkers()  # mends the user's queues and managers
    _unlock_output()
    _own_file_positions()
    # Or all workers, in every epoch, would draw the same numbers.
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if (torch := sys.modules.get("torch")) is not None:
        torch.set_num_threads(1)
        seed_torch_or_exit(seed)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def _unlock_output() -> None:
    """Another thread may have been printing at the fork. A buffer made anew has a new lock."""
    for stream in (sys.__stdout__, sys.__stderr__, sys.stdout, sys.stderr):
        if type(buffer := getattr(stream, "buffer", None)) is io.BufferedWriter:
            with contextlib.suppress(OSError, ValueError):
                io.BufferedWriter.__init__(buffer, buffer.raw)


def _own_file_positions() -> None:
    """An inherited file shares its position, so a seek and a read could get another's bytes."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
            is_read = flags & os.O_ACCMODE != os.O_WRONLY
            if descriptor > 2 and is_read and stat.S_ISREG(os.fstat(descriptor).st_mode):
                own = os.open(f"/proc/self/fd/{descriptor}", flags & _KEPT_FLAGS)
                try:
                    os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
                    os.dup2(own, descriptor, os.get_inheritable(descriptor))
                finally:
                    os.close(own)
