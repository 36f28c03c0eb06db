"""The loaders whose states and remaining batches are in `formats/loader-1.json`."""

import zlib

import numpy as np
import torch
from torchvision import datasets, transforms

import feedline as fl
from feedline.torch import DataLoader
from support.media import encode


class Stream(torch.utils.data.IterableDataset):
    def __init__(self, requests):
        self.requests = requests

    def __iter__(self):
        info = torch.utils.data.get_worker_info()
        return (self.requests[at] for at in range(3 + 3 * (info.id if info else 1)))


def write_images(root):
    """Lossless, and only cropped, so that the pixels are the same on every machine."""
    for number in range(9):
        (folder := root / str(number)).mkdir(parents=True)
        pixels = (np.arange(1200).reshape(20, 20, 3) % 251).astype(np.uint8)
        (folder / "a.png").write_bytes(encode(pixels, "PNG"))
    return root


def loaders(root):
    requests = fl.ImageFolder(root, fl.transforms.RandomCrop(3))
    crop = transforms.Compose([transforms.RandomCrop(3), transforms.PILToTensor()])
    for dataset in (requests, datasets.ImageFolder(root, crop), Stream(requests)):
        order = {} if isinstance(dataset, Stream) else {"shuffle": True}
        for options in (
            {},
            {"num_workers": 2, "collate_fn": lambda rows: rows},
            {"num_workers": 3, "persistent_workers": True},
        ):
            yield lambda d=dataset, o=options | order: DataLoader(d, 2, **o)


def digest(batches):
    return zlib.crc32(repr(batches).encode())
