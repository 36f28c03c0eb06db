"""Runs commands in turn, each within its time, and keeps a report of them up to date."""

import contextlib
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

SHOWN_LINES = 60


def read_json(path):
    return json.loads(path.read_text()), None


class Part(NamedTuple):
    """In `command`, "{figures}" becomes a file to write, and "{seconds}" the time that it has.

    `read` takes that file, and returns its figures and what is wrong with them, if anything.
    """

    name: str
    seconds: float
    command: list[str]
    read: Callable = read_json


def run_parts(parts, folder, scratch, environment, grace=3.0):
    """Return an exit status. A part also gets the time that those before it have left over.

    One is interrupted `grace` seconds before its end, so that it can say where it was. Deadlines
    count from the start of the first part, so no delay adds to the sum of the budgets.
    """
    folder.mkdir(parents=True, exist_ok=True)
    outcomes = {part.name: {"failure": "not run", "seconds": 0, "output": ""} for part in parts}
    deadline = time.monotonic()
    write_report(outcomes, folder)
    for number, part in enumerate(parts):
        deadline += part.seconds
        print(f"{part.name} ...", flush=True)
        (own := scratch / str(number)).mkdir()
        outcomes[part.name] = run_part(part, deadline - grace, grace, own, environment)
        write_report(outcomes, folder)
    print(f"\n{as_text(outcomes, SHOWN_LINES)}\nThe report is in {folder}", flush=True)
    return int(any(outcome["failure"] for outcome in outcomes.values()))


def run_part(part, deadline, grace, scratch, environment):
    start, log, figures = time.monotonic(), scratch / "log", scratch / "figures"
    command = [
        word.replace("{figures}", str(figures)).replace("{seconds}", f"{deadline - start:.0f}")
        for word in part.command
    ]
    # A file, since a pipe stays open for as long as any worker does.
    with log.open("wb") as output:
        try:
            failure = _execute(command, environment, output, deadline, grace)
        except OSError as error:
            failure = f"could not start: {error}"
    try:
        values, objection = part.read(figures)
    except Exception as error:
        values, objection = None, f"left no figures: {error!r}"
    return {
        "failure": failure or objection,
        "seconds": round(time.monotonic() - start, 1),
        "figures": values,
        "output": log.read_text("utf-8", "replace"),
    }


def _execute(command, environment, output, deadline, grace):
    streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
    process = subprocess.Popen(command, env=environment, start_new_session=True, **streams)
    try:
        status = process.wait(max(deadline - time.monotonic(), 0))
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(grace)
        return "cut off at the end of its time"
    finally:
        _kill_descendants(process.pid)
    return f"exit status {status}" if status else None


def _kill_descendants(leader):
    """Benchmarks start process groups of their own. No wait: a driver can hold a dead process."""
    for process in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            if os.getsid(process) == leader:
                os.killpg(os.getpgid(process), signal.SIGKILL)


def as_text(outcomes, most_lines=None):
    """The verdicts come last, where a terminal still shows them."""
    lines = []
    for name, outcome in outcomes.items():
        output = outcome["output"].strip("\n").splitlines()
        if most_lines is not None and len(output) > most_lines:
            output = ["(the report has the earlier lines)", *output[-most_lines:]]
        lines += [f"== {name}", *output, ""]
    lines.append("== summary")
    for name, outcome in outcomes.items():
        verdict = f"FAILED: {outcome['failure']}" if outcome["failure"] else "ok"
        lines.append(f"{name:16}{outcome['seconds']:6.0f} s  {verdict}")
    return "\n".join(lines) + "\n"


def write_report(outcomes, folder: Path):
    (folder / "report.txt").write_text(as_text(outcomes), "utf-8")
    (folder / "report.json").write_text(json.dumps(outcomes, indent=1) + "\n")
