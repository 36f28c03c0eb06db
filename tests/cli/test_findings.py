"""What `check` says of data that decodes."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from support.media import CASES, REPORTED, encode, picture, write_tar

PHOTO = encode(picture(9, 8))


def counts(tally):
    return {remark: group["count"] for remark, group in tally.items()}


def test_files_that_are_passed_over(cli, tmp_path):
    for name in ("a.jpg", "b.jxl", "c.JXL", "notes", ".d.jpg", "list.csv"):
        (tmp_path / name).write_bytes(PHOTO)
    text, report = cli("check", tmp_path)
    assert report["files"] == 1
    assert counts(report["passed_over"]) == {
        "files ending in .jxl": 2,
        "files ending in .csv": 1,
        "files without a suffix": 1,
        "hidden files and folders": 1,
    }
    assert f"passed over: files ending in .jxl (2), such as {tmp_path}/b.jxl" in text


def test_members_that_are_passed_over(cli, tmp_path):
    samples = {
        "a": {"jpg": PHOTO, "cls": b"1", "txt": b"hi"},
        "b": {"exr": b"?"},
        "c": {"cls": b"1"},
    }
    write_tar(tmp_path / "s.tar", samples)
    assert cli("check", tmp_path / "s.tar")[1]["passed_over"] == {
        "members ending in .exr": {"count": 1, "examples": ["b.exr"]},
        "samples that have only a label": {"count": 1, "examples": ["c"]},
    }


@pytest.mark.parametrize(("column", "nulls"), [("img", 1), ("image", 300)])
def test_null_cells(cli, tmp_path, column, nulls):
    cells = [None] * nulls + [{"bytes": PHOTO, "path": None}, {"bytes": None, "path": "a.jpg"}]
    table = pa.table({column: cells, "image_id": [None] * len(cells)})
    pq.write_table(table, path := tmp_path / "a.parquet")
    report = cli("check", path)[1]
    assert report["files"] == 1
    assert counts(report["passed_over"]) == {
        f"null cells in the column {column}": nulls,
        f"cells with a path and no bytes in the column {column}": 1,
    }
    assert next(iter(report["passed_over"].values()))["examples"][0] == f"{path}, row 0"


def test_what_rgb_would_lose(cli, tmp_path):
    for name, alpha in (("opaque.png", 255), ("clear.png", 9)):
        Image.fromarray(np.full((4, 4, 4), alpha, np.uint8)).save(tmp_path / name)
    deep = [CASES / "image/rgb16.png", REPORTED / "image/13_bands_16bit.tif"]
    plain = [CASES / "image/lzw.tiff", CASES / "image/gray.jpg", CASES / "video/plain.mp4"]
    report = cli("check", tmp_path, REPORTED / "image/depth_mm.png", *deep, *plain)[1]
    assert counts(report["lost_in_rgb"]) == {
        "transparency": 1,
        "1 band of uint16": 1,
        "3 bands of uint16": 1,
        "13 bands of uint16": 1,
    }


def test_a_request_that_keeps_its_bands_loses_nothing(cli, own):
    own(f"depth = [fl.Image({str(REPORTED / 'image/depth_mm.png')!r}, mode='unchanged')]")
    assert cli("check", "mine:depth")[1]["lost_in_rgb"] == {}


@pytest.mark.parametrize("is_sorted", [True, False])
def test_shards_sorted_by_label(cli, tmp_path, is_sorted):
    labels = [at // 20 for at in range(60)]
    if not is_sorted:
        random.Random(0).shuffle(labels)
    samples = {f"{at}": {"jpg": PHOTO, "cls": b"%d" % label} for at, label in enumerate(labels)}
    write_tar(tmp_path / "a.tar", samples)
    pq.write_table(pa.table({"image": [PHOTO] * 60, "label": labels}), tmp_path / "a.parquet")
    for path in (tmp_path / "a.tar", tmp_path / "a.parquet"):
        text, report = cli("check", path)
        finding = {"first_shard": str(path), "labels": 3, "mean_run": 20}
        assert report["sorted_by_label"] == [finding] * is_sorted
        assert ('shuffle_by="sample"' in text) == is_sorted
