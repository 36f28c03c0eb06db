"""Batches delivered to a GPU, beside the same batches left on the host. Needs CUDA."""

from __future__ import annotations

import argparse
import json
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

import feedline as fl
from feedline import transforms as T

# Where the pipeline leaves a batch, and whether the loop then copies it.
ROUTES = {
    "host": ("cpu", False),
    "host, then .cuda()": ("cpu", True),
    "to('cuda')": ("cuda", False),
}


def rate(dtype: str, device: str, copy_by_hand: bool, options: argparse.Namespace) -> float:
    """The source is pixels that are decoded already, so that the transfer is what shows."""
    image = fl.Image(
        np.zeros((224, 224, 3), np.uint8), T.Compose([T.CenterCrop(224), T.ToTensor(dtype)])
    )
    loader: Any = fl.Pipeline([image] * options.batch * options.steps).batch(options.batch)
    with loader.to(device) as loader:
        start = time.perf_counter()
        count = sum(len(batch.cuda() if copy_by_hand else batch) for batch in loader)
        torch.cuda.synchronize()
        return count / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--save", type=Path, help="write the medians to this JSON file")
    options, table = parser.parse_args(), {}
    print(f"Images a second, with {fl.get_num_threads()} threads:")
    for dtype in ("uint8", "float32"):
        _warm_up, *rounds = (
            {name: rate(dtype, *route, options) for name, route in ROUTES.items()}
            for _ in range(1 + options.rounds)
        )
        table[dtype] = {name: statistics.median(each[name] for each in rounds) for name in ROUTES}
        print(f"  {dtype:8}", *(f"  {name} {value:<7.0f}" for name, value in table[dtype].items()))
        if options.save:
            options.save.write_text(json.dumps(table, indent=1) + "\n")


if __name__ == "__main__":
    main()
