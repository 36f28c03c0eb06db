"""A very small model and transform, so that the framework examples can be about loading."""

from torch import nn

from feedline import transforms as T

TRAIN = T.Compose([T.RandomResizedCrop(32), T.RandomHorizontalFlip(), T.ToTensor()])


def classifier(classes: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(3, 16, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(1024, classes))
