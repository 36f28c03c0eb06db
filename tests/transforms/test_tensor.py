import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms as V

import feedline as fl
from feedline import transforms as T
from feedline.arrays.tensors import tensor_view
from support.media import picture

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
EVERY_LEVEL = np.arange(37 * 21 * 3).astype(np.uint8).reshape(21, 37, 3)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_to_tensor_is_exact(dtype, channels_last):
    expected = V.ToTensor()(EVERY_LEVEL).to(dtype)
    ours = tensor_view(T.ToTensor(dtype, channels_last)(EVERY_LEVEL))
    assert torch.equal(ours, expected.permute(1, 2, 0) if channels_last else expected)


def test_uint8_is_not_scaled():
    np.testing.assert_array_equal(T.ToTensor("uint8")(EVERY_LEVEL), EVERY_LEVEL.transpose(2, 0, 1))


def test_normalize_twice_and_geometry_after_it():
    ours, theirs = (
        M.Compose(
            [
                M.ToTensor(),
                M.Normalize(MEAN, STD),
                M.RandomHorizontalFlip(1),
                M.CenterCrop(19),
                M.Normalize([0.5], [2]),
            ]
        )
        for M in (T, V)
    )
    np.testing.assert_allclose(
        ours(Image.fromarray(EVERY_LEVEL)), theirs(Image.fromarray(EVERY_LEVEL)), atol=1e-6
    )


@pytest.mark.parametrize("channels_last", [False, True])
def test_erasing_means_the_value_at_its_place_in_the_chain(channels_last):
    pixels = np.full((40, 50, 3), 200, np.uint8)
    tensor, normalize, erase = (
        T.ToTensor(channels_last=channels_last),
        T.Normalize(0.5, 0.25),
        T.RandomErasing(1, value=0.25),
    )
    before = fl.decode_image(pixels, T.Compose([tensor, erase, normalize]), seed=1)
    after = fl.decode_image(pixels, T.Compose([tensor, normalize, erase]), seed=1)
    box = after == 0.25
    assert 0.015 < box.mean() < 0.35
    np.testing.assert_allclose(before[box], -1)
    np.testing.assert_array_equal(before[~box], after[~box])


def test_erased_boxes_follow_torchvisions_distribution():
    white = np.full((32, 48, 3), 255, np.uint8)
    ours, theirs = (M.Compose([M.ToTensor(), M.RandomErasing(0.7)]) for M in (T, V))
    torch.manual_seed(0)
    here = np.mean([fl.decode_image(white, ours, seed=seed)[0] for seed in range(3000)], 0)
    there = np.mean([theirs(white)[0].numpy() for _ in range(3000)], 0)
    assert np.abs(here - there).max() < 0.05


def test_erasing_with_noise():
    erase = T.Compose([T.ToTensor(), T.RandomErasing(1, (0.3, 0.4), (1, 1), "random")])
    noise = (result := fl.decode_image(np.zeros((99, 99, 3), np.uint8), erase, seed=0))[result != 0]
    assert abs(noise.mean()) < 0.05
    assert abs(noise.std() - 1) < 0.05


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: T.Normalize(MEAN, STD), "ToTensor"),
        (lambda: T.Compose([T.ToTensor("uint8"), T.Normalize(MEAN, STD)]), "floats"),
        (lambda: T.Compose([T.ToTensor(), T.Normalize(MEAN, STD), T.Pad(2)]), "before ToTensor"),
        (lambda: T.Compose([T.ToTensor(), T.ColorJitter(1)]), "before ToTensor"),
        (lambda: T.Compose([T.RandomErasing(), T.Resize(8)]), "before RandomErasing"),
        (lambda: T.Compose([T.ToTensor(), T.Normalize((0, 0), (1, 1))]), "3 channels"),
        (lambda: T.Compose([V.Lambda(abs)]), "feedline.transforms"),
        (
            lambda: T.Compose([T.ToTensor(), T.Normalize(MEAN, STD), T.CenterCrop(20)]),
            "before Normalize",
        ),
        (lambda: T.Resize(0), "at least 1"),
        (lambda: T.Resize(8, "hamming"), "interpolation"),
        (lambda: T.RandomRotation(8, "lanczos"), "interpolation"),
        (lambda: T.Pad(1, 300), "does not fit"),
        (lambda: T.Resize(8, antialias=False), "antialias"),
        (lambda: T.RandomResizedCrop(8, scale=(1, 0.5)), "scale"),
        (lambda: T.Normalize(0, 0), "zero"),
        (lambda: T.GaussianBlur(4), "odd"),
    ],
)
def test_what_would_give_a_wrong_result_is_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()(picture(16, 16))
