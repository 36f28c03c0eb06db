"""Runs the user's Pipeline or DataLoader."""

import contextlib
import copy
import dataclasses
import functools
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

from feedline.cli.batches import Samples
from feedline.cli.data import listing_failures
from feedline.pipeline.pipeline import Pipeline
from feedline.pipeline.stages.collate import CustomCollate
from feedline.pipeline.steps import Step


def is_data_loader(value: object) -> bool:
    kind = getattr(sys.modules.get("torch.utils.data"), "DataLoader", None)
    return kind is not None and isinstance(value, kind)


def is_batched(loader: Any) -> bool:
    if isinstance(loader, Pipeline):
        return any(step.group_size for step in loader._steps)
    return loader.batch_sampler is not None


@contextlib.contextmanager
def running(loader: Any, bad: list[dict[str, str]], *, once: bool = False) -> Iterator[Any]:
    """A pipeline gets all the data, and passes over bad samples, which are then added to `bad`.

    With `once` it does not repeat, nor take the number of steps that went with repeating, nor drop
    its last batch.
    """
    if not isinstance(loader, Pipeline):
        yield loader
        return
    pipeline = copy.copy(loader)
    pipeline._on_error, pipeline._budget, pipeline._ranks = "skip", None, (None, 1)
    pipeline._steps = steps = tuple(_adapted(step, once) for step in pipeline._steps)
    if once and (at := next((n for n, step in enumerate(steps) if step.laps), None)) is not None:
        pipeline._steps = (*steps[:at], *(step for step in steps[at + 1 :] if step.limit is None))
    fresh = copy.copy(pipeline)  # whose log of failures has the new budget
    with fresh, listing_failures(fresh, bad):
        yield fresh


def _adapted(step: Step, once: bool) -> Step:
    if step.stage is CustomCollate:
        first: Any = functools.partial(_collate, step.arguments[0])
    elif once and step.group_size:
        first = False  # drop_last
    else:
        return step
    return dataclasses.replace(step, arguments=(first, *step.arguments[1:]))


def _collate(own: Callable[[list[Any]], Any], samples: list[Any]) -> Any:
    """A list of waveforms or clips would otherwise be taken for the fields of one batch."""
    batch = own(samples)
    is_list = type(batch) is list and len(batch) == len(samples)
    return Samples(batch) if is_list and all(map(operator.is_, batch, samples)) else batch
