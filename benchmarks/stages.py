"""What a stage of Python costs, what gets round the GIL, and resuming at scale."""

from __future__ import annotations

import functools
import itertools
import time
import tracemalloc
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from harness import CORES, Contenders, Figures, Options, arguments, epochs, run_tables, scaled
from image_loaders import Mapped

import feedline as fl

BATCH = 32


def same(item: Any) -> Any:
    return item


async def same_async(item: Any) -> Any:
    return item


def burn(item: int) -> int:
    return sum(range(20_000))


def burn_to_array(item: int) -> Any:
    return np.full((3, 224, 224), burn(item) + sum(range(100_000)), np.float32)


def holding_the_gil(work: Callable[[int], Any], count: int, options: Options) -> Contenders:
    items = range(scaled(options, count))

    def ours(concurrency: int = 1, processes: int = 0) -> Figures:
        samples = fl.Pipeline(items, processes=processes).map(work, concurrency)
        return epochs(lambda: samples.batch(BATCH).to("cpu"))

    def theirs() -> Any:
        return torch.utils.data.DataLoader(Mapped(items, work), BATCH, num_workers=CORES)

    return {
        "DataLoader": lambda: epochs(theirs),
        "feedline on one thread": ours,
        "feedline with concurrency": lambda: ours(concurrency=CORES),
        "feedline": lambda: ours(processes=CORES),
    }


def through_spdl(stage: Callable[[Any], Any], count: int) -> Iterator[Any]:
    from spdl.pipeline import PipelineBuilder

    stages = PipelineBuilder().add_source(range(count)).pipe(stage).pipe(stage)
    pipeline = stages.aggregate(BATCH).add_sink(2).build(num_threads=CORES)
    with pipeline.auto_stop():
        yield from pipeline


def through_executor(count: int) -> Iterator[Any]:
    with ThreadPoolExecutor(CORES) as pool:
        items = pool.map(same, pool.map(same, range(count)))
        while batch := list(itertools.islice(items, BATCH)):
            yield batch


def no_op_stages(options: Options) -> Contenders:
    """The counts differ, so that each runs for a second or two."""

    def spdl(stage: Callable[[Any], Any], count: int) -> Figures:
        return epochs(lambda: through_spdl(stage, scaled(options, count)))

    def ours(stage: Callable[[Any], Any], count: int) -> Figures:
        return epochs(
            lambda: fl.Pipeline(range(scaled(options, count))).map(stage).map(stage).batch(BATCH)
        )

    return {
        "ThreadPoolExecutor": lambda: epochs(lambda: through_executor(scaled(options, 20_000))),
        "SPDL": lambda: spdl(same, 2500),
        "SPDL with async stages": lambda: spdl(same_async, 5000),
        "feedline": lambda: ours(same, 50_000),
        "feedline with async stages": lambda: ours(same_async, 5000),
    }


def start_up(size: int) -> Figures:
    tracemalloc.start()
    start = time.perf_counter()
    loader = fl.Pipeline(range(size), shuffle=True).batch(256)
    loader.load_state_dict(loader.state_dict() | {"cursor": size // 2, "steps": 1})
    next(iter(loader))
    return {
        "ms to resume": (time.perf_counter() - start) * 1e3,
        "MB": tracemalloc.get_traced_memory()[1] / 1e6,
    }


TABLES: dict[str, Callable[[Options], Contenders]] = {
    "two no-op stages": no_op_stages,
    "pure Python: a number out": functools.partial(holding_the_gil, burn, 5000),
    "pure Python: 600 kB out": functools.partial(holding_the_gil, burn_to_array, 900),
    "resuming": lambda _: {f"10^{n} samples": functools.partial(start_up, 10**n) for n in (6, 9)},
}

if __name__ == "__main__":
    run_tables(arguments(__doc__, None), TABLES)
