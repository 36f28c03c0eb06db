"""Lazy images follow the behavior of the installed libraries, and not their version numbers.

Each test changes Pillow or torchvision as a later release might, and workers inherit that by fork.
"""

import io

import PIL
import pytest
import torch
import torchvision
from PIL import ExifTags, Image, JpegImagePlugin
from torchvision.transforms import functional as F
from torchvision.transforms import v2

from feedline.torch import stats
from support.differential import Calls, compare
from support.media import encode, picture

JPEG = encode(picture(120, 150))


def load_sample(index):
    image = Image.open(io.BytesIO(JPEG)).convert("RGB").crop((index + 0.5, 1.5, index + 99.5, 91.5))
    image = image.resize((70, 60)).transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    return v2.functional.resize(F.to_tensor(image), [30, 40])


DATASET = Calls(load_sample, range(0, 16, 2))


@pytest.fixture(autouse=True)
def future_versions(monkeypatch):
    monkeypatch.setattr(PIL, "__version__", "99.1.0")
    monkeypatch.setattr(torchvision, "__version__", "98.2.0")
    stats._warn_once.cache_clear()


def test_unknown_versions_with_the_same_behavior_stay_native(caplog):
    assert compare(DATASET, tolerance=1 / 255).pool_share == 1
    assert not caplog.records


def test_another_rounding_of_crop_boxes_is_followed(monkeypatch, caplog):
    crop = Image.Image.crop
    monkeypatch.setattr(Image.Image, "crop", lambda self, box: crop(self, tuple(map(int, box))))
    dataset = Calls(
        lambda box: F.to_tensor(Image.open(io.BytesIO(JPEG)).crop(box)), [(1.9, 1.9, 9.9, 9.9)]
    )
    assert compare(dataset).pool_share == 1
    assert not caplog.records


def change_default_filter(monkeypatch):
    resize = Image.Image.resize
    monkeypatch.setattr(
        Image.Image, "resize", lambda self, size, resample=Image.BOX: resize(self, size, resample)
    )


def swap_flips(monkeypatch):
    transpose = Image.Image.transpose
    monkeypatch.setattr(
        Image.Image, "transpose", lambda self, method: transpose(self, {0: 1}.get(method, method))
    )


def change_tile_layout(monkeypatch):
    open_header = JpegImagePlugin.JpegImageFile._open

    def open_with_more_arguments(self):
        open_header(self)
        self.tile = [self.tile[0]._replace(args=(self.mode, "", 1, 0))]

    monkeypatch.setattr(JpegImagePlugin.JpegImageFile, "_open", open_with_more_arguments)


def change_decoded_pixels(monkeypatch):
    def invert_pixels(self):
        self.im = self.im.point(list(range(255, -1, -1)) * len(self.mode), None)

    monkeypatch.setattr(JpegImagePlugin.JpegImageFile, "load_end", invert_pixels)


def apply_orientation_on_load(monkeypatch):
    def rotate_pixels(self):
        if self.getexif().get(ExifTags.Base.Orientation) == 3:
            self.im = self.im.transpose(Image.Transpose.ROTATE_180)

    monkeypatch.setattr(JpegImagePlugin.JpegImageFile, "load_end", rotate_pixels)


def declare_pixel_attribute(monkeypatch):
    monkeypatch.setattr(Image.Image, "_im", None, raising=False)


def change_to_tensor(monkeypatch):
    def to_tensor(pic):
        return F.pil_to_tensor(pic) / 256

    monkeypatch.setattr(F, "to_tensor", to_tensor)


def remove_v2_kernel(monkeypatch):
    monkeypatch.delattr(v2.functional, "resize_image")


@pytest.mark.parametrize(
    ("change_library", "version"),
    [
        (change_default_filter, "Pillow 99.1.0"),
        (swap_flips, "Pillow 99.1.0"),
        (change_tile_layout, "Pillow 99.1.0"),
        (change_decoded_pixels, "Pillow 99.1.0"),
        (apply_orientation_on_load, "Pillow 99.1.0"),
        (declare_pixel_attribute, "Pillow 99.1.0"),
        (change_to_tensor, "torchvision 98.2.0"),
        (remove_v2_kernel, "torchvision 98.2.0"),
    ],
)
def test_incompatible_library_gives_exact_batches_and_one_warning(
    monkeypatch, caplog, change_library, version
):
    change_library(monkeypatch)
    for _ in range(2):
        loader_stats = compare(DATASET, 2)
        assert loader_stats.native_share == 0
        assert [version in reason for reason in loader_stats.obstacles] == [True]
    (record,) = caplog.records
    assert version in record.getMessage()


def test_the_check_is_not_counted_in_the_statistics():
    loader_stats = compare(range(8))
    assert (loader_stats.native_share, sum(loader_stats.obstacles.values())) == (0, 8)


def test_users_own_patches_pass_the_check_and_take_effect(monkeypatch, caplog):
    open_image = Image.open
    monkeypatch.setattr(Image, "open", lambda file: open_image(file))
    collate_functions = torch.utils.data._utils.collate.default_collate_fn_map
    monkeypatch.setitem(collate_functions, torch.Tensor, lambda rows, **_: torch.stack(rows[::-1]))
    assert compare(DATASET, tolerance=1 / 255).pool_share == 1
    assert not caplog.records
