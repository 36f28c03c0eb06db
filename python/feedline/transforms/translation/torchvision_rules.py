"""torchvision's transforms, of both versions, and the presets of its weights."""

import sys
from typing import Any

from feedline.transforms import augment, colour, detection, geometry, resizing, tensor
from feedline.transforms.arguments import listed
from feedline.transforms.base import Compose, RandomApply, RandomChoice, Remark, Transform
from feedline.transforms.translation import steps
from feedline.transforms.translation.context import Context, Rules, library_of, name_of

RULES = Rules()

_WARP = "interpolation fill"
# Our transforms whose arguments are these attributes of torchvision's of the same name.
_ALIKE: dict[type[Transform], str] = {
    augment.RandAugment: f"num_ops magnitude num_magnitude_bins {_WARP}",
    augment.RandomAffine: f"degrees translate scale shear center {_WARP}",
    augment.RandomRotation: f"degrees expand center {_WARP}",
    augment.TrivialAugmentWide: f"num_magnitude_bins {_WARP}",
    colour.ColorJitter: "brightness contrast saturation hue",
    colour.GaussianBlur: "kernel_size sigma",
    colour.Grayscale: "num_output_channels",
    colour.RandomGrayscale: "p",
    colour.RandomSolarize: "threshold p",
    detection.RandomIoUCrop: "min_scale max_scale min_aspect_ratio max_aspect_ratio trials",
    detection.RandomResize: "min_size max_size interpolation",
    detection.RandomShortestSize: "min_size max_size interpolation",
    detection.RandomZoomOut: "fill side_range p",
    detection.SanitizeBoundingBoxes: "min_size min_area",
    detection.ScaleJitter: "target_size scale_range interpolation",
    geometry.CenterCrop: "size",
    geometry.Pad: "padding fill padding_mode",
    geometry.RandomCrop: "size padding pad_if_needed fill padding_mode",
    geometry.RandomHorizontalFlip: "p",
    geometry.RandomVerticalFlip: "p",
    geometry.TenCrop: "size vertical_flip",
    resizing.RandomResizedCrop: "size scale ratio interpolation",
    resizing.Resize: "size interpolation max_size",
    steps.ClampBoundingBoxes: "",
    steps.FiveCrop: "size",
    steps.RandomChannelPermutation: "",
    tensor.Normalize: "mean std",
    tensor.RandomErasing: "p scale ratio value",
}
_BY_NAME = {ours.__name__: ours for ours in _ALIKE}
# The adjustment, and the attribute that has its amount.
_SOMETIMES = {
    "RandomAdjustSharpness": ("Sharpness", "sharpness_factor"),
    "RandomAutocontrast": ("AutoContrast", None),
    "RandomEqualize": ("Equalize", None),
    "RandomInvert": ("Solarize", None),
    "RandomPosterize": ("Posterize", "bits"),
}


def type_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def _input_name(key: Any) -> Any:
    """Pillow's class has the same name as torchvision's."""
    is_pillows = getattr(key, "__module__", None) == "PIL.Image"
    return "Pillow" if is_pillows else getattr(key, "__name__", key)


def _for_image_and_mask(context: Context, argument: dict[Any, Any]) -> tuple[Any, Any]:
    """Read an argument that version 2 takes for each type of input."""
    by_name = {_input_name(key): value for key, value in argument.items()}
    others = by_name.get("others")
    images = [by_name[name] for name in ("Image", "Video", "Tensor") if name in by_name]
    if context.dtype is None and "Pillow" in by_name:
        images = [by_name["Pillow"]]
    elif "Video" in by_name and by_name["Video"] != images[0]:
        raise ValueError("it treats images and videos differently")
    return next(iter(images), others), by_name.get("Mask", others)


def _fills(context: Context, transform: Any) -> tuple[Any, int]:
    """Return the image's fill and the masks'. In version 2, a number fills both."""
    fill = transform.fill
    fill, of_mask = _for_image_and_mask(context, fill) if isinstance(fill, dict) else (fill, fill)
    values = listed(of_mask)
    fills_masks = library_of(transform) == "v2" and len(values) == 1 and values[0]
    return fill, int(values[0]) if fills_masks else 0


def _filling_masks(step: Transform, fill: int) -> list[Transform]:
    return [Remark("mask fill", fill), step, Remark("mask fill", 0)] if fill else [step]


def resize_filter(context: Context, transform: Any) -> Any:
    """A tensor is resized by torch, which is Pillow's equal only in some cases."""
    how = getattr(transform.interpolation, "value", transform.interpolation)
    if context.dtype is None or how == "nearest-exact":
        return how
    how = "nearest" if how in (0, "nearest") else resizing.checked_filter(how)
    antialias = getattr(transform, "antialias", True)
    if how == "bilinear":
        return how if antialias else "linear"
    if how == "nearest":
        raise ValueError("on a tensor, nearest is half a pixel off; NEAREST_EXACT is not")
    if not antialias or context.dtype != "uint8":
        raise ValueError(f"{how} gives other pixels on a tensor; resize while it is a Pillow image")
    return how


@RULES.of(*_BY_NAME)
def _alike(context: Context, transform: Any) -> list[Transform]:
    ours = _BY_NAME[name_of(transform)]
    arguments = {key: getattr(transform, key) for key in _ALIKE[ours].split()}
    remarks: list[Transform] = []
    mask_fill = 0
    if "fill" in arguments:
        arguments["fill"], mask_fill = _fills(context, transform)
    if issubclass(ours, resizing.Resizing):
        arguments["interpolation"] = resize_filter(context, transform)
        if context.dtype is None and not getattr(transform, "antialias", True):
            remarks.append(Remark("Pillow only", name_of(transform)))
    if ours in (tensor.Normalize, tensor.RandomErasing):
        context.need_tensor()
    if ours is geometry.RandomCrop and library_of(transform) == "v2" and arguments["padding"]:
        left, right, top, bottom = arguments["padding"]
        arguments["padding"] = left, top, right, bottom
    if ours is tensor.RandomErasing and arguments["value"] is None:
        arguments["value"] = "random"
    if ours is detection.RandomIoUCrop:
        arguments["sampler_options"] = transform.options
    return [*_filling_masks(ours(**arguments), mask_fill), *remarks]


