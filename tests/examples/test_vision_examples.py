import ast
import json
import runpy
import sys

import numpy as np
from PIL import Image

from support.media import encode, picture
from support.processes import EXAMPLES, run


def lines_of(name, *arguments):
    return run([sys.executable, EXAMPLES / name, *arguments]).stdout.splitlines()


def write_manifest(folder, column, sizes):
    rows = [f"path,{column}"]
    for number, size in enumerate(sizes):
        (folder / f"{number}.jpg").write_bytes(encode(picture(*size)))
        rows.append(f"{number}.jpg,a cat")
    (folder / "m.csv").write_text("\n".join(rows))
    return folder / "m.csv"


def test_detection(tmp_path):
    (tmp_path / "a.jpg").write_bytes(encode(picture(60, 60)))
    images = [{"id": n, "file_name": "a.jpg", "height": 60, "width": 60} for n in (1, 2)]
    whole = {"bbox": [0, 0, 60, 60], "segmentation": [[0, 0, 60, 0, 60, 60, 0, 60]], "image_id": 1}
    annotations = [whole | {"id": n, "category_id": 5 + n, "iscrowd": n} for n in (0, 1)]
    (tmp_path / "a.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    shape, _, labels = lines_of("detection.py", tmp_path, tmp_path / "a.json")[-1].partition(") ")
    assert (shape, sorted(ast.literal_eval(labels))) == ("(2, 3, 1024, 1024", [[], [5]])


def test_segmentation(tmp_path):
    for number in range(12):
        (tmp_path / f"{number}.jpg").write_bytes(encode(picture(40, 50)))
        Image.fromarray(np.full((40, 50), 7, np.uint8)).save(tmp_path / f"{number}.png")
    printed = {
        line.partition(", loss")[0] for line in lines_of("segmentation.py", tmp_path, tmp_path)
    }
    assert "classes [7, 255]" in printed and printed <= {"classes [7, 255]", "classes [7]"}


def test_diffusion_buckets(tmp_path):
    manifest = write_manifest(tmp_path, "caption", [(100, 100), (83, 122), (100, 100)])
    assert sorted(lines_of("diffusion_buckets.py", manifest)) == [
        "(1, 3, 832, 1216) [83, 122, 0, 2, 832, 1216] a cat",
        "(2, 3, 1024, 1024) [100, 100, 0, 0, 1024, 1024] a cat",
    ]


def test_vision_language(tmp_path, monkeypatch):
    from transformers import Qwen2VLImageProcessor

    manifest = write_manifest(tmp_path, "text", [(56, 112), (84, 168)])
    monkeypatch.setattr(sys, "argv", ["", str(manifest)])
    inputs = runpy.run_path(str(EXAMPLES / "vision_language.py"))["inputs"]
    assert inputs["input_ids"].shape == (2, 23)
    order = [int(grid[1] > 4) for grid in inputs["image_grid_thw"]]
    assert inputs["attention_mask"].sum(1).tolist() == [(13, 23)[number] for number in order]
    images = [Image.open(tmp_path / f"{number}.jpg") for number in order]
    expected = Qwen2VLImageProcessor()(images, return_tensors="pt")
    assert inputs["image_grid_thw"].tolist() == expected["image_grid_thw"].tolist()
    np.testing.assert_allclose(inputs["pixel_values"], expected["pixel_values"], atol=0.01)


def test_mosaic(tmp_path):
    for number in range(4):
        (tmp_path / f"{number}.jpg").write_bytes(encode(picture(48, 64)))
        (tmp_path / f"{number}.txt").write_text("3 0.5 0.5 1 1\n")
    assert lines_of("mosaic.py", tmp_path) == ["(4, 3, 640, 640) [4, 4, 4, 4]"]
