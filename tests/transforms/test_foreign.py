"""The transforms of torchvision, timm and open_clip, given where ours go."""

import pickle
import random

import numpy as np
import open_clip
import pytest
import torch
from PIL import Image
from timm import data as timm
from timm.data import auto_augment
from timm.data.random_erasing import RandomErasing
from torchvision import models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import v2
from torchvision.transforms.autoaugment import _apply_op

import feedline as fl
from feedline import transforms as T
from support.media import CASES, difference, encode, picture

PIXELS = picture(61, 83) // 4 * 3 + 20
PHOTO = Image.fromarray(picture(300, 410) // 4 * 3 + 20)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
FLOATS = v2.ToDtype(torch.float32, scale=True)

# Each with no choice left to it.
FIXED = {
    "v1": v1.Compose([v1.Resize(40), v1.CenterCrop(32), v1.ToTensor(), v1.Normalize(MEAN, STD)]),
    "no tensor": v1.Compose([v1.Resize((30, 20), Image.LANCZOS), v1.Grayscale(3)]),
    "uint8": v2.Compose([v2.PILToTensor(), v2.Resize(None, max_size=50), v2.RandomInvert(1)]),
    "unscaled": v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize([99], [2])]),
    "double": v2.Compose([v2.ToImage(), FLOATS, v2.ToDtype(torch.float64)]),
    "no antialiasing": v2.Compose([v2.ToImage(), v2.Resize((40, 70), antialias=False)]),
    "ignored antialias": v2.Resize((40, 70), antialias=False),
    "posterize": v1.RandomPosterize(3, 1),
    "sharpness": v2.RandomAdjustSharpness(1.7, 1),
    "autocontrast": v1.RandomAutocontrast(1),
    "equalize": v2.RandomEqualize(1),
    "grey and back": v2.Compose([v2.Grayscale(), v2.RGB()]),
    "choice": v1.RandomChoice([v1.CenterCrop(9), v1.CenterCrop(5)], [0, 1]),
    "fill by type": v2.Pad(3, {Image.Image: (1, 2, 3), tv_tensors.Mask: 255}),
    "shortest size": v2.RandomShortestSize(123, 150),
    "scale jitter": v2.ScaleJitter((90, 200), (0.5, 0.5)),
    "random resize": v2.RandomResize(77, 78),
    "classification": models.ResNet50_Weights.IMAGENET1K_V2.transforms(),
    "bicubic weights": models.EfficientNet_B0_Weights.DEFAULT.transforms(),
    "detection": models.detection.FasterRCNN_ResNet50_FPN_Weights.DEFAULT.transforms(),
    "segmentation": models.segmentation.FCN_ResNet50_Weights.DEFAULT.transforms(),
    "timm": timm.create_transform(224, interpolation="bicubic"),
    "timm oblong": timm.create_transform((3, 96, 160), crop_pct=0.9),
    "timm border": timm.create_transform(128, crop_mode="border", crop_border_pixels=4),
    "timm squash": timm.create_transform(128, crop_mode="squash", normalize=False),
    "timm no_aug": timm.create_transform(128, is_training=True, no_aug=True),
    "open_clip": open_clip.image_transform(112, False),
    "open_clip longest": open_clip.image_transform(112, False, resize_mode="longest", fill_color=9),
}


@pytest.mark.parametrize("name", FIXED)
def test_the_result_is_theirs(name):
    expected = np.asarray(FIXED[name](PHOTO))
    request = pickle.loads(pickle.dumps(fl.Image(encode(PHOTO, "PNG"), FIXED[name])))
    (ours,) = fl.submit([request]).result()
    assert (ours.shape, ours.dtype) == (expected.shape, expected.dtype)
    error = difference(ours, expected) / np.ptp(expected) * 200  # about in levels
    assert error.max() <= 2.5 and error.mean() < 0.3


def test_a_chain_written_for_decoded_tensors():
    theirs = v2.Compose([v2.Resize(30), FLOATS, v2.Normalize(MEAN, STD)])
    expected = theirs(torch.from_numpy(PIXELS).permute(2, 0, 1))
    np.testing.assert_allclose(fl.decode_image(PIXELS, theirs), expected, atol=0.02)


