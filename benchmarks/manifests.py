"""Opens a CSV of 5 million rows as a Manifest, beside Python's csv and pyarrow reading it."""

from __future__ import annotations

import csv
import functools
import random
import resource
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
from generated import kept
from harness import Contenders, Figures, Options, arguments, preload, run_tables, scaled

import feedline as fl

ROWS = 5_000_000
READS = 20_000
WORDS = ["a", "the", "dog", "river", "under", "yellow", "standing", "near", "two", "café", "field"]


def write(rows: int, captions: bool, folder: Path) -> None:
    rng = random.Random(0)
    phrases = [" ".join(rng.choices(WORDS, k=rng.randint(2, 5))) for _ in range(10_000)]
    last = [f',"{one}, {rng.choice(phrases)}"' if captions else "" for one in phrases]
    with (folder / "train.csv").open("w", encoding="utf-8") as file:
        file.write(f"path,label{',caption' * captions}\n")
        for row in range(rows):
            label = rng.randrange(1000)
            file.write(f"train/n{label:08}/image_{row:08}.jpg,{label}{last[row % len(last)]}\n")


def measure(work: Callable[[], Any]) -> tuple[Any, Figures]:
    memory = psutil.Process().memory_info().rss
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    return result, {
        "seconds": time.perf_counter() - wall,
        "CPU seconds": time.process_time() - cpu,
        "peak MB": (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - memory) / 1e6,
    }


def with_csv(path: Path) -> Figures:
    def read() -> None:
        with path.open(encoding="utf-8", newline="") as file:
            for _ in csv.reader(file):
                pass

    return measure(read)[1]


def with_pyarrow(path: Path) -> Figures:
    import pyarrow.csv

    return measure(lambda: pyarrow.csv.read_csv(path))[1]


def with_feedline(path: Path) -> Figures:
    manifest, figures = measure(lambda: fl.Manifest(path))
    indices = random.Random(0).choices(range(len(manifest)), k=READS)
    reading = measure(lambda: all(map(manifest.__getitem__, indices)))[1]
    return figures | {"µs a row": reading["CPU seconds"] / READS * 1e6}


def opening(captions: bool, options: Options) -> Contenders:
    rows = scaled(options, ROWS)
    name = f"manifest-{rows}{'-captions' * captions}"
    path = kept(options, name, functools.partial(write, rows, captions)) / "train.csv"
    readers = {"csv": with_csv, "pyarrow": with_pyarrow, "feedline": with_feedline}
    return {name: functools.partial(read, path) for name, read in readers.items()}


TABLES = {
    "manifest: paths and labels": functools.partial(opening, False),
    "manifest: quoted captions": functools.partial(opening, True),
}

if __name__ == "__main__":
    options = arguments(__doc__, None)
    preload("pyarrow.csv", "pyarrow.compute")
    run_tables(options, TABLES)
