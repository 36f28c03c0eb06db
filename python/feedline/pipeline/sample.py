"""The sample program: the source and the operations after it, as a function of (index, key).

An ordinary read takes a sample through the operations on their own threads, and a worker process
through some of them in a row. A replacement and a check of a cache run them all, from the start.
"""

import math
from collections.abc import Sequence
from typing import Any

from feedline import _native
from feedline.pipeline.failures import FailureLog, give_up
from feedline.pipeline.plan import Plan
from feedline.pipeline.runtime import Item, Lap, Run

MOST_REPLACEMENTS = 1000
_ATTEMPT = 1 << 62  # sets a replacement's key apart from others derived from the same sample's

type Program = Sequence[Any]  # of stages that have `apply`


def make_sample(program: Program, run: Run, item: Item) -> Item:
    """Make the sample that the item's index and key stand for."""
    item.value = item.stopped_by = item.error = None
    item.next, item.piece, item.is_fatal = 0, (), False
    return run_program(program, run, item)


def run_program(program: Program, run: Any, item: Item) -> Item:
    for operation in program:
        if item.next <= operation.number:
            operation.apply(run, item)
    return item


def replace_sample(program: Program, lap: Lap, item: Item, plan: Plan, log: FailureLog) -> None:
    """Put another sample in a bad one's place. The choice rests on the item's key alone."""
    source, seed = plan.settings.source, plan.settings.seed
    assert source is not None
    order = source.order(seed, lap.number, False) if plan.reach < len(source) else None
    # What lies before the bad sample is delivered too.
    reach = max(int(min(plan.reach, len(source))), item.index + 1 if order is int else 1)
    last, furthest = item.error, item.stopped_by or 0
    for attempt in range(MOST_REPLACEMENTS):
        # If the reach is unknown and nothing so far will do, later samples are the ones delivered.
        reach += plan.reach == 0 and attempt > 8 * reach and reach < len(source)
        bad = {(failure.index, *failure.piece) for failure, _ in item.failures}
        if len(bad) > log.budget or sum(len(each) == 1 for each in bad) == source.index_count:
            return  # the run is about to stop
        item.key = _native.derive_key(item.key, _ATTEMPT)
        item.index = source.replacement(item.index, item.key)
        if order is not None and (order is not int or item.index >= reach):
            item.index = order(_native.derive_key(item.key, 0) % reach)
        make_sample(program, lap.run, item)
        if item.stopped_by is None or item.is_fatal:
            return
        if item.error is not None:
            last, furthest = item.error, max(furthest, item.stopped_by)
        elif item.stopped_by > furthest:
            return  # it got as far as the bad one, and was then left out like any other
    if math.isfinite(item.batch_cost):  # none was cheap enough, so a row of its batch repeats
        return item.stop(furthest, last)
    give_up(item, f"{MOST_REPLACEMENTS} replacements in a row failed", last)
