import io
import shutil
import struct

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import transforms as T
from feedline.decoding.image import ImageInfo
from support.ffmpeg import ffmpeg
from support.image_files import jpeg2000, noise
from support.media import difference, encode, picture, pillow_decode


def check_unchanged(data, expected):
    np.testing.assert_array_equal(fl.decode_image(data, mode="unchanged"), expected, strict=True)


@pytest.mark.parametrize("stored", ["L", "LA", "RGB", "RGBA", "YCbCr", "CMYK"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"no_jp2": True},
        {"signed": True},
        {"irreversible": True, "mct": 1, "quality_layers": [20, 8]},
        {"tile_size": (32, 32), "offset": (5, 3), "tile_offset": (1, 2), "num_resolutions": 2},
    ],
    ids=str,
)
def test_equals_pillow(stored, options):
    image = Image.fromarray(picture(37, 53, channels=4 if "A" in stored else 3)).convert(stored)
    data = encode(image, "JPEG2000", **options)
    assert fl.probe_image(data) == ImageInfo(37, 53, "JPEG2000", 1)
    for mode in ("RGB", "L", "RGBA"):
        np.testing.assert_array_equal(fl.decode_image(data, mode=mode), pillow_decode(data, mode))


@pytest.mark.parametrize("container", ["jp2", "j2k"])
@pytest.mark.parametrize("bands", [1, 2, 3, 4, 13])
@pytest.mark.parametrize(
    ("dtype", "bits"), [("u1", 4), ("u2", 12), ("u2", 16), ("i2", 16), ("u4", 20)]
)
def test_stored_samples(dtype, bits, bands, container):
    samples = noise((19, 23, bands), dtype, bits)
    data = jpeg2000(samples, bitspersample=bits, codecformat=container)
    check_unchanged(data, samples)
    if bands == 13:
        with pytest.raises(fl.DecodeError, match=r'13 bands.*mode="unchanged"'):
            fl.decode_image(data)


def test_deep_samples_become_8_bits():
    samples = noise((19, 23, 3), "u2", 12)
    samples[0, 0] = 4095
    data = jpeg2000(samples, bitspersample=12, colorspace="SRGB")
    np.testing.assert_array_equal(fl.decode_image(data), np.minimum((samples + 8) >> 4, 255))
    data = jpeg2000(samples[..., 0], bitspersample=12)
    np.testing.assert_array_equal(fl.decode_image(data, mode="L"), samples[..., :1] >> 4)


def test_three_8_bit_bands_are_colours_whatever_their_label():
    pixels = picture(19, 23)
    np.testing.assert_array_equal(fl.decode_image(jpeg2000(pixels, colorspace="GRAY")), pixels)


def written_by_ffmpeg(folder, image, options):
    image.save(folder / "in.png")
    ffmpeg(f"-i {folder}/in.png -c:v jpeg2000 -pred 1 {options} {folder}/out.jp2")
    return (folder / "out.jp2").read_bytes()


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")
@pytest.mark.parametrize("options", ["yuv420p", "yuv422p -format j2k"])
def test_subsampled_chroma(tmp_path, options):
    data = written_by_ffmpeg(tmp_path, Image.fromarray(picture(38, 54)), f"-pix_fmt {options}")
    np.testing.assert_array_equal(fl.decode_image(data), pillow_decode(data))
    check_unchanged(data, pillow_decode(data))


def test_palette():
    indices, colours = noise((19, 23, 1), "u1"), noise((256, 3), "u1", seed=1)
    data = encode(indices, "JPEG2000").replace(b"colr\1\0\0\0\0\0\x11", b"colr\1\0\0\0\0\0\x10")
    palette = b"pclr" + struct.pack(">HB3B", 256, 3, 7, 7, 7) + colours.tobytes()
    mapping = b"cmap" + b"".join(struct.pack(">HBB", 0, 1, column) for column in range(3))
    boxes = b"".join(struct.pack(">I", 4 + len(box)) + box for box in (palette, mapping))
    at = data.index(b"jp2h") - 4
    end = at + int.from_bytes(data[at : at + 4])
    data = data[:at] + (end - at + len(boxes)).to_bytes(4) + data[at + 4 : end] + boxes + data[end:]
    check_unchanged(data, indices)
    expected = colours[indices[..., 0]]
    np.testing.assert_array_equal(Image.open(io.BytesIO(data)).convert("RGB"), expected)
    np.testing.assert_array_equal(fl.decode_image(data), expected)
    np.testing.assert_array_equal(fl.decode_image(data, T.Resize(2)), T.Resize(2)(expected))


@pytest.mark.parametrize(
    "options",
    [{}, {"tile_size": (96, 80)}, {"num_resolutions": 1}, {"irreversible": True}],
    ids=str,
)
def test_a_part_or_a_smaller_size_matches_the_whole(options):
    data = encode(picture(211, 283), "JPEG2000", **options)
    whole = fl.decode_image(data)
    for seed in range(8):
        for exact in (T.RandomCrop(40), T.RandomResizedCrop(48)):
            ours = fl.decode_image(data, exact, seed=seed)
            np.testing.assert_array_equal(ours, fl.decode_image(whole, exact, seed=seed))
        small = T.RandomResizedCrop(6 + 2 * seed, scale=(0.5, 1))
        error = difference(*(fl.decode_image(each, small, seed=seed) for each in (data, whole)))
        # At half size, a sample on the edge of a crop takes in a pixel from outside it.
        assert error.mean() < 1 and error[1:-1, 1:-1].max() <= 3


def test_memory_is_checked_before_the_library_takes_it():
    data = bytearray(encode(picture(64, 64), "JPEG2000", no_jp2=True))
    fl.set_limits(max_output_bytes=64 * 64 * 3 * 4 - 1)
    with pytest.raises(fl.DecodeError, match="max_output_bytes"):
        fl.decode_image(data, T.CenterCrop(4))
    data[24:32] = struct.pack(">II", 1, 1)  # more tiles than the file has room for
    with pytest.raises(fl.DecodeError, match="damaged"):
        fl.probe_image(data)
