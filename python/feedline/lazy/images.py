"""Makes Pillow's JPEGs wait, in this process. Only a worker may call `install`.

An image that waits is of Pillow's own class. It has a recording, and lacks the attribute that holds
its pixels, so that any code which reads that attribute comes to `_PixelsOnDemand`.

That attribute, `_im`, is the only private name used here: `_size`, `tile` and `fp` are part of
Pillow's interface for plugins. `self_check.py` verifies the result in each worker.
"""

import contextlib
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from PIL import Image, ImageFile

from feedline import _native
from feedline.lazy import lifetimes, tally
from feedline.lazy.recording import Origin, Recording
from feedline.lazy.replay import IS_EAGER, disable_recording

_PIXELS = "_im"
_RECORDING = "_feedline_recording"
_JPEG_KINDS = ("PIL.JpegImagePlugin", "PIL.MpoImagePlugin")

is_in_use = False


def install(patches: contextlib.ExitStack) -> None:
    if _PIXELS not in vars(Image.new("L", (1, 1))) or hasattr(Image.Image, _PIXELS):
        raise AttributeError(f"an image does not keep its pixels in the attribute {_PIXELS}")
    # Never removed: it is read only for a lazy image, which may outlive the other patches.
    setattr(Image.Image, _PIXELS, _PixelsOnDemand())
    for cls in (Image.Image, ImageFile.ImageFile):
        patches.callback(setattr, cls, "load", cls.load)
        cls.load = _load_later(cls.load)
    for record in (convert, copy, crop, resize, transform, transpose):
        original = getattr(Image.Image, record.__name__)
        patches.callback(setattr, Image.Image, record.__name__, original)
        setattr(Image.Image, record.__name__, _recorded(original, record))


def recording_of(image: Any) -> Recording | None:
    """Return None unless the image waits. A JPEG that is not yet loaded begins to."""
    state = vars(image)
    if _PIXELS not in state:
        if (recording := state.get(_RECORDING)) is None:
            return None
        if not (recording.origin.is_reused or state.get("tile")):  # a tile is of another frame
            return recording
        _make_real(image)
    elif state.get("tile") and state[_PIXELS] is None and IS_EAGER not in state:
        if reason := _begin_to_wait(image):
            tally.current.by_pillow[reason] += 1
            disable_recording(image)
        else:
            return state[_RECORDING]
    return None


def _begin_to_wait(image: Any) -> str | None:
    """Read the file when Pillow would, and leave it as Pillow would. Or return why not."""
    global is_in_use
    if type(image).__module__ not in _JPEG_KINDS:
        is_colour = image.mode in ("RGB", "RGBA", "CMYK")
        return (
            f"{image.format} is left to Pillow. Store photographs as JPEG"
            if is_colour
            else tally.MASKS
        )
    if image.mode not in ("L", "RGB"):
        return f"a JPEG is {image.mode}. Save it again as RGB"
    if image.decoderconfig or image.tell():
        return "draft(), thumbnail() or seek() chose how to decode. Use resize()"
    whole_tiles = [[("jpeg", box, 0, (image.mode, ""))] for box in (None, (0, 0, *image.size))]
    if image.tile not in whole_tiles:
        return "an image's tile attribute selects part of the file. Use crop()"
    try:
        image.fp.seek(0)
        data = bytes(image.fp.read())
    except Exception:  # Pillow will raise it in its own way
        return "a file could not be read whole"
    # An error has to be raised now, where the dataset may be waiting to catch it.
    if not _native.jpeg_has_sound_structure(data):
        return tally.DAMAGED
    origin = Origin(data, image.mode, str(image.filename or getattr(image.fp, "name", "")))
    if not getattr(image, "is_animated", False):
        image.__exit__(None, None, None)  # closes the file only if Pillow opened it
    image.tile, image.readonly, image.fp = [], 0, None
    is_in_use = True
    _hold(image, Recording(origin, image.mode, image.size))
    return None


def _hold(image: Any, recording: Recording) -> Any:
    del vars(image)[_PIXELS]
    vars(image)[_RECORDING] = recording
    if recording.outweighs_its_pixels:
        lifetimes.if_kept(image, _make_real)
    return image


def _make_real(image: Any) -> None:
    getattr(image, _PIXELS)


