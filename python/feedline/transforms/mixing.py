"""MixUp and CutMix. They need a whole batch, so they go in `.map` after `.batch`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline import checks
from feedline.arrays.dtypes import Array
from feedline.arrays.tensors import is_tensor, numpy_view, tensor_view


class _Mixing:
    """Mixes each sample with the one before it, by a share drawn from Beta(alpha, alpha)."""

    def __init__(
        self, *, alpha: float = 1.0, num_classes: int | None = None, label_smoothing: float = 0.0
    ) -> None:
        self.alpha = checks.positive("alpha", alpha)
        self.num_classes = num_classes and checks.integer("num_classes", num_classes, 1)
        self.label_smoothing = checks.real("label_smoothing", label_smoothing, 0, 1)

    def __call__(self, batch: Sequence[Any], rng: np.random.Generator | None = None) -> list[Any]:
        """Take (images, labels, ...) and return the mixed images, soft labels and the rest."""
        images, labels, *rest = batch
        as_tensors = is_tensor(images)
        labels = numpy_view(labels.cpu()) if is_tensor(labels) else np.asarray(labels)
        if not as_tensors or images.device.type == "cpu":
            images = numpy_view(images) if as_tensors else np.asarray(images)
        if images.ndim < 4 or len(labels) != len(images):
            raise ValueError(
                f"{type(self).__name__} needs a batch of images or clips with a label each, "
                f"not shapes {images.shape} and {labels.shape}"
            )
        rng = rng or np.random.default_rng()
        images, share = self._mix(images, float(rng.beta(self.alpha, self.alpha)), rng)
        soft, smoothing = self._soft(labels), self.label_smoothing
        if smoothing:
            soft = soft * (1 - smoothing) + smoothing / soft.shape[1]
        mixed = [images, _blend(soft, share)]
        if is_tensor(images):  # on a GPU
            return [images, tensor_view(mixed[1]).to(images.device), *rest]
        return [*(map(tensor_view, mixed) if as_tensors else mixed), *rest]

    def _mix(self, images: Any, share: float, rng: np.random.Generator) -> tuple[Any, float]:
        raise NotImplementedError

    def _soft(self, labels: Array) -> Array:
        if labels.ndim == 2:
            return labels.astype(np.float32)
        if self.num_classes is None:
            raise ValueError("num_classes is needed for labels that are class numbers")
        if labels.size and not 0 <= labels.min() <= labels.max() < self.num_classes:
            raise ValueError(f"a label is outside 0 to {self.num_classes - 1}")
        soft = np.zeros((len(labels), self.num_classes), np.float32)
        soft[np.arange(len(labels)), labels] = 1
        return soft


class MixUp(_Mixing):
    """Blend pairs of float images, and their labels alike. `label_smoothing` is as in timm."""

    def _mix(self, images: Any, share: float, rng: np.random.Generator) -> tuple[Any, float]:
        if not images.is_floating_point() if is_tensor(images) else images.dtype.kind in "iub":
            raise ValueError(f"MixUp needs floats, not {images.dtype}: use ToTensor()")
        return _blend(images, share), share


class CutMix(_Mixing):
    """Paste one box from each image's partner, and mix the labels by area, as `MixUp` does."""

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        num_classes: int | None = None,
        channels_last: bool = False,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(alpha=alpha, num_classes=num_classes, label_smoothing=label_smoothing)
        self.channels_last = channels_last

    def _mix(self, images: Any, share: float, rng: np.random.Generator) -> tuple[Any, float]:
        height, width = images.shape[-3:-1] if self.channels_last else images.shape[-2:]
        if not self.channels_last and width <= 4 < images.shape[-3]:
            raise ValueError(f"shape {images.shape} has its channels last: set channels_last=True")

        def cut(size: int) -> slice:
            middle, half = int(rng.integers(size)), int(0.5 * math.sqrt(1 - share) * size)
            return slice(max(middle - half, 0), min(middle + half, size))

        rows, columns = cut(height), cut(width)
        box: Any = (..., rows, columns, *([slice(None)] if self.channels_last else []))
        mixed = images.clone() if is_tensor(images) else images.copy()
        mixed[box] = images[box].roll(1, 0) if is_tensor(images) else np.roll(images[box], 1, 0)
        return mixed, 1 - (rows.stop - rows.start) * (columns.stop - columns.start) / (
            height * width
        )


def _blend(batch: Any, share: float) -> Any:
    if is_tensor(batch):
        return batch.roll(1, 0).lerp_(batch, share)
    mixed = np.empty_like(batch)
    # Row by row where rows are large, so that the temporaries stay in the cache.
    step = max(1, (1 << 20) * len(batch) // max(batch.nbytes, 1))
    for start in range(0, len(batch), step):
        rows = np.arange(start, min(start + step, len(batch)))
        mixed[start : start + step] = batch[start : start + step] * share + batch[rows - 1] * (
            1 - share
        )
    return mixed
