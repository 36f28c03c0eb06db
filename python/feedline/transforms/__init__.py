"""Transforms with torchvision's names, arguments, defaults and random distributions.

They are descriptions, which the decoder runs in C++. A clip gets one draw for all its frames.
Whatever takes one of these also takes one of torchvision's or timm's, and translates it.
"""

from feedline.transforms.augment import (
    RandAugment,
    RandomAffine,
    RandomRotation,
    TrivialAugmentWide,
)
from feedline.transforms.base import Compose, RandomApply, RandomChoice, Transform, Views
from feedline.transforms.colour import (
    ColorJitter,
    GaussianBlur,
    Grayscale,
    RandomGrayscale,
    RandomSolarize,
)
from feedline.transforms.detection import (
    RandomIoUCrop,
    RandomResize,
    RandomShortestSize,
    RandomZoomOut,
    SanitizeBoundingBoxes,
    ScaleJitter,
)
from feedline.transforms.geometry import (
    CenterCrop,
    Crop,
    Pad,
    PadToSize,
    RandomCrop,
    RandomHorizontalFlip,
    RandomVerticalFlip,
    TenCrop,
    ThreeCrop,
)
from feedline.transforms.mixing import CutMix, MixUp
from feedline.transforms.resizing import (
    InterpolationMode,
    Letterbox,
    RandomResizedCrop,
    Resize,
    ResizeKeepRatio,
    ResizeToBudget,
)
from feedline.transforms.tensor import Normalize, RandomErasing, ToTensor
from feedline.transforms.timm import TimmRandAugment
from feedline.transforms.translation import translator as _translator  # noqa: F401  (it hooks in)

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "Crop",
    "CutMix",
    "GaussianBlur",
    "Grayscale",
    "InterpolationMode",
    "Letterbox",
    "MixUp",
    "Normalize",
    "Pad",
    "PadToSize",
    "RandAugment",
    "RandomAffine",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomIoUCrop",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "ResizeKeepRatio",
    "ResizeToBudget",
    "SanitizeBoundingBoxes",
    "ScaleJitter",
    "TenCrop",
    "ThreeCrop",
    "TimmRandAugment",
    "ToTensor",
    "Transform",
    "TrivialAugmentWide",
    "Views",
]
