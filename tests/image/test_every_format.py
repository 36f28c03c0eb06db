"""What holds for TIFF, Netpbm, HEIF and JPEG 2000 alike."""

import contextlib
import shutil

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import transforms as T
from support.image_files import heif, netpbm, noise, small_files, tiff
from support.media import REPORTED, encode, picture
from support.processes import run_python

NEWER = [REPORTED / "image" / name for name in ("aerial.jp2", "phone.heic", "sign.ppm")]


@pytest.fixture(scope="module")
def files():
    return small_files()


def test_a_cut_file_never_gives_other_samples(files, capfd):
    for name, data in files.items():
        whole = fl.decode_image(data, mode="unchanged")
        # Nothing tells that the last number of a text file has lost a digit.
        last = data.rindex(b" ") if name == "3.ppm" else len(data)
        for size in [*range(0, last, len(data) // 120 + 1), *range(last - 20, last)]:
            with contextlib.suppress(fl.DecodeError):
                ours = fl.decode_image(data[:size], mode="unchanged")
                np.testing.assert_array_equal(ours, whole, f"{name} cut to {size}")
    assert capfd.readouterr() == ("", "")


def test_a_cut_file_is_refused_whichever_crop_is_drawn(files):
    for name in ("tiles.jp2", "lossy.j2k", "grid.heic", "6.ppm"):
        data = files[name]
        tile_starts = [at for at in range(len(data)) if data.startswith(b"\xff\x90\0\n", at)]
        for size in [len(data) * 9 // 10, *tile_starts]:
            for seed in range(4):
                with pytest.raises(fl.DecodeError):
                    fl.decode_image(data[:size], T.RandomCrop(4), seed=seed)


def test_damage_is_refused_or_decoded_quietly(files, capfd):
    fl.set_limits(max_pixels=1 << 16, max_output_bytes=1 << 22)
    rng = np.random.default_rng(0)
    for data in files.values():
        for turn in range(60):
            damaged = bytearray(data)
            damaged[rng.integers(min(len(data), 700))] = rng.integers(256)
            with contextlib.suppress(fl.DecodeError):
                pixels = fl.decode_image(damaged, mode="unchanged" if turn % 2 else "RGB")
                info = fl.probe_image(damaged)
                assert turn % 2 == 0 or pixels.shape[:2] == (info.height, info.width)
    assert capfd.readouterr() == ("", "")


def test_grey_images_are_masks():
    ids = noise((24, 40, 1), "u1", bits=4)
    for mask in (
        netpbm(5, ids, 15),
        netpbm(2, ids, 15),
        tiff(ids[..., 0], bitspersample=4),
        encode(ids, "JPEG2000"),
        heif(ids, quality=-1),
        encode(Image.fromarray(ids[..., 0]), "AVIF", quality=100, subsampling="4:0:0"),
    ):
        result = fl.submit(fl.Annotated(fl.Image(picture(24, 40)), mask=mask)).result()
        np.testing.assert_array_equal(np.squeeze(result["mask"]), ids[..., 0])


def test_folders_hold_every_format(image_folder, tmp_path):
    root = shutil.copytree(image_folder, tmp_path / "root")
    earlier = fl.Pipeline(fl.ImageFolder(root), shuffle=True)
    for path in NEWER:
        shutil.copy(path, root / "class1" / path.name.upper())
    folder = fl.ImageFolder(root, T.Resize((8, 8)))
    images, _ = next(iter(fl.Pipeline(folder).batch(100)))
    assert len(images) == len(fl.ImageFolder(image_folder)) + len(NEWER)
    assert len(fl.ImageFolder(root, suffixes=".HEIC")) == 1
    # A state that was saved without them goes on.
    next(iter(earlier))
    resumed = fl.Pipeline(fl.ImageFolder(root, suffixes=["jpg"]), shuffle=True)
    resumed.load_state_dict(earlier.state_dict())
    assert len(list(resumed)) == len(images) - len(NEWER) - 1


FORKS = """
import os, sys
import numpy as np
import feedline as fl

threads = len(os.listdir("/proc/self/task"))
expected = [fl.decode_image(path) for path in sys.argv[1:]]
assert len(os.listdir("/proc/self/task")) == threads
for _ in range(10):
    busy = [fl.submit([fl.Image(path)] * 20) for path in sys.argv[1:]]
    if (child := os.fork()) == 0:
        os._exit(not all(map(np.array_equal, map(fl.decode_image, sys.argv[1:]), expected)))
    assert os.waitpid(child, 0)[1] == 0
    for future, pixels in zip(busy, expected):
        assert (future.result() == pixels).all()
"""


def test_a_child_decodes_while_its_parent_was_decoding():
    run_python(FORKS, *NEWER)
