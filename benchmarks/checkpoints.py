"""JPEG checkpoints across the ranks of one machine: their memory, and the second epoch's speed."""

from __future__ import annotations

import functools
import multiprocessing
import os
import struct
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import generated
import image_loaders as loaders
from harness import Contenders, Figures, Options, arguments, run_tables

import feedline as fl
from feedline import _native
from feedline.storage.disk_cache import DiskCache

RANKS = 4
IMAGENET_FILES = 1_281_167


def in_ranks(work: Callable[[int, Callable[[], Any]], float], shares: bool) -> list[float]:
    """Run `work(rank, wait_for_all)` in new processes, which inherit no memory."""
    context = multiprocessing.get_context("spawn")
    barrier, results = context.Barrier(RANKS, timeout=600), context.Queue()
    for rank in range(RANKS):
        os.environ["FEEDLINE_CHECKPOINT_GROUP"] = f"{os.getpid()}-{0 if shares else rank}"
        context.Process(target=_rank, args=(work, rank, barrier, results)).start()
    figures = [results.get(timeout=600) for _ in range(RANKS)]
    if None in figures:
        raise RuntimeError("a rank failed")
    return figures


def _rank(work: Callable[..., float], rank: int, barrier: Any, results: Any) -> None:
    try:
        figure = work(rank, barrier.wait)
        barrier.wait()
    except BaseException:
        barrier.abort()
        results.put(None)
        raise
    results.put(figure)


def resident_megabytes() -> float:
    """Shared pages are divided among those who map them. Page tables count too."""
    text = Path("/proc/self/smaps_rollup").read_text() + Path("/proc/self/status").read_text()
    lines = map(str.split, text.splitlines())
    names = ("Pss_Anon:", "Pss_Shmem:", "VmPTE:")
    return sum(int(line[1]) for line in lines if line[0] in names) * 1024 / 1e6


def requests(folder: Path) -> list[Any]:
    return [image for image, _ in fl.ImageFolder(folder, loaders.recipe(fl.transforms))]


def decode(images: list[Any]) -> None:
    for at in range(0, len(images), loaders.BATCH):
        fl.submit(images[at : at + loaders.BATCH]).result()


def second_epoch_ms(folder: Path, rank: int, wait_for_all: Callable[[], Any]) -> float:
    """A quarter of its files are those that it had before, as after a shuffle."""
    fl.set_num_threads(1)
    images = requests(folder)
    decode(images[rank::RANKS])
    wait_for_all()
    mine = images[rank * len(images) // RANKS : (rank + 1) * len(images) // RANKS]
    start = time.process_time()
    decode(mine)
    return (time.process_time() - start) / len(mine) * 1e3


def added_megabytes(cache: Path, rank: int, wait_for_all: Callable[[], Any]) -> float:
    fl.set_cache(cache)
    wait_for_all()
    before = resident_megabytes()
    list(fl.Pipeline([rank]))
    if (files := _native.checkpoint_usage()[0]) != IMAGENET_FILES:
        raise MemoryError(f"the default bound holds only {files} files here")
    wait_for_all()
    return resident_megabytes() - before


def records_of(folder: Path) -> Iterator[bytes]:
    """Yield each file's count and checkpoints, as a pack has them after its checksum."""
    decode(requests(folder))
    while pack := _native.export_checkpoints():
        at = 16
        while at < len(pack):
            size = 4 + 10 * struct.unpack_from("<I", pack, at)[0]
            yield pack[at : at + size]
            at += size + 16


def write_packs(folder: Path, directory: Path) -> None:
    """Fill a disk cache with the folder's checkpoints, under as many checksums as ImageNet has."""
    records, cache = list(records_of(folder)), DiskCache(directory, 10**10)
    for first in range(0, IMAGENET_FILES, 8000):
        numbers = range(first, min(first + 8000, IMAGENET_FILES))
        pack = b"".join(os.urandom(16) + records[number % len(records)] for number in numbers)
        cache.put(f"@jpeg-checkpoints-1/{first}", pack)


def both_ways(figure: str, work: Callable[..., float], divisor: int) -> Contenders:
    def measure(shares: bool) -> Figures:
        return {figure: sum(in_ranks(work, shares)) / divisor}

    return {"a copy in each rank": lambda: measure(False), "one copy": lambda: measure(True)}


def second_epoch(options: Options) -> Contenders:
    work = functools.partial(second_epoch_ms, generated.standard_folder(options))
    return both_ways("CPU ms each", work, RANKS)


def memory(options: Options) -> Contenders:
    cache = generated.kept(options, "checkpoints", functools.partial(write_packs, options.data))
    return both_ways("added MB", functools.partial(added_megabytes, cache), 1)


TABLES = {"checkpoints: second epoch": second_epoch, "checkpoints: memory": memory}

if __name__ == "__main__":
    run_tables(arguments(__doc__, generated.PHOTOGRAPHS), TABLES)
