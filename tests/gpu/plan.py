"""The parts of a run, their times, and what makes each a failure beyond its exit status."""

import os
import sys
from pathlib import Path
from xml.etree import ElementTree

from runner import Part, read_json

HERE = Path(__file__).resolve().parent
BENCHMARKS = HERE.parents[1] / "benchmarks"
FEW_CORES = 4


def read_tests(path):
    """pytest is content with tests that were skipped."""
    suite = ElementTree.parse(path).find("testsuite")
    counts = {key: int(suite.get(key)) for key in ("tests", "failures", "errors", "skipped")}
    return counts, f"{counts['skipped']} tests were skipped" if counts["skipped"] else None


def read_training(path):
    figures, _ = read_json(path)
    rows = [row for table in figures["medians"].values() for row in table.values()]
    is_watched = all(row["GPU busy %"] is not None for row in rows)
    return figures, None if is_watched else "the driver did not say how busy the GPU was"


def parts(is_rehearsal):
    """The most wanted come first. The first is slow where torch is read from a cold disk."""

    def script(path, *arguments, tiny="", needs_gpu=True):
        faked = [HERE / "fake_cuda.py"] if is_rehearsal and needs_gpu else []
        words = [*faked, path, *arguments, "--save", "{figures}", *(tiny.split() * is_rehearsal)]
        return [sys.executable, *map(str, words)]

    def training(name, seconds, *cores):
        tiny = "--steps 2 --batch 4 --side 32 --rounds 1"
        command = script(BENCHMARKS / "training.py", "--seconds", "{seconds}", *cores, tiny=tiny)
        return Part(name, seconds, command, read_json if is_rehearsal else read_training)

    # The project's settings would find the checkout's package, which has no extension here.
    pytest = [sys.executable, "-m", "pytest", str(HERE / "test_cuda.py"), "-c", os.devnull]
    pytest += [f"--rootdir={HERE}", f"--confcutdir={HERE}", "--junitxml={figures}"]
    pytest += ["-p", "no:cacheprovider", "-p", "pytest_timeout", "--timeout=40", "--tb=short"]
    pytest += ["-q", "-rfEs", *["-p", "fake_cuda"] * is_rehearsal]
    scaling = script(
        BENCHMARKS / "scaling.py", "--rounds", 2, tiny="--files 50 --rounds 1", needs_gpu=False
    )
    transfer = script(BENCHMARKS / "transfer.py", tiny="--steps 2 --batch 4 --rounds 1")
    return [
        Part("machine", 60, script(HERE / "machine.py")),
        Part("tests", 90, pytest, read_tests),
        training("training-few", 150, "--cores", 1 if is_rehearsal else FEW_CORES),
        training("training-many", 120),
        Part("scaling", 105, scaling),
        Part("transfer", 35, transfer),
    ]
