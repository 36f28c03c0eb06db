"""Helpers for driving pipelines as several ranks would."""

import itertools
import json

import numpy as np

from feedline import transforms as T

AUGMENT = T.Compose([T.RandomResizedCrop(12), T.RandomHorizontalFlip()])


def plain(value):
    """Return a batch as lists and numbers, which compare with ==."""
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


def epoch(pipeline, steps=None):
    return [plain(batch) for batch in itertools.islice(pipeline, steps)]


def stored(state):
    return json.loads(json.dumps(state))


def run_ranks(make, world_size, steps=None, state=None):
    """Return each rank's batches, and the one state that they share."""
    batches, states = [], []
    for rank in range(world_size):
        with make(rank=rank, world_size=world_size) as pipeline:
            if state is not None:
                pipeline.load_state_dict(state)
            batches.append(epoch(pipeline, steps))
            states.append(stored(pipeline.state_dict()))
    assert states == states[:1] * world_size
    assert len({len(each) for each in batches}) == 1
    return batches, states[0]


def in_global_order(batches, rows=lambda batch: batch):
    """Interleave the ranks' samples again."""
    streams = [[row for batch in each for row in rows(batch)] for each in batches]
    missing = object()
    return [
        row
        for step in itertools.zip_longest(*streams, fillvalue=missing)
        for row in step
        if row is not missing
    ]


def labelled_rows(batch):
    return [(np.array(image).tobytes(), label) for image, label in zip(*batch, strict=True)]
