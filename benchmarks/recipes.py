"""First epochs of heavier augmentations, and later epochs from decoded pixels in memory."""

from __future__ import annotations

import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import generated
import image_loaders as loaders
import torch
from harness import (
    CORES,
    Contenders,
    Figures,
    Options,
    arguments,
    epochs,
    run_tables,
    warm_throughput,
)
from image_loaders import recipe, rows, tensor_recipe, torch_folder
from image_peers import by_opencv
from PIL import Image, ImageFilter
from torchvision import transforms as V
from torchvision.transforms import v2

import feedline as fl
from feedline import transforms as T


def timed(make: Callable[[], Any]) -> Callable[[], Figures]:
    return lambda: epochs(make, rows)


def rand_augment(options: Options) -> Contenders:
    folder = generated.smaller_folder(options)
    stock, ours = (recipe(m, m.RandAugment(), last=(m.RandomErasing(0.25),)) for m in (V, T))
    tensors = tensor_recipe(v2.RandAugment(), last=(v2.RandomErasing(0.25),))
    return {
        "DataLoader + Pillow": timed(lambda: torch_folder(folder, stock)),
        "DataLoader + torchvision.io": timed(
            lambda: torch_folder(folder, tensors, loaders.by_torchvision)
        ),
        "feedline": timed(lambda: loaders.feedline(folder, ours)),
    }


def pillow_blur(image: Image.Image) -> Image.Image:
    """As MoCo and DINO blur, at a fraction of the cost of torchvision's convolution."""
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))


def distortions(module: Any, blur: Any) -> list[Any]:
    jitter = module.RandomApply([module.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8)
    return [jitter, module.RandomGrayscale(0.2), module.RandomApply([blur], 0.5)]


def albumented_views(folder: Path) -> Any:
    import albumentations as A

    steps = A.Compose(
        [
            A.RandomResizedCrop((224, 224)),
            A.HorizontalFlip(),
            A.ColorJitter(0.8, 0.8, 0.8, 0.2, p=0.8),
            A.ToGray(p=0.2),
            A.GaussianBlur(blur_limit=0, sigma_limit=(0.1, 2), p=0.5),  # no wider than sigma needs
            A.Normalize(loaders.MEAN, loaders.STD),
            A.ToTensorV2(),
        ]
    )
    return torch_folder(folder, lambda x: [steps(image=x)["image"] for _ in range(2)], by_opencv)


def simclr(options: Options) -> Contenders:
    folder = generated.image_folder(options, 400 * CORES)
    stock = recipe(V, *distortions(V, pillow_blur))
    ours = T.Views([recipe(T, *distortions(T, T.GaussianBlur(23)))] * 2)
    return {
        "DataLoader + Pillow": timed(lambda: torch_folder(folder, lambda x: [stock(x), stock(x)])),
        "DataLoader + Albumentations": timed(lambda: albumented_views(folder)),
        "feedline": timed(lambda: loaders.feedline(folder, ours)),
    }


def decoded_cache(options: Options) -> Contenders:
    """Both sides keep each image at 256 pixels. The second epoch is timed."""
    folder = generated.smaller_folder(options)

    def theirs() -> Any:
        shrink, train = v2.Resize(256), tensor_recipe()
        images = [shrink(loaders.by_torchvision(path)) for path in folder.glob("*/*.jpg")]
        return loaders.torch_loader(loaders.Mapped(images, lambda image: (train(image), 0)))

    def ours() -> Any:
        train = recipe(T)
        resized = fl.Pipeline(fl.ImageFolder(folder, T.Resize(256)), shuffle=True).cache()
        samples = resized.map(lambda sample: (fl.Image(sample[0], train), sample[1]))
        return samples.batch(loaders.BATCH).to("cpu")

    def later(make: Callable[[], Any]) -> Figures:
        torch.set_num_threads(1)  # workers cannot be forked once OpenMP has started threads
        return warm_throughput(make(), rows)

    return {"DataLoader over tensors": lambda: later(theirs), "feedline": lambda: later(ours)}


TABLES = {"RandAugment": rand_augment, "SimCLR": simclr, "decoded cache": decoded_cache}

if __name__ == "__main__":
    run_tables(arguments(__doc__, generated.PHOTOGRAPHS), TABLES)
