"""YOLO's mosaic of four images, turned and cropped: mosaic.py FOLDER, with a .txt beside each."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

import feedline as fl
from feedline import transforms as T

SIDE = 640
paths = sorted(Path(sys.argv[1]).glob("*.jpg"))
fit = T.Resize(None, "linear", max_size=SIDE)
turn = T.RandomAffine(10, (0.1, 0.1), (0.5, 1.5), interpolation="bilinear", fill=114)
train = T.Compose([turn, T.CenterCrop(SIDE), T.SanitizeBoundingBoxes(2), T.ToTensor()])


def annotated(path: Path) -> fl.Annotated:
    """Each line is a class, and a box's centre, width and height as shares of the image."""
    rows = np.array(path.with_suffix(".txt").read_text().split(), float).reshape(-1, 5)
    info, centres, halves = fl.probe_image(path), rows[:, 1:3], rows[:, 3:] / 2
    boxes = np.c_[centres - halves, centres + halves] * ([info.width, info.height] * 2)
    return fl.Annotated(fl.Image(path, fit), boxes=boxes, labels=rows[:, 0].astype(int))


def with_three_others(path: Path, rng: np.random.Generator) -> list[fl.Annotated]:
    others = [paths[at] for at in rng.integers(len(paths), size=3)]
    return [annotated(each) for each in (path, *others)]


def pasted(tiles: list[dict[str, Any]]) -> fl.Annotated:
    canvas, boxes = np.full((2 * SIDE, 2 * SIDE, 3), 114, np.uint8), []
    for quarter, tile in enumerate(tiles):
        height, width, _ = tile["image"].shape
        top, left = SIDE - height * (quarter < 2), SIDE - width * (quarter % 2 == 0)
        canvas[top : top + height, left : left + width] = tile["image"]
        boxes.append(tile["boxes"] + [left, top] * 2)
    labels = np.concatenate([tile["labels"] for tile in tiles])
    return fl.Annotated(fl.Image(canvas, train), boxes=np.concatenate(boxes), labels=labels)


mosaics = fl.Pipeline(paths, shuffle=True).map(with_three_others).decode().map(pasted)
for batch in mosaics.batch(4).to("cpu"):
    print(tuple(batch["image"].shape), batch["boxes_count"].tolist())
