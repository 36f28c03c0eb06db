"""`batch(cost=..., budget=...)`. The random chains have it among every other step."""

import collections
import functools
import json
import random

import numpy as np
import pytest

import feedline as fl
from feedline.pipeline.packing import pack_origins
from support import chains
from support.history import digest
from support.loaders import epoch, stored
from support.media import FORMATS
from support.oracle import PlainWindow, Sample
from support.sources import Unforeseen
from support.tokens import as_released, counted, leg


def costs_of(kind, count, seed=0):
    rng = np.random.default_rng(seed)
    utterances = rng.normal(14.2, 1.4, count), rng.uniform(1.4, 12, count)
    return {
        "read speech": np.where(rng.random(count) < 0.75, *utterances),
        "log-normal": rng.lognormal(1.6, 0.7, count).clip(0.3, 60),
        "text": np.ceil(30 * (1 + rng.pareto(1.3, count))).clip(1, 4096),
    }[kind].tolist()


def numbers(costs, size, budget, window=None, drop_last=False, **options):
    loader = fl.Pipeline(range(len(costs)), **{"shuffle": True} | options)
    return loader.batch(size, drop_last, cost=costs.__getitem__, budget=budget, window=window)


@pytest.mark.parametrize(
    ("kind", "count", "size", "budget"),
    [
        ("read speech", 3000, 32, 100),
        ("read speech", 6000, 10**9, 1600),
        ("log-normal", 3000, 16, 60),
        ("log-normal", 10_000, 32, 1000),
        ("text", 3000, 8, 4096),
        ("text", 10_000, 256, 8192),
    ],
)
def test_batches_are_full_of_data_and_in_no_order(kind, count, size, budget):
    costs = costs_of(kind, count)
    batches = epoch(numbers(costs, size, budget))
    assert sorted(at for batch in batches for at in batch) == list(range(count))
    rows, largest = np.array([(len(b), max(costs[at] for at in b)) for b in batches]).T
    assert (rows <= size).all() and (rows * largest <= budget).all()
    assert sum(costs) >= 0.95 * (rows * largest).sum()
    assert np.mean(rows / np.minimum(size, budget // largest)) >= 0.95
    assert abs(np.corrcoef(largest.argsort().argsort(), range(len(rows)))[0, 1]) < 0.3
    assert 0.4 < np.mean(np.diff(largest) > 0) < 0.6


@pytest.mark.parametrize("drop_last", [False, True])
def test_the_default_window_gives_what_the_oracle_does(drop_last):
    costs, plain, expected = costs_of("text", 1000), PlainWindow(5, 4096, None, drop_last), []
    for at, cost in enumerate(costs):
        plain.add(Sample(at, 0, at), cost)
        expected += plain.batches(has_ended=False)
    plain.drop_remainder()
    expected += plain.batches(has_ended=True)
    assert epoch(numbers(costs, 5, 4096, drop_last=drop_last, shuffle=False)) == [
        [each.value for each in batch] for batch in expected
    ]


def test_the_seed_and_the_epoch_choose_the_order():
    costs = costs_of("log-normal", 300)
    first, second = epoch(loader := numbers(costs, 8, 60)), epoch(loader)
    assert first == epoch(numbers(costs, 8, 60)) != second
    assert first != epoch(numbers(costs, 8, 60, seed=1))
    assert epoch(in_order := numbers(costs, 8, 60, shuffle=False)) == epoch(in_order)


@pytest.mark.parametrize(("cost", "budget", "rows"), [(0, 1, 50), (0.1, 0.3, 2), (0.1, 1, 10)])
def test_the_budget_is_met_to_the_last_bit(cost, budget, rows):
    assert {len(batch) for batch in numbers([cost] * 101, 50, budget, drop_last=True)} == {rows}


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("source", [range, chains.Stream])
@pytest.mark.parametrize(("count", "window"), [(60, None), (300, 100)])
def test_each_lap_is_batched_before_the_next(count, window, source, drop_last):
    def make():
        loader = fl.Pipeline(source(count), shuffle=source is range).repeat(4)
        return loader.batch(8, drop_last, cost=lambda at: at % 29 + 1, budget=60, window=window)

    batches = epoch(make())
    samples, late = [at for batch in batches for at in batch], 8 if drop_last else 0
    for laps in range(1, 5):
        seen = collections.Counter(samples[: laps * count])
        assert sum(seen[at] != laps for at in source(count)) <= 2 * late
    for steps in range(len(batches) // 4 - 3, len(batches) // 4 + 3):
        epoch(loader := make(), steps)
        (resumed := make()).load_state_dict(stored(loader.state_dict()))
        assert epoch(resumed) == batches[steps:]


def test_drop_last_leaves_out_other_samples_in_each_epoch():
    loader = numbers(costs_of("log-normal", 1000), 64, 600, drop_last=True)
    epochs = [counted([epoch(loader)]) for _ in range(6)]
    assert all(900 < len(each) < 1000 for each in epochs)
    assert len(set().union(*epochs)) == 1000


def test_short_laps_fill_batches_together():
    loader = fl.Pipeline(range(50)).repeat(100).batch(64, True, cost=lambda _: 1, budget=600)
    assert [len(batch) for batch in loader] == [64] * 78


def test_a_small_source_keeps_its_share_of_a_mix():
    costs = costs_of("log-normal", 20_000)
    mix = fl.Mix([range(30), range(30, 20_000)], [1, 1])
    loader = fl.Pipeline(mix, shuffle=True).repeat().batch(16, cost=costs.__getitem__, budget=100)
    assert 0.42 < np.mean(np.concatenate(list(loader.take(300))) < 30) < 0.58


def test_a_huge_size_is_only_a_cap():
    loader = fl.Pipeline(range(200)).repeat()
    batches = loader.batch(10**9, cost=lambda at: 100 if at == 7 else 10, budget=100)
    assert len(list(batches.filter(lambda batch: len(batch) > 1).take(50))) == 50


@pytest.mark.parametrize("window", [None, 300])
def test_buckets_keep_portraits_from_landscapes(window):
    rng = np.random.default_rng(0)
    longer, kinds = rng.integers(10, 40, 3000), rng.choice(3, 3000, p=[0.7, 0.299, 0.001])
    sizes = longer[:, None] * np.array([(3, 4), (4, 3), (1, 9)])[kinds]

    def make():
        loader = fl.Pipeline(range(3000), shuffle=True)
        terms = {"budget": 80_000, "window": window, "bucket": lambda at: str(kinds[at])}
        return loader.batch(32, cost=lambda at: sizes[at].prod(), **terms)

    batches = epoch(make())
    assert sorted(at for batch in batches for at in batch) == list(range(3000))
    assert all(len(set(kinds[batch])) == 1 for batch in batches)
    padded = [len(batch) * sizes[batch].max(axis=0).prod() for batch in batches]
    assert max(padded) <= 80_000
    assert sizes.prod(axis=1).sum() > (0.85 if window else 0.95) * sum(padded)
    for steps in (1, 77, len(batches) - 5):
        epoch(loader := make(), steps)
        (resumed := make()).load_state_dict(stored(loader.state_dict()))
        assert epoch(resumed) == batches[steps:]


def test_the_cheapest_sample_can_be_replaced():
    def sample(at):
        return fl.Image(np.zeros((2, 2, 3), np.uint8) if at else b"bad"), at

    loader = fl.Pipeline(range(5), on_error="replace").map(sample)
    assert sum(len(rows) for _, rows in loader.batch(4, cost=lambda s: s[1], budget=99)) == 5


@pytest.mark.parametrize("bad", [-1, np.nan, np.inf, 10.5, 10**400, None, "3", [1], np.ones(1)])
def test_a_bad_cost_makes_a_bad_sample(bad):
    costs = [np.float32(1), np.array(2), True, bad, 10]
    with pytest.raises((TypeError, ValueError, OverflowError)) as caught:
        epoch(numbers(costs, 4, 10))
    assert "stage cost(__getitem__) failed on sample 3" in caught.value.__notes__[0]
    skipping, replacing = (numbers(costs, 4, 10, on_error=how) for how in ("skip", "replace"))
    assert sorted(counted([epoch(skipping)]).elements()) == [0, 1, 2, 4]
    assert (seen := counted([epoch(replacing)])).total() == 5 and 3 not in seen
    assert [each.index for each in skipping.failures + replacing.failures] == [3, 3]


def test_the_loop_can_go_on_after_a_bad_cost():
    batches = iter(numbers([1, 1, -1, 1], 4, 10, shuffle=False))
    with pytest.raises(ValueError, match="at least 0"):
        next(batches)
    assert epoch(batches) == [[0, 1, 3]]


def test_wrong_arguments_are_refused_at_once():
    for options in [
        {"cost": len},
        {"budget": 1},
        {"window": 5},
        {"cost": 1, "budget": 1},
        {"cost": len, "budget": 0},
        {"cost": len, "budget": np.nan},
        {"cost": len, "budget": 1, "window": 0},
        {"cost": len, "budget": 1, "bucket": len, "drop_last": True},
        {"cost": len, "budget": 1, "max_wait": 1},
    ]:
        with pytest.raises((TypeError, ValueError), match=r"cost|budget|window"):
            fl.Pipeline([]).batch(2, **options)


@pytest.mark.parametrize(
    "options", [{"pad": 0}, {"collate": lambda rows: [*zip(*rows, strict=True)]}]
)
def test_only_what_is_delivered_is_decoded_and_a_replacement_fits(options):
    def sample(at):
        pixels = np.full((at + 5, 5, 3), at, np.uint8)
        return fl.Image(b"bad" if at in (0, 1, 9) else pixels), at

    def make():
        loader = fl.Pipeline(Unforeseen(range(40)), on_error="replace").map(sample)
        return loader.batch(3, cost=lambda s: s[1] or 3, budget=80, **options)

    for images, rows in (batches := list(make())):
        assert len(rows) * max(rows) <= 80 and [each[0, 0, 0] for each in images] == list(rows)
    assert sum(len(rows) for _, rows in batches) >= 39
    loader = make().take(2)
    delivered = sum(len(rows) for _, rows in loader)
    assert {stage.name: stage.items for stage in loader.stats().stages}["decode"] <= delivered


def endless(source=range(5000), budget=60, window=None, reads=None, **options):
    def cost(at):
        if reads is not None:
            reads.append(at)
        return at * at % 29 + 1

    loader = fl.Pipeline(source, shuffle=not isinstance(source, chains.Stream), seed=3, **options)
    return loader.repeat().batch(8, cost=cost, budget=budget, window=window).take(10**6)


def test_ranks_that_could_fall_out_of_step_are_refused():
    with pytest.raises(ValueError, match=r"repeat\(\).take"):
        iter(numbers([1] * 9, 2, 5, rank=0, world_size=2))


@pytest.mark.parametrize(
    ("source", "most"), [(lambda: range(5000), 1000), (lambda: chains.Stream(10**5), 2500)]
)
def test_a_resume_is_exact_small_and_reads_only_a_window(source, most):
    whole = epoch(endless(source()), 1520)
    for steps in (1, 1500):
        epoch(loader := endless(source()), steps)
        state = stored(loader.state_dict())
        assert len(json.dumps(state)) < 2000
        with endless(source(), reads=(reads := [])) as resumed:
            resumed.load_state_dict(state)
            assert epoch(resumed, 20) == whole[steps : steps + 20]
        assert len(reads) < most  # of 5,000 so far, or more


def test_one_state_for_all_ranks_is_replayed_only_with_the_same_terms():
    make = functools.partial(endless, rank=1, world_size=2)
    epoch(loader := make(), 5)
    (resumed := make()).load_state_dict(state := loader.state_dict())
    assert epoch(resumed, 3) == epoch(make(), 8)[5:]
    for other in make(budget=61), make(window=50):
        with pytest.raises(ValueError, match="other stages"):
            other.load_state_dict(state)


@pytest.mark.parametrize("seed", range(12))
def test_no_sample_is_lost_or_repeated_as_ranks_and_budgets_change(seed):
    rng = random.Random(seed)
    source = fl.Mix([range(90), range(100, 300)]) if seed % 2 else range(250)
    splits = seed % 3 == 0

    def draws(at, rng):
        return [int(rng.integers(1 << 40)) for _ in range(at % 3 if splits else 1)]

    def samples(**ranks):
        loader = fl.Pipeline(source, shuffle=True, seed=seed, **ranks).repeat().map(draws)
        return loader.flat_map(list) if splits else loader.map(sum)

    def make(budget, window, **ranks):
        loader = samples(**ranks).batch(6, cost=lambda x: x % 9, budget=budget, window=window)
        return loader.take(10**6)

    seen, states = collections.Counter(), None
    for steps in [rng.randint(1, 20), 0, rng.randint(1, 9), 150]:
        terms = functools.partial(make, rng.randint(8, 30), rng.choice([10, 40]))
        given = as_released(states) if states and rng.random() < 0.5 else states
        batches, states = leg(terms, rng.randint(1, 3), steps, given)
        seen += counted(batches)
    assert set(seen.values()) == {1} and set(epoch(samples(), 150)) <= set(seen)


def test_stored_states_still_resume():
    for name, record in json.loads((FORMATS / "state-budget.json").read_text()).items():
        source = chains.Stream(10**5) if name == "iterable" else range(5000)
        for world_size, expected in record["rest"].items():
            batches, _ = leg(
                functools.partial(endless, source), int(world_size), 30, record["states"]
            )
            assert digest(batches) == expected


def test_a_damaged_state_is_refused():
    _, (state,) = leg(endless, 1, 3)
    (name, (_, _, origins)), take = state["stages"]
    texts = [
        origins[:-8],
        origins[4:],
        origins[::-1],
        "é",
        pack_origins([(1, 2)]),
        pack_origins([-1]),
    ]
    for own in [
        [8, ""],
        [0, "AA=="],
        [8, "AA==", origins],
        [0],
        *([0, "", x] for x in [*texts, 5]),
    ]:
        with pytest.raises(ValueError, match="damaged"):
            endless().load_state_dict(state | {"stages": [[name, own], take]})
    for text in texts:
        remainder = state["remainder"] | {"states": [[text, []], take[1]]}
        with pytest.raises(ValueError, match="damaged"):
            endless(rank=0, world_size=2).load_state_dict(state | {"remainder": remainder})
