import collections
import itertools
import pickle
import shutil

import numpy as np
import pytest
import torch
import torchvision

import feedline as fl
from feedline import _native
from feedline import transforms as T
from support.loaders import AUGMENT, epoch, labelled_rows, plain


@pytest.mark.parametrize("size", sorted({1} | {2**k + d for k in range(1, 12) for d in (-1, 0, 1)}))
def test_the_shuffle_is_a_permutation(size):
    assert sorted(_native.permute(5, size, position) for position in range(size)) == list(
        range(size)
    )


def test_every_order_of_a_tiny_dataset_is_as_likely():
    orders = collections.Counter(
        tuple(_native.permute(key, 4, p) for p in range(4)) for key in range(24_000)
    )
    assert len(orders) == 24
    assert 850 < min(orders.values()) <= max(orders.values()) < 1150


def test_each_for_is_a_new_epoch():
    loader = fl.Pipeline(range(50), shuffle=True).batch(8)
    first, second, third = epoch(loader), epoch(loader), epoch(loader)
    assert len(loader) == len(first) == 7
    assert first != second != third
    assert sorted(itertools.chain(*second)) == list(range(50))
    loader.set_epoch(0)
    assert epoch(loader, 2) == first[:2]
    assert epoch(loader) == second
    assert epoch(pickle.loads(pickle.dumps(loader))) == third
    assert epoch(fl.Pipeline(range(50), shuffle=True, seed=1).batch(8)) != first


def test_same_bytes_at_any_thread_count_batch_size_or_prefetch(image_folder):
    samples = fl.Pipeline(fl.ImageFolder(image_folder, AUGMENT), shuffle=True)
    expected = [labelled_rows(([image], [label]))[0] for image, label in epoch(samples)]
    for threads, size in [(1, 4), (2, 23), (7, 5)]:
        fl.set_num_threads(threads)
        batches = epoch(samples.batch(size).prefetch(threads))
        assert [row for batch in batches for row in labelled_rows(batch)] == expected
    assert epoch(samples.batch(5, collate=list)) == epoch(samples.decode().batch(5, collate=list))


def test_kept_batches_stay_as_delivered(image_folder):
    loader = fl.Pipeline(fl.ImageFolder(image_folder, T.RandomResizedCrop(80))).batch(3).to("cpu")
    kept = [(images, images.clone()) for _ in range(4) for images, _ in loader]
    assert all(torch.equal(*pair) for pair in kept)


def test_collates_as_torch_does(image_folder):
    Point = collections.namedtuple("Point", "x y")
    path = next(image_folder.rglob("*.jpg"))

    def sample(i, image):
        return {
            "a": (image, [i, 0.5]),
            "b": Point(np.full(2, i, np.int16), torch.ones(3)),
            "name": "x",
            "ok": True,
        }

    (ours,) = fl.Pipeline([sample(i, fl.Image(path)) for i in range(3)]).batch(3).to("cpu")
    theirs = torch.utils.data.default_collate([sample(i, fl.decode_image(path)) for i in range(3)])
    assert ours.pop("name") == theirs.pop("name")
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    assert type(ours["b"]) is Point


def test_two_requests_in_a_sample_get_their_own_draws(image_folder):
    image = fl.Image(next(image_folder.rglob("*.jpg")), AUGMENT)
    ((first, second),) = epoch(fl.Pipeline([(image, image)] * 4).batch(4))
    assert first != second


@pytest.mark.parametrize(
    "samples", [[[1], [1, 2]], [np.zeros(1), np.zeros(2)], [{"a": 1}, {"b": 1}]]
)
def test_samples_that_cannot_be_collated(samples):
    with pytest.raises(ValueError, match="samples of a batch"):
        list(fl.Pipeline(samples).batch(2))


def test_unequal_images_ask_for_a_resize(image_folder):
    with pytest.raises(ValueError, match="add a resize"):
        list(fl.Pipeline(fl.ImageFolder(image_folder)).batch(4))


def test_short_and_empty_sources():
    assert epoch(fl.Pipeline([], shuffle=True).batch(2)) == []
    assert epoch(fl.Pipeline(range(3)).batch(4, drop_last=True)) == []
    assert epoch(fl.Pipeline(range(5)).batch(2, drop_last=True)) == [[0, 1], [2, 3]]


def test_a_source_that_changes_between_epochs():
    loader = fl.Pipeline(samples := [1, 2])
    assert list(loader) == [1, 2]
    samples.append(3)
    assert list(loader) == [1, 2, 3]


def test_image_folder_agrees_with_torchvision(image_folder, tmp_path):
    root = shutil.copytree(image_folder, tmp_path / "root")
    for name in ("class1/deep/er/A.JPEG", "class1/deep-b/b.Png", "class1/z.jpg"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(root / "class0/000.jpg", root / name)
    theirs = torchvision.datasets.ImageFolder(root)
    for name in (
        "class0/._000.jpg",
        "class0/.hidden.jpg",
        ".cache/x.jpg",
        "class2/notes.txt",
        "loose.jpg",
    ):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("junk")
    (root / "class2/loop").symlink_to(root)
    ours = fl.ImageFolder(root)
    assert (ours.classes, ours.class_to_idx, ours.targets) == (
        theirs.classes,
        theirs.class_to_idx,
        theirs.targets,
    )
    assert [(image.source, label) for image, label in ours] == ours.samples == theirs.samples
    assert plain(ours[-1][1]) == 2


def test_image_folder_without_images(tmp_path):
    with pytest.raises(FileNotFoundError, match="root/class/file"):
        fl.ImageFolder(tmp_path)
    with pytest.raises(FileNotFoundError, match="absent"):
        fl.ImageFolder(tmp_path / "absent")


def test_image_folder_tells_of_images_that_it_leaves_out(image_folder, tmp_path, caplog):
    root = shutil.copytree(image_folder, tmp_path / "root")
    for name in ("a.JXL", "b.exr", "notes.txt"):
        (root / "class0" / name).touch()
    assert len(fl.ImageFolder(root)) == len(fl.ImageFolder(image_folder))
    (record,) = caplog.records
    assert "left out 2 files" in record.message and "class0/a.JXL" in record.message
