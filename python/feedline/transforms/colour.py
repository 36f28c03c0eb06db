"""Changes of colour and sharpness."""

import numbers
from collections.abc import Sequence

from feedline import _native, checks
from feedline.transforms import arguments
from feedline.transforms.arguments import Pair
from feedline.transforms.base import Sometimes, Transform

Jitter = float | Pair | None


def _jitter(
    name: str, value: Jitter, centre: float, least: float, most: float | None
) -> Pair | None:
    if value is None:
        return None
    if isinstance(value, numbers.Real):
        spread = checks.real(name, value, 0, most)
        value = max(centre - spread, least), centre + spread
    span = arguments.span(name, value, least, most)
    return None if span == (centre, centre) else span


class ColorJitter(Transform):
    """Change brightness, contrast, saturation and hue by random amounts, in a random order."""

    def __init__(
        self, brightness: Jitter = 0, contrast: Jitter = 0, saturation: Jitter = 0, hue: Jitter = 0
    ) -> None:
        self._describe(
            brightness=_jitter("brightness", brightness, 1, 0, None),
            contrast=_jitter("contrast", contrast, 1, 0, None),
            saturation=_jitter("saturation", saturation, 1, 0, None),
            hue=_jitter("hue", hue, 0, -0.5, 0.5),
        )

    def _operation(self) -> _native.Operation:
        return _native.color_jitter(*self._arguments.values())


class Grayscale(Transform):
    """Convert to grey, in one channel or in three equal ones."""

    num_output_channels: int

    def __init__(self, num_output_channels: int = 1) -> None:
        if num_output_channels not in (1, 3):
            raise ValueError(f"num_output_channels must be 1 or 3, not {num_output_channels!r}")
        self._describe(num_output_channels=int(num_output_channels))

    def _operation(self) -> _native.Operation:
        return _native.grayscale(self.num_output_channels)


class RandomGrayscale(Sometimes):
    """Convert to grey with probability `p`, keeping the number of channels."""

    def __init__(self, p: float = 0.1) -> None:
        self._describe(p=arguments.probability(p))

    def _operation(self) -> _native.Operation:
        return _native.grayscale(None)


class GaussianBlur(Transform):
    """Blur with a kernel of odd (width, height), and a `sigma` that is a number or a range."""

    kernel_size: tuple[int, int]
    sigma: Pair

    def __init__(self, kernel_size: int | Sequence[int], sigma: float | Pair = (0.1, 2.0)) -> None:
        sigmas = arguments.listed(sigma)
        self._describe(
            kernel_size=arguments.two_sides("kernel_size", kernel_size),
            sigma=arguments.positive_span("sigma", sigmas * 2 if len(sigmas) == 1 else sigmas),
        )
        if not all(side % 2 for side in self.kernel_size):
            raise ValueError(f"kernel_size must be odd, not {kernel_size!r}")

    def _operation(self) -> _native.Operation:
        return _native.gaussian_blur(*self.kernel_size, self.sigma)


class RandomSolarize(Sometimes):
    """With probability `p`, invert the levels from `threshold` up, on a scale of 0 to 255."""

    threshold: float

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        self._describe(threshold=checks.real("threshold", threshold), p=arguments.probability(p))

    def _operation(self) -> _native.Operation:
        return _native.adjust(_native.Adjustment.Solarize, self.threshold)
