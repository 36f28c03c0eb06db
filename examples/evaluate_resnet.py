"""Top-1 accuracy of a timm model, loaded by feedline and by Pillow: evaluate_resnet.py FOLDER

If FOLDER has a labels.csv of `path,imagenet_class`, that gives the labels. Otherwise it must have
all 1,000 of ImageNet's class folders.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import timm
import torch
from torchvision.datasets import ImageFolder

import feedline as fl
from feedline import transforms as T


@torch.inference_mode()
def top1(model: torch.nn.Module, batches: Iterable[Any], classes: torch.Tensor) -> float:
    hits = torch.cat([model(images).argmax(1) == classes[labels] for images, labels in batches])
    return 100 * hits.float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="resnet18.a1_in1k")
    parser.add_argument("--untrained", action="store_true", help="skip the download of the weights")
    options = parser.parse_args()
    model = timm.create_model(options.model, pretrained=not options.untrained).eval()
    config = timm.data.resolve_model_data_config(model)
    side = config["input_size"][-1]
    resize = T.Resize(int(side / config["crop_pct"]), config["interpolation"])
    normalize = T.Normalize(config["mean"], config["std"])
    images = fl.ImageFolder(
        options.folder, T.Compose([resize, T.CenterCrop(side), T.ToTensor(), normalize])
    )

    classes = torch.arange(len(images.classes))
    if (options.folder / "labels.csv").exists():
        for row in fl.Manifest(options.folder / "labels.csv"):
            classes[images.class_to_idx[row["path"].split("/")[0]]] = row["imagenet_class"]

    pillow = ImageFolder(options.folder, timm.data.create_transform(**config))
    print(f"feedline {top1(model, fl.Pipeline(images).batch(50).to('cpu'), classes):.1f}%")
    print(f"Pillow   {top1(model, torch.utils.data.DataLoader(pillow, 50), classes):.1f}%")


if __name__ == "__main__":
    main()
