"""The transforms that timm and open_clip add to torchvision's."""

import math
from typing import Any

from feedline.transforms import geometry, resizing, tensor
from feedline.transforms.base import Compose, RandomApply, RandomChoice, Transform
from feedline.transforms.timm import TimmChange
from feedline.transforms.translation import steps
from feedline.transforms.translation.context import Context, Rules
from feedline.transforms.translation.torchvision_rules import resize_filter, to_image, to_tensor

RULES = Rules(MaybePILToTensor=to_image)


@RULES.of("MaybeToTensor")
def _maybe_to_tensor(context: Context, transform: Any) -> list[Transform]:
    if context.dtype == "uint8":
        raise ValueError("what it does to a uint8 tensor depends on the version")
    return [] if context.dtype else to_tensor(context, transform)


@RULES.of("MaybeConvertMode", "_convert_to_rgb")
def _to_rgb(context: Context, transform: Any) -> list[Transform]:
    if (mode := getattr(transform, "mode", "RGB")) != "RGB":
        raise ValueError(f"it converts to {mode}; pass that as the image's mode")
    return [] if context.dtype else [steps.ToRgb()]


@RULES.of("RandomResizedCropAndInterpolation")
def _random_resized_crop(context: Context, transform: Any) -> list[Transform]:
    how = resize_filter(context, transform)
    return [resizing.RandomResizedCrop(transform.size, transform.scale, transform.ratio, how)]


@RULES.of("ResizeKeepRatio")
def _resize_keep_ratio(context: Context, transform: Any) -> list[Transform]:
    if transform.random_scale_prob or transform.random_aspect_prob:
        raise ValueError("feedline lacks its random scale and aspect")
    how = resize_filter(context, transform)
    return [resizing.ResizeKeepRatio(transform.size, transform.longest, how)]


@RULES.of("CenterCropOrPad")
def _center_crop_or_pad(context: Context, transform: Any) -> list[Transform]:
    border = getattr(transform, "padding_mode", "constant")
    pad = geometry.PadToSize(transform.size, transform.fill, border, center=True)
    return [pad, geometry.CenterCrop(transform.size)]


@RULES.of("TrimBorder")
def _trim_border(context: Context, transform: Any) -> list[Transform]:
    return [geometry.Pad(-transform.border_size)]


@RULES.of("AugmentOp")
def _change(context: Context, op: Any) -> list[Transform]:
    magnitudes = op.magnitude, op.magnitude_std, op.magnitude_max or 10
    in_pixels = op.name in ("TranslateX", "TranslateY")
    shift = op.hparams["translate_const"] if in_pixels else op.hparams.get("translate_pct", 0.45)
    how, fill = op.kwargs["resample"], op.kwargs["fillcolor"]
    return [TimmChange(op.name, op.prob, magnitudes, how, fill, shift)]


@RULES.of("RandAugment")
def _rand_augment(context: Context, transform: Any) -> list[Transform]:
    changes = context.options(transform.ops)
    if transform.choice_weights is None:
        return [RandomChoice(changes)] * transform.num_layers
    return [steps.RandomSubset(changes, transform.choice_weights, transform.num_layers)]


@RULES.of("AutoAugment")
def _auto_augment(context: Context, transform: Any) -> list[Transform]:
    return [RandomChoice(Compose(context.options(policy)) for policy in transform.policy)]


@RULES.of("RandomErasing")
def _random_erasing(context: Context, transform: Any) -> list[Transform]:
    context.need_tensor()
    low, high = map(math.exp, transform.log_aspect_ratio)

    def boxes(count: int) -> Transform:
        scale = transform.min_area / count, transform.max_area / count
        box: Transform = tensor.RandomErasing(
            1, scale, (low, high), "random" if transform.per_pixel else 0
        )
        return Compose(
            [steps.RandomColourErasing(scale, (low, high)) if transform.rand_color else box] * count
        )

    counts = range(transform.min_count, transform.max_count + 1)
    return [RandomApply([RandomChoice(map(boxes, counts))], transform.probability)]
