"""In a worker, a tensor that is still a recording behaves as torch's own, to the bit."""

import collections
import copy
import dataclasses
import io
import pickle
import random

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import default_collate
from torchvision import tv_tensors
from torchvision.transforms import functional as F
from torchvision.transforms import v2

import feedline as fl
from support.differential import Calls, as_is, compare
from support.media import encode, picture

FILES = [encode(picture(100, 110)), encode(picture(100, 110), "PNG")]
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.1]
CHANNELS = torch.tensor(MEAN).view(3, 1, 1)
Pair = collections.namedtuple("Pair", "left right")


def image(number=0):
    return Image.open(io.BytesIO(FILES[number % 2]))


def erased(x):
    x[:, 2:9, 3:7] = 1
    return x


RECORDED = [
    lambda x: x.float() / 255,
    lambda x: (x - CHANNELS) / CHANNELS,
    lambda x: 1 - x * 2 + 1,
    lambda x: x.mul_(3),
    lambda x: x.clamp(0, 100),
    lambda x: x.to(torch.bfloat16),
    lambda x: x.half(),
    lambda x: x.to(torch.float32),
    lambda x: x.clone(),
    lambda x: x[..., 3:-2, 1:],
    lambda x: x[:, :60, 5:500],
    lambda x: x.flip(-1),
    lambda x: torch.flip(x, [1]),
    lambda x: F.normalize(x, MEAN, STD),
    lambda x: F.normalize(x, torch.tensor(MEAN), 0.5, inplace=True),
    lambda x: v2.functional.normalize(x, MEAN, STD, True),
    lambda x: F.convert_image_dtype(x, torch.float32),
    lambda x: v2.functional.to_dtype(x, torch.float16, scale=True),
    lambda x: tv_tensors.Image(x),
    lambda x: x.as_subclass(torch.Tensor),
]
OTHERS = [
    erased,
    lambda x: x.double(),
    lambda x: x.flip(0),
    lambda x: x[:, ::2, :],
    lambda x: x + torch.arange(x.shape[-1]),
    lambda x: x + x,
    lambda x: x.zero_(),
    lambda x: x.detach(),
    lambda x: torch.cat(Pair(x, x), 2),
    lambda x: torch.FloatTensor(x.float()),
    lambda x: x if x.clamp_(0, 200) is x or type(x).__name__ == "Image" else None,
    lambda x: x.permute(0, 2, 1),
    lambda x: torch.as_tensor(x, dtype=torch.float32),
    lambda x: torch.from_numpy(x.numpy().copy()),  # torch frees the memory when it sends x
    lambda x: torch.from_numpy(np.array(x)),
    lambda x: torch.cat([x, x], 1),
    lambda x: torch.stack([x, x])[1],
    lambda x: torch.zeros_like(x).copy_(x),
    lambda x: torch.ones(x.shape).as_subclass(type(x)) + 1,
    lambda x: tv_tensors.wrap(torch.ones(x.shape), like=tv_tensors.Image(x)),
    lambda x: tv_tensors.Mask(torch.ones(x.shape)) * x,
    lambda x: copy.deepcopy(x),
    lambda x: pickle.loads(pickle.dumps(x)),
]


def program(seed):
    """Each step takes any earlier result, so that views and in-place changes meet."""
    rng = random.Random(seed)
    results = [rng.choice([F.to_tensor, F.pil_to_tensor])(image(seed))]
    notes = []
    for _ in range(rng.randrange(7)):
        step = rng.choice(RECORDED if rng.random() < 0.85 else OTHERS)
        try:
            results.append(x := step(rng.choice(results[-2:])))
            notes.append((tuple(x.shape), len(x), x.dim(), str(x.dtype), x.requires_grad))
        except (RuntimeError, TypeError) as error:
            notes.append(type(error).__name__)
    return notes, rng.sample(results, min(2, len(results)))


def test_random_programs():
    assert compare(Calls(program, range(1200)), 30, collate_fn=as_is).pool_share > 0.2


@pytest.mark.parametrize("step", range(len(RECORDED)))
def test_these_steps_need_no_pixels(step):
    dataset = Calls(lambda _: RECORDED[step](F.to_tensor(image())), range(2))
    assert compare(dataset, num_workers=1).pool_share == 1


@dataclasses.dataclass
class Batch:
    images: torch.Tensor
    again: torch.Tensor


def own_class(samples):
    return Batch(images := torch.stack(samples), images)


def mixed_up(samples):
    images = default_collate(samples)
    return images * 0.3 + images.roll(1, 0) * 0.7


def stacks_then_changes(samples):
    images = torch.stack(samples)
    for each in samples:
        each.mul_(2)
    return images, samples


@pytest.mark.parametrize(
    "collate_fn",
    [
        None,
        own_class,
        mixed_up,
        stacks_then_changes,
        lambda samples: torch.stack(samples, 1),
        lambda samples: default_collate([torch.stack([each, each.flip(-1)]) for each in samples]),
    ],
)
def test_batches_of_recordings_and_real_tensors(collate_fn):
    def sample(number):
        x = F.to_tensor(image(number))
        return erased(x) if number % 3 == 0 else x

    compare(Calls(sample, range(14)), 5, collate_fn=collate_fn)


def test_unequal_images_fail_as_in_torch():
    with pytest.raises(RuntimeError, match="equal size"):
        dataset = Calls(lambda n: F.to_tensor(image().crop((0, 0, n, 9))), [5, 6])
        list(fl.DataLoader(dataset, 2, num_workers=1))


def test_options_by_type_find_the_real_class():
    transform = v2.Compose(
        [
            v2.ToImage(),
            v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True),
            v2.Pad(2, fill={tv_tensors.Image: 0.5, "others": 0}),
        ]
    )
    compare(Calls(lambda number: transform(image(number)), range(2)))


def test_a_dataset_may_keep_its_tensors():
    kept = {}

    def sample(number):
        return kept.setdefault(number, F.to_tensor(image(number))).add_(1)

    compare(Calls(sample, [0, 1] * 6), 2, num_workers=1)


@pytest.mark.parametrize("convert", [F.to_tensor, F.pil_to_tensor])
def test_contiguous_copies_where_torch_does(convert):
    def sample(number):
        (x := convert(image(number)).float()).contiguous().mul_(2)
        return x

    assert compare(Calls(sample, [0])).pool_share == 1


@pytest.mark.parametrize("use", [torch.utils.dlpack.to_dlpack, torch.nn.Parameter])
def test_what_cannot_take_a_recording_names_the_switch(use):
    with pytest.raises(RuntimeError, match="lazy_images=False"):
        list(fl.DataLoader(Calls(lambda _: use(F.to_tensor(image())), [0]), num_workers=1))
