import io
import os
import pickle
import struct
import zlib

import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T
from support.media import encode, picture, pillow_decode

JPEG = encode(picture(48, 64))


@pytest.mark.parametrize(
    "wrap", [bytes, bytearray, memoryview, io.BytesIO, lambda data: np.frombuffer(data, np.uint8)]
)
def test_bytes_like_sources(wrap):
    np.testing.assert_array_equal(fl.decode_image(wrap(JPEG)), pillow_decode(JPEG))


@pytest.mark.parametrize(
    "name", ["really_a_jpeg.png", "ünï cödé.jpg", os.fsdecode(b"\xff\xfe.jpg")], ids=ascii
)
def test_paths(tmp_path, name):
    (tmp_path / name).write_bytes(JPEG)
    with open(tmp_path / name, "rb") as file:
        for source in (tmp_path / name, str(tmp_path / name), file):
            np.testing.assert_array_equal(fl.decode_image(source), pillow_decode(JPEG))


def test_pixels_are_a_source():
    pixels = picture(20, 30)
    np.testing.assert_array_equal(T.RandomHorizontalFlip(1)(pixels[::2]), pixels[::2, ::-1])
    with pytest.raises(ValueError, match="uint8"):
        fl.Image(pixels.astype(float))


def test_what_is_not_a_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        fl.decode_image(tmp_path / "absent.jpg")
    with pytest.raises(FileNotFoundError, match="absent"):
        fl.probe_image(tmp_path / "absent.jpg")
    with pytest.raises(IsADirectoryError):
        fl.decode_image(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(fl.DecodeError, match="regular file"):
        fl.decode_image(tmp_path / "pipe")
    with pytest.raises(TypeError, match="int"):
        fl.decode_image(7)


def test_truncation_is_seen_whichever_crop_is_drawn(tmp_path):
    data = encode(picture(200, 200))
    path = tmp_path / "cut.jpg"
    for tail in (b"", b"\xff\xd9", bytes(len(data) // 10)):
        path.write_bytes(data[: len(data) * 9 // 10] + tail)
        for seed in range(20):
            with pytest.raises(fl.DecodeError, match=r"cut\.jpg.*truncated"):
                fl.decode_image(path, T.RandomResizedCrop(16, scale=(0.01, 0.1)), seed=seed)


def test_pixel_limit():
    png = bytearray(encode(picture(8, 8), "PNG"))
    png[16:24] = struct.pack(">II", 100_000, 100_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    assert fl.probe_image(png).width == 100_000
    with pytest.raises(fl.DecodeError, match="max_pixels"):
        fl.decode_image(png)
    fl.set_limits(max_pixels=48 * 64 - 1)
    with pytest.raises(fl.DecodeError, match="max_pixels"):
        fl.decode_image(JPEG, T.CenterCrop(8))
    fl.set_limits(max_pixels=48 * 64)
    assert fl.decode_image(JPEG).shape == (48, 64, 3)
    with pytest.raises(fl.DecodeError, match="max_pixels"):
        fl.decode_image(JPEG, T.Resize(100_000))


def test_scan_and_output_limits():
    fl.set_limits(max_jpeg_scans=3)
    with pytest.raises(fl.DecodeError, match="max_jpeg_scans"):
        fl.decode_image(encode(picture(48, 64), progressive=True))
    fl.set_limits(max_output_bytes=1000)
    with pytest.raises(fl.DecodeError, match="max_output_bytes"):
        fl.decode_image(JPEG)


def test_requests_are_immutable_and_picklable():
    request = fl.Image(memoryview(JPEG), T.Compose([T.RandomCrop(8), T.ToTensor()]), seed=3)
    first = fl.submit(request).result()
    copy = pickle.loads(pickle.dumps(request))
    assert copy == request
    np.testing.assert_array_equal(fl.submit(copy).result(), first)
    with pytest.raises(AttributeError):
        request.mode = "L"
