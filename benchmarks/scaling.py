"""Images a second from 1 to 16 threads, beside as many of torch's workers, on generated JPEGs."""

from __future__ import annotations

import argparse
import functools
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from confinement import USABLE_CORES, check_shared_memory, confine
from generated_photos import feedline_source, torch_dataset, write_photographs
from harness import compare, throughput

import feedline as fl

THREADS = 1, 2, 4, 8, 16
BATCH = 50


def with_feedline(folder: Path, threads: int) -> Any:
    return fl.Pipeline(feedline_source(folder), shuffle=True).batch(BATCH).to("cpu")


def with_torch(folder: Path, threads: int) -> Any:
    return torch.utils.data.DataLoader(
        torch_dataset(folder), BATCH, shuffle=True, num_workers=threads, persistent_workers=True
    )


def first_epoch(make: Callable[[Path, int], Any], folder: Path, threads: int) -> dict[str, float]:
    confine(threads)
    return throughput(make(folder, threads), lambda batch: len(batch[1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1000, help="for each core")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--save", type=Path, help="add the medians to this JSON file")
    options, written = parser.parse_args(namespace=argparse.Namespace(only="")), 0
    warnings.filterwarnings("ignore", "This DataLoader will create")  # the titles say it
    with tempfile.TemporaryDirectory() as scratch:
        for threads in THREADS:
            cores = min(threads, USABLE_CORES)
            write_photographs(folder := Path(scratch), range(written, cores * options.files))
            written = cores * options.files
            loaders = {"DataLoader + Pillow": with_torch, "feedline": with_feedline}
            try:
                check_shared_memory(threads, BATCH * 3 * 224 * 224)
            except OSError as error:
                print(error)
                del loaders["DataLoader + Pillow"]
            where = "as many cores" if cores == threads else f"only {cores} core(s), all there are"
            contenders = {
                name: functools.partial(first_epoch, make, folder, threads)
                for name, make in loaders.items()
            }
            compare(options, f"first epoch, {threads} thread(s) on {where}", contenders)


if __name__ == "__main__":
    main()
