import io
import warnings

import numpy as np
import pytest
from PIL import Image, ImageOps

import feedline as fl
from feedline import transforms as T
from support.media import cases, difference, encode, picture, pillow_decode


@pytest.mark.parametrize(("path", "expect"), cases("image"))
def test_case(path, expect):
    if expect.get("error"):
        with pytest.raises(fl.DecodeError, match=path.name):
            fl.decode_image(path)
        return
    pixels = fl.decode_image(path)
    height, width = expect["height"], expect["width"]
    assert (pixels.shape, pixels.dtype) == ((height, width, 3), np.uint8)
    info = fl.probe_image(path)
    assert (info.height, info.width) == (height, width)
    centres = [pixels[height * y // 4, width * x // 4] for y in (1, 3) for x in (1, 3)]
    assert difference(np.array(centres), np.array(expect["quadrants"])).max() <= expect["tol"]


def expected_of_pillow(path, mode):
    with warnings.catch_warnings(action="ignore"):
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(path.read_bytes())))
        if image.mode.startswith("I"):  # Pillow clips deep greys, and we scale them
            bits = Image.open(path).tag_v2[258][0] if path.suffix.startswith(".tif") else 16
            image = Image.fromarray((np.asarray(image) >> (bits - 8)).astype(np.uint8))
        return np.atleast_3d(image.convert(mode))


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_public_images_decode_as_pillow_does(sample_data, mode):
    suffixes = {
        f".{suffix}"
        for suffix in ("png", "jpg", "jpeg", "mpo", "gif", "bmp", "tif", "tiff", "webp", "avif")
    }
    paths = [
        path for path in sorted((sample_data / "public").rglob("*")) if path.suffix in suffixes
    ]
    assert len(paths) > 200
    wrong = []
    for path in paths:
        if path.parent.name == "pngsuite" and path.name.startswith("x"):
            with pytest.raises(fl.DecodeError):
                fl.decode_image(path)
            continue
        error = difference(fl.decode_image(path, mode=mode), expected_of_pillow(path, mode))
        # AV1's conversion to RGB is not specified to the bit.
        if error.max() > (3 if path.suffix == ".avif" else 0):
            wrong.append((path.name, error.max(), error.mean()))
    assert not wrong


LOSSLESS = [
    *(("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
    ("PNG", "P", {"transparency": 3}),
    ("GIF", "P", {"transparency": 3}),
    ("GIF", "L", {"interlace": False}),
    *(("BMP", mode, {}) for mode in ("1", "L", "P", "RGB", "RGBA")),
    *(("TIFF", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")),
    *(
        ("TIFF", "RGB", {"compression": how})
        for how in ("tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg")
    ),
    ("TIFF", "1", {"compression": "group4"}),
    ("WEBP", "RGBA", {"lossless": True}),
    ("WEBP", "RGB", {}),
    *(
        ("JPEG", "RGB", {"subsampling": how, "progressive": many})
        for how in (0, 1, 2)
        for many in (False, True)
    ),
    ("JPEG", "L", {}),
    ("JPEG", "CMYK", {}),
]


def sample_file(format, stored, options):
    image = Image.fromarray(picture(37, 53, channels=4))
    return encode(
        (image if "A" in stored else image.convert("RGB")).convert(stored), format, **options
    )


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
@pytest.mark.parametrize(("format", "stored", "options"), LOSSLESS, ids=str)
def test_equals_pillow_bit_for_bit(format, stored, options, mode):
    data = sample_file(format, stored, options)
    np.testing.assert_array_equal(fl.decode_image(data, mode=mode), pillow_decode(data, mode))
    assert fl.probe_image(data).format == format


@pytest.mark.parametrize(("format", "stored", "options"), [*LOSSLESS, ("AVIF", "RGB", {})], ids=str)
def test_a_cut_file_never_gives_other_pixels(format, stored, options, capfd):
    data = sample_file(format, stored, options)
    for transform in (None, T.Pad((0, 0, -45, -30))):
        whole, refused = fl.decode_image(data, transform), 0
        for size in range(0, len(data), max(len(data) // 150, 1)):
            try:
                np.testing.assert_array_equal(fl.decode_image(data[:size], transform), whole)
                assert size > 0.6 * len(data)
            except fl.DecodeError:
                refused += 1
        assert refused
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encode(picture(24, 40), format, exif=exif)
    stored = fl.decode_image(data, exif_orientation=False)
    assert stored.shape == (24, 40, 3)
    turned = Image.fromarray(stored)
    turned.getexif()[0x0112] = orientation
    np.testing.assert_array_equal(fl.decode_image(data), ImageOps.exif_transpose(turned))
    assert fl.probe_image(data).orientation == orientation


def test_real_jpegs_equal_pillow(sample_data):
    for path in sorted((sample_data / "imagenet").glob("*/*"))[::5]:
        ours = fl.decode_image(path, exif_orientation=False)
        np.testing.assert_array_equal(ours, pillow_decode(path.read_bytes()), str(path))


def test_lab_tiff_is_refused():
    Image.new("LAB", (8, 8)).save(data := io.BytesIO(), "TIFF")
    with pytest.raises(fl.DecodeError, match="Lab"):
        fl.decode_image(data.getvalue())


@pytest.mark.parametrize("exif_tags", [{}, {0x0131: "an editor"}, {0x0112: 3}], ids=str)
@pytest.mark.parametrize("orientation", [1, 2, 6, 7])
def test_an_avifs_xmp_orientation_counts_as_in_pillow(orientation, exif_tags):
    exif = Image.Exif()
    exif.update(exif_tags)
    xmp = f'<rdf:Description tiff:Orientation="{orientation}"/>'.encode()
    data = encode(picture(24, 40), "AVIF", xmp=xmp, exif=exif if exif_tags else b"", speed=10)
    # The second has an EXIF orientation where the software's name was.
    for each in (data, data.replace(b"\x01\x31\0\2\0\0\0\x0a", b"\x01\x12\0\3\0\0\0\1")):
        image = Image.open(io.BytesIO(each))
        assert fl.probe_image(each).orientation == image.getexif().get(0x0112, 1)
        assert difference(fl.decode_image(each), ImageOps.exif_transpose(image)).max() <= 3


def test_a_gif_with_all_its_pixels_is_whole():
    data = encode(picture(37, 53), "GIF", transparency=3)
    padded = data.replace(b"!\xf9\4", b"\0!\xf9\4", 1)
    for changed in (data[:-1], data[:-2], padded):
        np.testing.assert_array_equal(fl.decode_image(changed), pillow_decode(changed))
    for size in range(len(data) - 300, len(data) - 4):
        with pytest.raises(fl.DecodeError, match="truncated"):
            fl.decode_image(data[:size])
