"""A large file is judged by its header, before it is read. The files are sparse."""

import io
import struct

import numpy as np
import pytest
import tifffile

import feedline as fl
from support.media import encode, picture
from support.sources import bytes_read

GIB = 1 << 30
LARGE = 20 << 20


def bmp_header(side):
    return b"BM" + struct.pack("<IIIIiiHH24x", 0, 0, 54, 40, side, side, 1, 32)


def sparse(path, start, size):
    with open(path, "wb") as file:
        file.write(start)
        file.truncate(size)
    return path


def assert_refused_unread(call, limit):
    before = bytes_read()
    with pytest.raises(fl.DecodeError, match=limit):
        call()
    assert bytes_read() - before < LARGE // 2


@pytest.mark.parametrize(
    ("start", "limit"),
    [
        (bmp_header(16384), "BMP file .* limit of 1 GiB"),
        (b"P6 15000 15000 65535\n", "Netpbm raster .* limit of 1 GiB"),
        (bmp_header(20000), "max_pixels"),
        (b"P5 20000000 1 255\n", "limit of 16777216"),
    ],
    ids=["BMP", "Netpbm", "pixels", "side"],
)
def test_a_file_past_a_limit(tmp_path, start, limit):
    path = sparse(tmp_path / "large", start, GIB + 54)
    assert_refused_unread(lambda: fl.decode_image(path), limit)
    assert_refused_unread(lambda: fl.decode_video([path]), limit)
    assert_refused_unread(lambda: list(fl.Pipeline([path]).map(fl.Image).batch(1)), limit)
    with open(path, "rb") as file:
        assert_refused_unread(lambda: fl.decode_image(file), limit)


def test_stored_bands_past_a_limit(tmp_path):
    path = sparse(tmp_path / "a.pfm", b"PF 16000 16000 -1\n", LARGE)
    fl.set_limits(max_output_bytes=GIB)
    assert_refused_unread(lambda: fl.decode_image(path, mode="unchanged"), "max_output_bytes")
    layout = {"planarconfig": "contig", "photometric": "minisblack"}
    tifffile.imwrite(path, shape=(200, 200, 2000), dtype="u1", **layout)
    assert_refused_unread(lambda: fl.decode_image(path, mode="unchanged"), "limit of 1024")


def test_a_probe_reads_only_the_header(tmp_path):
    before = bytes_read()
    assert fl.probe_image(sparse(tmp_path / "a.bmp", bmp_header(16384), GIB + 54)).width == 16384
    assert bytes_read() - before < LARGE // 2


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "BMP", "TIFF", "PPM"])
def test_the_header_decides_as_the_whole_file_would(tmp_path, format):
    data = encode(picture(8, 1100), format)
    path = sparse(tmp_path / "large", data, LARGE)
    fl.set_limits(max_pixels=8 * 1100)
    with open(path, "rb") as file:
        for source in (path, file):
            np.testing.assert_array_equal(fl.decode_image(source), fl.decode_image(data))
        assert file.tell() == 0
    fl.set_limits(max_pixels=8 * 1100 - 1)
    assert_refused_unread(lambda: fl.decode_image(path), "1100x8 .* max_pixels")


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("bigtiff", [False, True])
def test_a_tiff_whose_tags_follow_its_pixels(tmp_path, order, bigtiff):
    written = io.BytesIO()
    tifffile.imwrite(written, np.ones((8, 1100), np.uint8), byteorder=order, bigtiff=bigtiff)
    data, word = written.getvalue(), struct.Struct(order + "IQ"[bigtiff])
    moved = data[: word.size] + word.pack(LARGE) + data[2 * word.size :]
    with open(sparse(tmp_path / "a.tif", moved, LARGE), "ab") as file:
        file.write(data[word.unpack_from(data, word.size)[0] :])
    assert fl.decode_image(file.name).shape == (8, 1100, 3)
    fl.set_limits(max_pixels=8 * 1100 - 1)
    assert_refused_unread(lambda: fl.decode_image(file.name), "1100x8 .* max_pixels")
