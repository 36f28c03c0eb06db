"""ResNet-50 on generated JPEGs with each loader: epoch time, and how busy the GPU is."""

from __future__ import annotations

import argparse
import contextlib
import gc
import json
import math
import os
import signal
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
import torchvision
from confinement import USABLE_CORES, check_shared_memory, confine
from generated_photos import feedline_source, torch_dataset, write_photographs
from gpu_load import GpuLoad
from harness import cpu_seconds

import feedline as fl

type Figures = dict[str, float | None]
type Options = argparse.Namespace
EPOCHS = "first epoch", "later epoch"
CEILING = "no loader"
SECONDS_TO_IMPORT_AND_EXIT = 15


class Trainer:
    def __init__(self) -> None:
        torch.backends.cudnn.benchmark = True
        self._model = torchvision.models.resnet50().to("cuda", memory_format=torch.channels_last)
        self._optimizer = torch.optim.SGD(self._model.parameters(), lr=1e-3, momentum=0.9)
        self._mean, self._std = (
            (255 * torch.tensor(each)).view(3, 1, 1).cuda()
            for each in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        )

    def step(self, images: Any, labels: Any) -> Any:
        """Nothing here waits for the GPU."""
        images, labels = images.to("cuda", non_blocking=True), labels.to("cuda", non_blocking=True)
        images = images.to(torch.float32, memory_format=torch.channels_last)
        images = images.sub_(self._mean).div_(self._std)
        with torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(self._model(images), labels)
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()
        return loss.detach()


def batch_shape(options: Options) -> tuple[int, ...]:
    return options.batch, 3, options.side, options.side


def no_loader(folder: Path, options: Options) -> Any:
    images = torch.randint(256, batch_shape(options), dtype=torch.uint8).cuda()
    return [(images, torch.randint(10, (options.batch,)).cuda())] * options.steps


def with_workers(kind: Any, folder: Path, options: Options) -> Any:
    dataset = torch_dataset(folder, options.side)
    tuned = {"num_workers": options.cores, "pin_memory": True, "persistent_workers": True}
    return kind(dataset, options.batch, shuffle=True, **tuned)


def torch_loader(folder: Path, options: Options) -> Any:
    check_shared_memory(options.cores, math.prod(batch_shape(options)))
    return with_workers(torch.utils.data.DataLoader, folder, options)


def pipeline(folder: Path, options: Options) -> Any:
    source = feedline_source(folder, options.side)
    return fl.Pipeline(source, shuffle=True).batch(options.batch).to("cuda")


def drop_in(folder: Path, options: Options) -> Any:
    return with_workers(fl.DataLoader, folder, options)


LOADERS: dict[str, Callable[[Path, Options], Any]] = {
    CEILING: no_loader,
    "torch DataLoader": torch_loader,
    "feedline Pipeline": pipeline,
    "feedline DataLoader": drop_in,
}


def warm_up(trainer: Trainer, folder: Path, options: Options) -> None:
    """cuDNN tries its algorithms. torch keeps pinned blocks, so one loader would pay for all."""
    for images, labels in no_loader(folder, options)[:5]:
        trainer.step(images, labels)
    shape, count = batch_shape(options), 2 * options.cores + 4
    blocks = [torch.empty(shape, dtype=torch.uint8, pin_memory=True) for _ in range(count)]
    blocks[0].to("cuda", non_blocking=True)
    torch.cuda.synchronize()


def epoch(trainer: Trainer, loader: Iterable[Any], load: GpuLoad, expected: int) -> Figures:
    cpu, count, waits = cpu_seconds(), 0, []
    start = asked = time.perf_counter()
    for images, labels in loader:
        waits.append(time.perf_counter() - asked)
        loss, count = trainer.step(images, labels), count + len(images)
        asked = time.perf_counter()
    torch.cuda.synchronize()
    end = time.perf_counter()
    if count != expected:
        raise ValueError(f"the epoch had {count} images, not {expected}")
    if not math.isfinite(loss.item()):
        raise ValueError(f"the loss is {loss.item()}")
    return {
        "epoch s": end - start,
        "images/s": count / (end - start),
        "GPU busy %": load.percent_between(start, end),
        "waited s": sum(waits),
        "first batch s": waits[0],
        "cores busy": (cpu_seconds() - cpu) / (end - start),
    }


def trial(name: str, trainer: Trainer, load: GpuLoad, folder: Path, options: Options) -> Any:
    """Return each epoch's figures, for a new loader with no JPEG checkpoints, and its `stats`."""
    os.environ["FEEDLINE_CHECKPOINT_GROUP"] = os.urandom(8).hex()
    fl.set_jpeg_options(checkpoint_memory="256MB")
    loader = LOADERS[name](folder, options)
    with loader if isinstance(loader, fl.Pipeline) else contextlib.nullcontext():
        images = options.steps * options.batch
        epochs = {each: epoch(trainer, loader, load, images) for each in EPOCHS}
        return epochs | {"stats": str(loader.stats()) if hasattr(loader, "stats") else None}


