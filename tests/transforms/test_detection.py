"""Boxes, labels and masks, beside torchvision's second version."""

import pickle

import numpy as np
import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

import feedline as fl
from feedline import transforms as T
from support.media import CASES, encode, picture

HEIGHT, WIDTH = 60, 90
PIXELS = picture(HEIGHT, WIDTH)
BOXES = np.array([[2, 3, 20, 15], [30, 10, 70, 50], [75, 40, 88, 58], [5, 42, 25, 56]])
LABELS = [11, 22, 33, 44]
MASKS = np.zeros((4, HEIGHT, WIDTH), np.uint8)
for each, (left, top, right, bottom) in zip(MASKS, BOXES, strict=True):
    each[top:bottom, left:right] = 1
EXACT = v2.InterpolationMode.NEAREST_EXACT


def decoded(transform, seed=0, **labels):
    request = fl.Annotated(fl.Image(PIXELS, transform, seed=seed), **labels)
    return fl.submit(pickle.loads(pickle.dumps(request))).result()


def by_torchvision(transform):
    return transform(
        {
            "image": tv_tensors.Image(torch.from_numpy(PIXELS).permute(2, 0, 1)),
            "boxes": tv_tensors.BoundingBoxes(
                BOXES * 1.0, format="XYXY", canvas_size=(HEIGHT, WIDTH)
            ),
            "labels": torch.tensor(LABELS),
            "mask": tv_tensors.Mask(MASKS),
        }
    )


def test_a_fixed_chain_gives_torchvisions_sample():
    types = {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}
    theirs = v2.Compose(
        [
            v2.ToImage(),
            v2.ScaleJitter((WIDTH, HEIGHT), (3, 3), EXACT),
            v2.RandomHorizontalFlip(1),
            v2.CenterCrop((180, 150)),
            v2.Pad((1, 2, 3, 4), {tv_tensors.Mask: 255, "others": 9}),
            v2.SanitizeBoundingBoxes(20),
            v2.ToDtype(types, scale=True),
        ]
    )
    ours, expected = decoded(theirs, boxes=BOXES, labels=LABELS, mask=MASKS), by_torchvision(theirs)
    assert ours["labels"].tolist() == [22] and ours["mask"].dtype == np.int64
    for key, value in expected.items():
        np.testing.assert_allclose(ours[key], value.numpy(), atol=1e-4)


@pytest.mark.parametrize(
    "make",
    [
        lambda M: M.ScaleJitter((64, 128), (0.3, 1.5)),
        lambda M: M.RandomShortestSize([20, 40, 80], 100),
        lambda M: M.RandomResize(20, 50),
        lambda M: M.RandomZoomOut(side_range=(1, 2), p=0.7),
        lambda M: M.Compose([M.RandomIoUCrop(), M.SanitizeBoundingBoxes()]),
    ],
    ids=["jitter", "shortest", "resize", "zoom", "iou"],
)
def test_draws_are_distributed_as_torchvisions(make):
    def figures(sample, size):
        return [*size, len(sample["labels"]), *np.asarray(sample["boxes"]).mean(0)]

    torch.manual_seed(0)
    samples = [decoded(make(T), seed, boxes=BOXES, labels=LABELS) for seed in range(300)]
    ours = np.array([figures(each, each["image"].shape[:2]) for each in samples])
    samples = [by_torchvision(make(v2)) for _ in range(300)]
    theirs = np.array([figures(each, each["image"].shape[1:]) for each in samples])
    error = theirs.std(0) * np.sqrt(2 / 300) + 1e-3
    assert (np.abs(ours.mean(0) - theirs.mean(0)) < 4 * error).all()
    assert (np.abs(ours.std(0) - theirs.std(0)) < 4 * error).all()


SSD = T.Compose(
    [
        T.RandomZoomOut(7, (1, 2)),
        T.RandomIoUCrop(),
        T.RandomHorizontalFlip(),
        T.Letterbox(128),
        T.SanitizeBoundingBoxes(6),
    ]
)


def everything(count, seed):
    middles = (BOXES[:, :2] + BOXES[:, 2:]) / 2
    return fl.Annotated(
        fl.Image(PIXELS, SSD, seed=seed),
        boxes=BOXES[:count],
        labels={"class": LABELS[:count], "weight": [each / 2 for each in LABELS[:count]]},
        keypoints=np.c_[middles, LABELS][:count, None],
        mask=(MASKS * np.uint8(LABELS)[:, None, None])[:count],
    )


@pytest.mark.parametrize("seed", range(30))
def test_what_belongs_to_a_box_stays_with_it(seed):
    sample = fl.submit(everything(4, seed)).result()
    labels = sample["labels"]["class"]
    assert sample["mask"].max((1, 2), initial=0).tolist() == labels.tolist()
    assert sample["keypoints"][:, 0, 2].tolist() == labels.tolist()
    assert (sample["labels"]["weight"] * 2).tolist() == labels.tolist()
    for box, mask, ((x, y, _),) in zip(
        sample["boxes"], sample["mask"], sample["keypoints"], strict=True
    ):
        rows, columns = np.nonzero(mask)
        np.testing.assert_allclose(
            box, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1
        )
        assert mask[int(y), int(x)]


@pytest.mark.parametrize("processes", [0, 1])
def test_a_batch_has_each_samples_instances(processes):
    requests = [everything(count, count) for count in (0, 4, 1, 3)]
    (batch,) = fl.Pipeline(requests, processes=processes).batch(4)
    assert batch["labels"]["class"].dtype == np.int64
    for row, request in enumerate(requests):
        sample = fl.submit(request).result()
        count = len(sample["boxes"])
        for key in ("boxes", "keypoints", "mask"):
            assert batch[f"{key}_count"][row] == count
            np.testing.assert_array_equal(batch[key][row, :count], sample[key])
            assert not batch[key][row, count:].any()
        for key, labels in batch["labels"].items():
            assert labels[row].tolist() == [
                *sample["labels"][key],
                *[-1] * (labels.shape[1] - count),
            ]


