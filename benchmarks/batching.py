"""How much of a padded batch is data, and what padding costs beside doing it in Python."""

from __future__ import annotations

import functools
import json
import time
import wave
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import generated
import numpy as np
import torch
from harness import Contenders, Figures, Options, arguments, in_turn, run_tables, scaled
from torch.nn.utils.rnn import pad_sequence

import feedline as fl

SAMPLES = 30_000
BATCH = 16


def distributions() -> dict[str, tuple[list[float], int, int]]:
    """Return costs, with a batch's size and budget. Read speech is shaped like LibriSpeech."""
    rng = np.random.default_rng(0)
    utterances = rng.normal(14.2, 1.4, SAMPLES), rng.uniform(1.4, 12, SAMPLES)
    read = np.where(rng.random(SAMPLES) < 0.75, *utterances)
    durations = rng.lognormal(1.6, 0.7, SAMPLES).clip(0.3, 60)
    tokens = np.ceil(rng.lognormal(5.3, 1.1, SAMPLES)).clip(1, 8192)
    tail = np.ceil(30 * (1 + rng.pareto(1.3, SAMPLES))).clip(1, 4096)
    return {
        "read speech": (read.tolist(), 32, 200),
        "log-normal durations": (durations.tolist(), 64, 200),
        "log-normal tokens": (tokens.tolist(), 128, 16_384),
        "Pareto tokens": (tail.tolist(), 256, 16_384),
    }


def in_fixed_batches(costs: list[float], size: int, sorted_batches: int) -> Figures:
    """A sampler that groups by length sorts some batches' worth at a time: 50 in Hugging Face's."""
    span = size * sorted_batches
    ordered = np.concatenate([np.sort(costs[at : at + span]) for at in range(0, len(costs), span)])
    batches = np.split(ordered, range(size, len(costs), size))
    return {"data %": 100 * sum(costs) / sum(len(batch) * batch.max() for batch in batches)}


def by_cost(costs: list[float], size: int, budget: int) -> Figures:
    """`full` is a batch's rows over those that its largest leaves room for."""
    loader = fl.Pipeline(costs, shuffle=True).batch(size, cost=float, budget=budget)
    start, shapes, state = time.process_time(), [], 0
    for step, batch in enumerate(loader):
        shapes.append((len(batch), batch.max()))
        state = len(json.dumps(loader.state_dict())) if step == 50 else state
    seconds, (rows, largest) = time.process_time() - start, np.array(shapes).T
    return {
        "data %": 100 * sum(costs) / (rows * largest).sum(),
        "full %": 100 * np.mean(rows / np.minimum(size, budget // largest)),
        "CPU µs each": seconds / len(costs) * 1e6,
        "state bytes": state,
    }


def shares(costs: list[float], size: int, budget: int, options: Options) -> Contenders:
    costs, usual = costs[: scaled(options, len(costs))], min(size, int(budget / np.mean(costs)))
    return {
        "shuffled": lambda: in_fixed_batches(costs, usual, 1),
        "grouped by length": lambda: in_fixed_batches(costs, usual, 50),
        "feedline": lambda: by_cost(costs, size, budget),
    }


def pad_images(images: list[Any]) -> Any:
    """As torchvision's detection models do."""
    room = np.max([image.shape for image in images], axis=0)
    batch = np.zeros((len(images), *room), images[0].dtype)
    for row, image in zip(batch, images, strict=True):
        row[tuple(map(slice, image.shape))] = image
    return batch


def pad_tokens(rows: list[Any]) -> Any:
    return pad_sequence([torch.as_tensor(row) for row in rows], batch_first=True)


def speeds(samples: Sequence[Any], collate: Callable[[list[Any]], Any], size: int) -> Figures:
    """Return CPU ms an epoch, all decoded by feedline."""
    torch.set_num_threads(1)
    pipeline = fl.Pipeline(samples, shuffle=True)
    loaders = {
        "in Python": pipeline.batch(size, collate=collate),
        "pad=0": pipeline.batch(size, pad=0),
    }

    def epoch(loader: fl.Pipeline, _: int) -> None:
        with loader:
            for _ in loader:
                pass

    return in_turn({name: functools.partial(epoch, x) for name, x in loaders.items()}, range(3))


def write_recordings(seconds: Sequence[float], folder: Path) -> None:
    rng = np.random.default_rng(0)
    for number, length in enumerate(seconds):
        with wave.open(str(folder / f"{number}.wav"), "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            file.writeframes(rng.integers(-999, 999, int(length * 16000), np.int16).tobytes())


def padding(options: Options) -> Contenders:
    costs, count = distributions(), scaled(options, 256)
    write = functools.partial(write_recordings, costs["read speech"][0][:count])
    recordings = generated.kept(options, f"wav-{count}", write).iterdir()
    photographs = generated.photographs(options)[:count]
    tokens = [np.arange(int(length)) for length in costs["log-normal tokens"][0][: count * 20]]
    kinds: dict[str, tuple[Sequence[Any], Any, int]] = {
        "images": (list(map(fl.Image, photographs)), pad_images, BATCH),
        "WAV": (list(map(fl.Audio, recordings)), pad_images, BATCH),
        "token arrays": (tokens, pad_tokens, 64),
        "token lists": ([each.tolist() for each in tokens], pad_tokens, 64),
    }
    return {name: functools.partial(speeds, *given) for name, given in kinds.items()}


def main() -> None:
    tables = {
        f"data in a batch: {name}": functools.partial(shares, *given)
        for name, given in distributions().items()
    }
    run_tables(arguments(__doc__, generated.PHOTOGRAPHS), tables | {"padding": padding})


if __name__ == "__main__":
    main()
