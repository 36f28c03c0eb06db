"""Runs one script under torch's DataLoader and under ours, and compares what it saw."""

import dataclasses
import random
from collections.abc import Mapping

import numpy as np
import torch
from PIL import Image

import feedline as fl


def seed_all(seed):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def draws():
    return random.random(), float(np.random.random()), torch.rand(()).item()


def assert_alike(ours, theirs, tolerance=0.0):
    """`tolerance` is for the mean difference of each image, as a share of the batch's range."""
    assert type(ours) is type(theirs)
    if isinstance(ours, Image.Image):
        assert (ours.mode, ours.info) == (theirs.mode, theirs.info)
        assert_alike(np.array(ours), np.array(theirs), tolerance)
    elif isinstance(ours, (torch.Tensor, np.ndarray)):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        a, b = (torch.as_tensor(each).as_subclass(torch.Tensor).double() for each in (ours, theirs))
        if tolerance and a.ndim >= 3 and a.numel():
            span = 255 if str(ours.dtype).endswith("uint8") else max(b.max() - b.min(), 1)
            assert (a - b).abs().mean((-1, -2, -3)).max() <= tolerance * span
        else:
            assert torch.equal(a, b)
    elif isinstance(ours, Mapping):
        assert_alike(list(ours.items()), list(theirs.items()), tolerance)
    elif isinstance(ours, (list, tuple)):
        for mine, other in zip(ours, theirs, strict=True):
            assert_alike(mine, other, tolerance)
    elif dataclasses.is_dataclass(ours):
        assert_alike(vars(ours), vars(theirs), tolerance)
    else:
        assert ours == theirs


def compare(dataset, batch_size=4, *, tolerance=0.0, ours=None, **options):
    """Return our loader's stats, after an epoch that is torch's."""
    options = {"num_workers": 2} | options
    seed_all(3)
    expected = list(torch.utils.data.DataLoader(dataset, batch_size, **options))
    seed_all(3)
    loader = fl.DataLoader(dataset, batch_size, **options, **(ours or {}))
    assert expected
    assert_alike(list(loader), expected, tolerance)
    return loader.stats()


class Calls(torch.utils.data.Dataset):
    """Sample i is `function(inputs[i])`."""

    def __init__(self, function, inputs):
        self.function, self.inputs = function, list(inputs)

    def __len__(self):
        return len(self.inputs)

    def __getitem__(self, index):
        return self.function(self.inputs[index])


def as_is(samples):
    return samples