def test_a_skipped_sample_takes_its_labels_with_it():
    requests = [
        fl.Annotated(fl.Image(source), boxes=BOXES[:1], labels=[label])
        for label, source in enumerate([PIXELS, b"damaged", PIXELS, PIXELS])
    ]
    batches = fl.Pipeline(requests, on_error="skip").batch(2)
    assert [label for batch in batches for label in batch["labels"][:, 0]] == [0, 2, 3]


def test_masks_alone_carry_labels():
    sample = decoded(
        T.CenterCrop(9), labels=LABELS, mask=[encode(m[..., None], "PNG") for m in MASKS]
    )
    assert sample["labels"].tolist() == LABELS
    np.testing.assert_array_equal(sample["mask"], MASKS[:, 26:35, 40:49])


@pytest.mark.parametrize("source", ["file", "frames"])
def test_boxes_on_a_clip(source):
    path = CASES / "video/plain.mp4"
    frames = fl.decode_video(path, frames=3)
    clip = path if source == "file" else [encode(frame, "PNG") for frame in frames]
    transform = T.Compose([T.RandomCrop(24), T.RandomHorizontalFlip(), T.SanitizeBoundingBoxes()])
    places = np.arange(frames[0, ..., 0].size, dtype=np.int32).reshape(frames.shape[1:3])
    height, width = places.shape
    for seed in range(6):
        video = fl.Video(clip, transform, frames=3, seed=seed)
        boxes = [[0, 0, width // 2, height], [width // 2, 0, width, height]]
        batch = fl.submit([fl.Annotated(video, boxes=boxes, labels=[0, 1], mask=places)]).result()
        np.testing.assert_array_equal(batch["video"][0], fl.submit(video).result())
        np.testing.assert_array_equal(
            batch["video"][0], frames.reshape(3, -1, 3)[:, batch["mask"][0]]
        )
        for (left, _, right, _), label in zip(
            batch["boxes"][0].astype(int), batch["labels"][0], strict=True
        ):
            assert (batch["mask"][0, :, left:right] % width // (width // 2) == label).all()


@pytest.mark.parametrize(
    ("transform", "labels", "message"),
    [
        (None, {"boxes": BOXES, "labels": [1]}, "a row for each of the 4"),
        (None, {"boxes": BOXES, "labels": list("abcd")}, "must be numbers"),
        (None, {"labels": [1]}, "labels go with boxes"),
        (None, {"boxes": BOXES, "mask": MASKS[:2]}, "mask has 2 instances"),
        (None, {"boxes": BOXES, "keypoints": np.zeros((3, 5, 2))}, "keypoints has 3"),
        (None, {"mask": MASKS[0], "mask_fill": -100}, "mask_fill does not fit its uint8"),
        (None, {"mask": [MASKS[0], MASKS[0].astype(int)]}, "int64, but the first is uint8"),
        (
            None,
            {"boxes": tv_tensors.BoundingBoxes(BOXES, format="XYWH", canvas_size=(9, 9))},
            "XYWH",
        ),
        (T.RandomIoUCrop(), {"mask": MASKS[0]}, "needs boxes"),
        (v2.Compose([v2.Pad(1, 5), v2.Pad(1, 6)]), {"mask": MASKS[0]}, "pass mask_fill"),
    ],
)
def test_labels_that_do_not_fit_are_refused(transform, labels, message):
    with pytest.raises((TypeError, ValueError, fl.DecodeError), match=message):
        decoded(transform, **labels)


def test_a_crop_that_no_box_allows_is_left_out():
    sample = decoded(T.RandomIoUCrop(0.1, 0.11, sampler_options=[0.99]), boxes=BOXES)
    np.testing.assert_array_equal(sample["image"], PIXELS)


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize("pad", [None, 0.5])
def test_padded_batches_hold_each_sample_with_its_own_fills(pad, on_error):
    resize = T.RandomShortestSize([40, 55, 70]) if pad else T.RandomCrop(40)
    steps = T.Compose([resize, T.SanitizeBoundingBoxes(), T.ToTensor()])
    depth = fl.Image(MASKS[0] * np.float32(2.5), mode="unchanged")
    requests = [
        fl.Annotated(
            fl.Image(PIXELS, steps, seed=n),
            boxes=BOXES[:n],
            labels=LABELS[:n],
            mask=MASKS[:n].astype(int),
            mask_fill=-100,
            paired=depth,
        )
        for n in (3, 0, 4, 1)
    ]
    bad = [fl.Annotated(fl.Image(b"damaged", steps), boxes=[], mask=[], paired=depth)] * (
        on_error == "skip"
    )
    (batch,) = fl.Pipeline(requests[:2] + bad + requests[2:], on_error=on_error).batch(
        5, pad=pad, sizes=bool(pad)
    )
    for row, request in enumerate(requests):
        sample = fl.submit(request).result()
        for key, fill in {
            "image": pad,
            "boxes": 0,
            "labels": -1,
            "mask": -100,
            "paired": 0,
        }.items():
            room = [
                (0, most - own)
                for most, own in zip(batch[key].shape[1:], sample[key].shape, strict=True)
            ]
            expected = np.pad(sample[key].astype(float), room, constant_values=fill or 0)
            np.testing.assert_array_equal(batch[key][row], expected)
        assert batch["mask_count"][row] == len(sample["mask"])
        assert not pad or tuple(batch["image_sizes"][row]) == sample["image"].shape[1:]
