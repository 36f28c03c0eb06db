"""A source of pixels, and what has been done to it so far."""

from typing import Any, NamedTuple

from feedline import _native
from feedline.arrays.dtypes import Array
from feedline.errors import DecodeError
from feedline.jobs.job import decode_here
from feedline.lazy import lifetimes, tally
from feedline.lazy.replay import AFFINE, FILTERS, TURNS, Recipe, Replay, Step, ValueTable

# Each view of a JPEG is a decode. For more than this many, one whole decode is cheaper.
_MOST_DECODES = 2
# Batches wait in memory, where a larger file would take more than its tensor does.
_LARGEST_SENT = 1 << 20


class Origin:
    """A JPEG's bytes or, with a `pixel_shape`, pixels, in their own `mode`. Recordings share it."""

    def __init__(
        self,
        data: bytes,
        mode: str,
        name: str = "",
        pixel_shape: tuple[int, int, int] | None = None,
    ) -> None:
        self.data, self.mode, self.name, self.pixel_shape = data, mode, name, pixel_shape
        self._decodes = 0
        self._first_batch: int | None = None
        self._whole: dict[str, Origin] = {}

    @property
    def is_reused(self) -> bool:
        """Whether it was decoded for an earlier batch, and so is kept by the dataset."""
        return self._first_batch is not None and self._first_batch < lifetimes.batch_number

    def claim_for_pool(self, tensor_bytes: int) -> bool:
        """Say whether to send it to the trainer's process, and if so count that as its decode."""
        self._note_use()
        if self.pixel_shape is not None:
            return len(self.data) <= tensor_bytes
        if self._decodes >= _MOST_DECODES or len(self.data) > max(tensor_bytes, _LARGEST_SENT):
            return False
        tally.current.in_pool += not self._decodes
        self._decodes += 1
        return True

    def render(self, mode: str, steps: tuple[Step, ...], table: ValueTable | None) -> Array:
        self._note_use()
        is_first = self.pixel_shape is None and not self._decodes
        self._decodes += 1
        if self.pixel_shape is None and self._decodes > _MOST_DECODES:
            if mode not in self._whole:
                pixels = self._decode(Recipe(mode, None, (), None), False)
                self._whole[mode] = Origin(pixels.tobytes(), mode, self.name, pixels.shape)
                lifetimes.at_end_of_batch(self._whole.clear)
            return self._whole[mode].render(mode, steps, table)
        return self._decode(Recipe(mode, self.pixel_shape, steps, table), is_first)

    def _note_use(self) -> None:
        if self._first_batch is None:
            self._first_batch = lifetimes.batch_number

    def _decode(self, recipe: Recipe, is_counted: bool) -> Any:
        request = Replay(self.data, recipe)
        try:
            pixels = decode_here(request)
        except DecodeError, ValueError:
            tally.current.by_pillow[tally.DAMAGED] += is_counted
            return request.by_pillow()
        if is_counted:
            tally.current.in_workers[tally.caller()] += 1
        return pixels


class Recording(NamedTuple):
    """Each method returns the longer recording, or None if only Pillow can take that step.

    `mode` is "L" or "RGB". `values` is a tensor's table: (channels, 1, 256), and never changed.
    """

    origin: Origin
    mode: str
    size: tuple[int, int]
    steps: tuple[Step, ...] = ()
    values: Any = None
    is_planar: bool = False  # whether torch would have laid it out channel by channel

    @property
    def outweighs_its_pixels(self) -> bool:
        return len(self.origin.data) > 2 * self.size[0] * self.size[1] * len(self.mode)

    @property
    def is_resized(self) -> bool:
        return any(step[0] == "resize" for step in self.steps)

    def cropped(self, left: int, top: int, right: int, bottom: int) -> Recording | None:
        width, height = self.size
        if max(left, 0) >= min(right, width) or max(top, 0) >= min(bottom, height):
            return None
        return self._then(("crop", (left, top, right, bottom)), right - left, bottom - top)

    def resized(self, width: int, height: int, resample: int) -> Recording | None:
        # A grey image may be a mask, which must stay exact.
        if self.mode != "RGB" or resample not in FILTERS:
            return None
        return self._then(("resize", (width, height), int(resample)), width, height)

    def warped(
        self, size: tuple[int, int], matrix: tuple[float, ...], resample: int, fill: tuple[int, ...]
    ) -> Recording | None:
        # It is within a level of Pillow's, and an image that is not resized stays exact.
        if not self.is_resized or resample not in FILTERS:
            return None
        return self._then(("transform", size, AFFINE, matrix, int(resample), 1, fill), *size)

    def turned(self, method: int) -> Recording | None:
        if method not in TURNS:
            return None
        size = self.size[::-1] if TURNS[method][0] else self.size
        return self._then(("transpose", int(method)), *size)

    def _then(self, step: Step, width: int, height: int) -> Recording | None:
        if not (0 < width <= _native.MAX_SIDE and 0 < height <= _native.MAX_SIDE):
            return None
        return Recording(self.origin, self.mode, (width, height), (*self.steps, step), *self[4:])
