import io
import itertools

import numpy as np
import pytest
import tifffile
from PIL import Image

import feedline as fl
from feedline import transforms as T
from support.image_files import noise, tiff
from support.media import encode, pillow_decode

GREY = {"photometric": "minisblack"}
DTYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]


def check_unchanged(data, expected):
    np.testing.assert_array_equal(fl.decode_image(data, mode="unchanged"), expected, strict=True)
    info = fl.probe_image(data)
    assert (info.height, info.width) == expected.shape[:2]


def banded(samples, is_planar=False, **options):
    if samples.shape[2] == 1:
        return tiff(samples[..., 0], **options)
    if is_planar:
        return tiff(np.moveaxis(samples, 2, 0), planarconfig="separate", **options)
    return tiff(samples, planarconfig="contig", **options)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_layout_gives_the_stored_samples(dtype):
    rng = np.random.default_rng(DTYPES.index(dtype))
    for is_planar, tile, order, compression in itertools.product(
        (False, True), (None, (16, 32)), "<>", (None, "lzw", "zlib", "packbits")
    ):
        samples = noise((*rng.integers(2, 45, 2), rng.choice([1, 2, 3, 4, 13])), dtype)
        # tifffile has no predictor for 64-bit integers.
        predicts = compression in ("lzw", "zlib") and dtype not in ("u8", "i8")
        data = banded(
            samples,
            is_planar,
            tile=tile,
            rowsperstrip=7,
            byteorder=order,
            compression=compression,
            predictor=bool(predicts and rng.integers(4)),
            bigtiff=bool(rng.integers(2)),
            **GREY,
        )
        check_unchanged(data, samples)


@pytest.mark.parametrize("bits", [2, 4, 6, 10, 12, 14, 20])
def test_packed_samples(bits):
    dtype = "u1" if bits <= 8 else "u2" if bits <= 16 else "u4"
    for bands, is_planar, tile in itertools.product((1, 5), (False, True), (None, (16, 16))):
        samples = noise((19, 21, bands), dtype, bits)
        check_unchanged(banded(samples, is_planar, bitspersample=bits, tile=tile, **GREY), samples)
    if 8 < bits <= 16:
        data = banded(samples[..., :3], bitspersample=bits, photometric="rgb")
        np.testing.assert_array_equal(fl.decode_image(data), samples[..., :3] >> (bits - 8))


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
@pytest.mark.parametrize(
    ("bands", "dtype", "words"),
    [
        (2, "u1", "2 bands of uint8"),
        (3, "u2", "3 bands of uint16"),
        (13, "u1", "13 bands of uint8"),
        (1, "f4", "1 band of float32"),
        (1, "i2", "1 band of int16"),
        (1, "u4", "1 band of uint32"),
    ],
)
def test_what_has_no_colours_is_not_converted(bands, dtype, words, mode):
    samples = noise((9, 11, bands), dtype)
    data = banded(samples, extrasamples=["unspecified"] * (bands - 1), **GREY)
    with pytest.raises(fl.DecodeError, match=f'{words}.*mode="unchanged"'):
        fl.decode_image(data, mode=mode)


@pytest.mark.parametrize("is_planar", [False, True])
def test_rgb_with_more_bands_gives_its_first_three(is_planar):
    samples = noise((9, 11, 8), "u2")
    data = banded(samples, is_planar, photometric="rgb", extrasamples=["unspecified"] * 5)
    np.testing.assert_array_equal(fl.decode_image(data), samples[..., :3] >> 8)
    check_unchanged(data, samples)


def test_nothing_is_undone_in_unchanged_samples():
    samples = noise((9, 11, 4), "u1")
    check_unchanged(banded(samples[..., :1], photometric="miniswhite"), samples[..., :1])
    check_unchanged(banded(samples, photometric="rgb", extrasamples=["assocalpha"]), samples)
    check_unchanged(banded(samples[..., :3], photometric="cielab"), samples[..., :3])


@pytest.mark.parametrize(
    ("shape", "axis", "options"),
    [
        ((13, 20, 24), 0, {}),
        ((2, 20, 24), 0, {"compression": "zlib", "tile": (16, 16)}),
        ((20, 24, 13), 2, {}),
        ((20, 24, 2), 2, {"compression": "lzw"}),
        ((1030, 6, 5), 2, {}),
        ((40, 12, 12), 0, {}),
        ((12, 12, 40), 2, {}),
        ((40, 50, 45), 0, {"metadata": {"axes": "CYX"}}),
        ((40, 50, 45), 2, {"metadata": {"axes": "YXC"}}),
        ((13, 20, 24), 0, {"description": "a scene"}),
        ((20, 24, 13), 2, {"description": "a scene", "compression": "zlib"}),
        ((40, 50, 45), 2, {"description": "a scene", "metadata": {"axes": "YXC"}}),
        ((13, 20, 24), 0, {"metadata": None}),
        ((20, 24, 13), 2, {"metadata": None}),
        ((5, 20, 24), 0, {"imagej": True}),
        ((5, 20, 24), 0, {"ome": True}),
    ],
    ids=str,
)
def test_an_array_that_tifffile_stores_as_pages_is_one_image(shape, axis, options):
    array = noise(shape, "u2")
    data = tiff(array, **options)
    assert len(tifffile.TiffFile(io.BytesIO(data)).pages) == shape[0]
    check_unchanged(data, np.moveaxis(array, axis, 2))
    with pytest.raises(fl.DecodeError, match=f'{shape[axis]} bands.*mode="unchanged"'):
        fl.decode_image(data)


