"""Finds in a decoded sample what there is to draw: pictures, annotations, sound or text."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from feedline.arrays.dtypes import Array
from feedline.arrays.structure import fields_of, is_dataclass
from feedline.arrays.tensors import is_tensor, numpy_view
from feedline.cli.contents import CLASS_FIELDS, class_name
from feedline.cli.recipe import CLIP_FRAMES

_MASKS = ("mask", "masks")
_ANNOTATIONS = ("boxes", "labels", "keypoints", *_MASKS)
_MOST_PICTURES = 12
_LONGEST_TEXT = 1000


@dataclasses.dataclass
class Scene:
    """Pictures are (height, width, channels). The annotations belong to the first `annotated`."""

    label: str
    pictures: list[Array] = dataclasses.field(default_factory=list)
    annotated: int = 0
    boxes: Array | None = None
    box_labels: list[str] = dataclasses.field(default_factory=list)
    keypoints: Array | None = None
    mask: Array | None = None
    sound: Array | None = None
    text: str = ""


def scene_of(sample: Any, label: str, classes: list[str]) -> Scene:
    scene, parts = Scene(label), list(_parts("", sample))
    arrays = [(name, value) for name, value in parts if isinstance(value, np.ndarray)]
    for name, array in arrays:
        if name not in _ANNOTATIONS and not _is_mask_of(scene, array):
            frames = _frames(array)
            scene.annotated = scene.annotated or len(frames)
            scene.pictures = [*scene.pictures, *frames][:_MOST_PICTURES]
        elif name in _MASKS or name not in _ANNOTATIONS:
            scene.mask = array
    if scene.pictures:
        _annotate(scene, dict(reversed(arrays)), classes)
    elif sounds := [a for _, a in arrays if a.dtype.kind == "f" and a.ndim in (1, 2) and a.size]:
        scene.sound = np.atleast_2d(sounds[0])
    else:
        shown = (value for name, value in parts if name not in CLASS_FIELDS)
        scene.text = _as_text(next(shown, sample))[:_LONGEST_TEXT]
    return scene


def _parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield each leaf with the key that it is under, and tensors and Pillow's images as arrays."""
    if isinstance(value, Mapping) or is_dataclass(value):
        for key, each in (value if isinstance(value, Mapping) else fields_of(value)).items():
            yield from _parts(name if name == "labels" else str(key), each)
    elif isinstance(value, (tuple, list)) and name not in _ANNOTATIONS and not _is_ids(value):
        for each in value:
            yield from _parts(name, each)
    elif is_tensor(value):
        yield name, numpy_view(value.cpu())
    elif hasattr(value, "getbands"):
        is_plain = value.mode in ("L", "P", "F") or value.mode.startswith("I")
        yield name, np.asarray(value if is_plain else value.convert("RGB"))
    else:
        is_array = isinstance(value, (tuple, list)) or name.endswith("_count")
        yield name, np.asarray(value) if is_array else value


def _is_ids(values: Any) -> bool:
    return all(isinstance(each, int) for each in values)


def _frames(array: Array) -> list[Array]:
    if array.ndim == 2 and array.dtype == np.uint8:
        array = array[..., None]
    if array.ndim < 3 or not array.size or array.dtype.kind in "OSU":
        return []
    if array.ndim == 4 and array.shape[0] in (1, 3) and min(array.shape[1::2]) > 4:
        array = array.swapaxes(0, 1)  # channels before frames
    frames = array.reshape(-1, *array.shape[-3:])
    if frames.shape[1] < frames.shape[3] and frames.shape[3] not in (3, 4):
        frames = frames.transpose(0, 2, 3, 1)
    chosen = np.linspace(0, len(frames) - 1, min(len(frames), CLIP_FRAMES)).round().astype(int)
    return list(frames[chosen])


def _is_mask_of(scene: Scene, array: Array) -> bool:
    """As the second of a pair (image, mask)."""
    is_flat = array.ndim == 2 or (array.ndim == 3 and len(array) == 1)
    fits = bool(scene.pictures) and array.shape[-2:] == scene.pictures[0].shape[:2]
    return is_flat and fits and array.dtype.kind in "biu"


def _annotate(scene: Scene, named: dict[str, Array], classes: list[str]) -> None:
    def without_padding(name: str, array: Array | None) -> Array | None:
        count = named.get(f"{name}_count")
        return array if array is None or count is None else array[: int(count)]

    if (boxes := without_padding("boxes", named.get("boxes"))) is not None:
        scene.boxes = boxes.reshape(-1, 4)
        labels = named.get("labels", np.empty(0))[: len(boxes)]
        scene.box_labels = [class_name(each, classes) for each in labels.tolist()]
    scene.keypoints = without_padding("keypoints", named.get("keypoints"))
    scene.mask = without_padding("mask", scene.mask)


def _as_text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return " ".join(map(str, value.ravel()[:_LONGEST_TEXT].tolist()))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
