import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms as V
from torchvision.transforms.autoaugment import _apply_op

import feedline as fl
from feedline import transforms as T
from support.media import difference, encode, picture

PIXELS = picture(61, 83) // 4 * 3 + 20

# Each with fixed parameters, and the largest difference from torchvision on Pillow.
FIXED = {
    "darker": (lambda M: M.ColorJitter(brightness=(0.6, 0.6)), 0),
    "brighter": (lambda M: M.ColorJitter(brightness=(1.7, 1.7)), 0),
    "contrast": (lambda M: M.ColorJitter(contrast=(1.4, 1.4)), 0),
    "saturation": (lambda M: M.ColorJitter(saturation=(0.3, 0.3)), 0),
    "grey": (lambda M: M.Grayscale(), 0),
    "grey3": (lambda M: M.Grayscale(3), 0),
    "random grey": (lambda M: M.RandomGrayscale(1), 0),
    "solarize": (lambda M: M.RandomSolarize(130, 1), 0),
    "blur": (lambda M: M.GaussianBlur((23, 5), 1.7), 1),
    "apply": (lambda M: M.RandomApply([M.Grayscale(3), M.CenterCrop(9)], 1), 0),
    "never": (lambda M: M.RandomApply([M.Grayscale(3)], 0), 0),
    "rotate": (lambda M: M.RandomRotation((31, 31), fill=(1, 2, 3)), 0),
    "expand": (lambda M: M.RandomRotation((-50, -50), expand=True), 0),
    "quarter": (lambda M: M.RandomRotation((90, 90), expand=True), 0),
    "centre": (
        lambda M: M.RandomRotation((20, 20), M.InterpolationMode.BILINEAR, center=(9, 30)),
        1,
    ),
    "affine": (
        lambda M: M.RandomAffine((10, 10), scale=(1.25, 1.25), shear=(8, 8, -5, -5), fill=7),
        0,
    ),
    "bicubic": (lambda M: M.RandomAffine((10, 10), interpolation=M.InterpolationMode.BICUBIC), 1),
}


@pytest.mark.parametrize("name", FIXED)
def test_equals_torchvision(name):
    make, tolerance = FIXED[name]
    assert (
        difference(make(T)(PIXELS), np.asarray(make(V)(Image.fromarray(PIXELS)))).max() <= tolerance
    )


@pytest.mark.parametrize("turn", [-0.5, -0.13, 0.02, 0.4])
def test_hue(turn):
    ours = T.ColorJitter(hue=(turn, turn))(PIXELS)
    error = difference(ours, np.asarray(V.ColorJitter(hue=(turn, turn))(Image.fromarray(PIXELS))))
    # Where a hue lands exactly on one of Pillow's 256 steps, its rounding error picks the side.
    assert (error > 1).mean() < 0.01
    assert error.max() <= 6


def candidates(space, magnitudes):
    found = {}
    for name, (values, signed) in space.items():
        for value in {float(values[at]) for at in magnitudes} if values.ndim else [0.0]:
            for amount in {value, -value} if signed else [value]:
                result = _apply_op(
                    Image.fromarray(PIXELS), name, amount, V.InterpolationMode.NEAREST, None
                )
                found.setdefault(np.asarray(result).tobytes(), set()).add(name)
    return found


@pytest.mark.parametrize(
    ("ours", "space", "magnitudes"),
    [
        (T.RandAugment(1, 9), V.RandAugment()._augmentation_space(31, PIXELS.shape[:2]), [9]),
        (T.RandAugment(1, 27), V.RandAugment()._augmentation_space(31, PIXELS.shape[:2]), [27]),
        (T.TrivialAugmentWide(), V.TrivialAugmentWide()._augmentation_space(31), range(31)),
    ],
    ids=["RandAugment 9", "RandAugment 27", "TrivialAugmentWide"],
)
def test_a_policy_gives_exactly_torchvisions_results(ours, space, magnitudes):
    known = candidates(space, magnitudes)
    drawn = [known[fl.decode_image(PIXELS, ours, seed=seed).tobytes()] for seed in range(1400)]
    for name in space.keys() - {"Identity"}:
        assert 60 < drawn.count({name}) < 140, name


def test_translation_is_whole_pixels_within_its_range():
    dot = np.zeros((41, 81, 1), np.uint8)
    dot[20, 40] = 255
    move = T.RandomAffine(0, translate=(0.05, 0.05))
    places = {
        tuple(np.argwhere(fl.decode_image(dot, move, mode="L", seed=s))[0][:2]) for s in range(900)
    }
    assert places == {(y, x) for y in range(18, 23) for x in range(36, 45)}


def test_views_share_a_decode_but_not_their_draws():
    data, crop = encode(picture(90, 120)), T.RandomResizedCrop(32)
    views = T.Views([crop, crop, T.Resize((8, 9))])
    first, second, small = fl.decode_image(data, views, seed=5)
    np.testing.assert_array_equal(first, fl.decode_image(data, crop, seed=5))
    assert (first != second).any()
    batch = fl.submit([fl.Image(data, views, seed=5)] * 2).result()
    assert [view.shape for view in batch] == [(2, 32, 32, 3), (2, 32, 32, 3), (2, 8, 9, 3)]
    np.testing.assert_array_equal(batch[2][1], small)


def test_mixup():
    images, labels = np.random.default_rng(0).random((4, 3, 8, 8), np.float32), np.arange(4)
    mixed, soft = T.MixUp(num_classes=5)((images, labels), np.random.default_rng(1))
    share = np.random.default_rng(1).beta(1, 1)
    theirs = torch.from_numpy(images).roll(1, 0) * (1 - share) + torch.from_numpy(images) * share
    np.testing.assert_allclose(mixed, theirs, atol=1e-6)
    np.testing.assert_allclose(soft[1], [1 - share, share, 0, 0, 0], atol=1e-6)


@pytest.mark.parametrize("shape", [(3, 20, 30), (2, 3, 20, 30)], ids=["images", "clips"])
def test_cutmix_labels_match_the_pasted_area(shape):
    samples = [(np.full(shape, label, np.uint8), label) for label in range(4)] * 5
    loader = fl.Pipeline(samples).batch(4).to("cpu").map(T.CutMix(num_classes=4))
    batches = list(loader)
    assert any(soft.max() < 1 for _, soft in batches)
    for images, soft in batches:
        shares = torch.stack(
            [(images == label).flatten(1).float().mean(1) for label in range(4)], 1
        )
        torch.testing.assert_close(shares, soft)