@pytest.mark.parametrize("shape", [(40, 50, 45), (32, 64, 224), (50, 120, 200), (5, 30, 24, 13)])
def test_an_unclear_band_axis_is_not_guessed(shape):
    with pytest.raises(fl.DecodeError, match=rf"{shape[-2]}, {shape[-1]}\).*which axis"):
        fl.decode_image(tiff(noise(shape, "u1")), mode="unchanged")


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("mode", ["L", "unchanged"])
def test_a_tile_that_was_never_written_is_refused(mode, compression):
    tile = noise((16, 16), "u1")
    options = {"shape": (32, 32), "dtype": "u1", "tile": (16, 16), "compression": compression}
    with pytest.raises(fl.DecodeError, match="never written"):
        fl.decode_image(tiff(iter([tile, None, None, tile]), **options), mode=mode)


def test_a_palette_keeps_its_alpha():
    image = Image.frombytes("PA", (24, 20), noise((20, 24, 2), "u1").tobytes())
    image.putpalette(noise((768,), "u1").tobytes())
    data = encode(image, "TIFF")
    np.testing.assert_array_equal(fl.decode_image(data, mode="RGBA"), image.convert("RGBA"))


def test_the_pages_of_a_document():
    pages = noise((3, 20, 24), "u1")
    first, *rest = map(Image.fromarray, pages)
    data = encode(first, "TIFF", save_all=True, append_images=rest)
    np.testing.assert_array_equal(fl.decode_image(data), pillow_decode(data))
    check_unchanged(data, np.moveaxis(pages, 0, 2))
    with pytest.raises(fl.DecodeError):
        fl.decode_image(data[: len(data) // 2], mode="unchanged")
    unequal = encode(first, "TIFF", save_all=True, append_images=[first.resize((5, 5))])
    check_unchanged(unequal, pages[0, ..., None])


def test_overviews_masks_and_copied_descriptions_are_no_bands():
    samples = noise((20, 24), "u1")
    with tifffile.TiffWriter(data := io.BytesIO()) as writer:
        writer.write(samples, metadata=None)
        writer.write(samples > 9, metadata=None, subfiletype=4, photometric="mask")
        writer.write(samples[::2, ::2], metadata=None, subfiletype=1)
    check_unchanged(data.getvalue(), samples[..., None])
    one_of_many = tiff(samples, metadata=None, description='{"shape": [13, 20, 24]}')
    np.testing.assert_array_equal(fl.decode_image(one_of_many, mode="L")[..., 0], samples)


@pytest.mark.parametrize(("dtype", "no_data"), [("i2", "-9999"), ("f4", "nan"), ("u1", "255")])
def test_tiles_that_gdal_leaves_out_hold_no_data(dtype, no_data):
    samples = noise((16, 32, 3), dtype)
    options = {"shape": samples.shape, "dtype": dtype, "tile": (16, 16), "compression": "zlib"}
    options |= {"planarconfig": "contig", **GREY}
    tag = (42113, "s", 0, no_data)
    data = tiff(iter([samples[:, :16], None]), extratags=[tag], **options)
    samples[:, 16:] = float(no_data)
    check_unchanged(data, samples)
    with pytest.raises(fl.DecodeError):
        fl.decode_image(tiff(iter([samples[:, :16], None]), **options), mode="unchanged")


def test_limits():
    samples = noise((2, 3, 1025), "u1")
    check_unchanged(banded(samples[..., :1024], **GREY), samples[..., :1024])
    for data in (banded(samples, **GREY), tiff(noise((1025, 2, 2), "u1"), metadata=None, **GREY)):
        with pytest.raises(fl.DecodeError, match="limit of 1024"):
            fl.decode_image(data, mode="unchanged")
    with pytest.raises(fl.DecodeError, match="complex"):
        fl.decode_image(tiff(np.zeros((4, 5), np.complex64)), mode="unchanged")
    data = banded(noise((64, 64, 13), "u1"), tile=(16, 16), **GREY)
    fl.set_limits(max_output_bytes=64 * 64 * 12)
    for transform in (None, T.CenterCrop(4)):
        with pytest.raises(fl.DecodeError, match="max_output_bytes"):
            fl.decode_image(data, transform, mode="unchanged")


@pytest.mark.parametrize("compression", ["zstd", "lzma", "lerc", "webp"])
@pytest.mark.parametrize("tile", [None, (16, 16)])
def test_compressions_that_need_another_library(compression, tile):
    samples = noise((37, 41, 3), "u1")
    options = {"compressionargs": {"lossless": True}} if compression == "webp" else {}
    check_unchanged(tiff(samples, compression=compression, tile=tile, **options), samples)
