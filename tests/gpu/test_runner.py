"""The runner needs no GPU, and a mistake in it would waste the time on one."""

import json
import os
import time
from pathlib import Path

import psutil
import pytest

LEAVES_A_WORKER = "set -m; sleep 600 & echo $! > {figures}"


@pytest.fixture
def runner(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    return __import__("runner")


def has_ended(process):
    try:
        return psutil.Process(process).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_part_that_fails_or_hangs_is_reported_and_spares_the_others(runner, tmp_path):
    import plan

    def shell(name, script, seconds=60, **options):
        return runner.Part(name, seconds, ["bash", "-c", script], **options)

    def run(*parts):
        (scratch := tmp_path / parts[0].name).mkdir()
        status = runner.run_parts(parts, tmp_path / "report", scratch, os.environ, grace=0.1)
        return status, json.loads((tmp_path / "report/report.json").read_text())

    skipping = '<all><testsuite tests="2" failures="0" errors="0" skipped="2"/></all>'
    status, report = run(
        shell("hangs", "trap '' INT; sleep 600", 0.3),
        shell("fails", "echo the reason >&2; echo 1 > {figures}; exit 3"),
        runner.Part("absent", 60, [str(tmp_path / "absent")]),
        shell("silent", "true"),
        shell("skips", f"echo '{skipping}' > {{figures}}", read=plan.read_tests),
        shell("works", LEAVES_A_WORKER),
    )
    assert status == 1
    assert [(outcome["failure"] or "none")[:13] for outcome in report.values()] == [
        *("cut off at th", "exit status 3", "could not sta", "left no figur", "2 tests were "),
        "none",
    ]
    assert report["fails"]["figures"] == 1
    assert "the reason" in (tmp_path / "report/report.txt").read_text()
    while not has_ended(report["works"]["figures"]):
        time.sleep(0.01)
    assert run(shell("alone", "echo {seconds} > {figures}"))[0] == 0
    assert sum(part.seconds for part in plan.parts(is_rehearsal=False)) <= 570
