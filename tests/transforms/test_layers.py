"""Masks and paired images."""

import copy
import io
import random
import time

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import transforms as T
from support.media import CASES, difference, encode, picture

PIXELS = picture(48, 64)
IDS = np.arange(1000, 1000 + 48 * 64, dtype=np.uint16).reshape(48, 64)


def decoded(image, **labels):
    return fl.submit(fl.Annotated(image, **labels)).result()


def png(array):
    return encode(Image.fromarray(array), "PNG")


@pytest.mark.parametrize(
    "transform",
    [
        T.Pad(5, 9),
        T.CenterCrop(80),
        T.Letterbox(90),
        T.RandomZoomOut(9, (2, 2), 1),
        T.RandomRotation((30, 30), "bilinear"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_padding_becomes_the_masks_fill(transform):
    image, mask = fl.Image(PIXELS, transform), np.full((48, 64), 3, np.uint8)
    assert set(np.unique(decoded(image, mask=mask)["mask"])) == {0, 3}
    assert set(np.unique(decoded(image, mask=mask, mask_fill=255)["mask"])) == {3, 255}
    wide = decoded(image, mask=mask.astype(np.int64), mask_fill=-100)["mask"]
    assert set(np.unique(wide)) == {-100, 3}


@pytest.mark.parametrize("form", [np.asarray, png, Image.fromarray, np.asfortranarray])
@pytest.mark.parametrize("seed", range(8))
def test_16_bit_ids_move_as_their_two_bytes_do(form, seed):
    steps = [T.RandomResizedCrop(50), T.RandomVerticalFlip(), T.RandomRotation(30, "bicubic")]
    image = fl.Image(PIXELS, T.Compose(random.Random(seed).sample(steps, 2)), seed=seed)
    high, low = decoded(image, mask=[form(np.uint8(each)) for each in (IDS >> 8, IDS & 255)])[
        "mask"
    ].astype(np.uint16)
    ours = decoded(image, mask=form(IDS))["mask"]
    assert ours.dtype == np.uint16
    np.testing.assert_array_equal(ours, high << 8 | low)


@pytest.mark.parametrize("small_first", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_a_pair_at_a_whole_ratio_stays_exactly_aligned(small_first, seed):
    large = PIXELS.repeat(4, 0).repeat(4, 1)
    unit = 1 if small_first else 4
    steps = [T.RandomCrop(30 * unit), T.RandomHorizontalFlip(), T.RandomRotation((90, 90))]
    transform = T.Compose(
        [*steps, T.Pad(unit, (1, 2, 3)), T.CenterCrop(21 * unit), T.RandomVerticalFlip()]
    )
    if small_first:  # with the remainder that making the small one left out
        first, second = PIXELS, np.pad(large, [(0, 3), (0, 1), (0, 0)])
    else:
        first, second = large, PIXELS
    sample = decoded(fl.Image(first, transform, seed=seed), paired=fl.Image(png(second)))
    small, large = sorted(sample.values(), key=len)
    np.testing.assert_array_equal(large, small.repeat(4, 0).repeat(4, 1))


@pytest.mark.parametrize("seed", range(12))
def test_a_depth_map_at_any_scale_shows_the_same_places(seed):
    def ramp(height, width):
        rows, columns = (np.mgrid[:height, :width] + 0.5) / np.array([height, width])[:, None, None]
        return np.stack([rows, columns], -1).astype(np.float32) + 1

    transform = T.Compose(
        [T.RandomResizedCrop(150), T.RandomHorizontalFlip(), T.RandomRotation(20)]
    )
    depth = ramp(96, 128)
    sample = decoded(
        fl.Image(ramp(720, 960), transform, mode="unchanged", seed=seed),
        paired={"depth": fl.Image(depth, mode="unchanged")},
    )
    ours = sample["paired"]["depth"]
    assert ours.shape == (20, 20, 2) and np.isin(ours, [0, *np.unique(depth)]).all()
    expected = T.Resize(20, "nearest")(sample["image"])
    assert np.abs(ours - expected)[5:15, 5:15].max() < 0.05


def test_a_pair_takes_only_geometry_and_then_its_own_transform():
    geometry = T.Compose([T.RandomResizedCrop(20), T.RandomHorizontalFlip()])
    image = fl.Image(PIXELS, T.Compose([geometry, T.RandomSolarize(0, 1)]), seed=3)
    own = T.Compose([T.Resize(10), T.ToTensor()])
    batch = fl.submit([fl.Annotated(image, paired=fl.Image(PIXELS, own))] * 2).result()
    assert difference(batch["paired"][1], own(255 - batch["image"][1])).max() < 0.005


def test_a_pair_that_is_bad_is_named(tmp_path):
    image = fl.Image(PIXELS)
    with pytest.raises(fl.DecodeError, match=r"paired image.*24x32, which is sideways"):
        decoded(image, paired=fl.Image(picture(32, 24)))
    with pytest.raises(FileNotFoundError, match=r"absent\.png"):
        decoded(image, paired=fl.Image(tmp_path / "absent.png"))
    (tmp_path / "cut.png").write_bytes(png(PIXELS)[:200])
    with pytest.raises(fl.DecodeError, match=r"paired image .*cut\.png"):
        decoded(image, paired=fl.Image(tmp_path / "cut.png"))


@pytest.mark.parametrize("remote_image", [True, False])
def test_remote_masks_are_fetched_side_by_side(web, remote_image):
    (web.root / "image.png").write_bytes(png(PIXELS))
    for number in range(8):
        (web.root / f"{number}.png").write_bytes(png(IDS + number))
    arrived = []

    def wait_for_all():
        arrived.append(None)
        deadline = time.monotonic() + 5
        while len(arrived) < 8 and time.monotonic() < deadline:
            time.sleep(0.005)
        return None if len(arrived) >= 8 else 400

    web.always = wait_for_all
    image = fl.Image(f"{web.url}/image.png" if remote_image else PIXELS)
    requests = [fl.Annotated(image, mask=f"{web.url}/{number}.png") for number in range(8)]
    (batch,) = fl.Pipeline(requests).batch(8)
    np.testing.assert_array_equal(batch["mask"], [IDS + number for number in range(8)])


def test_a_missing_remote_mask_fails_only_its_sample(web):
    (web.root / "a.png").write_bytes(png(IDS))
    requests = [fl.Annotated(fl.Image(PIXELS), mask=f"{web.url}/{name}.png") for name in "aba"]
    assert sum(len(each["mask"]) for each in fl.Pipeline(requests, on_error="skip").batch(3)) == 2
    with pytest.raises(FileNotFoundError, match=r"b\.png"):
        list(fl.Pipeline(requests).batch(3))


def test_a_remote_clip_with_a_remote_pair(web):
    (web.root / "clip.mp4").write_bytes((CASES / "video/plain.mp4").read_bytes())
    frames = fl.decode_video(web.root / "clip.mp4", T.CenterCrop(16), frames=2)
    (web.root / "first.png").write_bytes(png(fl.decode_video(web.root / "clip.mp4", frames=1)[0]))
    clip = fl.Video(f"{web.url}/clip.mp4", T.CenterCrop(16), frames=2, timestamps=True)
    sample = decoded(clip, paired=fl.Image(f"{web.url}/first.png"))
    assert list(sample) == ["video", "timestamps", "paired"]
    np.testing.assert_array_equal(sample["video"], frames)
    np.testing.assert_array_equal(sample["paired"], frames[0])


def test_a_pillow_mask_turns_with_its_image():
    (exif := Image.Exif())[0x0112] = 3
    data = encode(Image.fromarray(PIXELS[..., 0]), "PNG", exif=exif)
    for upright in (True, False):
        image, mask = (Image.open(io.BytesIO(data)) for _ in range(2))
        result = decoded(fl.Image(image, mode="L", exif_orientation=upright), mask=mask)
        np.testing.assert_array_equal(result["mask"], result["image"][..., 0])


def test_a_decoded_mask_is_one_mask():
    mask = fl.decode_image(png(IDS), mode="unchanged")
    np.testing.assert_array_equal(decoded(fl.Image(PIXELS), mask=mask)["mask"], IDS)


def test_a_tiny_pair_does_not_move_a_crop_that_it_cannot_match():
    result = decoded(fl.Image(PIXELS, T.CenterCrop(20)), paired=fl.Image(PIXELS[::16, ::16]))
    np.testing.assert_array_equal(result["image"], PIXELS[14:34, 22:42])


def unequal_samples(fills=(255, 255)):
    return [
        fl.Annotated(
            fl.Image(PIXELS[:rows]),
            mask=np.ones((rows, 64), np.uint8),
            mask_fill=fill,
            boxes=[[0, 0, 1, 1]] * rows,
            labels=[5] * rows,
        )
        for rows, fill in zip((1, 3), fills, strict=True)
    ]


@pytest.mark.parametrize("step", ["decode", "memory", "disk", "processes"])
def test_decoded_annotations_keep_their_fills(step, tmp_path):
    loader = fl.Pipeline(unequal_samples(), processes=int(step == "processes"))
    (expected,) = loader.batch(2, pad=114)
    assert expected["labels"][0].tolist() == [5, -1, -1] and expected["mask"][0, 2, 0] == 255
    if step in ("memory", "disk"):
        loader = loader.cache(directory=tmp_path if step == "disk" else None)
    else:
        loader = loader.decode().map(copy.copy)
    with loader.batch(2, pad=114) as batches:
        for (batch,) in (batches, batches):
            assert type(batch) is dict
            for key in ("image", "mask", "boxes", "labels"):
                np.testing.assert_array_equal(batch[key], expected[key])


def test_masks_of_two_fills_are_not_padded_together():
    loader = fl.Pipeline(unequal_samples((0, 255)))
    for each in (loader, loader.decode()):
        with pytest.raises(ValueError, match="one mask_fill"):
            list(each.batch(2, pad=0))


@pytest.mark.parametrize("move", [T.Resize(24), T.RandomHorizontalFlip(1), T.RandomRotation(9)])
def test_a_box_that_is_inside_out_never_becomes_a_real_one(move):
    image = fl.Image(PIXELS, T.Compose([move, T.SanitizeBoundingBoxes()]))
    with pytest.warns(UserWarning, match="x1, y1, x2, y2"):
        result = decoded(image, boxes=[[50, 40, 20, 10], [9, 9, 30, 30]], labels=[1, 2])
    assert result["labels"].tolist() == [2]
