"""Arrays and Pillow images as sources, and transforms of what is not 8-bit RGB."""

import io
import pickle
import random

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import v2

import feedline as fl
from feedline import transforms as T
from support.media import difference, encode, picture

TYPES = [
    "uint8",
    "int8",
    "uint16",
    "int16",
    "int32",
    "uint32",
    "int64",
    "float16",
    "float32",
    "float64",
]


def unchanged(source, *steps, seed=0):
    return fl.decode_image(source, T.Compose(steps), mode="unchanged", seed=seed)


@pytest.mark.parametrize("bands", [1, 2, 3, 13])
@pytest.mark.parametrize("dtype", TYPES)
def test_moving_keeps_every_bit(dtype, bands):
    rng = random.Random(f"{dtype}{bands}")
    size = 37 * 45 * bands * np.dtype(dtype).itemsize
    values = np.frombuffer(rng.randbytes(size), dtype).reshape(37, 45, bands)
    steps = [
        T.RandomResizedCrop((50, 29), interpolation="nearest"),
        T.RandomHorizontalFlip(),
        T.RandomRotation(70, expand=True),
        T.Pad((1, 9, 3, 0), padding_mode=rng.choice(["constant", "reflect"])),
        T.RandomCrop(20),
    ]
    rng.shuffle(steps)
    ours = unchanged(values, *steps)
    planes = np.moveaxis(values.view(np.uint8), -1, 0)
    expected = np.concatenate([unchanged(plane, *steps) for plane in planes], -1)
    assert ours.dtype == dtype
    np.testing.assert_array_equal(ours.view(np.uint8), expected)


@pytest.mark.parametrize("how", [Image.BILINEAR, Image.BICUBIC, Image.LANCZOS])
@pytest.mark.parametrize("dtype", ["uint16", "int32", "float32"])
def test_resizing_and_rotating_are_pillows_on_floats(dtype, how):
    values = (picture(41, 57, channels=6) * 97.3 + 9000).astype(dtype)
    bands = [Image.fromarray(band.astype(np.float32)) for band in np.moveaxis(values, -1, 0)]
    tolerance = 0.02 if dtype == "float32" else 0.52
    for size in [(17, 23), (90, 60)]:
        expected = np.stack([band.resize(size[::-1], how) for band in bands], -1)
        assert difference(unchanged(values, T.Resize(size, how)), expected).max() < tolerance
    if how != Image.LANCZOS:
        expected = np.stack([band.rotate(25, how, fillcolor=5000) for band in bands], -1)
        ours = unchanged(values, T.RandomRotation((25, 25), how, fill=5000))
        assert difference(ours, expected).max() < tolerance


def test_an_overshoot_stays_within_the_type():
    edge = np.repeat(np.uint16([[0, 65535]]), 8, 1).repeat(2, 0)
    row = unchanged(edge, T.Resize((2, 64), "lanczos"))[0, :, 0]
    assert row[:28].max() < 9000 and row[36:].min() > 56000


def test_a_hole_spreads_no_further_than_the_filter():
    depth = np.ones((20, 20), np.float32)
    depth[8, 8] = np.nan
    assert np.isnan(unchanged(depth, T.Resize(10))).sum() == 4
    assert np.isnan(unchanged(depth, T.ToTensor("float16"))).sum() == 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_16_bit_file_is_turned_upright(orientation):
    values = (picture(30, 44, channels=1)[..., 0] * 201.0).astype(np.uint16)
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encode(Image.fromarray(values), "PNG", exif=exif)
    upright = fl.decode_image(Image.open(io.BytesIO(data)), mode="unchanged")
    assert upright.shape == ((44, 30, 1) if orientation > 4 else (30, 44, 1))
    for steps in ([], [T.Crop(3, 5, 20, 11)], [T.Resize(13)]):
        assert difference(unchanged(data, *steps), unchanged(upright, *steps)).max() <= (len(steps))


def test_tensors_of_many_bands_are_in_stored_units():
    values = (picture(20, 30, channels=13) * 40.0).astype(np.uint16)
    mean, std = values.mean((0, 1)), values.std((0, 1))
    ours = unchanged(values, T.ToTensor(), T.Normalize(mean, std))
    np.testing.assert_allclose(ours, ((values - mean) / std).transpose(2, 0, 1), atol=1e-5)
    theirs = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    np.testing.assert_allclose(unchanged(values, theirs), theirs(values), rtol=1e-6)
    np.testing.assert_array_equal(unchanged(values, v2.ToImage()), values.transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (T.ColorJitter(1), "need uint8.*1 of uint16"),
        (T.ToTensor("uint8"), "cannot make uint8 of an image of uint16"),
        (T.Pad(1, -1), "fill of -1 does not fit the image's uint16"),
    ],
)
def test_what_would_lose_values_is_refused(step, message):
    with pytest.raises(ValueError, match=message):
        unchanged(np.zeros((5, 5), np.uint16), step)


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
@pytest.mark.parametrize("kind", ["RGB", "L", "LA", "RGBA", "P", "1", "I;16"])
def test_a_pillow_image_gives_what_its_file_does(kind, mode):
    pixels = picture(20, 30, channels=4)
    image = (
        Image.fromarray(pixels[..., 0] * np.uint16(251))
        if kind == "I;16"
        else Image.fromarray(pixels).convert("RGB" if kind == "P" else kind).convert(kind)
    )
    request = pickle.loads(pickle.dumps(fl.Image(image, mode=mode)))
    expected = fl.decode_image(encode(image, "PNG"), mode=mode)
    np.testing.assert_array_equal(fl.submit(request).result(), expected)


def test_two_dimensions_are_grey():
    grey = picture(20, 30)[..., 1]
    for source in (grey, torch.from_numpy(grey), grey[:1], grey[::-1, ::2]):
        expected = np.asarray(source)[..., None]
        np.testing.assert_array_equal(fl.decode_image(source), expected.repeat(3, 2))
        np.testing.assert_array_equal(T.Pad(0)(source), expected)
    np.testing.assert_array_equal(T.Pad(0)(grey.astype(">f4"))[..., 0], grey)


def test_a_files_bytes_in_one_column_are_still_a_file():
    data = np.frombuffer(encode(pixels := picture(9, 9), "PNG"), np.uint8)
    np.testing.assert_array_equal(fl.decode_image(data[:, None]), pixels)


@pytest.mark.parametrize(
    ("source", "mode", "message"),
    [
        (np.zeros((3, 32, 48), np.uint8), "RGB", "channels first"),
        (torch.zeros(1, 32, 48), "RGB", "channels first"),
        (np.zeros((13, 64, 64), np.uint16), "unchanged", "channels first"),
        (np.zeros((3, 16, 20), np.float32), "unchanged", "channels first"),
        (np.zeros((32, 64, 64), np.float32), "unchanged", "channels first"),
        (np.zeros((8, 8), np.float32), "RGB", "mode='unchanged'"),
        (Image.new("F", (8, 8)), "L", "mode='unchanged'"),
        (np.zeros((2, 8, 8, 3), np.uint8), "RGB", r"not \(2, 8, 8, 3\)"),
        (np.zeros((8, 8), complex), "unchanged", "integers or floats"),
    ],
)
def test_pixels_in_another_form_are_explained(source, mode, message):
    with pytest.raises(ValueError, match=message):
        fl.Image(source, mode=mode)
