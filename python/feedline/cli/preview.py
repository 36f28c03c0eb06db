"""Write a contact sheet of augmented samples, with their labels, boxes, masks and keypoints."""

import argparse
import dataclasses
import itertools
import os
from collections.abc import Iterator
from typing import Any

from feedline import transforms as T
from feedline.cli.arguments import add_data_arguments, add_transform_argument, positive_integer
from feedline.cli.batches import samples_in
from feedline.cli.contents import MEDIA, Content, label_of
from feedline.cli.data import Data, bad_lines, listing_failures
from feedline.cli.loaders import is_batched, running
from feedline.cli.opening import open_data
from feedline.cli.progress import Progress
from feedline.cli.recipe import Recipe, augmentation
from feedline.cli.scenes import Scene, scene_of
from feedline.pipeline.pipeline import Pipeline

_PICTURES, _CLIPS = 24, 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    add_transform_argument(parser)
    parser.add_argument(
        "-o", "--output", default="preview.png", help="a PNG file (default: preview.png)"
    )
    parser.add_argument("--count", type=positive_integer, help="default: 24 samples, or 6 clips")
    parser.add_argument(
        "--size", type=positive_integer, default=160, help="a tile's side (default: 160)"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--font", help="a TrueType or OpenType file, for labels in other scripts")


def run(options: argparse.Namespace) -> dict[str, Any]:
    if not options.output.lower().endswith(".png"):
        raise ValueError("the output is a PNG, so its name must end in .png")
    try:
        from feedline.cli import drawing
    except ImportError as error:
        raise ImportError("it draws with Pillow: pip install 'feedline[cli]'") from error
    font, data = drawing.load_font(options.font), open_data(options)
    recipe = Recipe(options, data, T.Compose(augmentation(options.size)))
    bad: list[dict[str, str]] = []
    if data.loader is None:
        count = options.count or (_CLIPS if data.first().kind == "video" else _PICTURES)
        count = min(count, len(data.source))
        found = _from_source(data, recipe, count, options.seed, bad)
    else:
        count = options.count or _PICTURES
        found = _from_loader(data, count, bad)
    shown = []
    with Progress("decoding", count) as progress:
        for each in found:
            shown.append(each)
            progress.update(len(shown))
    if not shown:
        raise ValueError("; ".join(["there is no sample to show", *bad_lines({"bad": bad[:1]})]))
    scenes = [_captioned(name, scene) for name, scene in shown]
    drawing.draw_sheet(scenes, options.size, font).save(options.output, "PNG")
    return {
        "output": options.output,
        "frames_each": max(scenes[0].annotated, 1),
        "samples": [{"file": name, "label": scene.label} for name, scene in shown],
        "bad": bad,
    }


def _captioned(name: str | None, scene: Scene) -> Scene:
    """Waveforms look alike, so each has its name: first, since a long caption loses its end."""
    if scene.sound is None or not name:
        return scene
    caption = ": ".join(filter(None, [os.path.basename(name), scene.label]))
    return dataclasses.replace(scene, label=caption)


def _from_source(
    data: Data, recipe: Recipe, count: int, seed: int, bad: list[dict[str, str]]
) -> Iterator[tuple[str | None, Scene]]:
    def first(contents: list[Content]) -> list[Any]:
        return [
            (recipe.request(each) if each.kind in MEDIA else each.source, each.name, each.label)
            for each in contents
            if each.kind != "unread"
        ][:1]

    samples = Pipeline(
        data.named(), shuffle=True, seed=seed, on_error="skip", max_failures=None, world_size=1
    )
    with samples.flat_map(first) as loader, listing_failures(loader, bad):
        for sample, name, label in itertools.islice(loader, count):  # take() would count bad ones
            yield name, scene_of(sample, label, data.classes)


def _from_loader(
    data: Data, count: int, bad: list[dict[str, str]]
) -> Iterator[tuple[str | None, Scene]]:
    with running(data.loader, bad) as items:
        if is_batched(data.loader):
            items = itertools.chain.from_iterable(map(samples_in, items))
        for sample in itertools.islice(items, count):
            yield None, scene_of(sample, label_of(sample, data.classes), data.classes)


def describe(report: dict[str, Any]) -> list[str]:
    return [*bad_lines(report), f"wrote {len(report['samples'])} samples to {report['output']}"]
