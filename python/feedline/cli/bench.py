"""Measure a recipe or your own loader, beside torch's DataLoader, and name the bottleneck."""

import argparse
import importlib.util
import time
from collections.abc import Iterable, Iterator
from typing import Any

from feedline import transforms as T
from feedline.cli.arguments import add_data_arguments, add_transform_argument, positive_integer
from feedline.cli.baseline import MEAN, STD, baseline, usual_transform
from feedline.cli.batches import size_of_batch
from feedline.cli.contents import MEDIA, Content, subject_of
from feedline.cli.data import Data, bad_files, bad_lines
from feedline.cli.loaders import is_batched, running
from feedline.cli.opening import open_data
from feedline.cli.progress import Progress
from feedline.cli.recipe import Recipe, augmentation
from feedline.jobs.threads import get_num_threads
from feedline.pipeline.pipeline import Pipeline
from feedline.sources.protocol import is_indexed
from feedline.storage.media import is_url


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    add_transform_argument(parser)
    parser.add_argument("--batch-size", type=positive_integer, help="default: 50, or 4 for video")
    parser.add_argument(
        "--size", type=positive_integer, default=224, help="the crop's side (default: 224)"
    )
    parser.add_argument("--seconds", type=float, default=5, help="for each loader (default: 5)")
    parser.add_argument("--alone", action="store_true", help="do not run DataLoader")


def run(options: argparse.Namespace) -> dict[str, Any]:
    data = open_data(options)
    usual = T.Compose([*augmentation(options.size), T.ToTensor(), T.Normalize(MEAN, STD)])
    recipe = Recipe(options, data, usual)
    return _run_source(options, data, recipe) if data.loader is None else _run_own(options, data)


def _run_own(options: argparse.Namespace, data: Data) -> dict[str, Any]:
    if options.batch_size:
        raise ValueError("--batch-size does not apply to a Pipeline or a DataLoader")
    bad: list[dict[str, str]] = []
    rate, count = 0.0, 0
    with running(data.loader, bad) as loader:
        rate, count = _rate("your loader", _sizes(loader, is_batched(loader)), options.seconds)
    if not count:
        raise ValueError("; ".join(["every sample is bad", *bad_lines({"bad": bad[:1]})]))
    source = loader.source if isinstance(loader, Pipeline) else loader.dataset
    epochs = count / len(source) if is_indexed(source) else None
    stats = loader.stats() if hasattr(loader, "stats") else None
    return _report("loader", rate, epochs, stats, bad, "the loader is your own")


def _run_source(options: argparse.Namespace, data: Data, recipe: Recipe) -> dict[str, Any]:
    first = data.first()
    batch_size = options.batch_size or (4 if first.kind == "video" else 50)

    def requests(sample: Any) -> list[Any]:
        found = [each for each in data.contents(sample) if each.kind == first.kind]
        if first.kind not in MEDIA:
            return [each.source for each in found]
        # All of a user's requests are trained on, and of a shard's files only one.
        return [recipe.request(each) for each in (found if first.request else found[:1])]

    samples = Pipeline(data.source, shuffle=True, on_error="replace", world_size=1).repeat()
    samples = samples.map(requests).filter(bool)
    if first.kind in ("text", "sample"):  # which may not stack
        batches = samples.batch(batch_size, collate=list)
    else:
        batches = samples.batch(
            batch_size, pad=None if recipe.is_usual(first) and not data.parts else 0
        )
    with batches as loader:
        rate, _ = _rate("feedline  ", (batch_size for _ in loader), options.seconds)
    stats = loader.stats()
    epochs = stats.steps * batch_size / len(data.source)
    why_not = _why_no_baseline(options, data, recipe, first, bool(stats.failures))
    report = _report(first.kind, rate, epochs, stats, bad_files(stats.failures), why_not)
    if why_not is None:
        theirs = baseline(data, recipe.given or usual_transform(options.size), batch_size)
        try:
            rate, _ = _rate("DataLoader", (batch_size for _ in theirs), options.seconds)
        except Exception as error:  # Pillow reads fewer formats, and torch does not pad
            cause = str(error).strip().rpartition("\n")[2]
            return report | {"dataloader_skipped": f"it failed with {cause}"}
        report["dataloader_samples_per_second"] = rate
    return report


def _report(
    kind: str,
    rate: float,
    epochs: float | None,
    stats: Any,
    bad: list[dict[str, str]],
    why_no_baseline: str | None,
) -> dict[str, Any]:
    return {
        "kind": kind,
        "threads": get_num_threads(),
        "samples_per_second": rate,
        "epochs": epochs,
        "dataloader_samples_per_second": None,
        "dataloader_skipped": why_no_baseline,
        "bottleneck": stats and stats.bottleneck,
        "table": str(stats or ""),
        "bad": bad,
    }


def _sizes(loader: Iterable[Any], has_batches: bool) -> Iterator[int]:
    """Yield the number of samples in each item, epoch after epoch, until one is empty."""
    is_empty = False
    while not is_empty:
        is_empty = True
        for item in loader:
            is_empty = False
            yield size_of_batch(item) if has_batches else 1
        is_empty |= isinstance(getattr(loader, "source", None), Iterator)  # it has one epoch


def _rate(title: str, sizes: Iterator[int], seconds: float) -> tuple[float, int]:
    """Return samples a second, and their count. The clock starts at the first batch."""
    first = next(sizes, 0)
    start, count, elapsed = time.perf_counter(), 0, 0.0
    with Progress(title, seconds, " s") as progress:
        for size in sizes:
            count += size
            progress.update(elapsed := time.perf_counter() - start)
            if elapsed > seconds:
                break
    if not count:
        raise ValueError("the loader gives too few samples to measure")
    return count / elapsed, first + count


def _why_no_baseline(
    options: argparse.Namespace, data: Data, recipe: Recipe, first: Content, has_bad_files: bool
) -> str | None:
    if options.alone:
        return "--alone was given"
    if not all(map(importlib.util.find_spec, ("torch", "torchvision"))):
        return "it needs torch and torchvision: pip install 'feedline[vision]'"
    if has_bad_files:
        return "it would stop at the bad files"
    places = [*options.data, *getattr(data.source, "urls", ()), first.source]
    if first.kind != "image" or any(map(is_url, places)):
        return "it reads only local images"
    if data.parts:
        return "it does not mix sources"
    own = first.request
    is_our_own = own is not None and (subject_of(own) is not own or own.mode != "RGB")
    if is_our_own or isinstance(recipe.given or (own and own.transform), T.Transform):
        return "it needs plain images, and a --transform of torchvision's or timm's"
    return None


def describe(report: dict[str, Any]) -> list[str]:
    ours, theirs = report["samples_per_second"], report["dataloader_samples_per_second"]
    over = "" if report["epochs"] is None else f", over {report['epochs']:.1f} epochs"
    lines = [*bad_lines(report), *report["table"].split("\n"), ""]
    if report["kind"] == "loader":
        return [*lines, f"your loader {ours:7.0f} samples/s{over}"]
    lines.append(f"feedline    {ours:7.0f} samples/s on {report['threads']} threads{over}")
    if theirs is None:
        return [*lines, f"DataLoader was not run: {report['dataloader_skipped']}"]
    return [
        *lines,
        f"DataLoader  {theirs:7.0f} samples/s; feedline is {ours / theirs:.1f}x as fast",
    ]
