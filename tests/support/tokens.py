"""Random pipelines whose samples are lists of tokens that occur once in a run.

Steps only move tokens about, so a multiset tells whether one was lost or repeated. A token holds
its sample's random draw, which is new on each lap.
"""

import collections
import functools
import itertools
import random

import numpy as np

import feedline as fl
from support.loaders import stored

PAD = -1


def document(bad, x, rng):
    if bad and x % bad == 0:
        raise ValueError(f"{x} is bad")
    draw = int(rng.integers(1 << 40))
    return [(draw * 1000 + x) * 16 + at for at in range(1 + x * x % 11)]


def tokens_in(value):
    if isinstance(value, dict):
        value = value["tokens"]
    if isinstance(value, (list, np.ndarray)):
        return [token for each in value for token in tokens_in(each)]
    return [] if value == PAD else [int(value)]


def pieces(size, value):
    tokens = tokens_in(value)
    return [tokens[at : at + size] for at in range(0, len(tokens), size)]


def redraw(value, rng):
    draw = int(rng.integers(1 << 40)) << 14
    return [token ^ draw for token in value]


def keep(sevenths, rejected, value):
    tokens = tokens_in(value)
    if tokens and tokens[0] // 16 % 7 < sevenths:
        rejected.update(tokens)
        return False
    return True


def label(count, value):
    return sum(token // 7 for token in tokens_in(value)) % count


def random_steps(rng):
    """Return the steps on single samples, which no world size changes, and those after them."""

    def some(count, *verbs):
        sizes = {"filter": (1, 3), "flat_map": (1, 5), "pack": (2, 13), "redraw": (0, 0)}
        return [(verb, rng.randint(*sizes[verb])) for verb in rng.choices(verbs, k=count)]

    first = some(rng.randint(0, 3), "filter", "flat_map", "redraw")
    rest = some(rng.choice([0, 1, 1]), "pack")
    rest += some(rng.randint(0, 2) * len(rest), "filter", "flat_map", "pack")
    if rng.random() < 0.85:
        rest.append((rng.choice(["batch", "bucket"]), rng.randint(2, 4)))
        rest += some(rng.choice([0, 0, 1, 2]), "filter", "flat_map", "flat_map")
    rest.insert(rng.choice([0, rng.randint(0, len(rest))]), ("repeat", None))
    return first, rest


def build(source, steps, rejected, bad=0, **options):
    loader = fl.Pipeline(source, max_failures=None, **options).map(functools.partial(document, bad))
    for verb, size in steps:
        match verb:
            case "filter":
                loader = loader.filter(functools.partial(keep, size, rejected))
            case "flat_map":
                loader = loader.flat_map(functools.partial(pieces, size))
            case "redraw":
                loader = loader.map(redraw)
            case "pack":
                loader = loader.map(tokens_in).pack(size, pad=PAD)
            case "batch":
                loader = loader.batch(size, collate=list)
            case "bucket":
                loader = loader.batch(size, collate=list, bucket=functools.partial(label, 3))
            case _:
                loader = getattr(loader, verb)(size)
    return loader


def leg(make, world_size, steps, states=None, **request):
    """Run each rank for some steps, and return their batches and their own states."""
    batches, saved = [], []
    for rank in range(world_size):
        with make(rank=rank, world_size=world_size) as loader:
            if states is not None:
                order = random.Random(rank).sample(states, len(states))
                loader.load_state_dict(order, **request)
            batches.append(list(map(tokens_in, itertools.islice(loader, steps))) if steps else [])
            saved.append(stored(loader.state_dict(per_rank=True)))
    return batches, saved


def counted(batches):
    return collections.Counter(token for each in batches for batch in each for token in batch)


def to_version_1(state):
    """Return the state as version 1 without its optional fields, if that version can express it."""
    periods = state["mix"]["periods"] if state["mix"] else []
    if state["handover"] or any(period["lap"] or period["position"] for period in periods):
        return state
    omitted_keys = ("handover", "remainder", "mix")
    return {key: value for key, value in state.items() if key not in omitted_keys} | {"version": 1}


def as_released(states):
    return list(map(to_version_1, states))