@contextlib.contextmanager
def time_limit(seconds: int) -> Iterator[None]:
    """A loader that hangs must leave time for the others."""

    def give_up(*_: Any) -> None:
        raise RuntimeError(f"two epochs took over {seconds} s")

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)


def medians(trials: dict[str, list[dict[str, Figures]]]) -> dict[str, dict[str, Figures]]:
    """By epoch and then by loader."""
    tables: dict[str, dict[str, Figures]] = {each: {} for each in EPOCHS}
    for title, table in tables.items():
        for name in filter(trials.get, trials):
            runs = [each[title] for each in trials[name]]
            known = {key: [run[key] for run in runs if run[key] is not None] for key in runs[0]}
            table[name] = row = {k: statistics.median(v) if v else None for k, v in known.items()}
            if CEILING in table:
                row["% of ceiling"] = 100 * row["images/s"] / table[CEILING]["images/s"]
    return tables


def show(tables: dict[str, dict[str, Figures]]) -> None:
    for title, table in tables.items():
        keys = list(next(iter(table.values()), ()))
        print(f"{title:22}" + "".join(f"  {key}" for key in keys))
        for name, row in table.items():
            cells = ("-" if row[k] is None else f"{row[k]:.{2 * (row[k] < 100)}f}" for k in keys)
            print(f"  {name:20}" + "".join(map(str.rjust, cells, (len(key) + 2 for key in keys))))


def arguments() -> Options:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=USABLE_CORES, help="keep to this many")
    parser.add_argument("--steps", type=int, default=50, help="in an epoch")
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--side", type=int, default=224, help="of the crops")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=math.inf, help="do fewer rounds to fit")
    parser.add_argument("--patience", type=int, default=90, help="seconds for a loader's epochs")
    parser.add_argument("--save", type=Path, help="write the figures to this JSON file")
    return parser.parse_args()


def compete(
    trainer: Trainer, load: GpuLoad, folder: Path, options: Options, deadline: float
) -> int:
    """Give the loaders turns, and return how many failed. Figures are saved after every turn."""
    trials: dict[str, list[dict[str, Figures]]] = {name: [] for name in LOADERS}
    failed: list[str] = []
    sizes = {key: vars(options)[key] for key in ("cores", "steps", "batch", "side")}
    try:
        for _ in range(options.rounds):
            began = time.monotonic()
            for name in [each for each in LOADERS if each not in failed]:
                try:
                    with time_limit(options.patience):
                        trials[name].append(trial(name, trainer, load, folder, options))
                except Exception:
                    print(f"{name} failed:\n{traceback.format_exc()}")
                    failed.append(name)
                # This ends its workers. And the next ones must inherit no CUDA tensor to collect.
                gc.collect()
                if options.save:
                    saved = sizes | {"medians": medians(trials), "rounds": trials, "failed": failed}
                    options.save.write_text(json.dumps(saved, indent=1) + "\n")
            if time.monotonic() + 1.25 * (time.monotonic() - began) > deadline:
                break
    finally:
        print(f"Medians of {max(map(len, trials.values()))} round(s):")
        show(medians(trials))
    return len(failed)


def main() -> int:
    options = arguments()
    deadline = time.monotonic() + options.seconds - SECONDS_TO_IMPORT_AND_EXIT
    if not torch.cuda.is_available():
        sys.exit("torch sees no GPU")
    if options.cores > USABLE_CORES:
        print(f"{options.cores} cores were asked for, but there are only {USABLE_CORES}.")
        options.cores = USABLE_CORES
    torch.set_num_threads(1)  # as torchrun does: idle OpenMP threads spin on the loader's cores
    gpu = torch.cuda.get_device_properties(torch.cuda.current_device())
    trainer, load = Trainer(), GpuLoad(str(gpu.uuid))
    print(
        f"ResNet-50, {options.steps} steps of {options.batch} images at {options.side} pixels, "
        f"on {options.cores} of {USABLE_CORES} cores.\nGPU: {gpu.name}, watched by {load.source}."
    )
    with tempfile.TemporaryDirectory() as scratch:
        write_photographs(folder := Path(scratch), range(options.steps * options.batch))
        warm_up(trainer, folder, options)
        confine(options.cores)
        return int(compete(trainer, load, folder, options, deadline) > 0)


if __name__ == "__main__":
    sys.exit(main())
