"""Resuming from the list of every rank's state. FEEDLINE_CHAINS sets how many chains are tried."""

import collections
import functools
import itertools
import json
import os
import random

import pytest

import feedline as fl
from support import chains
from support.history import digest
from support.loaders import epoch, stored
from support.media import FORMATS
from support.tokens import as_released, build, counted, leg, random_steps

SEEDS = range(int(os.environ.get("FEEDLINE_CHAINS", 200)) // 5)
pytestmark = pytest.mark.filterwarnings("ignore:without batch")


@pytest.mark.parametrize("seed", SEEDS)
def test_no_token_is_lost_or_repeated_through_any_changes(seed):
    rng, rejected = random.Random(seed), set()
    first, rest = random_steps(rng)
    source = fl.Mix([range(9), range(50, 80)], [1, 2]) if seed % 4 == 0 else range(37 + seed % 9)
    on_error = rng.choice(["raise", "skip", "replace"])
    options = {"shuffle": rng.random() < 0.7, "seed": seed, "on_error": on_error}
    options["bad"] = 7 * (on_error != "raise")

    def make(**ranks):
        # A worker's note of what it rejected would stay in the worker.
        processes = seed % 8 == 1 and not any(verb == "filter" for verb, _ in rest)
        return build(source, first + rest, rejected, processes=processes, **options, **ranks)

    seen, states = collections.Counter(), None
    for _ in range(rng.randint(1, 4)):
        steps = rng.choice([0, 1, 2, rng.randint(3, 25)])
        batches, states = leg(make, rng.randint(1, 4), steps, states)
        seen += counted(batches)

    # The oracle has no ranks, states or groups. All that any rank had begun must come.
    due, laps = set(), build(source, [*first, ("repeat", None)], set(), **options)
    with laps:
        for sample in itertools.islice(laps, 20_000):
            due.update(sample)
            if len(due) > len(seen) and due > set(seen):
                break
    assert due > set(seen)
    world_size = rng.randint(1, 4)
    for steps in (20, 40, 80, 160, 320, 640, 1280):
        if due <= set(seen) | rejected:
            break
        batches, states = leg(make, world_size, steps, states)
        seen += counted(batches)
    assert due <= set(seen) | rejected
    assert set(seen.values()) <= {1}


def endless_chain(seed):
    """Return one of the chains with every kind of step, whose ranks drift apart and never end."""
    for chain in map(chains.random_chain, itertools.count(seed * 1000)):
        verbs = [step[0] for step in chain["steps"]]
        if (
            chain["source"][0] not in ("stream", "function")
            and chain["options"]["on_error"] != "raise"
            and ["repeat", None] in chain["steps"]
            and {"filter", "flat_map", "pack", "twice", "coin", "budget"} & set(verbs)
            and "take" not in verbs[verbs.index("repeat") : -1]
        ):
            chain["steps"][-1], chain["options"]["shuffle"] = ["take", 1000], True
            chain["source"][1] += 40  # so that each rank has a batch in each lap
            return chain


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_neither_another_stop_nor_released_states_change_what_follows(seed, chain_data):
    rng, chain = random.Random(seed), endless_chain(seed)

    def run(world_size, steps, states=None):
        batches, saved = [], []
        for rank in range(world_size):
            with chains.build(chain, chain_data, rank=rank, world_size=world_size) as loader:
                if states is not None:
                    loader.load_state_dict(states)
                batches.append(epoch(loader, steps))
                saved.append(stored(loader.state_dict(per_rank=True)))
        return batches, saved

    before, after = rng.sample([1, 2, 3], 2)
    _, states = run(before, rng.randint(1, 20))
    whole, _ = run(after, 12, states)
    assert all(len(each) == 12 for each in whole)
    assert run(after, 12, as_released(states))[0] == whole
    _, later = run(after, stop := rng.randint(0, 8), states)
    assert run(after, 12 - stop, later)[0] == [each[stop:] for each in whole]


def packed(source=range(60), steps=(("pack", 7), ("bucket", 2)), **options):
    steps = [("repeat", None), ("filter", 2), ("flat_map", 4), *steps, ("take", 10**6)]
    return build(source, steps, set(), **{"shuffle": True} | options)


def test_at_the_same_world_size_the_list_goes_on_as_each_state_would():
    whole, _ = leg(packed, 3, 12)
    _, states = leg(packed, 3, 5)
    assert leg(packed, 3, 7, states)[0] == [each[5:] for each in whole]
    (loader := packed(rank=1, world_size=3)).load_state_dict(states)
    assert loader.state_dict(per_rank=True) == states[1]
    assert loader.state_dict()["only_for"]["rank"] is None


def test_the_state_of_a_lone_rank_is_its_own_list():
    epoch(loader := packed(), 5)
    state = stored(loader.state_dict())
    (resumed := packed(rank=1, world_size=2)).load_state_dict(state)
    (listed := packed(rank=1, world_size=2)).load_state_dict([state])
    assert epoch(resumed, 9) == epoch(listed, 9)


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize("repeats_last", [False, True])
def test_reads_and_sizes_do_not_grow_as_ranks_drift_apart(repeats_last, is_released):
    reads = []

    def make(**ranks):
        """Even samples are four times as long, so rank 1 of 2 runs far ahead of rank 0."""
        loader = fl.Pipeline(range(50), **ranks).map(lambda x: reads.append(x) or x).prefetch(1)
        loader = loader if repeats_last else loader.repeat()
        loader = loader.map(lambda x: [x] * (12 - x % 2 * 9)).pack(29, pad=-1).batch(2).prefetch(1)
        return (loader.repeat() if repeats_last else loader).take(10**6)

    _, states = leg(make, 2, 400)
    reads.clear()
    _, states = leg(make, 3, 1, as_released(states) if is_released else states)
    assert len(reads) < 1000  # of some 10,000 so far, and 5,000 that rank 0 is behind
    for world_size, steps in [(5, 0), (2, 1), (7, 0), (1, 0), (4, 1)] * 3:
        _, states = leg(make, world_size, steps, states)
    assert max(len(json.dumps(state)) for state in states) < 1500


def test_take_within_a_lap_keeps_each_old_rank_to_its_samples():
    def make(**ranks):
        numbers = fl.Pipeline(range(100), **ranks).map(lambda x: [x]).filter(lambda x: x[0] % 3)
        return numbers.take(10).batch(2, collate=list).repeat().take(99)

    whole, _ = leg(make, 2, 5)
    before, states = leg(make, 2, 2)
    after, _ = leg(make, 1, 6, states)
    assert counted(before) + counted(after) == counted(whole)


def test_uneven_laps_go_on_at_a_world_size_that_makes_them_even_and_back():
    def make(**ranks):
        return fl.Pipeline(range(12), **ranks).take(12).repeat().map(lambda x: [x]).take(99)

    seen, states = collections.Counter(), None
    for world_size, steps in [(3, 1), (5, 1), (2, 0), (1, 16)]:
        batches, states = leg(make, world_size, steps, states)
        seen += counted(batches)
    assert seen == collections.Counter(list(range(12)) * 2)


def test_ranks_that_skipped_other_numbers_of_samples_go_on():
    def make(**ranks):
        return build(range(1, 61), [], None, bad=4, on_error="skip", **ranks)

    before, states = leg(make, 2, 9)
    assert states[0]["steps"] != states[1]["steps"]
    assert counted(before) + counted(leg(make, 3, 99, states)[0]) == counted(leg(make, 1, 99)[0])


@pytest.mark.parametrize("source", [lambda: range(1, 26), chains.Stream])
def test_a_list_of_ordinary_states_goes_on_as_one_of_them(source):
    def make(**ranks):
        return fl.Pipeline(source(), **ranks).repeat().batch(2).take(50)

    before, states = leg(make, 3, 2)
    after, _ = leg(make, 2, 3, states)
    assert sorted((counted(before) + counted(after)).elements()) == list(range(1, 25))


def test_an_iterable_that_is_filtered_goes_on_only_at_its_world_size():
    def make(**ranks):
        return fl.Pipeline(chains.Stream(), **ranks).repeat().filter(bool).batch(2).take(9)

    whole, _ = leg(make, 2, 9)
    _, states = leg(make, 2, 4)
    assert leg(make, 2, 5, states)[0] == [each[4:] for each in whole]
    with pytest.raises(ValueError, match="an iterable cannot go back"):
        leg(make, 3, 1, states)


def test_a_wrong_list_is_refused_with_the_reason():
    _, states = leg(packed, 3, 4)
    epoch(loader := packed(rank=2, world_size=3), 4)
    _, others = leg(packed, 3, 2, leg(packed, 2, 2)[1])
    _, third = leg(packed, 3, 3, leg(packed, 2, 1)[1])
    for wrong, reason in [
        ([], "empty"),
        (states[::2], "rank 1 is missing"),
        ([*states, states[1]], "rank 1 twice"),
        ([*states[:2], states[1]], "rank 1 twice"),
        ([*states[:2], leg(packed, 3, 5)[1][2]], "different steps"),
        ([*states[:2], states[2] | {"seed": 1}], "different seeds"),
        ([*states[:2], leg(packed, 4, 4)[1][2]], "different runs: world size"),
        ([*states[:2], others[2]], "different runs"),
        ([*third[:2], others[2]], "different runs"),
        ([*states[:2], loader.state_dict()], "some without"),
        ([loader.state_dict()] * 3, r"list of every rank's state_dict\(per_rank=True"),
        (states[0], r"list of every rank's state_dict\(per_rank=True"),
        ([*states[:2], None], "not a feedline state"),
        ([state | {"version": 3} for state in states], "version 3"),
    ]:
        with pytest.raises(ValueError, match=reason):
            packed(rank=0, world_size=2).load_state_dict(wrong)
    with pytest.raises(ValueError, match="sequences of 7 tokens"):
        packed(steps=[("pack", 8), ("bucket", 2)]).load_state_dict(states)


def test_an_ordinary_state_after_a_handover_is_right_or_refused():
    _, states = leg(packed, 3, 4)
    (alone := packed()).load_state_dict(states)
    whole = epoch(alone, 9)
    alone.load_state_dict(states)
    epoch(alone, 2)
    (resumed := packed()).load_state_dict(stored(alone.state_dict()))
    assert epoch(resumed, 7) == whole[2:]

    (loader := packed(rank=0, world_size=2)).load_state_dict(states)
    with pytest.raises(ValueError, match="per_rank=True"):
        loader.state_dict()
    epoch(loader, 1)
    epoch(loader, 1)  # the next epoch owes nothing to the handover
    assert loader.state_dict()["handover"] is None


def test_a_step_added_after_a_handover_keeps_it():
    _, states = leg(packed, 3, 4)
    (loader := packed(rank=1, world_size=2)).load_state_dict(states)
    assert epoch(loader.map(list), 5) == epoch(loader, 5)


def stored_pipeline(name, is_remixed, **ranks):
    parts = [range(9), range(50, 80), range(100, 140)]
    mix = fl.Mix(parts[::-1], {0: [1, 2, 3], 150: [3, 0, 1]}) if is_remixed else fl.Mix(parts[:2])
    if name == "in step":
        return fl.Pipeline(mix, shuffle=True, seed=7, **ranks).repeat().batch(3).take(99)
    if name == "laps":
        steps = [("filter", 3), ("pack", 5), ("batch", 2), ("flat_map", 3), ("repeat", None)]
        return build(mix, [*steps, ("take", 999)], set(), shuffle=True, seed=7, **ranks)
    return packed(mix, seed=7, **ranks)


RECORDS = json.loads((FORMATS / "state-2.json").read_text())


@pytest.mark.parametrize("name", RECORDS)
def test_version_2_states_still_resume(name):
    record = RECORDS[name]
    for key, is_remixed in [("first", False), ("remixed", True)]:
        for world_size, expected in record[key]["rest"].items():
            make = functools.partial(stored_pipeline, name, is_remixed)
            assert digest(leg(make, int(world_size), 30, record[key]["states"])[0]) == expected


def damaged(rng, value):
    """Return JSON data with one part changed."""
    if value and isinstance(value, (list, dict)) and rng.random() < 0.9:
        at = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value = value.copy()
        value[at] = damaged(rng, value[at])
        if rng.random() < 0.05:
            del value[at]
        return value
    return rng.choice([None, -1, 0, 1, 3, 10**4, 2**63, 0.5, "", "f", True, [], [0], [[1, 2]], {}])


@pytest.mark.parametrize("name", RECORDS)
def test_a_damaged_list_is_refused_or_runs_and_saves_again(name):
    rng, refused = random.Random(name), 0
    for _ in range(attempts := len(SEEDS) * 3):
        states = RECORDS[name][rng.choice(["first", "remixed"])]["states"]
        key = rng.choice([key for key in ("remainder", "mix", "only_for") if key in states[0]])
        if key == "mix":
            states = [
                each | {key: value} for value in [damaged(rng, states[0][key])] for each in states
            ]
        else:
            states = [states[0] | {key: damaged(rng, states[0][key])}, *states[1:]]
        with stored_pipeline(name, True, rank=0, world_size=rng.randint(1, 2)) as loader:
            try:
                loader.load_state_dict(states, remix=True)
                assert len(epoch(loader, 2)) == 2
            except ValueError as error:
                assert "feedline: stage" not in str(getattr(error, "__notes__", ""))
                refused += 1
                continue
            assert stored(loader.state_dict(per_rank=True))["steps"] > 2
    assert 0 < refused < attempts


@pytest.mark.parametrize("world_size", [1, 2])
def test_a_begun_batch_keeps_its_members_at_another_batch_size(world_size):
    def make(size, **ranks):
        batches = fl.Pipeline(range(1000), **ranks).repeat().batch(size, collate=list)
        return batches.flat_map(lambda batch: [batch[: len(batch) // 2], batch[len(batch) // 2 :]])

    first, states = leg(functools.partial(make, 4), world_size, 1)
    if world_size > 1:
        with pytest.raises(ValueError, match="through a batch of 4"):
            make(8, rank=0, world_size=world_size).load_state_dict(states[0])
    rest, _ = leg(functools.partial(make, 8), world_size, 9, states)
    assert sorted((counted(first) + counted(rest)).elements())[:30] == list(range(30))
