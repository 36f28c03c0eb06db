"""Random chains of every step, source and on_error mode, broken and resumed, against the oracle.

FEEDLINE_CHAINS sets how many there are.
"""

import itertools
import os
import random

import pytest

from support.chains import build, random_chain
from support.history import history, start, steps_of
from support.loaders import stored
from support.oracle import ERROR, UNCOUNTABLE, Oracle

SEEDS = range(1000, 1000 + int(os.environ.get("FEEDLINE_CHAINS", 200)))


def chain_of(seed):
    chain = random_chain(seed)
    options, is_indexed = chain["options"], chain["source"][0] not in ("stream", "function")
    # Unshuffled, replacements keep within `take`, which has tests of its own.
    options["shuffle"] |= is_indexed and options["on_error"] == "replace"
    return chain


def run(loader, steps=None):
    """Leave the loop after so many steps, as `break` does."""
    seen = list(itertools.islice(steps_of(loader), steps))
    is_error = seen and isinstance(seen[-1], list) and isinstance(next(iter(seen[-1]), 0), str)
    return [*seen[:-1], ERROR] if is_error else seen


def random_ranks(rng, chain, folder, state=None):
    world_size = rng.randint(1, 4)
    ranks = {"rank": rng.randrange(world_size), "world_size": world_size}
    with build(chain, folder, **ranks) as loader:
        if state is not None:
            loader.load_state_dict(state)
        try:
            start(loader)
        except ValueError as error:
            assert "ranks c" in str(error)  # they could not stay in step
            return {"rank": 0, "world_size": 1}
    return ranks


@pytest.mark.parametrize("seed", SEEDS)
def test_breaks_and_resumes_as_the_oracle_says(seed, chain_data):
    rng, chain = random.Random(seed), chain_of(seed)
    ranks = random_ranks(rng, chain, chain_data)
    oracle = Oracle(chain, chain_data, **ranks)

    def make(ranks=ranks):
        return build(chain, chain_data, processes=rng.choice([0, 0, 1, 2]), **ranks)

    with make() as loader:
        steps = rng.randint(1, 4)
        assert run(loader, steps) == oracle.epoch(0)[:steps]
        assert run(loader) == oracle.epoch(1)
        assert run(loader) == oracle.epoch(2)
    if chain["source"][0] == "function":
        return

    expected, done, state = oracle.epoch(3), 0, None
    good = len(expected) - (ERROR in expected)
    for stop in [*sorted(rng.choices(range(good + 1), k=2)), None]:
        with make() as loader:
            if state is not None:
                loader.load_state_dict(state)
            loader.set_epoch(3)
            assert run(loader, None if stop is None else stop - done) == expected[done:stop]
            state, done = stored(loader.state_dict(per_rank=rng.random() < 0.5)), stop

    is_elastic = not (UNCOUNTABLE | {"repeat"}) & set(oracle.kinds)
    if is_elastic and good > 2:
        with make() as loader:
            run(loader, rng.randint(1, good - 2))
            state = stored(loader.state_dict())
        if len(oracle.epoch(0)) > state["steps"] + 1:
            others = random_ranks(rng, chain, chain_data, state)
            resumed = Oracle(
                chain, chain_data, **others, resumed=(state["steps"], ranks["world_size"])
            )
            with make(others) as loader:
                loader.load_state_dict(state)
                assert run(loader) == resumed.epoch(0)


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_processes_change_no_batch_error_or_state(seed, chain_data):
    chain = random_chain(seed)
    ranks = random_ranks(random.Random(seed), chain, chain_data)
    assert history(chain, chain_data, processes=2, **ranks) == history(chain, chain_data, **ranks)
