"""Runs Python in another process, for tests of exit, fork and signals."""

import os
import signal
import subprocess
import sys
import sysconfig
import textwrap
import time
from pathlib import Path

import feedline

EXAMPLES = Path(__file__).parents[2] / "examples"


def environment(**changes):
    paths = [Path(feedline.__file__).parents[1], Path(__file__).parents[1]]
    variables = {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        variables["MIMALLOC_PURGE_DELAY"] = "0"  # or freed memory counts in a child's RSS
    return os.environ | variables | changes


def on_gloo():
    """Return the variables of a distributed run on this machine's CPU."""
    paths = [Path(__file__).with_name("gloo_at_exit"), EXAMPLES, environment()["PYTHONPATH"]]
    return {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
    }


def command(code, *arguments):
    return [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]


def run(command, *, expect=0, timeout=200, cwd=None, **variables):
    done = subprocess.run(
        list(map(str, command)),
        env=environment(**variables),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def run_python(code, *arguments, **options):
    return run(command(code, *arguments), **options)


def start_python(code, *arguments, **variables):
    # A shell's background jobs, and so their children, ignore Ctrl-C.
    as_in_a_terminal = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    return subprocess.Popen(
        command(as_in_a_terminal + textwrap.dedent(code), *arguments),
        env=environment(**variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def assert_ctrl_c_stops(child, seconds):
    """Interrupt it so long after its first line of output."""
    child.stdout.readline()
    time.sleep(seconds)
    child.send_signal(signal.SIGINT)
    errors = child.communicate(timeout=60)[1]
    assert errors.rstrip().endswith("KeyboardInterrupt"), errors


def kill_under_way(children, seconds=0):
    """Kill them so long after all have printed a line."""
    for child in children:
        child.stdout.readline()
    time.sleep(seconds)
    for child in children:
        child.kill()
        child.communicate()
