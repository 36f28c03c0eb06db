import io

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.decoding.image import ImageInfo
from support.image_files import netpbm, noise
from support.media import encode, pillow_decode


def samples_up_to(maxval, depth):
    samples = np.random.default_rng(maxval).integers(0, maxval + 1, (11, 13, depth))
    samples[0, :2] = [[0], [maxval]]
    return samples.astype(np.uint16 if maxval > 255 else np.uint8)


@pytest.mark.parametrize(
    ("kind", "maxval"),
    [(1, 1), (4, 1)]
    + [(kind, top) for kind in (2, 3, 5, 6) for top in (1, 6, 100, 255, 256, 4095, 65535)],
)
def test_equals_pillow(kind, maxval):
    samples = samples_up_to(maxval, 3 if kind in (3, 6) else 1)
    data = netpbm(kind, samples, maxval)
    np.testing.assert_array_equal(fl.decode_image(data, mode="unchanged"), samples, strict=True)
    image = Image.open(io.BytesIO(data))
    assert fl.probe_image(data) == ImageInfo(11, 13, image.format, 1)
    if image.mode == "I":  # Pillow clips deep greys, and we scale them
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    for mode in ("RGB", "L", "RGBA"):
        expected = np.atleast_3d(image.convert(mode))
        np.testing.assert_array_equal(fl.decode_image(data, mode=mode), expected)


@pytest.mark.parametrize("maxval", [1, 255, 1023])
@pytest.mark.parametrize("depth", [1, 2, 3, 4])
def test_pam(depth, maxval):
    samples = samples_up_to(maxval, depth)
    data = netpbm(7, samples, maxval)
    np.testing.assert_array_equal(fl.decode_image(data, mode="unchanged"), samples, strict=True)
    levels = np.round(samples / maxval * 255).astype(np.uint8)
    error = fl.decode_image(data, mode="RGBA") - pillow_decode(encode(levels, "PNG"), "RGBA") * 1.0
    assert np.abs(error).max() <= (depth == 1 and maxval > 255)


def test_pfm():
    depths = noise((5, 7), "f4")
    data = encode(Image.fromarray(depths), "PPM")
    np.testing.assert_array_equal(fl.decode_image(data, mode="unchanged")[..., 0], depths)
    colours = noise((5, 7, 3), "f4")
    data = b"PF\n7 5\n0.5\n" + colours[::-1].astype(">f4").tobytes()
    np.testing.assert_array_equal(fl.decode_image(data, mode="unchanged"), colours, strict=True)
    with pytest.raises(fl.DecodeError, match=r'3 bands of float32.*mode="unchanged"'):
        fl.decode_image(data)


@pytest.mark.parametrize(
    "data",
    [
        b"P5 3 1 255\n\n #",
        b"P5 3 1 255\n#\r\n",
        b"P5 1 1 255\n\x07P5 1 1 255\n\x09",
        b"P2 2 1 255 0000007 9",
        b"P2 1 1 65535 300",
        b"P1 3 2 1 0 1\n011",
        b"P1 1 1 1",
    ],
)
def test_odd_files_that_pillow_reads(data):
    image = Image.open(io.BytesIO(data))
    expected = ~np.asarray(image) if image.mode == "1" else np.asarray(image)
    np.testing.assert_array_equal(fl.decode_image(data, mode="unchanged")[..., 0], expected)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"P5 0 1 255\n", "impossible"),
        (b"P5 1 1 65536\nabcd", "impossible"),
        (b"P5 1 x 255\na", "header"),
        (b"P5 99999999999 1 255\na", "header"),
        (b"P6 9000 9000 255\nabc", "truncated"),
        (b"P6 90000 90000 255\nabc", "max_pixels"),
        (b"P2 2 1 255 7", "truncated"),
        (b"P2 2 1 255 7 -3", "not a number"),
        (b"P2 2 1 15 7 16", "range"),
        (b"P1 2 1 1 2", "not a number"),
        (b"P7\nWIDTH 1\nHEIGHT 1\n", "header"),
        (b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 5\nMAXVAL 255\nENDHDR\nabcde", "more than 4 bands"),
    ],
)
def test_bad_files(data, cause):
    with pytest.raises(fl.DecodeError, match=cause):
        fl.decode_image(data, mode="unchanged")
