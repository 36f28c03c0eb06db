"""Counts who decoded each image, and what stood in the way of the pool."""

import sys
import traceback
from collections import Counter
from dataclasses import dataclass, field

_MESSENGERS = ("feedline.lazy.", "PIL.", "torch.", "numpy.")
_LIBRARIES = ("torchvision.", "timm.")
MASKS = "a grey or palette image that is no JPEG is left to Pillow, as it may be a mask"
DAMAGED = "a JPEG is cut short, damaged or of a rare kind. `feedline check` lists such files"


@dataclass
class Tally:
    """`in_workers` is by the function that wanted the pixels, and `by_pillow` by the reason."""

    samples: int = 0
    in_pool: int = 0
    in_workers: Counter[str] = field(default_factory=Counter)
    by_pillow: Counter[str] = field(default_factory=Counter)

    def add(self, other: Tally) -> None:
        self.samples += other.samples
        self.in_pool += other.in_pool
        self.in_workers.update(other.in_workers)
        self.by_pillow.update(other.by_pillow)


current = Tally()  # this worker's, since its last batch


def take() -> Tally:
    global current
    taken, current = current, Tally()
    return taken


def caller() -> str:
    """Name what needs real pixels: a function or, within a library of transforms, its class."""
    name = ""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module, function = frame.f_globals.get("__name__", ""), frame.f_code.co_qualname
        if module.startswith(_MESSENGERS):
            continue
        if not module.startswith(_LIBRARIES):
            is_ours = module.startswith("feedline.")
            return name or (
                "the batch, which holds Pillow images," if is_ours else f"{module}.{function}"
            )
        if "." in function and "self" in frame.f_locals:
            return f"{module.partition('.')[0]}'s {type(frame.f_locals['self']).__name__}"
        name = f"{module}.{function}"
    return name
