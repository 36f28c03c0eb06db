"""The ImageNet recipes beside other loaders: speed, settled memory, and the trainer's stalls."""

from __future__ import annotations

import functools
import itertools
import resource
import time
from collections.abc import Callable, Iterator
from typing import Any

import generated
import image_loaders as loaders
import image_peers as peers
import torch
from harness import Contenders, Figures, Options, arguments, epochs, run_tables
from image_loaders import crop_and_flip, recipe, rows
from torchvision import transforms as V
from torchvision.transforms import v2

import feedline as fl
from feedline import transforms as T

STEPS, STEP_SECONDS = 6, 0.25  # slower than any loader here, even on the cores that are left


def busy_steps(batches: Iterator[Any]) -> Figures:
    """Steps of tiny torch operations. A block is a voluntary context switch of this thread."""
    tensor, blocks = torch.ones(8), []
    for _ in itertools.islice(batches, STEPS):
        blocks.append(resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw)
        end = time.perf_counter() + STEP_SECONDS
        while time.perf_counter() < end:
            tensor.add_(1)
    return {"blocks a batch": (blocks[-1] - blocks[0]) / (len(blocks) - 1)}


def steps_of(module: Any, kind: peers.Recipe, *last: Any) -> Any:
    """A recipe that ends in bytes."""
    centre = [module.Resize(256), module.CenterCrop(224)]
    return module.Compose([*(centre if kind == "evaluation" else crop_and_flip(module)), *last])


def everyone(kind: peers.Recipe, options: Options) -> Contenders:
    folder_for = generated.smaller_folder if kind == "evaluation" else generated.standard_folder
    folder, floats = folder_for(options), kind == "float32"
    stock = recipe(V) if floats else steps_of(V, kind, V.PILToTensor())
    tensors = loaders.tensor_recipe() if floats else steps_of(v2, kind)
    ours = recipe(T) if floats else steps_of(T, kind, T.ToTensor("uint8"))

    def timed(make: Callable[[], Any]) -> Callable[[], Figures]:
        step = busy_steps if floats else None
        return lambda: epochs(make, rows, later=floats, step=step)

    contenders = {
        "DataLoader + Pillow": timed(lambda: loaders.torch_folder(folder, stock)),
        "DataLoader + torchvision.io": timed(
            lambda: loaders.torch_folder(folder, tensors, loaders.by_torchvision)
        ),
        "DataLoader + Albumentations": timed(lambda: peers.albumentations(folder, kind)),
        "SPDL": timed(lambda: peers.spdl(folder, kind)),
        "DALI on the CPU": timed(lambda: peers.dali(folder, kind)),
    }
    if kind == "evaluation":
        del contenders["DataLoader + torchvision.io"]  # the training tables rank it
    else:
        [shard] = generated.shards(options, 1)
        contenders["TurboLoader"] = timed(lambda: peers.turboloader(shard))
    return contenders | {"feedline": timed(lambda: loaders.feedline(folder, ours))}


def our_settings(options: Options) -> Contenders:
    folder = generated.standard_folder(options)

    def pipeline(threads: int | None = None, own_huffman: bool = True) -> Figures:
        fl.set_num_threads(threads or fl.get_num_threads())
        fl.set_jpeg_options(own_huffman=own_huffman)
        return epochs(lambda: loaders.feedline(folder), rows, later=True)

    return {
        "feedline": pipeline,
        "feedline on one thread": lambda: pipeline(threads=1),
        "feedline with libjpeg-turbo's Huffman decoder": lambda: pipeline(own_huffman=False),
    }


TABLES = {
    "ImageNet, float32": functools.partial(everyone, "float32"),
    "ImageNet, uint8": functools.partial(everyone, "uint8"),
    "ImageNet, evaluation": functools.partial(everyone, "evaluation"),
    "ImageNet, our settings": our_settings,
}

if __name__ == "__main__":
    run_tables(arguments(__doc__, generated.PHOTOGRAPHS), TABLES)
