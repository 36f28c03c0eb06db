"""Accelerate builds a loader of torch's from our arguments. It gets some that do our work."""

import sys
import types
from typing import Any

import torch

from feedline.torch.decoder import Decoder
from feedline.torch.fetching import Fetcher, Task, holds_requests
from feedline.torch.stats import Report


def is_accelerate_asking() -> bool:
    """Call it from a property. All others get the argument that the user gave."""
    return sys._getframe(2).f_globals.get("__name__", "").startswith("accelerate.")


class DecodingCollate:
    """Stands for `chosen`, the user's function. With workers, `Context` does this job."""

    def __init__(self, chosen: Any, is_batched: bool, report: Report) -> None:
        vars(self).update(chosen=chosen, _is_batched=is_batched, _report=report)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("chosen"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.chosen, name, value)

    def __call__(self, samples: Any) -> Any:
        self._report.was_rebuilt = True
        stock = types.SimpleNamespace(
            fetch=lambda _: samples, auto_collation=self._is_batched, collate_fn=self.chosen
        )
        # Only requests may take a draw from the trainer's generator, as their transforms would.
        seed = int(torch.randint(2**62, ())) if holds_requests(samples) else 0
        loaded = Fetcher(stock).load(Task(0, seed, None))
        decoder = Decoder(self._report, False, 0)
        decoder.start(loaded)
        decoder.finish(loaded, None)
        if loaded.error is not None:
            raise vars(loaded).pop("error")
        return loaded.batch
