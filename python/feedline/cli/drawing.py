"""Draws scenes on a contact sheet. Only this needs Pillow."""

import bisect
import colorsys
import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from feedline.arrays.dtypes import Array
from feedline.cli.scenes import Scene
from feedline.printable import printable

_GAP, _FONT_SIZE, _LINE = 4, 13, 18
_PAPER, _INK = (240, 240, 240), (30, 80, 160)
_MASK_OPACITY = 0.5
_MEASURED_PIXELS = 4096  # of each picture


def load_font(path: str | None) -> Any:
    """Pillow's own has little but ASCII."""
    if path is None:
        with contextlib.suppress(OSError):
            return ImageFont.truetype("DejaVuSans.ttf", _FONT_SIZE)
        return ImageFont.load_default(_FONT_SIZE)
    try:
        return ImageFont.truetype(path, _FONT_SIZE)
    except OSError as error:
        raise ValueError(f"{path} cannot be read as a font: {error}") from None


def draw_sheet(scenes: list[Scene], side: int, font: Any) -> Image.Image:
    to_levels = _scaling([picture for scene in scenes for picture in scene.pictures])
    tiles = [_tile(scene, side, to_levels, font) for scene in scenes]
    width = max(tile.width for tile in tiles)
    columns = min(max(round(math.sqrt(1.5 * len(tiles) * side / width)), 1), len(tiles))
    columns = 1 if width > 4 * side else columns
    across, down = width + _GAP, side + _LINE + _GAP
    size = columns * across + _GAP, math.ceil(len(tiles) / columns) * down + _GAP
    draw = ImageDraw.Draw(sheet := Image.new("RGB", size, "white"))
    for at, (scene, tile) in enumerate(zip(scenes, tiles, strict=True)):
        left, top = at % columns * across + _GAP, at // columns * down + _GAP
        sheet.paste(tile, (left, top))
        label = printable(scene.label)
        if (count := _fitting(label, width, font)) < len(label):
            label = label[: max(count - 2, 0)] + "..."
        draw.text((left, top + side + 1), label, "black", font)
    return sheet


def _tile(scene: Scene, side: int, to_levels: Callable[[Array], Array], font: Any) -> Image.Image:
    tile = Image.new("RGB", (side * (len(scene.pictures) or 2), side), _PAPER)
    for at, pixels in enumerate(scene.pictures):
        scale = side / max(pixels.shape[:2])
        size = max(round(pixels.shape[1] * scale), 1), max(round(pixels.shape[0] * scale), 1)
        picture = Image.fromarray(to_levels(pixels)).resize(size)
        if at < scene.annotated:
            picture = _with_mask(picture, scene.mask)
            _draw_boxes(picture, scene, scale, font)
            _draw_keypoints(ImageDraw.Draw(picture), scene.keypoints, scale)
        tile.paste(picture, (at * side, 0))
    if scene.sound is not None:
        _draw_sound(tile, scene.sound)
    _draw_text(tile, printable(" ".join(scene.text.split())), font)
    return tile


def _shown_bands(pixels: Array) -> Array:
    return pixels[..., [0, 1, 2] if pixels.shape[2] >= 3 else [0, 0, 0]]


