"""Runs contenders in turn, each time in a fresh process, and reports medians over the rounds."""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import functools
import gc
import importlib
import json
import multiprocessing
import os
import re
import signal
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import psutil

type Figures = dict[str, float]
type Contenders = dict[str, Callable[[], Figures]]
type Options = argparse.Namespace
CORES = len(os.sched_getaffinity(0))
_imports: Path | None = None  # lists what the running contender imports on first use


class ContenderError(Exception):
    """A child process raised or died."""


def arguments(description: str | None, data: str | None) -> Options:
    parser = argparse.ArgumentParser(description=description)
    if data is not None:
        parser.add_argument("data", type=Path, help=data)
    parser.add_argument("--rounds", type=int, default=3, help="0 only generates the data")
    parser.add_argument("--only", default="", help="run only the tables whose title matches this")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the amount of work")
    parser.add_argument(
        "--keep",
        type=Path,
        default=Path(tempfile.gettempdir(), "feedline-benchmarks"),
        help="the folder in which generated data waits for the next run",
    )
    parser.add_argument("--save", type=Path, help="add the medians to this JSON file")
    return parser.parse_args()


def scaled(options: Options, count: int, multiple: int = 1) -> int:
    return max(round(count * options.scale / multiple), 2) * multiple


def preload(*names: str) -> None:
    """Import peers once, for all children. One that is missing is left out when it is needed."""
    for name in names:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)


def isolated(work: Callable[[], Any], watch: Callable[[int], None] | None = None) -> Any:
    """Run `work` in a forked child. `watch` is called with its process id until it ends."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def child() -> None:
        os.setpgrp()
        os.environ["FEEDLINE_CHECKPOINT_GROUP"] = str(os.getpid())  # or no epoch would be a first
        try:
            sender.send(work())
        except ImportError as error:
            sender.send(error)
        except Exception:
            sender.send(ContenderError(traceback.format_exc()))
        signal.pause()  # or `watch` could count shared pages twice, as they pass to the parent

    gc.freeze()  # or a collection in the child would copy the parent's pages, as added memory
    process = context.Process(target=child)
    process.start()
    try:
        while not receiver.poll(0.5 if watch is None else 0.02):
            if not process.is_alive():
                raise ContenderError(f"its process ended with status {process.exitcode}")
            if watch is not None:
                watch(process.pid or 0)
        if isinstance(result := receiver.recv(), ContenderError):
            raise result
        return result
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid or 0, signal.SIGKILL)
        process.join()


def family(process: int | None = None) -> list[psutil.Process]:
    parent = psutil.Process(process)
    return [parent, *parent.children(recursive=True)]


def cpu_seconds() -> float:
    ended = sum(os.times()[2:4])
    return time.process_time() + ended + sum(sum(each.cpu_times()[:2]) for each in family()[1:])


def megabytes() -> float:
    """Anonymous and shared memory of a contender's processes and of their parent."""
    lines: list[str] = []
    for each in [psutil.Process(os.getppid()), *family()]:
        with contextlib.suppress(OSError):
            lines += Path(f"/proc/{each.pid}/smaps_rollup").read_text().splitlines()
    wanted = ("Pss_Anon:", "Pss_Shmem:")
    return sum(int(line.split()[1]) for line in lines if line.startswith(wanted)) * 1024 / 1e6


def throughput(batches: Iterable[Any], size: Callable[[Any], int] = len) -> Figures:
    """Time one pass. The rate counts all of it, the wait for the first batch too."""
    start, cpu, count, first = time.perf_counter(), cpu_seconds(), 0, 0.0
    for batch in batches:
        first = first or time.perf_counter() - start
        count += size(batch)
    seconds = time.perf_counter() - start
    return {
        "per second": count / seconds,
        "CPU ms each": (cpu_seconds() - cpu) / count * 1e3,
        "first batch ms": first * 1e3,
    }


def warm_throughput(batches: Iterable[Any], size: Callable[[Any], int] = len) -> Figures:
    """Time the second pass."""
    for _ in batches:
        pass
    return throughput(batches, size)


def _libraries() -> set[str]:
    mapped = Path("/proc/self/maps").read_text()
    return set(re.findall(r" (/.*\.so[.\d]*)$", mapped, re.MULTILINE))


def warm_imports(make: Callable[[], Iterable[Any]]) -> None:
    """Import what a loader and its forked workers would import on the way to a first batch.

    A child finds that out, once for all rounds. Its checkpoints, indexes and threads end with it,
    so `make` must only avoid leaving any on disk for its next call.
    """
    if (listing := _imports) is None:
        raise RuntimeError("a first epoch is timed only under `compare`")

    def note(name: str, *_: object) -> None:
        with listing.open("a") as file:
            print(name, file=file)

    def rehearse() -> None:
        nonlocal batches  # dropping them would wait for the workers, which are killed anyway
        listing.touch()
        sys.meta_path.insert(0, SimpleNamespace(find_spec=note))
        loaded = _libraries()
        next(batches := iter(make()))
        for path in sorted(_libraries() - loaded):  # DALI opens its codecs without an import
            note(path)

    batches: Iterator[Any] = iter(())
    if not listing.exists() and (missing := isolated(rehearse)):
        raise missing
    names = dict.fromkeys(listing.read_text().splitlines())
    preload(*(name for name in names if not name.startswith("/")))
    for path in sorted({name for name in names if name.startswith("/")} - _libraries()):
        ctypes.CDLL(path, os.RTLD_LAZY)
    gc.freeze()  # as `isolated` has, so that every round starts alike