@RULES.of("Compose")
def _compose(context: Context, transform: Any) -> list[Transform]:
    return [step for each in transform.transforms for step in context.steps(each)]


@RULES.of("RandomApply")
def _random_apply(context: Context, transform: Any) -> list[Transform]:
    return [RandomApply(context.options(transform.transforms), transform.p)]


@RULES.of("RandomChoice")
def _random_choice(context: Context, transform: Any) -> list[Transform]:
    return [RandomChoice(context.options(transform.transforms), transform.p)]


@RULES.of("RandomOrder")
def _random_order(context: Context, transform: Any) -> list[Transform]:
    options = context.options(transform.transforms)
    return [steps.RandomSubset(options, None, len(options))]


@RULES.of(*_SOMETIMES)
def _sometimes(context: Context, transform: Any) -> list[Transform]:
    name, amount = _SOMETIMES[name_of(transform)]
    change = steps.ColourChange(name, getattr(transform, amount) if amount else 0)
    return [RandomApply([change], transform.p)]


@RULES.of("RandomPhotometricDistort")
def _photometric(context: Context, transform: Any) -> list[Transform]:
    brightness, contrast, saturation, hue = (
        RandomApply([colour.ColorJitter(**{name: getattr(transform, name)})], transform.p)
        for name in ("brightness", "contrast", "saturation", "hue")
    )
    orders = Compose([contrast, saturation, hue]), Compose([saturation, hue, contrast])
    shuffle = RandomApply([steps.RandomChannelPermutation()], transform.p)
    return [brightness, RandomChoice(orders), shuffle]


@RULES.of("AutoAugment")
def _auto_augment(context: Context, transform: Any) -> list[Transform]:
    fill, mask_fill = _fills(context, transform)
    policies = [
        Compose(
            RandomApply([steps.AutoAugment(name, magnitude or 0, transform.interpolation, fill)], p)
            for name, p, magnitude in policy
        )
        for policy in getattr(transform, "policies", None) or transform._policies
    ]
    return _filling_masks(RandomChoice(policies), mask_fill)


@RULES.of("RGB")
def _rgb(context: Context, transform: Any) -> list[Transform]:
    return [steps.ToRgb()]


@RULES.of("Identity", "ToPureTensor")
def _nothing(context: Context, transform: Any) -> list[Transform]:
    return []


@RULES.of("ConvertBoundingBoxFormat")
def _box_format(context: Context, transform: Any) -> list[Transform]:
    if str(getattr(transform.format, "value", transform.format)).upper() != "XYXY":
        raise ValueError("boxes are always x1, y1, x2, y2")
    return []


@RULES.of("ToPILImage")
def _to_pillow(context: Context, transform: Any) -> list[Transform]:
    if context.dtype is not None or transform.mode is not None:
        raise ValueError("it may only stand before a tensor is made, with no mode")
    return []


@RULES.of("ToImage", "PILToTensor")
def to_image(context: Context, transform: Any) -> list[Transform]:
    if context.dtype is not None:
        return []
    context.dtype = "uint8"
    return [steps.ChannelsFirst()]


@RULES.of("ToTensor")
def to_tensor(context: Context, transform: Any) -> list[Transform]:
    if context.dtype is not None:
        raise ValueError("it takes a Pillow image, and here there is a tensor")
    context.dtype = type_name(sys.modules["torch"].get_default_dtype())
    return [tensor.ToTensor(context.dtype)]


@RULES.of("ToDtype", "ConvertImageDtype")
def _to_dtype(context: Context, transform: Any) -> list[Transform]:
    context.need_tensor()
    dtype, of_mask = transform.dtype, None
    if isinstance(dtype, dict):
        dtype, of_mask = _for_image_and_mask(context, dtype)
    result: list[Transform] = [steps.ChannelsFirst()]
    if of_mask is not None:
        if type_name(of_mask) not in ("int64", "float32", "float64"):
            raise ValueError(f"a mask can become int64, float32 or float64, not {of_mask}")
        result.append(Remark("mask type", type_name(of_mask)))
    if dtype is None:
        return result
    if type_name(dtype) == "uint8" and context.dtype != "uint8":
        raise ValueError("floats cannot become uint8 again")
    context.dtype = type_name(dtype)
    return [*result, steps.ToDtype(context.dtype, getattr(transform, "scale", True))]


@RULES.of("ImageClassification", "ObjectDetection", "SemanticSegmentation", "VideoClassification")
def _preset(context: Context, transform: Any) -> list[Transform]:
    result: list[Transform] = []
    is_clip = name_of(transform) == "VideoClassification"
    if size := getattr(transform, "resize_size", None):
        how = resize_filter(context, transform)
        if is_clip and how != "bilinear":
            raise ValueError("its interpolation must be bilinear")
        result.append(resizing.Resize(size, "linear" if is_clip else how))
    if size := getattr(transform, "crop_size", None):
        result.append(geometry.CenterCrop(size))
    context.dtype = "float32"
    result += [steps.ChannelsFirst(), steps.ToDtype("float32", True)]
    if hasattr(transform, "mean"):
        result.append(tensor.Normalize(transform.mean, transform.std))
    return [*result, Remark("clip layout", "CTHW")] if is_clip else result
