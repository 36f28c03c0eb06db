"""Imports every module of the GPU kit's feedline, and loads batches with it, on Python 3.12."""

import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

import torch
from PIL import Image
from torchvision import datasets, transforms

import feedline as fl


def import_all_modules():
    names = [module.name for module in pkgutil.walk_packages(fl.__path__, "feedline.")]
    for name in names:
        if name != "feedline.__main__":
            importlib.import_module(name)
    assert len(names) >= len(list(Path(__file__).parents[2].glob("python/feedline/**/*.py")))
    return len(names)


def check_loaders(directory):
    (directory / "label").mkdir()
    for index in range(4):
        Image.effect_noise((48, 40), 30).convert("RGB").save(directory / f"label/{index}.jpg")
    transform = transforms.Compose([transforms.CenterCrop(32), transforms.ToTensor()])
    dataset = datasets.ImageFolder(directory, transform)
    expected = list(torch.utils.data.DataLoader(dataset, 2))
    drop_in = fl.DataLoader(dataset, 2, num_workers=1)
    pipeline = fl.Pipeline(fl.ImageFolder(directory, transform), processes=1)
    pipeline = pipeline.map(lambda sample, rng: sample).batch(2).to("cpu")
    for loader in (drop_in, pipeline):
        torch.testing.assert_close(list(loader), expected)
    assert pipeline.stats().steps == len(expected)
    assert drop_in.stats().pool_share == 1, drop_in.stats()


if __name__ == "__main__":
    assert sys.version_info[:2] == (3, 12), sys.version
    module_count = import_all_modules()
    with tempfile.TemporaryDirectory() as directory:
        check_loaders(Path(directory))
    print(f"The kit's {module_count} modules work on Python 3.12 with torch {torch.__version__}")
