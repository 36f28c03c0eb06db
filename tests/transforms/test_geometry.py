import random

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms as V

import feedline as fl
from feedline import transforms as T
from support.media import difference, encode, picture, pillow_decode


def both(recipe, pixels):
    ours = fl.decode_image(pixels, T.Compose(recipe(T)))
    return ours, np.asarray(V.Compose(recipe(V))(Image.fromarray(pixels)))


def random_exact_step(rng):
    size = rng.randint(1, 50), rng.randint(1, 50)
    sides = [rng.randint(0, 9) for _ in range(rng.choice([1, 2, 4]))]
    mode = rng.choice(["constant", "edge", "reflect", "symmetric"])
    return rng.choice(
        [
            lambda M: M.CenterCrop(size),
            lambda M: M.RandomHorizontalFlip(1),
            lambda M: M.RandomVerticalFlip(1),
            lambda M: M.Pad(sides, (9, 99, 199), mode),
            lambda M: M.Resize(size, M.InterpolationMode.NEAREST),
            lambda M: M.Resize(size[0], M.InterpolationMode.NEAREST, max_size=60),
        ]
    )


@pytest.mark.parametrize("seed", range(150))
def test_any_chain_that_only_moves_pixels_equals_torchvision(seed):
    rng = random.Random(seed)
    steps = [random_exact_step(rng) for _ in range(rng.randint(1, 5))]
    pixels = picture(rng.randint(20, 70), rng.randint(20, 70), seed)
    np.testing.assert_array_equal(*both(lambda M: [step(M) for step in steps], pixels))


@pytest.mark.parametrize("filter", ["BILINEAR", "BICUBIC"])
@pytest.mark.parametrize("seed", range(40))
def test_resize_between_crops_and_flips(filter, seed):
    rng = random.Random(seed)
    crop, size, window = ((rng.randint(1, most), rng.randint(1, most)) for most in (400, 150, 90))

    def recipe(M):
        resize = M.Resize(size, M.InterpolationMode[filter])
        return [
            M.RandomVerticalFlip(1),
            M.CenterCrop([min(side, 300) for side in crop]),
            resize,
            M.RandomHorizontalFlip(1),
            M.CenterCrop(window),
        ]

    error = difference(*both(recipe, picture(310, 333, seed)))
    # Pillow rounds, and clips a bicubic overshoot, between its two passes.
    assert error.mean() < 0.4
    assert error.max() <= (1 if filter == "BILINEAR" else 4)


@pytest.mark.parametrize("seed", range(60))
def test_a_jpeg_crop_equals_the_crop_of_a_whole_decode(seed):
    rng = random.Random(seed)
    exif = Image.Exif()
    exif[0x0112] = rng.randint(1, 8)
    data = encode(
        picture(rng.randint(30, 140), rng.randint(30, 140), seed),
        subsampling=seed % 3,
        progressive=seed % 5 == 0,
        exif=exif,
    )
    # A resize runs along the stored axes, so it rounds otherwise on a picture turned beforehand.
    for transform, upright in [
        (T.RandomCrop((rng.randint(1, 30), rng.randint(1, 30))), True),
        (T.RandomResizedCrop(40), False),
    ]:
        whole = fl.decode_image(data, exif_orientation=upright)
        np.testing.assert_array_equal(
            fl.decode_image(data, transform, seed=seed, exif_orientation=upright),
            fl.decode_image(whole, transform, seed=seed),
        )


@pytest.mark.parametrize("size", [(901, 1203), (2000, 1500)])
@pytest.mark.parametrize("target", [60, 110, 220])
def test_a_reduced_jpeg_decode_stays_close(size, target):
    data = encode(picture(*size), quality=90)
    expected = V.CenterCrop(target - 9)(V.Resize(target)(Image.fromarray(pillow_decode(data))))
    ours = fl.decode_image(data, T.Compose([T.Resize(target), T.CenterCrop(target - 9)]))
    assert difference(ours, np.asarray(expected)).mean() < 1.5


def test_the_evaluation_recipe_on_real_photographs(sample_data):
    ours, theirs = (M.Compose([M.Resize(256), M.CenterCrop(224)]) for M in (T, V))
    errors = [
        difference(
            fl.decode_image(path, ours, exif_orientation=False),
            np.asarray(theirs(Image.open(path).convert("RGB"))),
        ).mean()
        for path in sorted((sample_data / "imagenet").glob("*/*"))
    ]
    assert np.mean(errors) <= 0.5
    assert max(errors) <= 1.5


def largest_gap_between_distributions(a, b):
    values = np.union1d(a, b)
    return np.abs(
        np.searchsorted(np.sort(a), values, "right") / len(a)
        - np.searchsorted(np.sort(b), values, "right") / len(b)
    ).max()


@pytest.mark.parametrize("size", [(90, 120), (12, 200)])
@pytest.mark.parametrize("name", ["RandomResizedCrop", "RandomCrop"])
def test_random_crops_follow_torchvisions_distribution(name, size):
    rows, columns = np.indices(size, np.uint8)
    pixels = np.stack([rows, columns, rows], -1)

    def make(M):
        if name == "RandomCrop":
            return M.RandomCrop(10)
        return M.RandomResizedCrop(16, interpolation=M.InterpolationMode.NEAREST)

    def box(crop):
        (top, left, _), (bottom, right, _) = (
            np.asarray(crop)[0, 0].astype(int),
            np.asarray(crop)[-1, -1].astype(int),
        )
        return top, left, bottom - top, right - left

    torch.manual_seed(0)
    ours = np.array([box(fl.decode_image(pixels, make(T), seed=seed)) for seed in range(3000)])
    theirs = np.array([box(make(V)(Image.fromarray(pixels))) for _ in range(3000)])
    for column in range(4):
        assert largest_gap_between_distributions(ours[:, column], theirs[:, column]) < 0.05


def test_flip_probability_and_fresh_draws():
    pixels = picture(4, 4)
    flip = T.RandomHorizontalFlip(0.3)
    assert (
        0.26
        < np.mean([(fl.decode_image(pixels, flip, seed=s) != pixels).any() for s in range(2000)])
        < 0.34
    )
    assert len({fl.decode_image(picture(99, 99), T.RandomCrop(9)).tobytes() for _ in range(9)}) > 1


def test_a_crop_larger_than_the_picture():
    with pytest.raises(ValueError, match="pad_if_needed"):
        T.RandomCrop(30)(picture(20, 40))
    assert T.RandomCrop(30, pad_if_needed=True)(picture(20, 40)).shape == (30, 30, 3)
