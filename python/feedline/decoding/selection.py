"""Checks the arguments of `Video` that choose frames."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline import _native, checks

_MOST_CLIPS = 1 << 16
_DRAWN = ("random", "keyframe")


class Selection(NamedTuple):
    indices: Any
    frames: int | None
    stride: int
    fps: float | None
    spread: bool
    start: Any
    end: float | None
    short: str
    clips: int | None
    times: Any
    tolerance: float | None
    window: Any

    def is_drawn(self) -> bool:
        return self.start in _DRAWN

    def in_seconds(self) -> dict[str, Any]:
        """Return the arguments that need frames to have times."""
        start = {"a start in seconds": not isinstance(self.start, str) and self.start}
        return start | {name: getattr(self, name) for name in ("fps", "end", "times", "window")}

    def checked(self) -> Selection:
        indices, frames, stride, fps, spread, start, end, short, clips, times, tolerance, window = (
            self
        )
        frames = checks.optional(checks.integer, "frames", frames, 1, _native.MAX_FRAMES)
        stride = checks.integer("stride", stride, 1, _native.MAX_FRAMES)
        fps = checks.optional(checks.positive, "fps", fps)
        clips = checks.optional(checks.integer, "clips", clips, 1, _MOST_CLIPS)
        tolerance = checks.optional(checks.real, "tolerance", tolerance, 0)
        spread = checks.flag("spread", spread, "`start` says where in each part a frame is taken")
        start = checks.seconds_or_choice("start", start, (*_DRAWN, "center"))
        is_placed = isinstance(start, str)
        if end is not None and checks.real("end", end) <= (0 if is_placed else float(start)):
            raise ValueError("end must be after start")
        if window is not None:
            if end is not None or (start and not is_placed):
                raise ValueError("window takes the place of a start in seconds, and of end")
            window = _checked_window(window)
        if tolerance is not None and times is None:
            raise ValueError("tolerance goes with times")
        spacings = [stride != 1, fps is not None, spread]
        if indices is not None or times is not None:
            is_both = indices is not None and times is not None
            if any([*spacings, frames, start, end, clips, window, is_both]):
                name = "times" if indices is None else "indices"
                raise ValueError(
                    f"{name} choose the frames alone: drop the other arguments that do"
                )
            if times is None:
                indices, clips = checked_rows("indices", indices, "iu", "integers")
            else:
                times, clips = checked_rows("times", times, "iuf", "numbers of seconds")
        elif sum(spacings) > 1:
            raise ValueError("choose one of stride, fps and spread")
        elif frames is None and (spread or clips or is_placed):
            raise ValueError("spread, clips and a random or centred start need a number of frames")
        elif spread and start == "keyframe":
            raise ValueError("spread cannot take start='keyframe'")
        elif spread and clips and start != "random":
            raise ValueError("spread takes clips only with start='random', or all would be alike")
        short = checks.choice("short", short, ("repeat", "loop", "error"))
        spacing = frames, stride, fps, spread
        return Selection(indices, *spacing, start, end, short, clips, times, tolerance, window)

    def compile(self) -> _native.Selection:
        is_placed = isinstance(self.start, str)
        start, end = self.window or (0 if is_placed else self.start, self.end)
        return _native.Selection(
            self.indices or (),
            self.times or (),
            self.tolerance,
            self.frames,
            self.stride,
            self.fps,
            self.spread,
            _native.Start[self.start.upper() if is_placed else "FIXED"],
            start,
            end,
            _native.Short[self.short.upper()],
            self.clips,
        )


def _checked_window(window: Any) -> tuple[float, float]:
    if not hasattr(window, "__len__") or len(window) != 2:
        raise TypeError(f"window must be (from, to) in seconds, not {window!r}")
    begin, end = (checks.real("window", each, 0) for each in np.asarray(window).tolist())
    if end <= begin:
        raise ValueError(f"window must end after it begins, unlike {window!r}")
    return begin, end


def _check_length(name: str, rows: Any) -> None:
    """A range or a broadcast array costs nothing until it is copied."""
    has_clips = isinstance(rows, (list, tuple)) and len(rows) > 0
    for row in (rows, rows[0]) if has_clips else (rows,):
        shape = getattr(row, "shape", (len(row),) if isinstance(row, Sequence) else ())
        if max(shape, default=0) > _native.MAX_FRAMES:
            raise ValueError(f"{name} are over the limit of {_native.MAX_FRAMES} frames in a clip")


def checked_rows(
    name: str, values: Any, kinds: str, what: str
) -> tuple[tuple[tuple[Any, ...], ...], int | None]:
    """Return a row for each clip, and their number if there is an axis for them."""
    advice = f"{name} must be a list of {what}, or equally long lists of them"
    if not hasattr(values, "__len__") and not hasattr(values, "__iter__"):
        raise TypeError(advice)
    rows = values if hasattr(values, "__len__") else list(values)
    _check_length(name, rows)
    try:
        array = np.asarray(rows)
    except ValueError:
        raise ValueError(advice) from None
    if (
        array.ndim not in (1, 2)
        or (array.size and array.dtype.kind not in kinds)
        or array.shape[0] < array.ndim - 1
    ):
        raise TypeError(advice)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite")
    rows = tuple(map(tuple, np.atleast_2d(array).tolist()))
    return rows, len(rows) if array.ndim == 2 else None