def test_theirs_work_wherever_ours_do(image_folder):
    theirs, ours = v2.CenterCrop(16), T.CenterCrop(16)
    clip = CASES / "video/plain.mp4"
    uses = [
        lambda t: T.Compose([T.Pad(1), t, v2.ToImage(), FLOATS, T.Normalize(MEAN, STD)])(PIXELS),
        lambda t: T.Compose([t, T.ToTensor(), v1.Normalize(MEAN, STD)])(PIXELS),
        lambda t: T.Compose([T.RandomApply([t], 1), T.RandomChoice([t])])(PIXELS),
        lambda t: T.Views([t, t])(PIXELS),
        lambda t: next(iter(fl.Pipeline(fl.ImageFolder(image_folder, t), processes=1).batch(3)))[0],
        lambda t: fl.decode_video(clip, t, frames=2),
        lambda t: fl.VideoReader(clip, t)[1],
        lambda t: next(iter(fl.read_video(clip, t))).frames,
    ]
    for use in uses:
        np.testing.assert_array_equal(use(theirs), use(ours))


def test_video_weights():
    theirs, clip = models.video.R3D_18_Weights.DEFAULT.transforms(), CASES / "video/plain.mp4"
    expected = theirs(torch.from_numpy(fl.decode_video(clip, frames=4)).permute(0, 3, 1, 2))
    (ours,) = fl.submit([fl.Video(clip, theirs, frames=4)]).result()
    assert ours.shape == expected.shape == (3, 4, 112, 112)
    assert np.abs(ours - expected.numpy()).mean() < 0.1  # we resize before converting from YUV
    for refused in (lambda: fl.Image(PIXELS, theirs), lambda: fl.VideoReader(clip, theirs)):
        with pytest.raises(ValueError, match="VideoClassification"):
            refused()


def test_a_change_to_theirs_is_seen():
    theirs = v1.Compose([v1.CenterCrop(8)])
    assert fl.decode_image(PIXELS, theirs).shape == (8, 8, 3)
    theirs.transforms[0].size = (9, 9)
    assert fl.decode_image(PIXELS, theirs).shape == (9, 9, 3)
    theirs.transforms.append(v1.Normalize(torch.zeros(3), torch.ones(3)))
    theirs.transforms.insert(1, v1.ToTensor())
    plain = fl.decode_image(PIXELS, theirs)
    theirs.transforms[2].std = torch.full([3], 2.0)
    np.testing.assert_allclose(fl.decode_image(PIXELS, theirs), plain / 2, rtol=1e-6)


class Mine(v1.CenterCrop):
    pass


