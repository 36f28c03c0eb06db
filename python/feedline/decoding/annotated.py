"""Boxes, labels, keypoints, masks and paired images that follow their image's geometry."""

import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline import _native, checks
from feedline.arrays.dtypes import Array
from feedline.arrays.padding import FilledParts
from feedline.arrays.unequal import Shape, unlike
from feedline.decoding.image import Image, native_options
from feedline.decoding.instances import Frozen, frozen_labels, stack_rows
from feedline.decoding.pixels import array_of, check_type, turned_upright
from feedline.decoding.video import Video
from feedline.jobs.request import Request
from feedline.storage.media import (
    Media,
    normalize_source,
    picklable_source,
    printable_name,
)
from feedline.transforms.base import Views, compile_views, is_random, remarks_on

_INSIDE_OUT = (
    "a box ends before it starts, and counts as empty. Boxes are x1, y1, x2, y2, "
    "where COCO's files have x, y, width, height"
)


class _Mask(NamedTuple):
    source: Media
    shape: tuple[int, ...] | None = None  # of pixels
    dtype: str | None = None  # unless it is uint8
    order: str | None = None  # "F" for columns first, which the decode threads then transpose


class Annotated(Request):
    """An `Image` or a `Video` with labels that go through the same crops, flips, pads and turns.

    `boxes` is (n, 4) as x1, y1, x2, y2, in pixels of the upright image. `labels` has a row for each
    box, or is a dict of such arrays. `keypoints` is (m, 2) as x, y, or (n, k, 2) for each box,
    where a third column, such as COCO's visibility, is carried along.

    `mask` is a palette or grey image of the image's size, or a 2-D array. An (n, height, width)
    array, or a list of masks, is a stack with one for each box. Its padding is `mask_fill`, which
    is 0 unless torchvision's transform gives one. `paired` is an `Image`, or a dict of them, at any
    scale. It follows the geometry at that scale, and then has its own transform.

    It decodes to a dict of "image" or "video", and whichever of the others were given. A box is cut
    to the image, to an empty one if need be, until `SanitizeBoundingBoxes` drops it. A batch pads
    boxes and keypoints with 0 and labels with -1, and adds "boxes_count", "keypoints_count" and,
    for a stack, "mask_count".
    """

    __slots__ = ()
    _OPTIONS = (
        *("image_options", "is_clip", "boxes", "labels", "keypoints", "box_keypoints"),
        *("mask", "stack", "mask_fill", "paired"),
    )

    def __init__(
        self,
        image: Image | Video,
        *,
        boxes: Any = None,
        labels: Any = None,
        keypoints: Any = None,
        mask: Any = None,
        mask_fill: int | None = None,
        paired: Image | Mapping[str, Image] | None = None,
    ) -> None:
        if not isinstance(image, (Image, Video)):
            raise TypeError(f"Annotated takes an Image or a Video, not {type(image).__name__}")
        if isinstance(image.transform, Views) or (
            isinstance(image, Video) and (image.clips or 1) > 1
        ):
            raise ValueError("Annotated takes an image or a clip with one view")
        corners = None if boxes is None else _flat("boxes", boxes, 4)
        if corners and any(
            map(operator.gt, corners[::4] + corners[1::4], corners[2::4] + corners[3::4])
        ):
            warnings.warn(_INSIDE_OUT, stacklevel=2)
        single, stack = _masks(mask, isinstance(image, Video) or image.exif_orientation)
        count = None if corners is None else len(corners) // 4
        if stack is not None:
            count = _same_count("mask", len(stack), count)
        box_keypoints = None
        if keypoints is not None and np.ndim(points := _floats(keypoints)) == 3:
            _same_count("keypoints", len(points), count)
            box_keypoints, keypoints = Frozen.of(points), _coordinates(points)
        options = (
            image._options,
            isinstance(image, Video),
            corners,
            None if labels is None else _labels(labels, count),
            None if keypoints is None else _flat("keypoints", keypoints, 2),
            box_keypoints,
            single,
            stack,
            checks.optional(checks.integer, "mask_fill", mask_fill),
            None if paired is None else _pairs(paired),
        )
        self._describe(image.source, image.seed, options)
        if mask is not None:
            self._mask_fill()

    def _subject(self) -> Image | Video:
        subject = object.__new__(Video) if self.is_clip else object.__new__(Image)
        subject._describe(self.source, self.seed, self.image_options)
        return subject

    def _masks(self) -> Sequence[_Mask]:
        return (self.stack or ()) if self.mask is None else [self.mask]

    def _mask_fill(self) -> int:
        if self.mask_fill is not None:
            return self.mask_fill
        if len(fills := remarks_on("mask fill", self.image_options[0]) - {0}) > 1:
            raise ValueError(
                f"the transform fills masks with each of {sorted(fills)}; pass mask_fill"
            )
        return fills.pop() if fills else 0

    def _attachments(self) -> Sequence[Media]:
        pairs = [image.source for _, image in self.paired or ()]
        return [*(mask.source for mask in self._masks()), *pairs]

    def _compile(self) -> _native.Request:
        subject, masks = self._subject(), None
        if self.mask is not None or self.stack is not None:
            upright = self.is_clip or subject.exif_orientation
            layers = [
                _native.layer(
                    printable_name(source), native_options("L", upright, shape, dtype, order), []
                )
                for source, shape, dtype, order in self._masks()
            ]
            dtypes = [
                _native.Dtype[each.upper()] for each in remarks_on("mask type", subject.transform)
            ]
            dtype = max(dtypes, key=lambda each: each.name, default=None)
            is_stack, moves_choose = self.stack is not None, self.mask_fill is None
            masks = _native.Masks(layers, is_stack, self._mask_fill(), moves_choose, dtype)
        pairs = [
            _native.layer(
                printable_name(each.source), each._native_options(), *compile_views(each.transform)
            )
            for _, each in self.paired or ()
        ]
        return _native.annotated_request(
            subject._compile(), self.boxes, self.keypoints or (), masks, pairs
        )

    def _is_random(self) -> bool:
        pairs_draw = any(is_random(image.transform) for _, image in self.paired or ())
        return self._subject()._is_random() or (self.seed is None and pairs_draw)

    def _reads_ranges(self) -> bool:
        return self.is_clip

    def _parts_needed(self, key: int) -> list[int]:
        return self._subject()._parts_needed(key)

    def _own_outputs(self) -> int:
        """Return how many of the native outputs follow those of the image or clip."""
        has_mask = self.mask is not None or self.stack is not None
        return 3 + has_mask + len(self.paired or ())

    def _sample_rates(self, arrays: Sequence[Any]) -> Array | None:
        return self._subject()._sample_rates(arrays[: -self._own_outputs()])

    @classmethod
    def _leader_of(cls, rows: Sequence[Annotated]) -> Any:
        return _Batch(rows)

    def _assemble(self, arrays: Sequence[Any], lengths: Sequence[Array | None] | None) -> Any:
        result, (boxes, kept, points) = self._images(arrays, None)
        if self.boxes is not None:
            result["boxes"] = boxes
        if self.keypoints is not None:
            result["keypoints"] = self._kept_keypoints(points, kept)
        if self.labels is not None:
            result["labels"] = _unkeyed(self._kept_labels(kept))
        fills = {"boxes": 0, "keypoints": 0, "labels": -1}
        if "mask" in result:
            fills["mask"] = self._mask_fill()
        has_own_fill = self.labels is not None or self.mask_fill is not None or fills.get("mask")
        return FilledParts(result, fills) if has_own_fill or self.stack is not None else result

    def _images(
        self, arrays: Sequence[Any], lengths: Sequence[Any] | None
    ) -> tuple[dict[str, Any], Sequence[Any]]:
        """Return the result's images and masks, and the outputs for boxes and keypoints."""
        first = len(arrays) - self._own_outputs()
        result = self._subject()._assemble(arrays[:first], lengths and lengths[:first])
        if not isinstance(result, dict):
            result = {"video" if self.is_clip else "image": result}
        if self.mask is not None or self.stack is not None:
            result["mask"] = arrays[first + 3]
        if self.stack is not None and lengths is not None:
            result["mask_count"] = lengths[first + 3]
        if self.paired is not None:
            images = arrays[len(arrays) - len(self.paired) :]
            result["paired"] = _unkeyed(dict(zip(dict(self.paired), images, strict=True)))
        return result, arrays[first : first + 3]

    def _kept_labels(self, kept: Array) -> dict[str | None, Array]:
        chosen = slice(None) if self.boxes is None else kept
        return {key: labels.array()[chosen].copy() for key, labels in self.labels or ()}

    def _kept_keypoints(self, moved: Array, kept: Array) -> Array:
        if self.box_keypoints is None:
            return moved
        points = self.box_keypoints.array().copy()
        points[..., :2] = moved.reshape(*points.shape[:2], 2)
        return points if self.boxes is None else points[kept]


