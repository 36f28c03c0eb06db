"""Fails a process that ends with Gloo's workers alive, which abort it only now and then."""

import atexit
import os
import sys
from contextlib import suppress
from pathlib import Path


# The first to be registered runs last, after those with which frameworks clean up.
@atexit.register
def refuse_running_workers():
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # the thread has just left
            if name.read_text().strip() == "pt_gloo_runloop":
                print("the process group is still running", file=sys.stderr, flush=True)
                os._exit(1)