def hooked():
    transform = v2.CenterCrop(4)
    transform.register_forward_hook(lambda *_: None)
    return transform


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (v1.Compose([v1.Resize(9), v1.Lambda(abs)]), "Lambda"),
        (v2.RandomApply([v2.ElasticTransform()]), "ElasticTransform"),
        (Mine(3), "Mine"),
        (abs, "abs"),
        (v1.ToTensor, "ToTensor is a class"),
        (hooked(), "CenterCrop, which has hooks"),
        (v1.Resize(9, Image.BOX), "Resize.*box"),
        (v2.Compose([v2.ToImage(), v2.Resize(9, Image.NEAREST)]), "Resize.*NEAREST_EXACT"),
        (v1.Compose([v1.ToTensor(), v1.Resize(9, Image.BICUBIC)]), "Resize.*on a tensor"),
        (v1.Compose([v1.ToTensor(), v1.ColorJitter(1)]), "ColorJitter"),
        (v2.ConvertBoundingBoxFormat("CXCYWH"), "ConvertBoundingBoxFormat"),
        (timm.create_transform(9, True, auto_augment="augmix-m5"), "AugMixAugment"),
        (timm.create_transform(9, True, auto_augment="3a"), "GaussianBlur"),
    ],
)
def test_what_cannot_be_translated_is_named(transform, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fl.Image(PIXELS, transform)


@pytest.mark.parametrize("magnitude", [0, 3, 9, 14])
@pytest.mark.parametrize("name", [each for each in auto_augment.NAME_TO_OP if "Blur" not in each])
def test_each_of_timms_changes(name, magnitude, monkeypatch):
    settings = {"img_mean": (1, 2, 3), "translate_const": 20, "magnitude_max": 15}
    if magnitude > 10 and name == "PosterizeOriginal":
        settings["magnitude_max"] = 12
    change = auto_augment.AugmentOp(name, 1, magnitude, settings | {"interpolation": Image.BICUBIC})
    expected = []
    for coin in (0, 1):
        monkeypatch.setattr(random, "random", lambda coin=coin: coin)
        expected.append(change(Image.fromarray(PIXELS)))
    ours = [fl.decode_image(PIXELS, change, seed=seed) for seed in range(12)]
    errors = np.array([[difference(a, b).max() for b in expected] for a in ours])
    assert errors.min(0).max() <= 1 and errors.min(1).max() <= 1


def changes(results):
    return np.array([difference(each, PIXELS).mean() for each in results])


def assert_distributed_alike(ours, theirs):
    """By Kolmogorov and Smirnov's test, at one in ten thousand."""
    points = np.concatenate([ours, theirs])
    shares = [np.searchsorted(np.sort(each), points + 0.3) / len(each) for each in (ours, theirs)]
    assert np.abs(shares[0] - shares[1]).max() < 2.23 * np.sqrt(2 / len(ours))


def seeded_runs(theirs, count=600):
    random.seed(0), np.random.seed(0), torch.manual_seed(0)
    return [theirs(Image.fromarray(PIXELS)) for _ in range(count)]


@pytest.mark.parametrize("config", ["rand-m9-mstd0.5-inc1", "rand-m7-n3-p0.9-mstd101"])
def test_timms_rand_augment(config):
    theirs = auto_augment.rand_augment_transform(config, {"img_mean": (128,) * 3})
    expected = changes(seeded_runs(theirs))
    for ours in (theirs, T.TimmRandAugment(config)):
        results = [fl.decode_image(PIXELS, ours, seed=seed) for seed in range(600)]
        assert_distributed_alike(changes(results), expected)


@pytest.mark.parametrize(
    "theirs",
    [
        auto_augment.rand_augment_transform("rand-m9-tweights", {}),
        auto_augment.auto_augment_transform("original-mstd0.5", {"translate_const": 30}),
        v2.RandomPhotometricDistort(),
        v2.AutoAugment(),
        v1.RandomOrder([v1.RandomSolarize(100, 1), v1.RandomInvert(1), v1.RandomPosterize(2)]),
    ],
    ids=lambda each: type(each).__name__,
)
def test_policies_are_distributed_as_theirs(theirs):
    results = [fl.decode_image(PIXELS, theirs, seed=seed) for seed in range(600)]
    assert_distributed_alike(changes(results), changes(seeded_runs(theirs)))


@pytest.mark.parametrize(
    "name", ["ShearX", "TranslateY", "Rotate", "Posterize", "Solarize", "Color"]
)
def test_a_step_of_torchvisions_auto_augment(name):
    theirs = v1.AutoAugment()
    theirs.policies = [((name, 1.0, 6),)]
    magnitudes, is_signed = theirs._augmentation_space(10, PIXELS.shape[:2])[name]
    expected = {
        np.asarray(
            _apply_op(
                Image.fromarray(PIXELS),
                name,
                sign * float(magnitudes[6]),
                theirs.interpolation,
                None,
            )
        ).tobytes()
        for sign in ((1, -1) if is_signed else (1,))
    }
    assert {fl.decode_image(PIXELS, theirs, seed=seed).tobytes() for seed in range(12)} == expected


@pytest.mark.parametrize("mode", ["const", "rand", "pixel"])
def test_timms_erasing(mode):
    theirs = v1.Compose([v1.ToTensor(), RandomErasing(0.7, mode=mode, max_count=3, device="cpu")])
    plain = T.ToTensor()(PIXELS)
    ours = [fl.decode_image(PIXELS, theirs, seed=seed) for seed in range(600)]
    expected = [each.numpy() for each in seeded_runs(theirs)]
    for measure in (lambda x: (x != plain).mean() * 100, lambda x: len(np.unique(x[x != plain]))):
        assert_distributed_alike(
            *(np.array([measure(x) for x in each]) for each in (ours, expected))
        )


def test_timms_training_transform(image_folder):
    theirs = timm.create_transform(
        32,
        True,
        auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="random",
        re_prob=0.25,
        re_mode="pixel",
    )
    images, _ = next(iter(fl.Pipeline(fl.ImageFolder(image_folder, theirs)).batch(20)))
    assert (images.shape, images.dtype) == ((20, 3, 32, 32), np.float32)
    assert abs(images.mean()) < 0.6 and 0.7 < images.std() < 1.6


@pytest.mark.parametrize("mixing", [T.MixUp, T.CutMix])
def test_label_smoothing_is_timms(mixing):
    images, labels = np.zeros((4, 3, 8, 8), np.float32), np.array([0, 3, 3, 1])
    hard, soft = (
        mixing(num_classes=5, label_smoothing=each)([images, labels], np.random.default_rng(1))[1]
        for each in (0, 0.1)
    )
    one, other = (
        timm.mixup.mixup_target(torch.tensor(each), 5, 1, 0.1)
        for each in (labels, np.roll(labels, 1))
    )
    np.testing.assert_allclose(soft, hard[0, 0] * one + (1 - hard[0, 0]) * other, atol=1e-6)


def test_whatever_draws_cannot_be_cached():
    """Randomness follows from the native operations, so each new transform is covered."""
    drawing = [
        *(T.ScaleJitter(9), T.RandomShortestSize([8, 9]), T.RandomResize(8, 11), T.RandomZoomOut()),
        *(T.RandomChoice([T.Pad(1), T.Pad(2)]), T.TimmRandAugment(), T.Resize(9, "random")),
        *(T.Letterbox(9, interpolation="random"), T.GaussianBlur(3), v2.RandomChannelPermutation()),
    ]
    for transform in drawing:
        with pytest.raises(ValueError, match="random"):
            list(fl.Pipeline([fl.Image(PIXELS, transform)]).cache())
    for transform in (T.Letterbox(9), T.GaussianBlur(3, 1), FIXED["timm"], T.ResizeToBudget(99)):
        assert len(list(fl.Pipeline([fl.Image(PIXELS, transform)]).cache())) == 1


@pytest.mark.parametrize("other", [v2.CenterCrop(32), v2.RandomInvert(1)])
def test_no_drawn_order_puts_a_step_after_erasing(other):
    steps = v2.Compose([v2.ToImage(), v2.RandomOrder([other, v2.RandomErasing(p=1)])])
    with pytest.raises((TypeError, ValueError), match="before RandomErasing"):
        fl.decode_image(PIXELS, steps)


@pytest.mark.parametrize(
    "steps",
    [
        [v2.Pad(2, fill=0), v2.Pad(2, fill=114)],
        [v2.Pad(2, {tv_tensors.Image: 9, Image.Image: 3, "others": 255}), v2.CenterCrop(99)],
        [v2.RandomApply([v2.RandomRotation(5, fill=128)], p=0), v2.CenterCrop(99)],
    ],
)
def test_each_step_fills_masks_as_it_does_in_torchvision(steps):
    steps, mask = v2.Compose([v2.ToImage(), *steps]), np.ones(PIXELS.shape[:2], np.uint8)
    ours = fl.submit(fl.Annotated(fl.Image(PIXELS, steps), mask=mask)).result()
    image, expected = steps(PIXELS, tv_tensors.Mask(mask))
    np.testing.assert_array_equal(ours["image"], image)
    np.testing.assert_array_equal(ours["mask"], expected)


def test_what_cannot_be_known_at_translation_is_refused():
    with pytest.raises(ValueError, match="other pixels on a tensor"):
        T.Compose([v2.ToImage(), T.RandomApply([v2.Resize(15, antialias=False)])])(PIXELS)
    with pytest.raises(TypeError, match="images and videos differently"):
        fl.Image(PIXELS, v2.Pad(2, {tv_tensors.Image: 10, tv_tensors.Video: 200}))
    with pytest.raises(TypeError, match="ImageClassification is a class"):
        fl.Image(PIXELS, models.ResNet50_Weights.DEFAULT.transforms)
