import itertools
import struct
import zlib
from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import transforms as T
from support.media import encode, picture, pillow_decode
from support.processes import run_python
from support.sources import PEAK

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
BANDS = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
KINDS = [
    *itertools.product([GREY], (1, 2, 4, 8, 16)),
    *itertools.product([PALETTE], (1, 2, 4, 8)),
    *itertools.product([RGB, GREY_ALPHA, RGBA], (8, 16)),
]
MODES = ("unchanged", "RGB", "L", "RGBA")
# Each pass's first row and column, and its steps.
ADAM7 = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]
TOP_LEFT = T.Pad((0, 0, -30, -35))


def chunk(name, data=b""):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def filtered(samples, depth, filters):
    """The rows as a file stores them, each with the next of `filters`."""
    height, _, bands = samples.shape
    bits = samples.reshape(height, -1, 1) >> np.arange(depth)[::-1] & 1
    rows = np.packbits(bits.reshape(height, -1), axis=1).astype(int)
    back = max(bands * depth // 8, 1)
    padded = np.pad(rows, ((1, 0), (back, 0)))
    left, up, corner = neighbours = np.stack(
        [padded[1:, :-back], padded[:-1, back:], padded[:-1, :-back]]
    )
    paeth = np.choose(np.abs(left + up - corner - neighbours).argmin(0), neighbours)
    chosen = np.resize(filters, (height, 1))
    predicted = np.choose(chosen, [0, left, up, (left + up) // 2, paeth])
    return np.hstack([chosen, rows - predicted]).astype(np.uint8).tobytes()


@dataclass
class Png:
    samples: np.ndarray
    colour: int = RGB
    depth: int = 8
    palette: np.ndarray | None = None  # RGBA
    key: np.ndarray | None = None
    interlaced: bool = False

    def header(self):
        height, width, _ = self.samples.shape
        fields = struct.pack(">IIBBxxB", width, height, self.depth, self.colour, self.interlaced)
        data = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", fields)
        if self.palette is not None:
            data += chunk(b"PLTE", self.palette[:, :3].tobytes())
            data += chunk(b"tRNS", self.palette[:, 3].tobytes())
        if self.key is not None:
            data += chunk(b"tRNS", self.key.astype(">u2").tobytes())
        return data

    def rows(self, filters=(4, 1, 3, 2, 0)):
        passes = [self.samples[y::down, x::across] for y, x, down, across in ADAM7]
        parts = passes if self.interlaced else [self.samples]
        return b"".join(filtered(part, self.depth, filters) for part in parts if part.size)

    def file(self, stream, cuts=()):
        edges = itertools.pairwise([0, *sorted(cuts), len(stream)])
        chunks = b"".join(chunk(b"IDAT", stream[start:end]) for start, end in edges)
        return self.header() + chunks + chunk(b"IEND")

    def expected(self, mode):
        if mode == "unchanged":
            return self.samples
        if self.palette is not None:
            rgba = self.palette[self.samples[..., 0]]
        else:
            levels = (
                self.samples >> 8
                if self.depth == 16
                else self.samples * (255 // (2**self.depth - 1))
            )
            levels = levels.astype(np.uint8)
            rgba = np.array(
                Image.fromarray(levels[..., 0] if self.colour == GREY else levels).convert("RGBA")
            )
            if self.key is not None:
                rgba[(self.samples == self.key).all(-1), 3] = 0
        return np.atleast_3d(Image.fromarray(rgba).convert(mode))


def random_png(rng, colour, depth):
    """An image and its file. Few levels make for ties in Paeth, and for hits of the colour key."""
    shape = (rng.integers(1, 50), rng.integers(1, rng.choice([6, 40, 300])), BANDS[colour])
    levels = rng.integers(0, 2**depth, rng.choice([2, 5, 1000]))
    samples = rng.choice(levels, shape).astype(np.uint16 if depth == 16 else np.uint8)
    png = Png(samples, colour, depth, interlaced=bool(rng.random() < 0.2))
    if colour == PALETTE:
        png.palette = rng.integers(0, 256, (2**depth, 4), np.uint8)
    elif colour in (GREY, RGB) and rng.random() < 0.5:
        png.key = samples[-1, -1]
    filters = rng.integers(0, 5, rng.choice([1, 3, 50]))
    stream = zlib.compress(png.rows(filters), rng.choice([0, 1, 6]))
    return png, png.file(stream, rng.integers(0, len(stream) + 1, rng.choice([0, 1, 20])))


def assert_same(ours, expected):
    np.testing.assert_array_equal(ours, expected, strict=True)


@pytest.mark.parametrize(("colour", "depth"), KINDS)
def test_every_kind_gives_its_samples_in_every_mode(colour, depth):
    rng = np.random.default_rng([colour, depth])
    for _ in range(30):
        png, data = random_png(rng, colour, depth)
        for mode in MODES:
            assert_same(fl.decode_image(data, mode=mode), png.expected(mode))
        if (colour, depth) != (GREY, 16):  # which Pillow clips
            assert_same(fl.decode_image(data), pillow_decode(data, "RGBA")[..., :3])


@pytest.mark.parametrize(("colour", "depth"), KINDS)
def test_a_crop_is_that_part_of_the_whole(colour, depth):
    rng = np.random.default_rng([colour, depth, 1])
    for _ in range(30):
        png, data = random_png(rng, colour, depth)
        height, width, _ = png.samples.shape
        top, bottom = sorted(rng.choice(height + 1, 2, replace=False).tolist())
        left, right = sorted(rng.choice(width + 1, 2, replace=False).tolist())
        crop = T.Pad((-left, -top, right - width, bottom - height))
        for mode in MODES[1:]:
            part = png.expected(mode)[top:bottom, left:right]
            assert_same(fl.decode_image(data, crop, mode=mode), part)


@pytest.mark.parametrize("stored", ["RGB", "RGBA", "L", "P"])
def test_a_resized_crop_is_that_of_the_decoded_array(stored):
    data = encode(Image.fromarray(picture(150, 170)).convert(stored), "PNG")
    whole = fl.decode_image(data)
    for transform in (T.RandomResizedCrop(40), T.Compose([T.Resize(60), T.RandomCrop(25)])):
        for seed in range(20):
            expected = fl.decode_image(whole, transform, seed=seed)
            assert_same(fl.decode_image(data, transform, seed=seed), expected)


PHOTO = Png(picture(40, 33))
ROWS = PHOTO.rows()
STREAM = zlib.compress(ROWS)
FILE = PHOTO.file(STREAM)
ROW_BYTES = len(ROWS) // 40


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at:][1:]


IRREGULAR = {
    "no IEND": FILE[:-12],
    "bytes after IEND": FILE + b"more",
    "bytes after the stream": PHOTO.file(STREAM + b"more"),
    "a surplus row": PHOTO.file(zlib.compress(ROWS + bytes(ROW_BYTES))),
    "a cut chunk after the stream": FILE[:-12] + chunk(b"IDAT", b"more")[:-6],
    "a damaged comment": PHOTO.header()
    + flipped(chunk(b"tEXt", b"a\0b"), -1)
    + chunk(b"IDAT", STREAM),
    "a small window": PHOTO.file(zlib.compress(ROWS, wbits=9)),
    "a chunk for each byte": PHOTO.file(STREAM, range(len(STREAM))),
}


@pytest.mark.parametrize("name", IRREGULAR)
def test_an_irregular_file_with_all_its_pixels_decodes(name):
    assert_same(fl.decode_image(IRREGULAR[name]), PHOTO.samples)
    assert_same(fl.decode_image(IRREGULAR[name], TOP_LEFT), PHOTO.samples[:5, :3])


DAMAGED = {
    "CRC error": flipped(FILE, -13),
    "incorrect data check": PHOTO.file(flipped(STREAM, -1)),
    "incorrect header check": PHOTO.file(flipped(STREAM, 1)),
    "the file is truncated": FILE[:-14],
    "Not enough image data": PHOTO.file(zlib.compress(ROWS[:-1])),
    "bad adaptive filter": PHOTO.file(zlib.compress(ROWS[:-ROW_BYTES] + b"\5" * ROW_BYTES)),
}


@pytest.mark.parametrize("transform", [None, TOP_LEFT], ids=["whole", "crop"])
@pytest.mark.parametrize("cause", DAMAGED)
def test_damage_at_the_end_is_refused_whatever_the_crop(cause, transform):
    with pytest.raises(fl.DecodeError, match=cause):
        fl.decode_image(DAMAGED[cause], transform)


def test_a_chunk_that_claims_a_gigabyte_takes_no_memory(tmp_path):
    (tmp_path / "a.png").write_bytes(PHOTO.header() + struct.pack(">I", 2**30) + b"tEXtshort")
    code = f"""
    import sys, pytest, feedline as fl
    before = {PEAK}
    with pytest.raises(fl.DecodeError, match="truncated"):
        fl.decode_image(sys.argv[1])
    assert {PEAK} < before + 200
    """
    run_python(code, tmp_path / "a.png")


def test_an_animation_gives_its_first_frame():
    first, second = (Image.fromarray(picture(20, 30, seed)) for seed in range(2))
    data = encode(first, "PNG", save_all=True, append_images=[second])
    assert_same(fl.decode_image(data), np.asarray(first))
