"""mode="unchanged" for the formats that have few kinds of samples."""

import io
import json
import struct

import imagecodecs
import numpy as np
import pytest
from PIL import Image

import feedline as fl
from support.image_files import noise
from support.media import REPORTED, difference, encode, picture, pillow_decode


def unchanged(source):
    return fl.decode_image(source, mode="unchanged")


@pytest.mark.parametrize("name", ["float.tif", "13_bands_16bit.tif"])
def test_reported_values(name):
    path = REPORTED / "image" / name
    expected = np.atleast_3d(np.load(f"{path}.npy"))
    np.testing.assert_array_equal(unchanged(path), expected, strict=True)
    with pytest.raises(fl.DecodeError, match=rf'{name}.* {expected.shape[2]} band.*"unchanged"'):
        fl.decode_image(path)


def test_reported_colours():
    folder = REPORTED / "image"
    for path in (folder / "sign.ppm", folder / "aerial.jp2"):
        np.testing.assert_array_equal(fl.decode_image(path), pillow_decode(path.read_bytes()))
    error = difference(fl.decode_image(folder / "phone.heic"), np.load(folder / "phone.heic.npy"))
    assert error.mean() <= json.loads((folder / "phone.heic.json").read_text())["tolerance"]


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        ("GIF", "P", {"transparency": 3}),
        *(("BMP", mode, {}) for mode in ("1", "L", "P", "RGB", "RGBA")),
        *(("TIFF", mode, {}) for mode in ("1", "L", "LA", "P", "PA", "RGBA", "CMYK", "I", "F")),
        *(("WEBP", mode, {"lossless": how}) for mode in ("RGB", "RGBA") for how in (False, True)),
        ("WEBP", "RGBA", {"save_all": True, "append_images": [Image.new("RGBA", (53, 37))]}),
        ("TIFF", "RGB", {"compression": "jpeg"}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_bands_are_pillows(format, mode, options):
    image = Image.fromarray(picture(37, 53, channels=4 if "A" in mode else 3)).convert(mode)
    data = encode(image, format, **options)
    expected = np.atleast_3d(Image.open(io.BytesIO(data)))
    if mode == "1":
        expected = np.where(expected, 1, 0).astype(np.uint8)
    np.testing.assert_array_equal(unchanged(data), expected, strict=True)


def test_a_bmp_has_alpha_if_it_has_a_mask_for_it():
    pixels = picture(5, 7, channels=4)
    for alpha_mask, count in [(0xFF000000, 4), (0, 3)]:
        header = struct.pack("<IiiHHI20x", 108, 7, -5, 1, 32, 3)
        header += struct.pack("<4I52x", 0xFF0000, 0xFF00, 0xFF, alpha_mask)
        body = header + pixels[..., [2, 1, 0, 3]].tobytes()
        data = b"BM" + struct.pack("<I4xI", 14 + len(body), 14 + 108) + body
        np.testing.assert_array_equal(unchanged(data), pixels[..., :count], strict=True)


@pytest.mark.parametrize("bits", [8, 10, 12])
@pytest.mark.parametrize("bands", [1, 2, 3, 4])
def test_avif_keeps_its_depth(bits, bands):
    samples = noise((18, 22, bands), "u1" if bits == 8 else "u2", bits)
    data = imagecodecs.avif_encode(samples, level=100, speed=10, bitspersample=bits, numthreads=1)
    np.testing.assert_array_equal(unchanged(data), samples, strict=True)
    assert difference(fl.decode_image(data)[..., 0], samples[..., 0] >> (bits - 8)).max() <= 1
