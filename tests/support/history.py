"""All that a user can see of a pipeline's run, to compare with what a release gave."""

import functools
import hashlib
import json
import re
import warnings

import pytest

import feedline as fl
from support.chains import build
from support.loaders import plain, stored

STATE_KEYS = ("version", "seed", "shuffle", "epoch", "cursor", "steps", "stages", "source")
RELEASED_UNKNOWN_FORMAT_MESSAGE = "not a JPEG, PNG, WebP, GIF, BMP, TIFF or AVIF image"


def digest(data):
    return hashlib.blake2b(json.dumps(data, sort_keys=True).encode(), digest_size=6).hexdigest()


def start(loader):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "without batch")
        return iter(loader)


@functools.cache
def get_unknown_format_message():
    with pytest.raises(fl.DecodeError) as raised:
        fl.decode_image(b"unknown")
    return str(raised.value).removeprefix("<7 bytes>: ")


def steps_of(loader):
    """Yield each batch of an epoch. A bad sample's error counts as one, and ends it."""
    try:
        yield from map(plain, start(loader))
    except ValueError as error:
        message = str(error).replace(get_unknown_format_message(), RELEASED_UNKNOWN_FORMAT_MESSAGE)
        texts = [type(error).__name__, message, *getattr(error, "__notes__", [])]
        yield [re.sub(r"/\S*/", "", text) for text in texts]  # folders differ between runs


def released_part(state):
    """Return the version 1 fields, without "written" and an iterable's later fields."""
    assert (state["version"], state["handover"]) == (2, None)
    stages = [[name, own[:3] if name == "source" else own] for name, own in state["stages"]]
    return [(state | {"version": 1, "stages": stages})[key] for key in (*STATE_KEYS, "only_for")]


def history(chain, folder, **options):
    """Return digests of two epochs' batches and states, and the states from the middle of one."""
    batches, states = [], []
    with build(chain, folder, **options) as loader:
        for _ in range(2):
            batches.append([])
            for batch in steps_of(loader):
                batches[-1].append(batch)
                states.append([stored(loader.state_dict(per_rank=own)) for own in (False, True)])
    middle = len(batches[0]) // 2
    described = [released_part(state) for pair in states for state in pair]
    return {
        "batches": digest(batches),
        "states": digest(described),
        "saved": states[middle - 1] if middle else [],
        "rest": digest(batches[0][middle:]),
    }
