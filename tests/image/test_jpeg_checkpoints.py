import shutil

import numpy as np
import pytest

import feedline as fl
from feedline import _native
from support.checkpoints import by_the_library, crops
from support.media import FORMATS, encode, picture
from support.processes import run_python


@pytest.fixture(autouse=True)
def forget():
    fl.set_jpeg_options(checkpoint_memory="1GB")
    yield
    fl.set_jpeg_options(own_huffman=True, checkpoint_memory="1GB")


def test_a_changed_file_never_meets_old_checkpoints(tmp_path):
    files = [encode(picture(200, 300, seed)) for seed in range(2)]
    for data in files:
        (tmp_path / "a.jpg").write_bytes(data.ljust(40_000, b"\0"))
        ours = crops(tmp_path / "a.jpg")
    assert _native.checkpoint_usage()[0] == 2
    np.testing.assert_array_equal(ours, by_the_library(files[1]))


def test_the_budget_and_the_switch():
    fl.set_jpeg_options(checkpoint_memory=1500)
    for seed in range(9):
        crops(encode(picture(200, 300, seed)))
    files, size = _native.checkpoint_usage()
    assert 0 < files < 9 and size <= 1500
    run_python(
        "from feedline import _native; assert not _native.uses_own_huffman()",
        FEEDLINE_JPEG_HUFFMAN="0",
    )


def test_real_files_equal_the_librarys(sample_data):
    paths = sorted((sample_data / "imagenet").glob("*/*"))[::2]
    ours = [crops(path) for path in paths]
    np.testing.assert_array_equal(ours, [by_the_library(path) for path in paths])


def test_processes_share_checkpoints_through_the_disk_cache(tmp_path):
    (tmp_path / "a.jpg").write_bytes(encode(picture(200, 300)))
    run_python(
        "import sys, feedline as fl; fl.decode_image(sys.argv[1], fl.transforms.CenterCrop(9))",
        tmp_path / "a.jpg",
        FEEDLINE_CACHE_DIR=str(tmp_path),
    )
    code = "import feedline as fl; list(fl.Pipeline([1])); print(fl._native.checkpoint_usage()[0])"
    assert run_python(code, FEEDLINE_CACHE_DIR=str(tmp_path)).stdout == "1\n"


def test_version_1_checkpoints_still_load(tmp_path, monkeypatch):
    monkeypatch.setenv(
        "FEEDLINE_CACHE_DIR", str(shutil.copytree(FORMATS / "cache-1", tmp_path / "cache"))
    )
    list(fl.Pipeline([1]))
    assert _native.checkpoint_usage()[0] == 1
    stored = crops(FORMATS / "checkpointed.jpg")
    assert _native.checkpoint_usage()[0] == 1
    np.testing.assert_array_equal(stored, by_the_library(FORMATS / "checkpointed.jpg"))