def epochs(
    make: Callable[[], Iterable[Any]],
    size: Callable[[Any], int] = len,
    *,
    later: bool = False,
    step: Callable[[Iterator[Any]], Figures] | None = None,
) -> Figures:
    """Time a first epoch, which includes making the loader but not its imports.

    With `later`, time the second too. `step` then paces the start of one more, so that queues and
    allocators have filled when memory is read.
    """
    warm_imports(make)
    before, loader = megabytes(), ()

    def first_epoch() -> Iterator[Any]:
        nonlocal loader
        yield from (loader := make())

    figures = throughput(first_epoch(), size)
    if later:
        figures |= {f"later {key}": value for key, value in throughput(loader, size).items()}
        del figures["later first batch ms"]
    if step is not None:
        figures |= step(batches := iter(loader))
        time.sleep(0.6)  # for the slowest loader to fill its queues
        figures["settled MB"] = megabytes() - before
        del batches  # kept until now, since dropping it can end the workers
    return figures


def in_turn(calls: Mapping[str, Callable[[Any], Any]], asks: Sequence[Any]) -> Figures:
    """Return each call's CPU ms an ask. They alternate, so a noisy host slows all alike.

    The first ask is not timed. The last call is ours, and `speed` is over the best of the others.
    """
    spent = dict.fromkeys(calls, 0.0)
    for number, ask in enumerate(asks):
        for name, call in calls.items():
            start = time.process_time()
            call(ask)
            spent[name] += (time.process_time() - start) * 1e3 / (len(asks) - 1) * (number > 0)
    *theirs, ours = spent.values()
    return {"speed": min(theirs) / ours} | spent


def _contend(contender: Callable[[], Figures], imports: Path) -> Figures:
    global _imports
    _imports = imports
    return contender()


def compare(options: Options, title: str, contenders: Mapping[str, Callable[[], Figures]]) -> None:
    """Print and save a table. If a contender fails, the others finish before that is raised."""
    if not re.search(options.only, title) or options.rounds == 0:
        return
    runs: dict[str, list[Figures]] = {name: [] for name in contenders}
    failures = []
    with tempfile.TemporaryDirectory() as scratch:
        imports = {name: Path(scratch, str(number)) for number, name in enumerate(runs)}
        for _ in range(options.rounds):
            for name in list(runs):
                try:
                    result = isolated(functools.partial(_contend, contenders[name], imports[name]))
                except ContenderError as error:
                    failures.append(f"{name} failed in {title!r}: {error}")
                    del runs[name]
                    continue
                if isinstance(result, ImportError):
                    print(f"{name} is left out: {result}")
                    del runs[name]
                else:
                    runs[name].append(result)
    table = {name: _summary(rounds, next(iter(runs.values()))) for name, rounds in runs.items()}
    print(f"\n{title}")
    for name, row in table.items():
        cells = "  ".join(f"{key} {value:<8g}" for key, value in row.items())
        print(f"  {name:38} {cells}", flush=True)
    if options.save:
        saved = json.loads(options.save.read_text()) if options.save.exists() else {}
        options.save.write_text(json.dumps(saved | {title: table}, indent=1) + "\n")
    if failures:
        raise ContenderError("\n".join(failures))


def _summary(rounds: list[Figures], first_row: list[Figures]) -> Figures:
    """Medians. Of the first figure, also its `ratio` to the first row's, and its rounds' range."""
    leading, bases = ([next(iter(run.values())) for run in runs] for runs in (rounds, first_row))
    row = {key: statistics.median(run[key] for run in rounds) for key in rounds[0]}
    row["ratio"] = statistics.median(a / (b or 1) for a, b in zip(leading, bases, strict=True))
    row["spread %"] = 100 * (max(leading) - min(leading)) / (statistics.median(leading) or 1)
    return {key: float(f"{value:.4g}") for key, value in row.items()}


def run_tables(options: Options, tables: Mapping[str, Callable[[Options], Contenders]]) -> None:
    """Set up and compare each table that is asked for, going on after one that fails."""
    status = 0
    for title, set_up in tables.items():
        if re.search(options.only, title):
            start = time.perf_counter()
            try:
                compare(options, title, set_up(options))
            except ImportError as error:
                print(f"{title} is left out: {error}")
            except Exception:
                traceback.print_exc()
                status = 1
            print(f"  ({title} took {time.perf_counter() - start:.0f} s)", flush=True)
    sys.exit(status)
