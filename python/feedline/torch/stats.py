"""What `DataLoader.stats()` says: a pipeline's figures, and who decoded the images."""

import dataclasses
import functools
import logging
import time
from dataclasses import dataclass

from feedline.lazy.tally import MASKS, Tally
from feedline.pipeline.runtime import Meters
from feedline.pipeline.stats import Stats, summarize
from feedline.torch.fetching import Loaded

_MOST_LISTED = 6
_NOT_TIMED = "Verdict: none, since the steps are taken from Accelerate's loader, out of our sight."
_ADVICE = {
    "source": "Raise num_workers if there are cores to spare.",
    "decoding": "Give this process more cores, or store smaller files.",
    "storage": "Set a disk cache for remote data, raise prefetch_factor, or use a faster disk.",
}


@dataclass(frozen=True, repr=False)
class LoaderStats(Stats):
    """What `DataLoader.stats()` returns: all that `Stats` has, and who decoded the images.

    The shares are of the samples or, where those have several images, of all but their masks.

    Attributes:
        native_share: The share that feedline decoded, from 0 to 1.
        pool_share: The share that it decoded straight into the batch, which is the fastest way.
        obstacles: How many images were outside `pool_share`, for each reason. A reason names an
            edit that would help.
    """

    native_share: float
    pool_share: float
    obstacles: dict[str, int]

    def __repr__(self) -> str:
        *table, verdict = super().__repr__().split("\n")
        table = table if self.steps else []
        shares = (
            f"Decoded natively: {self.native_share:.0%}. "
            f"Straight into the batch: {self.pool_share:.0%}."
        )
        reasons = [f"{count:8}  {reason}." for reason, count in self.obstacles.items()]
        return "\n".join([*table, shares, *reasons[:_MOST_LISTED], verdict])


@functools.cache
def _warn_once(message: str) -> None:
    logging.getLogger("feedline").warning("%s", message)


class Report:
    """`why_not` is the reason for the samples in which no image was seen."""

    def __init__(self) -> None:
        self.meters, self._tally = Meters(), Tally()
        self.why_not = "num_workers is 0, and images wait only in workers. Raise it"
        self.was_rebuilt = False  # the latest batch came through Accelerate's loader

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Report, ()

    def add(self, loaded: Loaded, workers: int) -> None:
        self._tally.add(loaded.tally)
        if loaded.self_check_failure is not None:
            self.why_not = loaded.self_check_failure
            _warn_once(loaded.self_check_failure)
        meter = self.meters.get("dataset", "source", max(workers, 1))
        meter.add(time.perf_counter() - loaded.seconds, loaded.tally.samples)

    def stats(self) -> LoaderStats:
        tally = self._tally
        obstacles = tally.by_pillow.copy()
        for name, count in tally.in_workers.copy().items():
            reason = (
                f"{name} needed the pixels, so a worker decoded them. It costs least after the "
                "crop and the resize, and nothing in the training loop"
            )
            obstacles[reason] = count
        masks = obstacles.pop(MASKS, 0)
        others = max(tally.samples - tally.in_pool - obstacles.total(), 0)
        obstacles.update({MASKS: min(masks, others), self.why_not: max(others - masks, 0)})
        timings = summarize(self.meters, [], _ADVICE)
        if self.was_rebuilt:
            timings = dataclasses.replace(timings, stages=[], bottleneck=None, verdict=_NOT_TIMED)
        total = tally.in_pool + obstacles.total() or 1
        return LoaderStats(
            **vars(timings),
            native_share=(tally.in_pool + tally.in_workers.total()) / total,
            pool_share=tally.in_pool / total,
            obstacles=dict((+obstacles).most_common()),
        )
