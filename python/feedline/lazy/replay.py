"""Carries out recorded steps: natively, or by Pillow for a file that our decoder refuses."""

import io
from typing import Any, NamedTuple

import numpy as np

from feedline import _native
from feedline.arrays.dtypes import Array, numpy_dtype
from feedline.jobs.request import Request
from feedline.storage.media import Media

# The name of a Pillow method, and its arguments.
type Step = tuple[Any, ...]

# All by Pillow's numbers. A turn is: swap the axes, mirror left and right, mirror top and bottom.
AFFINE = 0
FILTERS = {2: _native.Filter.BILINEAR, 3: _native.Filter.BICUBIC}
TURNS = {
    0: (False, True, False),
    1: (False, False, True),
    2: (True, False, True),
    3: (False, True, True),
    4: (True, True, False),
    5: (True, False, False),
    6: (True, True, True),
}
_TURNING = _native.transpose(), _native.flip(False), _native.flip(True)

IS_EAGER = "_feedline_is_eager"


def disable_recording(image: Any) -> Any:
    """Make Pillow decode an image file that is not yet loaded."""
    setattr(image, IS_EAGER, True)
    return image


class ValueTable(NamedTuple):
    """What each channel's 256 levels become."""

    dtype: _native.Dtype
    entries: bytes


class Recipe(NamedTuple):
    """It gives (height, width, channels) levels, or with a `table`, values with channels first."""

    mode: str
    pixel_shape: tuple[int, int, int] | None  # None for a JPEG
    steps: tuple[Step, ...]
    table: ValueTable | None


class Replay(Request):
    __slots__ = ()
    _OPTIONS = Recipe._fields

    def __init__(self, source: Media, recipe: Recipe) -> None:
        self._describe(source, 0, recipe)

    def _compile(self) -> _native.Request:
        mode, pixel_shape, steps, table = self._options
        chain = [operation for step in steps for operation in _operations(*step)]
        if table is not None:
            chain.append(_native.look_up(*table))
        options = _native.image_options(_native.Mode[mode], False, pixel_shape)
        return _native.image_request([chain], options)

    def by_pillow(self) -> Array:
        from PIL import Image

        mode, pixel_shape, steps, table = self._options
        if pixel_shape is None:
            image = disable_recording(Image.open(io.BytesIO(self.source))).convert(mode)
        else:
            image = Image.frombytes(mode, pixel_shape[1::-1], bytes(self.source))
        for name, *arguments in steps:
            image = getattr(image, name)(*arguments)
        levels = np.atleast_3d(np.array(image))
        if table is None:
            return levels
        values = np.frombuffer(table.entries, numpy_dtype(table.dtype)).reshape(-1, 256)
        return np.stack([each[levels[..., channel]] for channel, each in enumerate(values)])


def _operations(name: str, *arguments: Any) -> list[_native.Operation]:
    if name == "crop":
        left, top, right, bottom = arguments[0]
        return [_native.crop(left, top, right - left, bottom - top)]
    if name == "resize":
        (width, height), resample = arguments
        return [_native.resize(width, height, FILTERS[resample])]
    if name == "transform":
        (width, height), _, matrix, resample, _, fill = arguments
        return [_native.affine(width, height, matrix, _native.Sampling(FILTERS[resample], fill))]
    return [each for each, is_used in zip(_TURNING, TURNS[arguments[0]], strict=True) if is_used]
