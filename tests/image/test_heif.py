import io

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

import feedline as fl
from feedline.decoding.image import ImageInfo
from support.image_files import heif
from support.media import difference, picture


def source(bands, bits, height=70, width=134):
    pixels = picture(height, width, channels=bands)
    return pixels if bits == 8 else pixels.astype(np.uint16) * 257


def check_against_pillow_heif(data, bands, bits):
    """The versions of libheif round differently."""
    stored = pillow_heif.open_heif(data, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    stored = np.atleast_3d(np.asarray(stored))
    stored = stored[..., [0, -1]] if bands == 2 else stored
    ours = fl.decode_image(data, mode="unchanged")
    assert (ours.shape, ours.dtype) == ((*stored.shape[:2], bands), stored.dtype)
    assert difference(ours, stored).max() <= 1
    levels = (stored >> (bits - 8)).astype(np.uint8)
    image = Image.fromarray(levels[..., 0] if bands == 1 else levels)
    for mode in ("RGB", "L", "RGBA"):
        assert difference(fl.decode_image(data, mode=mode), image.convert(mode)).max() <= 2
    assert fl.probe_image(data) == ImageInfo(*stored.shape[:2], "HEIF", 1)


@pytest.mark.parametrize("tile_size", [0, 64])
@pytest.mark.parametrize("bits", [8, 10])
@pytest.mark.parametrize("bands", [1, 2, 3, 4])
def test_bands_and_grids(bands, bits, tile_size):
    check_against_pillow_heif(heif(source(bands, bits), tile_size=tile_size), bands, bits)


@pytest.mark.parametrize("bits", [8, 10])
@pytest.mark.parametrize(
    "options",
    [
        {"chroma": 422},
        {"chroma": 444, "matrix_coefficients": 0},
        {"matrix_coefficients": 1, "full_range_flag": 0},
        {"matrix_coefficients": 1, "full_range_flag": 0, "tile_size": 64},
        {"matrix_coefficients": 9, "full_range_flag": 1},
        {"save_nclx_profile": False},
    ],
    ids=str,
)
def test_colour_matrix_and_range(options, bits):
    check_against_pillow_heif(heif(source(3, bits), **options), 3, bits)


def test_the_streams_own_colours_count_when_the_container_names_none():
    data = heif(source(3, 8), matrix_coefficients=1, full_range_flag=0)
    bare = data.replace(b"colrnclx", b"freenclx")
    assert bare != data
    np.testing.assert_array_equal(fl.decode_image(bare), fl.decode_image(data))


@pytest.mark.parametrize(("size", "tile_size"), [((37, 53), 0), ((70, 134), 64)])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_it_is_cropped_and_turned_once(orientation, size, tile_size):
    pixels = source(3, 8, *size)
    # Newer versions of libheif interpolate chroma only when they turn an odd size.
    options = {"tile_size": tile_size, "chroma": 444 if size[0] % 2 else 420}
    image = Image.fromarray(fl.decode_image(heif(pixels, **options)))
    assert image.size == size[::-1]
    image.getexif()[0x0112] = orientation
    data = heif(pixels, exif=image.getexif().tobytes(), **options)
    assert difference(fl.decode_image(data), ImageOps.exif_transpose(image)).max() <= 1


def test_premultiplied_alpha_is_undone():
    image = Image.fromarray(source(4, 8) | 0x40)
    saved = pillow_heif.from_bytes("RGBa", image.size, image.convert("RGBa").tobytes())
    saved.save(data := io.BytesIO(), quality=-1, chroma=444, matrix_coefficients=0)
    expected = image.convert("RGBa").convert("RGBA")
    np.testing.assert_array_equal(fl.decode_image(data.getvalue(), mode="RGBA"), expected)


def test_a_crop_does_not_hide_the_size_from_the_limit():
    data = heif(source(3, 8, 9, 9))
    fl.set_limits(max_pixels=100)
    with pytest.raises(fl.DecodeError, match="max_pixels"):
        fl.decode_image(data)
