"""timm's RandAugment, whose changes and magnitudes differ from torchvision's."""

import math
import re
from typing import Any

from feedline import _native, checks
from feedline.transforms import arguments
from feedline.transforms.arguments import Fill
from feedline.transforms.augment import Warping
from feedline.transforms.base import RandomChoice, Transform

_WITH_TWO_SCALES = ("Posterize", "Solarize", "Color", "Contrast", "Brightness", "Sharpness")
_OTHERS = (
    *("AutoContrast", "Equalize", "Invert", "Rotate", "SolarizeAdd"),
    *("ShearX", "ShearY", "TranslateXRel", "TranslateYRel"),
)
_DEFAULTS = {"m": 10.0, "n": 2.0, "p": 0.5, "mstd": 0.0, "mmax": 10.0, "inc": 0.0}


class TimmChange(Warping):
    """One of timm's changes, by its name there, with probability `p`."""

    name: str
    p: float
    magnitudes: tuple[float, float, float]
    shift: float

    def __init__(
        self,
        name: str,
        p: float,
        magnitudes: tuple[float, float, float],
        interpolation: Any,
        fill: Fill,
        shift: float = 0.45,
    ) -> None:
        """`magnitudes` are the mean, the deviation and the most."""
        if name.removesuffix("Increasing") not in _native.TimmChange.__members__:
            raise ValueError(f"feedline lacks timm's {name}")
        mean, deviation, most = magnitudes
        self._describe_warp(
            interpolation,
            fill,
            name=name,
            p=checks.real("p", p),
            magnitudes=(checks.real("m", mean), max(deviation, 0), checks.positive("mmax", most)),
            shift=checks.real("shift", shift),
        )

    def _warp(self, how: _native.Sampling) -> _native.Operation:
        plain = self.name.removesuffix("Increasing")
        settings = _native.TimmSettings(*self.magnitudes, plain != self.name, self.shift)
        change = _native.timm_change(_native.TimmChange[plain], settings, how)
        return _native.random_apply([change], self.p)


class TimmRandAugment(Transform):
    """timm's RandAugment, from its `config`, with the keys m, n, p, mstd, mmax and inc.

    timm's own training transform fills with the mean colour, (124, 116, 104) for ImageNet.
    """

    config: str
    interpolation: str
    fill: tuple[float, ...]

    def __init__(
        self, config: str = "rand-m9-mstd0.5-inc1", interpolation: Any = "random", fill: Fill = 128
    ) -> None:
        _settings(config)
        how = arguments.filter_name(interpolation, arguments.WARP_FILTERS)
        self._describe(config=config, interpolation=how, fill=arguments.fill_levels(fill))

    def _operations(self) -> list[_native.Operation]:
        given = _settings(self.config)
        deviation = math.inf if given["mstd"] > 100 else given["mstd"]
        magnitudes = given["m"], deviation, given["mmax"] or 10
        names = [*_OTHERS, *(name + "Increasing" * bool(given["inc"]) for name in _WITH_TWO_SCALES)]
        choice = RandomChoice(
            TimmChange(name, given["p"], magnitudes, self.interpolation, self.fill)
            for name in names
        )
        return choice._operations() * int(given["n"])


def _settings(config: str) -> dict[str, float]:
    kind, *parts = str(config).split("-")
    settings = dict(_DEFAULTS)
    for part in parts:
        match = re.fullmatch(r"([a-z]+)([0-9]{1,3}(?:\.[0-9]+)?)", part)
        if match is None or match[1] not in settings:
            raise ValueError(f"config has {part!r}, but its keys are {', '.join(settings)}")
        settings[match[1]] = float(match[2])
    if kind != "rand":
        raise ValueError(f"config must be like 'rand-m9-mstd0.5-inc1', not {config!r}")
    return settings