class _Batch:
    """Labels are not decoded, so a batch takes them from each of its requests."""

    def __init__(self, rows: Sequence[Annotated]) -> None:
        self._rows = rows
        self._with_sizes = rows[0]._with_sizes

    def _check_fills(self, shapes: Callable[[int], Sequence[Shape]], outputs: int) -> None:
        leader = self._rows[0]
        has_mask = leader.mask is not None or leader.stack is not None
        is_padded = has_mask and unlike(shapes(outputs - leader._own_outputs() + 3))
        if is_padded and len(fills := {row._mask_fill() for row in self._rows}) > 1:
            raise ValueError(f"masks that a batch pads need one mask_fill, not {sorted(fills)}")

    def _assemble(self, arrays: Sequence[Any], lengths: Sequence[Any]) -> dict[str, Any]:
        rows, leader = self._rows, self._rows[0]
        if len({(row.stack is None, *(key for key, _ in row.paired or ())) for row in rows}) > 1:
            raise ValueError(
                "the samples of a batch must have the same kinds of mask and paired image"
            )
        result, (boxes, numbers, points) = leader._images(arrays, lengths)
        box_counts, _, point_counts = lengths[len(arrays) - leader._own_outputs() :][:3]
        kept = [each[:count] for each, count in zip(numbers, box_counts, strict=True)]
        if any(row.boxes is not None for row in rows):
            result |= {"boxes": boxes, "boxes_count": box_counts}
        if any(row.box_keypoints is not None for row in rows):
            own = [
                row._kept_keypoints(points[at, : point_counts[at]], kept[at])
                for at, row in enumerate(rows)
            ]
            point_counts = np.array([len(each) for each in own], np.int64)
            points = stack_rows("keypoints", own, point_counts.tolist(), 0)
        if any(row.keypoints is not None for row in rows):
            result |= {"keypoints": points, "keypoints_count": point_counts}
        if any(row.labels is not None for row in rows):
            labels = [row._kept_labels(each) for row, each in zip(rows, kept, strict=True)]
            counts = np.maximum(box_counts, result.get("mask_count", 0)).tolist()
            keys = dict.fromkeys(key for each in labels for key in each)
            result["labels"] = _unkeyed(
                {
                    key: stack_rows(key or "labels", [each.get(key) for each in labels], counts, -1)
                    for key in keys
                }
            )
        return result


