import random

import cv2
import numpy as np
import pytest
from PIL import Image
from timm.data import transforms as timm
from torchvision.transforms import v2
from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

import feedline as fl
from feedline import transforms as T
from support.media import difference, encode, picture


def shapes(count, most=3000):
    rng = random.Random(count)
    return [(rng.randint(30, most), rng.randint(30, most)) for _ in range(count)]


@pytest.mark.parametrize("size", [(40, 55), (13, 200), (300, 17), (410, 500), (9, 9)])
def test_lanczos_is_pillows(size):
    pixels = picture(211, 287) // 4 * 3 + 30  # Pillow clips an overshoot between its passes
    expected = Image.fromarray(pixels).resize(size[::-1], Image.LANCZOS)
    for name in ("lanczos", Image.LANCZOS, v2.InterpolationMode.LANCZOS):
        error = difference(T.Resize(size, name)(pixels), expected)
        assert error.max() <= 2 and error.mean() < 0.3


@pytest.mark.parametrize(("height", "mean_error"), [(120, 0.2), (90, 1)])
def test_lanczos_lets_a_jpegs_decoder_reduce_it_only_from_a_sixth(height, mean_error):
    data = encode(picture(600, 800), quality=95)
    expected = Image.fromarray(fl.decode_image(data)).resize(
        (height * 4 // 3, height), Image.LANCZOS
    )
    assert difference(T.Resize(height, "lanczos")(data), expected).mean() < mean_error


@pytest.mark.parametrize("size", [(40, 55), (100, 31), (310, 400)])
def test_linear_is_opencvs(size):
    pixels = picture(211, 287)
    assert difference(T.Resize(size, "linear")(pixels), cv2.resize(pixels, size[::-1])).max() <= 1


def test_random_interpolation_takes_each_filter():
    pixels = picture(50, 50)
    each = {T.Resize(20, name)(pixels).tobytes() for name in ("bilinear", "bicubic")}
    drawn = [fl.decode_image(pixels, T.Resize(20, "random"), seed=n).tobytes() for n in range(40)]
    assert set(drawn) == each and 8 < drawn.count(drawn[0]) < 32


def test_the_longer_side_is_torchvisions():
    for height, width in shapes(60, 300):
        expected = v2.Resize(None, max_size=97)(Image.new("L", (width, height))).size[::-1]
        assert T.Resize(None, max_size=97).output_size(height, width) == expected


@pytest.mark.parametrize("longest", [0, 0.5, 1])
def test_keeping_the_ratio_is_timms(longest):
    for height, width in shapes(300):
        blank = Image.new("1", (width, height))
        expected = timm.ResizeKeepRatio.get_params(blank, (832, 1216), longest)
        assert T.ResizeKeepRatio((832, 1216), longest).output_size(height, width) == tuple(expected)


@pytest.mark.parametrize(("multiple", "least", "most"), [(28, 3136, 1003520), (32, 200704, 200704)])
def test_the_budget_is_qwens(multiple, least, most):
    ours = T.ResizeToBudget(most, least, multiple)
    for height, width in [*shapes(2000), (10, 12), (42, 70), (13, 2000)]:
        assert ours.output_size(height, width) == smart_resize(height, width, multiple, least, most)
    assert ours(picture(45, 71)).shape[:2] == ours.output_size(45, 71)


def yolo_letterbox(pixels, size, multiple, center, scale_up):
    height, width = pixels.shape[:2]
    scale = min(size[0] / height, size[1] / width, np.inf if scale_up else 1)
    resized = cv2.resize(pixels, (round(width * scale), round(height * scale)))
    spare = np.subtract(size, resized.shape[:2]) % (multiple or 9999)
    sides = [(n // 2 * center, n - n // 2 * center) for n in spare]
    return np.pad(resized, [*sides, (0, 0)], constant_values=114)


@pytest.mark.parametrize("seed", range(24))
def test_letterbox(seed):
    rng = random.Random(seed)
    pixels = picture(rng.randint(20, 200), rng.randint(20, 200))
    options = {"multiple": rng.choice([None, 32]), "center": seed % 2, "scale_up": seed % 3 > 0}
    ours = T.Letterbox((96, 128), interpolation="linear", **options)(pixels)
    assert difference(ours, yolo_letterbox(pixels, (96, 128), **options)).max() <= 1


@pytest.mark.parametrize("box", [(3, 5, 20, 11), (-4, 30, 50, 50), (0, 0, 40, 60)])
def test_a_fixed_crop_is_torchvisions(box):
    pixels = picture(40, 60)
    expected = v2.functional.crop(Image.fromarray(pixels), *box)
    np.testing.assert_array_equal(T.Crop(*box)(pixels), expected)


def test_padding_to_a_size():
    pixels = picture(21, 50)
    expected = np.pad(pixels, [(0, 11), (0, 0), (0, 0)], constant_values=9)
    np.testing.assert_array_equal(T.PadToSize(32, 9)(pixels), expected)
    expected = np.pad(pixels, [(5, 6), (7, 7), (0, 0)], "reflect")
    ours = T.PadToSize(padding_mode="reflect", multiple=32, center=True)(pixels)
    np.testing.assert_array_equal(ours, expected)


def test_a_size_that_is_drawn_is_not_foretold():
    fixed = T.Compose(
        [T.RandomHorizontalFlip(), T.RandomChoice([T.Resize((4, 5)), T.CenterCrop((4, 5))])]
    )
    assert fixed.output_size(9, 9) == (4, 5)
    for drawn in (T.ScaleJitter(8), T.RandomChoice([T.Resize(4), T.Resize(5)]), T.RandomZoomOut()):
        with pytest.raises(ValueError, match="depends on its random draws"):
            drawn.output_size(9, 9)


def test_a_choice_follows_its_weights():
    choice = T.RandomChoice([T.Resize(n) for n in (1, 2, 3)], [3, 0, 1])
    sizes = [len(fl.decode_image(picture(4, 4), choice, seed=n)) for n in range(400)]
    assert sizes.count(2) == 0 and 270 < sizes.count(1) < 330


@pytest.mark.parametrize("seed", range(120))
def test_a_late_crop_gives_the_pixels_of_the_whole(seed):
    """Only what the crop keeps is resized, padded and warped."""
    rng = random.Random(seed)
    warp = rng.choice(["nearest", "bilinear", "bicubic"])
    steps = [
        T.Resize((rng.randint(30, 200), rng.randint(30, 200)), rng.choice(["lanczos", warp])),
        T.RandomAffine(180, (0.2, 0.2), (0.5, 2), 20, warp, (1, 2, 3)),
        T.RandomRotation(90, warp, expand=True),
        T.Pad([rng.randint(0, 40) for _ in range(4)], 7, rng.choice(["constant", "reflect"])),
        T.RandomHorizontalFlip(),
        T.ColorJitter(contrast=0.1),
    ]
    chain = rng.choices(steps, k=rng.randint(1, 3))
    source = rng.choice([np.asarray, encode, lambda each: encode(each, "PNG")])(picture(90, 131))
    whole = fl.decode_image(source, T.Compose(chain), seed=seed)
    top, left = (rng.randrange(side) for side in whole.shape[:2])
    expected = whole[top : top + rng.randint(1, 50), left : left + rng.randint(1, 50)]
    crop = T.Crop(top, left, *expected.shape[:2])
    error = difference(fl.decode_image(source, T.Compose([*chain, crop]), seed=seed), expected)
    # A filtered warp counts from its part's corner, in floats.
    assert error.max() <= (0 if warp == "nearest" else 2) and error.mean() < 0.05
