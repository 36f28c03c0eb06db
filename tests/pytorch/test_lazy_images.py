"""In a worker, Pillow's images behave as Pillow's."""

import copy
import gc
import io
import os
import pickle
import random
from multiprocessing import resource_sharer
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFile, ImageFilter, ImageOps
from torchvision.transforms import functional as F

import feedline as fl
from feedline import _native
from feedline.lazy import recording, segments
from support.differential import Calls, as_is, compare
from support.media import encode, picture

CASES = Path(__file__).parents[1] / "cases/image"
LEVEL = 1 / 255
RGB = encode(picture(120, 150))
FILES = [
    RGB,
    encode(picture(131, 97), subsampling=0),
    encode(picture(100, 110), progressive=True),
    encode(picture(100, 110)[..., 0]),
]


def opened(data=RGB):
    return Image.open(io.BytesIO(data))


def random_steps(seed, resizes):
    rng = random.Random(seed)
    image = opened(rng.choice(FILES))
    for _ in range(rng.randrange(6)):
        step, (width, height) = rng.randrange(4 + 3 * resizes), image.size
        if step == 0:
            image = image.convert(rng.choice(["RGB", "RGB", "L"]))
        elif step == 1:
            image = image.transpose(rng.randrange(7))
        elif step == 2:
            left, top = rng.uniform(-5, width / 3), rng.randrange(-5, height // 3)
            image = image.crop((left, top, left + width * 0.8, top + int(height * 0.9)))
        elif step == 3:
            image = image.resize((rng.randrange(30, 99), rng.randrange(30, 99)), Image.NEAREST)
        elif step == 4:
            fill = rng.choice([None, (9, 128, 255)]) if image.mode == "RGB" else 7
            how = {"resample": rng.choice([Image.BILINEAR, Image.BICUBIC]), "fillcolor": fill}
            image = image.rotate(rng.uniform(-40, 40), expand=rng.random() < 0.5, **how)
            shear = 1, rng.uniform(-0.3, 0.3), rng.choice([0, 2.5, -7]), 0, 1, 0
            image = image.transform(image.size, Image.AFFINE, shear, **how)
        else:
            how = rng.choice([None, Image.BILINEAR, Image.BICUBIC, Image.LANCZOS])
            image = image.resize((rng.randrange(30, 200), rng.randrange(30, 200)), how)
    return rng.choice([F.to_tensor, F.pil_to_tensor, np.atleast_3d])(image)


@pytest.mark.parametrize(("resizes", "tolerance"), [(False, 0), (True, LEVEL)])
def test_random_steps(resizes, tolerance):
    dataset = Calls(lambda seed: random_steps(seed, resizes), range(400))
    stats = compare(dataset, 20, collate_fn=as_is, tolerance=tolerance)
    assert stats.native_share == 1 and stats.pool_share > 0.2


def paints_the_parent(image):
    child = image.crop((5, 5, 50, 50))
    ImageDraw.Draw(image).rectangle((0, 0, 30, 30), "red")
    other = child.copy()
    other.putpixel((1, 1), (1, 2, 3))
    return child, other, image


def writes_through_load(image):
    pixels = image.load()
    before, pixels[3, 4] = pixels[3, 4], (9, 9, 9)
    return before, image.transpose(Image.ROTATE_90)


def leaves_the_block(image):
    with image:
        image.load()
    return image.crop((1, 2, 30, 40)), image.format, image.size


def closes_it(image):
    child = image.convert("RGB")
    image.close()
    return child, outcome(lambda: image.convert("RGB"))


def thumbnail(image):
    image.thumbnail((20, 20))
    return image


def thumbnail_of_a_copy(image):
    return thumbnail(image.convert("RGB"))


def saves_it(image):
    image.convert("RGB").save(file := io.BytesIO(), "BMP")
    return file.getvalue()


def pastes_it(image):
    (canvas := Image.new("RGB", (200, 200))).paste(image.convert("RGB"), (3, 4))
    return canvas


def outcome(function):
    try:
        return function()
    except Exception as error:
        return type(error).__name__


USES = [
    paints_the_parent,
    writes_through_load,
    leaves_the_block,
    closes_it,
    thumbnail,
    thumbnail_of_a_copy,
    saves_it,
    pastes_it,
    lambda image: (type(image).__name__, type(image.convert("RGB")) is Image.Image),
    lambda image: image.convert("RGB") == opened().convert("RGB"),
    lambda image: pickle.loads(pickle.dumps(image.convert("L"))),
    lambda image: (copy.copy(image.convert("RGB")), copy.deepcopy(image.convert("RGB"))),
    lambda image: [image.convert(mode) for mode in ("HSV", "1", "RGBA", "F", "YCbCr")],
    lambda image: image.convert("L").convert("RGB"),
    lambda image: image.convert("L", (0.5, 0.5, 0, 0)),
    lambda image: image.convert("L").resize((40, 30)),
    lambda image: image.resize((40, 30), box=(1.5, 2, 90, 80)),
    lambda image: image.resize((20, 10), reducing_gap=2),
    lambda image: (image.rotate(90), image.rotate(90, expand=True), image.rotate(13)),
    lambda image: (image.split(), image.histogram(), image.getpixel((2, 3)), image.getbbox()),
    lambda image: (ImageOps.expand(image, 3), ImageOps.mirror(image), ImageOps.equalize(image)),
    lambda image: Image.blend(image.copy(), image.filter(ImageFilter.BLUR), 0.3),
    lambda image: [image.crop((n, n, n + 9, n + 9)).tobytes() for n in range(9)],
    lambda image: [image.crop(box).size for box in [(3, 3, 3, 9), (500, 500, 510, 510), None]],
    lambda image: [outcome(lambda b=box: image.crop(b)) for box in [(9, 0, 3, 4), (1, 2), "abcd"]],
    lambda image: [outcome(lambda s=size: image.resize(s)) for size in [(-1, 4), (2.5, 2), 3]],
    lambda image: (outcome(lambda: image.resize((4, 4), 99)), outcome(lambda: image.transpose(9))),
]


def test_whatever_else_looks_at_an_image_gets_pillows_own():
    compare(Calls(lambda use: use(opened()), USES), 1, collate_fn=as_is)


def test_frames_of_a_phones_jpeg():
    frames = [Image.fromarray(picture(40, 50)), Image.fromarray(picture(40, 50)[::-1])]
    frames[0].save(file := io.BytesIO(), "MPO", save_all=True, append_images=frames[1:])

    def both(data):
        first = (image := opened(data)).convert("RGB")
        image.seek(1)
        return F.to_tensor(first), F.to_tensor(image)

    assert compare(Calls(both, [file.getvalue()])).native_share > 0


def tolerant(data):
    """As datasets do: a bad file is replaced, which changes every later draw."""
    try:
        image = ImageOps.exif_transpose(opened(data)).convert("RGB")
    except Exception as error:
        return type(error).__name__, random.random(), random.random()
    return F.pil_to_tensor(image.crop((0, 0, 40, 40))), random.random()


def damaged(seed):
    rng = random.Random(seed)
    data = bytearray(rng.choice(FILES))
    markers = [at for at, byte in enumerate(data) if byte == 0xFF]
    for _ in range(rng.randint(1, 3)):
        at = rng.choice([rng.choice(markers) + rng.randrange(24), rng.choice(range(len(data) + 1))])
        pieces = [rng.randbytes(1), b"\xff" + rng.randbytes(1), b"", bytes(rng.randrange(40))]
        data[at : rng.choice([at + 1, at + 1, at + 1, at + 40, len(data)])] = rng.choice(pieces)
    return bytes(data)


def is_small(data):
    size = outcome(lambda: opened(data).size)
    return isinstance(size, str) or size[0] * size[1] < 10**6


@pytest.mark.filterwarnings("ignore")
def test_a_file_that_is_put_off_is_one_that_pillow_reads():
    files = [data for data in map(damaged, range(3000)) if is_small(data)]
    sound = [data for data in files if _native.jpeg_has_sound_structure(data)]
    assert 300 < len(sound) < len(files) - 300
    for data in sound:
        if not isinstance(image := outcome(lambda d=data: opened(d)), str):
            image.load()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("pads", [False, True])
def test_a_try_around_a_damaged_file_works_as_it_did(monkeypatch, pads):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", pads)
    files = [path.read_bytes() for path in sorted(CASES.iterdir())]
    files += filter(is_small, map(damaged, range(300)))
    stats = compare(Calls(tolerant, files), 16, collate_fn=as_is, tolerance=LEVEL)
    assert all(word in str(stats.obstacles) for word in ("damaged", "CMYK", "PNG"))


def test_files_past_our_limits_are_pillows():
    fl.set_limits(max_pixels=100, max_output_bytes=100)
    uses = [lambda image: F.to_tensor(image.resize((30, 20)).rotate(9, Image.BICUBIC)), np.array]
    assert compare(Calls(lambda use: use(opened()), uses), collate_fn=as_is).native_share == 0


def test_a_file_may_be_rewritten_or_deleted_once_it_is_loaded(tmp_path):
    def download(data):
        (path := tmp_path / str(os.getpid())).write_bytes(data)
        image = Image.open(path).convert("RGB")
        path.write_bytes(b"gone")
        return F.to_tensor(image.crop((0, 0, 64, 64)))

    assert compare(Calls(download, FILES * 3)).pool_share == 1


def test_large_files_and_many_views_are_decoded_in_the_worker():
    def views(data):
        image = opened(data)
        return [F.to_tensor(image.crop((n, n, n + 8, n + 8))) for n in range(5)]

    stats = compare(Calls(views, [RGB, RGB + bytes(1 << 20)]))
    assert (stats.native_share, stats.pool_share) == (1, 0.5)


def test_the_switch_leaves_every_pixel_to_pillow():
    dataset = Calls(lambda data: F.to_tensor(opened(data).resize((11, 13))), [RGB] * 3)
    stats = compare(dataset, ours={"lazy_images": False})
    assert stats.native_share == 0 and stats.obstacles == {"lazy_images is False": 3}


def test_fractional_crop_boxes_round_as_pillows_do():
    sides = [-2.5, -1.5, -0.5, -0.4, 0.0, 0.5, 1.5, 2.5, 2.49, np.float64(3.5), True]
    boxes = [(side, side, side + 20, 30.5) for side in sides]
    assert compare(Calls(lambda box: F.to_tensor(opened().crop(box)), boxes), 1).pool_share == 1
    others = [(np.int64(1), 2, 9, 9), (np.float32(1.5), 2, 9, 9), np.arange(4), (0, 0, 9, np.nan)]
    dataset = Calls(lambda box: outcome(lambda: opened().crop(box)), others)
    compare(dataset, collate_fn=as_is)


@pytest.mark.parametrize("size", [(3, 400), (400, 3), (149, 9), (9, 119), (300, 20), (20, 300)])
def test_resizes_to_extreme_shapes_are_within_tolerance(size):
    filters = [Image.BILINEAR, Image.BICUBIC]
    dataset = Calls(lambda resample: F.to_tensor(opened().resize(size, resample)), filters)
    assert compare(dataset, tolerance=LEVEL).pool_share == 1


def test_a_file_is_closed_only_if_pillow_opened_it(tmp_path):
    (path := tmp_path / "image.jpg").write_bytes(RGB)

    def is_closed_after_loading(source):
        file = (image := Image.open(source())).fp
        return F.to_tensor(image), file.closed, image.fp

    dataset = Calls(is_closed_after_loading, [lambda: path, lambda: io.BytesIO(RGB)])
    assert compare(dataset, collate_fn=as_is).pool_share == 1


def test_shared_memory_is_reused_only_once_its_reader_is_done():
    def sent(text):
        return pickle.loads(pickle.dumps(segments.SharedBytes([text, b"!"])))

    first, second = sent(b"one"), sent(b"two")
    count = len(segments._segments)
    del second
    resource_sharer.stop()  # whose thread lets go just after it has sent
    assert (sent(b"six")[:4], first[:4], len(segments._segments)) == (b"six!", b"one!", count)


@pytest.mark.parametrize("keep", [lambda image: image, F.to_tensor])
def test_a_cache_holds_no_files_and_stops_decoding(keep):
    cache = {}

    def sample(number):
        if number not in cache:
            cache[number] = keep(opened().crop((0, 0, side := 9 + 100 * number, side)))
        held = sum(type(each) is recording.Origin for each in gc.get_objects())
        return (cache[1].clone() if keep is F.to_tensor else cache[1].copy()) if number else 0, held

    loader = fl.DataLoader(Calls(sample, [0, 1, 1, 1, 1]), None, num_workers=1)
    held = [count for _, count in loader]
    assert held[0] == 1 and held[-1] == 0


def test_a_progressive_file_that_lacks_its_last_scans_is_pillows():
    second_scan = FILES[2].index(b"\xff\xc4", FILES[2].index(b"\xff\xda"))
    cut = FILES[2][:second_scan] + b"\xff\xd9"
    assert compare(Calls(lambda data: F.to_tensor(opened(data)), [cut])).native_share == 0


def test_stats_count_batches_of_images_and_leave_masks_out():
    mask = encode(picture(9, 9)[..., :1], "PNG")
    pairs = Calls(lambda _: (opened().convert("RGB"), np.array(opened(mask))), range(4))
    stats = compare(pairs, collate_fn=as_is)
    assert stats.native_share == 1 and "holds Pillow images" in str(stats)
    assert "may be a mask" in str(compare(Calls(lambda _: np.array(opened(mask)), range(4))))
