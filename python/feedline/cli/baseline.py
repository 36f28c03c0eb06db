"""torch's DataLoader with Pillow on the same images, for `bench` to compare with."""

import io
import itertools
from collections.abc import Iterable
from typing import Any

from feedline.cli.data import Data
from feedline.jobs.threads import get_num_threads

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class _PillowDataset:
    def __init__(self, data: Data, transform: Any) -> None:
        self._data, self._transform = data, transform

    def __len__(self) -> int:
        return len(self._data.source)

    def __getitem__(self, index: int) -> Any:
        from PIL import Image

        for at in itertools.chain(range(index, len(self)), range(index)):
            if image := self._data.first_of("image", self._data.source[at]):
                file = image.source if isinstance(image.source, str) else io.BytesIO(image.source)
                return self._transform(Image.open(file).convert("RGB"))
        raise ValueError("there is no image in the data")


def usual_transform(size: int) -> Any:
    from torchvision import transforms

    augment = [transforms.RandomResizedCrop(size), transforms.RandomHorizontalFlip()]
    return transforms.Compose([*augment, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])


def baseline(data: Data, transform: Any, batch_size: int) -> Iterable[Any]:
    from torch.utils.data import DataLoader, RandomSampler

    dataset = _PillowDataset(data, transform)
    sampler = RandomSampler(dataset, replacement=True, num_samples=1 << 40)
    return DataLoader(
        dataset,
        batch_size,
        sampler=sampler,
        num_workers=get_num_threads(),
        multiprocessing_context="fork",
    )
