"""Datasets as people write them reach the fast path with only the import changed."""

import json
import random
import tarfile

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import datasets, models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import v2

from support.differential import Calls, as_is, compare
from support.media import encode, picture

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
LEVEL = 1 / 255
TRAIN = v1.Compose(
    [v1.RandomResizedCrop(32), v1.RandomHorizontalFlip(), v1.ToTensor(), v1.Normalize(MEAN, STD)]
)
V2_CROP = [v2.RandomResizedCrop(32), v2.RandomHorizontalFlip()]
V2_FLOATS = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]


def timm_transform(**options):
    return pytest.importorskip("timm.data").create_transform(32, **options)


def open_clip_transform(is_train):
    return pytest.importorskip("open_clip").image_transform(32, is_train)


TRANSFORMS = {
    "v1": lambda: TRAIN,
    "v1 on tensors": lambda: v1.Compose([v1.ToTensor(), v1.Resize(40), v1.RandomCrop(32)]),
    "v2": lambda: v2.Compose([*V2_CROP, v2.ToImage(), *V2_FLOATS]),
    "v2 on tensors": lambda: v2.Compose([v2.ToImage(), *V2_CROP, *V2_FLOATS, v2.ToPureTensor()]),
    "weights": lambda: models.ResNet50_Weights.IMAGENET1K_V2.transforms(),
    "timm eval": lambda: timm_transform(interpolation="bicubic"),
    "timm train": lambda: timm_transform(is_training=True, color_jitter=None),
    "open_clip eval": lambda: open_clip_transform(False),
    "open_clip train": lambda: open_clip_transform(True),
}


def assert_fastest(dataset, **options):
    stats = compare(dataset, tolerance=LEVEL, **options)
    assert (stats.native_share, stats.pool_share, stats.obstacles) == (1, 1, {})
    assert "Decoded natively: 100%" in str(stats)
    json.dumps(stats.to_dict())


@pytest.fixture
def paths(image_folder):
    return sorted(image_folder.glob("*/*.jpg"))


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(image_folder, name):
    assert_fastest(datasets.ImageFolder(image_folder, TRANSFORMS[name]()), shuffle=True)


def test_timms_augmentations_get_native_pixels_and_are_named(image_folder):
    policy = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}
    dataset = datasets.ImageFolder(image_folder, timm_transform(is_training=True, **policy))
    # Solarising and equalising turn a difference of one level into many, for a few pixels.
    stats = compare(dataset, tolerance=3 * LEVEL)
    assert stats.native_share == 1 and 0 < stats.pool_share < 1
    assert "timm's AugmentOp needed" in str(stats)


def test_hand_written(paths):
    assert_fastest(Calls(lambda path: (TRAIN(Image.open(path).convert("RGB")), path.name), paths))


def test_a_subclass_with_two_views(image_folder):
    class Twice(datasets.ImageFolder):
        def __getitem__(self, index):
            image, label = super().__getitem__(index)
            return {"views": [TRAIN(image), TRAIN(image)], "label": label}

    assert_fastest(torch.utils.data.Subset(Twice(image_folder), range(3, 20)))


def test_coco_detection(image_folder, paths, tmp_path):
    pytest.importorskip("pycocotools")
    names = [str(path.relative_to(image_folder)) for path in paths]
    box = {"bbox": [2, 3, 20, 15], "category_id": 1, "area": 300, "iscrowd": 0}
    record = {
        "images": [{"id": at, "file_name": name} for at, name in enumerate(names)],
        "annotations": [{"id": at, "image_id": at, **box} for at in range(len(names))],
    }
    (file := tmp_path / "coco.json").write_text(json.dumps(record))
    steps = [v2.ToImage(), v2.RandomShortestSize([48, 64]), v2.RandomHorizontalFlip()]
    transforms = v2.Compose([*steps, v2.ToDtype(torch.float32, scale=True)])
    coco = datasets.CocoDetection(image_folder, file, transforms=transforms)
    wrapped = datasets.wrap_dataset_for_transforms_v2(coco)
    assert_fastest(wrapped, collate_fn=lambda rows: tuple(zip(*rows, strict=True)))
    assert_fastest(datasets.CocoDetection(image_folder, file, v1.ToTensor()), collate_fn=as_is)


@pytest.mark.parametrize("streams", [False, True])
def test_hugging_face(paths, streams):
    hub = pytest.importorskip("datasets")
    (exif := Image.Exif())[0x0112] = 6
    cells = [{"path": str(path)} for path in paths] + [
        {"bytes": encode(picture(50, 70), exif=exif)}
    ]
    cells = [{"path": None, "bytes": None} | cell for cell in cells]
    table = hub.Dataset.from_dict({"image": cells}).cast_column("image", hub.Image())

    def prepare(rows):
        return {"pixels": [TRAIN(image.convert("RGB")) for image in rows["image"]]}

    def collate(rows):
        return {"pixel_values": torch.stack([row["pixels"] for row in rows])}

    if streams:
        dataset = table.to_iterable_dataset(2).map(prepare, batched=True, batch_size=3)
    else:
        dataset = table.with_transform(prepare)
    assert_fastest(dataset, collate_fn=collate)


def test_webdataset(paths, tmp_path):
    webdataset = pytest.importorskip("webdataset")
    for number in range(2):
        with tarfile.open(tmp_path / f"{number}.tar", "w") as archive:
            for path in paths[number::2]:
                archive.add(path, path.name)
    shards = webdataset.WebDataset(f"{tmp_path}/{{0..1}}.tar", shardshuffle=False)
    samples = shards.decode("pil").shuffle(5, seed=1).to_tuple("jpg").map_tuple(TRAIN)
    assert_fastest(samples)
    assert_fastest(samples.batched(3), batch_size=None)


def test_an_image_and_its_mask_get_one_crop_and_the_mask_is_exact(paths):
    def pair(path):
        image, seed = Image.open(path).convert("RGB"), random.randrange(2**31)
        ids = np.arange(image.width * image.height).reshape(image.size[::-1]) % 251
        results = []
        for each, how in (image, "bilinear"), (Image.fromarray(ids.astype(np.uint8)), "nearest"):
            torch.manual_seed(seed)
            crop = v1.RandomResizedCrop(32, interpolation=v1.InterpolationMode(how))
            results.append(v1.PILToTensor()(crop(each)))
        return results[0], tv_tensors.Mask(results[1].flatten(0, 1)).flatten()

    assert_fastest(Calls(pair, paths))


def test_stats_say_what_stood_in_the_way(paths):
    jitter = v1.Compose([v1.Resize((32, 32)), v1.ColorJitter(0.4), v1.ToTensor()])
    stats = compare(Calls(lambda path: jitter(Image.open(path)), paths), tolerance=LEVEL)
    ((reason, count),) = stats.obstacles.items()
    assert (stats.native_share, stats.pool_share, count) == (1, 0, len(paths))
    assert "torchvision's ColorJitter needed the pixels" in reason
    assert "num_workers is 0" in str(compare(Calls(str, paths), num_workers=0))
    assert "no image was decoded through Pillow" in str(compare(Calls(str, paths)))