def _scaling(pictures: list[Array]) -> Callable[[Array], Array]:
    """Values outside 0..1 are stretched by their range on the whole sheet, which undoes Normalize.

    Pictures of another type or number of bands, such as depth beside colour, have their own range.
    """
    values: dict[Any, list[Array]] = {}
    for pixels in pictures:
        step = math.isqrt(pixels.shape[0] * pixels.shape[1] // _MEASURED_PIXELS) or 1
        some = _shown_bands(pixels[::step, ::step]).reshape(-1, 3).astype(np.float64)
        values.setdefault((pixels.dtype, pixels.shape[2]), []).append(np.nan_to_num(some))
    ranges = {
        key: np.percentile(np.concatenate(each), [0.1, 99.9], axis=0)
        for key, each in values.items()
    }

    def to_levels(pixels: Array) -> Array:
        if pixels.dtype == np.uint8:
            return _shown_bands(pixels)
        low, high = ranges[pixels.dtype, pixels.shape[2]]
        if low.min() >= 0 and high.max() <= 1:
            low, high = np.zeros(3), np.ones(3)
        bands = np.nan_to_num(_shown_bands(pixels).astype(np.float64)).clip(low, high)
        return ((bands - low) / np.where(high > low, high - low, 1) * 255).round().astype(np.uint8)

    return to_levels


def _colour(number: int) -> tuple[int, ...]:
    """The golden ratio keeps the hues of neighbouring numbers apart."""
    return tuple(round(255 * each) for each in colorsys.hsv_to_rgb(number * 0.618034 % 1, 0.65, 1))


def _with_mask(picture: Image.Image, mask: Array | None) -> Image.Image:
    """A stack has a colour for each instance, as its box has, and a map one for each id but 0."""
    if mask is None or mask.ndim < 2 or not mask.size:
        return picture
    if mask.ndim == 3 and mask.shape[2] == 1 < mask.shape[1]:
        mask = mask[..., 0]
    rows, columns = (
        ((np.arange(shown) + 0.5) * stored / shown).astype(int)
        for shown, stored in zip(picture.size[::-1], mask.shape[-2:], strict=True)
    )
    layers = mask[..., rows[:, None], columns].reshape(-1, len(rows), len(columns))
    pixels = np.array(picture)
    for at, layer in enumerate(layers):
        ids = np.nan_to_num(layer).round().astype(np.int64) if len(layers) == 1 else layer != 0
        for value in np.unique(ids[ids != 0]).tolist():
            tint = np.array(_colour(at + value)) * _MASK_OPACITY
            pixels[ids == value] = pixels[ids == value] * (1 - _MASK_OPACITY) + tint
    return Image.fromarray(pixels)


def _draw_boxes(picture: Image.Image, scene: Scene, scale: float, font: Any) -> None:
    draw = ImageDraw.Draw(picture)
    boxes = [] if scene.boxes is None else (scene.boxes * scale).tolist()
    for at, (left, top, right, bottom) in enumerate(boxes):
        if not (left < right and top < bottom and math.isfinite(right - left + bottom - top)):
            continue
        corners = left, top, max(right - 1, left), max(bottom - 1, top)
        draw.rectangle(corners, outline=_colour(at + 1), width=2)
        if at < len(scene.box_labels):
            label = printable(scene.box_labels[at])
            room = picture.width - font.getlength(label) - 4, picture.height - _LINE
            place = max(min(left, room[0]), 0) + 2, max(min(top, room[1]), 0)
            end = draw.textbbox(place, label, font)[2:]
            draw.rectangle((place[0] - 2, place[1], end[0] + 2, end[1] + 2), _colour(at + 1))
            draw.text(place, label, "black", font)


def _draw_keypoints(draw: ImageDraw.ImageDraw, keypoints: Array | None, scale: float) -> None:
    """A third column of 0 marks a point that was not labelled, as in COCO."""
    if keypoints is None or not keypoints.size:
        return
    for at, points in enumerate(keypoints if keypoints.ndim == 3 else [np.atleast_2d(keypoints)]):
        for x, y, *visible in points.tolist():
            if all(visible) and math.isfinite(x + y):
                dot = x * scale - 3, y * scale - 3, x * scale + 3, y * scale + 3
                draw.ellipse(dot, _colour(at + 1), "black")


def _draw_sound(tile: Image.Image, sound: Array) -> None:
    draw, middle = ImageDraw.Draw(tile), tile.height / 2
    wave = np.nan_to_num(sound.astype(np.float32))
    wave /= max(float(np.abs(wave).max()), 1.0)
    for x, part in enumerate(np.array_split(wave, tile.width, axis=1)):
        if part.size:
            draw.line((x, middle * (1 - part.max()), x, middle * (1 - part.min())), _INK)


def _draw_text(tile: Image.Image, text: str, font: Any) -> None:
    draw = ImageDraw.Draw(tile)
    for top in range(_GAP, tile.height - _LINE + _GAP, _LINE):
        count = _fitting(text, tile.width - 2 * _GAP, font)
        if count < len(text) and " " in text[: count + 1]:
            count = text.rindex(" ", 0, count + 1)
        draw.text((_GAP, top), text[:count], "black", font)
        text = text[count:].lstrip()


def _fitting(text: str, width: int, font: Any) -> int:
    """Return how many characters fit."""
    counts = range(1, min(len(text), width) + 1)
    return bisect.bisect_right(counts, width, key=lambda count: font.getlength(text[:count]))
