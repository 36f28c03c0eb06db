"""Tells how far Lightning's loop has come, which is not how far its loader has."""

import enum
import sys
import traceback


class Progress(enum.Enum):
    IN_STEP = enum.auto()  # also when the caller is not Lightning
    # It counts the batches, and never asks for the one after the last. It resumes with its next
    # epoch, which would be the empty rest of this one.
    EPOCH_ENDED = enum.auto()
    # From a loader without a length it has taken one batch more than it has trained on.
    ONE_BEHIND = enum.auto()


def progress_at_checkpoint() -> Progress:
    """Call it from `state_dict`. Lightning offers no hook for this, hence the stack."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_qualname == "_FitLoop.on_save_checkpoint":
            loop = frame.f_locals["self"]
            if getattr(loop._data_fetcher, "batches", None):
                return Progress.ONE_BEHIND
            if loop.epoch_loop.batch_progress.is_last_batch:
                return Progress.EPOCH_ENDED
    return Progress.IN_STEP