def _unkeyed(values: dict[Any, Any]) -> Any:
    """What was not given in a dict has the key None."""
    if None in values and len(values) > 1:
        raise ValueError("the labels of a batch must all be dicts, or all be arrays")
    return values.get(None, values)


def _floats(values: Any) -> Array:
    array = array_of(values)
    return np.asarray(values if array is None else array, np.float32)


def _flat(name: str, values: Any, width: int) -> tuple[float, ...]:
    array = _floats(values)
    if array.size and (array.ndim != 2 or array.shape[1] != width):
        raise ValueError(f"{name} must have shape (n, {width}), not {array.shape}")
    form = getattr(getattr(values, "format", None), "value", "XYXY")  # of torchvision's boxes
    if form != "XYXY":
        raise ValueError(f"{name} must be x1, y1, x2, y2, and these are {form}")
    return tuple(array.ravel().tolist())


def _coordinates(points: Array) -> Array:
    if points.shape[2] not in (2, 3):
        raise ValueError(f"keypoints must be (m, 2), (n, k, 2) or (n, k, 3), not {points.shape}")
    return points[..., :2].reshape(-1, 2)


def _same_count(name: str, count: int, boxes: int | None) -> int:
    if boxes not in (None, count):
        raise ValueError(f"{name} has {count} instances, and there are {boxes} boxes or masks")
    return count


def _labels(labels: Any, count: int | None) -> tuple[tuple[str | None, Frozen], ...]:
    if count is None:
        raise ValueError("labels go with boxes, or with a stack of masks")
    named = labels if isinstance(labels, Mapping) else {None: labels}
    return tuple((key, frozen_labels(key or "labels", each, count)) for key, each in named.items())


def _pairs(paired: Any) -> tuple[tuple[str | None, Image], ...]:
    named = paired if isinstance(paired, Mapping) else {None: paired}
    for image in named.values():
        if not isinstance(image, Image) or isinstance(image.transform, Views):
            raise TypeError(
                f"paired takes an Image with one view, or a dict of them, not {image!r}"
            )
        if image.seed is not None:
            raise ValueError("a paired image draws from the first image's seed, and takes none")
    return tuple(named.items())


def _masks(mask: Any, upright: bool) -> tuple[_Mask | None, tuple[_Mask, ...] | None]:
    """Return one mask, or a stack."""
    if mask is None:
        return None, None
    if isinstance(mask, Request):
        raise TypeError("mask takes a file or an array, not a request: it needs no mode")
    if getattr(mask, "ndim", 0) == 3 and mask.shape[2] == 1 < mask.shape[1]:
        mask = mask[..., 0]  # as a decode gives it
    if isinstance(mask, (list, tuple)) or getattr(mask, "ndim", 0) == 3:
        stack = array_of(mask)
        return None, tuple(_one_mask(each, upright) for each in (mask if stack is None else stack))
    return _one_mask(mask, upright), None


def _one_mask(mask: Any, upright: bool) -> _Mask:
    pixels = array_of(turned_upright(mask) if upright and hasattr(mask, "getbands") else mask)
    if pixels is None or pixels.ndim == 1:
        return _Mask(picklable_source(normalize_source(mask)))
    if pixels.ndim != 2:
        raise ValueError(f"a mask must have one value for each pixel, and this is {pixels.shape}")
    check_type(pixels, "a mask")
    dtype = None if pixels.dtype == np.uint8 else pixels.dtype.name
    order = "F" if pixels.flags.fnc else None
    return _Mask(pixels.tobytes("A"), (*pixels.shape, 1), dtype, order)