class _PixelsOnDemand:
    def __get__(self, image: Any, kind: type | None = None) -> Any:
        if image is None or (recording := vars(image).get(_RECORDING)) is None:
            raise AttributeError(_PIXELS)
        pixels = recording.origin.render(recording.mode, recording.steps, None)
        made = Image.frombytes(recording.mode, recording.size, pixels.data)
        core = vars(image).setdefault(_PIXELS, made.im)
        vars(image).pop(_RECORDING, None)
        return core


class _AccessOnDemand:
    """What `load` returns. Most of its callers only want the file read."""

    def __init__(self, image: Any) -> None:
        self._image = image

    @functools.cached_property
    def _access(self) -> Any:
        _make_real(self._image)
        return self._image.load()

    def __getitem__(self, place: Any) -> Any:
        return self._access[place]

    def __setitem__(self, place: Any, colour: Any) -> None:
        self._access[place] = colour

    def __getattr__(self, name: str) -> Any:
        return getattr(self._access, name)


def _load_later(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def load(self: Any) -> Any:
        return original(self) if recording_of(self) is None else _AccessOnDemand(self)

    return load


def _recorded(original: Callable[..., Any], record: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if (before := recording_of(self)) is not None:
            try:
                after = record(before, *args, **kwargs)
            except TypeError, ValueError, OverflowError:  # for Pillow to accept or to refuse
                after = None
            if after is not None:
                return _hold(_derive_image(self, after), after)
        return original(self, *args, **kwargs)

    return method


def _derive_image(source: Any, recording: Recording) -> Any:
    """Return an image with the recording's mode and size, and the `info` that Pillow would give."""
    template = Image.new(source.mode, (1, 1), None)
    template.info = source.info
    image = template.convert(recording.mode)
    image._size = recording.size
    return image


@functools.lru_cache(1024, typed=True)
def _round_coordinate(value: Any) -> int:
    """Measure how Pillow rounds a side of a crop box, which differs between its releases."""
    if abs(value) > _native.MAX_SIDE:
        raise OverflowError(f"the coordinate {value} exceeds {_native.MAX_SIDE}")
    pixel = Image.new("1", (1, 1))
    if value < 0:
        return 1 - pixel.crop((value, 0, 1, 1)).width
    return pixel.crop((-1, 0, value, 1)).width - 1


# These take those of Pillow's arguments that they can honour.


def convert(before: Recording, mode: str | None = None) -> Recording | None:
    if mode in (None, before.mode):
        return before
    # The decoder converts first, and only once.
    if mode not in ("L", "RGB") or before.is_resized or before.mode != before.origin.mode:
        return None
    return before._replace(mode=mode)


def copy(before: Recording) -> Recording:
    return before


def crop(before: Recording, box: Any = None) -> Recording | None:
    if box is None:
        return before
    if not isinstance(box, (tuple, list)):
        return None
    after = before.cropped(
        *(side if type(side) is int else _round_coordinate(side) for side in box)
    )
    is_bomb = after and after.size[0] * after.size[1] > (Image.MAX_IMAGE_PIXELS or float("inf"))
    return None if is_bomb else after


def resize(
    before: Recording, size: Any, resample: Any = None, box: Any = None, reducing_gap: Any = None
) -> Recording | None:
    if box is not None or reducing_gap is not None:
        return None
    width, height = map(operator.index, size)
    return before.resized(width, height, Image.BICUBIC if resample is None else resample)


def transform(
    before: Recording,
    size: Any,
    method: Any,
    data: Any,
    resample: Any = Image.NEAREST,
    *,
    fillcolor: Any = None,
) -> Recording | None:
    colour = (0, 0, 0) if fillcolor is None else fillcolor
    if method != Image.AFFINE or type(colour) is not tuple or len(colour) != 3 or len(data) != 6:
        return None
    fill, (width, height) = tuple(map(operator.index, colour)), map(operator.index, size)
    if not (all(map(math.isfinite, data)) and min(fill) >= 0 and max(fill) <= 255):
        return None
    return before.warped((width, height), tuple(map(float, data)), resample, fill)


def transpose(before: Recording, method: Any) -> Recording | None:
    return before.turned(operator.index(method))
