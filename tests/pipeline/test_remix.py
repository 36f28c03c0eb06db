"""A mix that follows a schedule, or resumes with other weights and sources."""

import collections
import functools
import itertools
import json
import logging
import os
import random

import pytest

import feedline as fl
from support.chains import Records
from support.loaders import epoch, in_global_order, run_ranks, stored
from support.tokens import as_released, counted, leg

SEEDS = range(int(os.environ.get("FEEDLINE_CHAINS", 200)) // 8)
APART = 10**6  # source n's samples begin at n times this


class Numbered(fl.Source):
    """Its samples never recur: each is the count of those before it, over all its laps."""

    def __init__(self, number, size):
        self.number, self.size, self.seeds = number, size, set()

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.number * APART + index

    @property
    def index_count(self):
        return APART

    def order(self, seed, lap, shuffle):
        self.seeds.add(seed)
        return lambda position: (lap * self.size + position) % APART

    def fingerprint(self):
        return str(self.number)


def by_source(samples):
    groups = collections.defaultdict(list)
    for sample in samples:
        groups[sample // APART].append(sample % APART)
    return groups


def random_mix(rng, sources):
    """Return it, and the weight of each source's number."""
    chosen = rng.sample(sources, rng.randint(1, len(sources)))
    weights = [rng.randint(1, 5), *(rng.randint(0, 5) for _ in chosen[1:])]
    mix = fl.Mix(chosen, weights, length=rng.choice([None, None, 2 * 1024 + 77]))
    return mix, {source.number: weight for source, weight in zip(chosen, weights, strict=True)}


@pytest.mark.parametrize("seed", SEEDS)
def test_each_source_goes_on_from_its_own_place(seed):
    rng = random.Random(seed)
    sources = [Numbered(number, rng.choice([30, 400, 1500])) for number in range(4)]
    shape = rng.choice([lambda p: p.batch(8), lambda p: p.repeat(2).batch(8)])

    def make(mix, **ranks):
        return shape(fl.Pipeline(mix, shuffle=seed % 4 > 0, seed=seed, **ranks))

    seen, states, most_epochs = [], None, 1 if "repeat" in str(make(range(1))) else 9
    for _ in range(rng.randint(2, 6)):
        mix, weights = random_mix(rng, sources)
        world_size, steps = rng.randint(1, 3), rng.choice([0, 1, rng.randrange(90)])
        probe = make(mix)
        probe.load_state_dict(states or probe.state_dict(), remix=True)
        left = len(probe) * 8 - probe.state_dict()["cursor"]
        if left < 8 * world_size * (steps + 2):
            world_size, steps = 1, 10**6 if most_epochs > 1 else 0  # on to the next epoch
        batches, states = leg(functools.partial(make, mix), world_size, steps, states, remix=True)
        new = list(counted(batches).elements())
        assert all(weights.get(number) for number in by_source(new))
        assert states == states[:1] * world_size
        assert len(json.dumps(states[0])) < 3000
        seen += new

    # A whole epoch with all the sources pays what the shuffle still owed of each.
    last = make(fl.Mix(sources, [1] * 4, length=12_000))
    last.load_state_dict(states, remix=True)
    seen += itertools.chain(*epoch(last))
    for drawn in by_source(seen).values():
        assert sorted(drawn) == list(range(len(drawn)))
    assert all(len(source.seeds) == 1 for source in sources)
    assert len(set().union(*(source.seeds for source in sources))) == 4


def packed(mix, steps, **ranks):
    def document(x):
        return [x * 16 + at for at in range(1 + x * x % 11)]

    loader = fl.Pipeline(mix, shuffle=True, **ranks).filter(lambda x: x % 5).map(document)
    return steps(loader).take(10**6)


PACKINGS = [
    lambda p: p.repeat().pack(40).batch(2),
    lambda p: p.pack(40, pad=-1).batch(2).repeat(),
    lambda p: p.repeat().pack(40).batch(2, bucket=lambda s: s["tokens"][0] % 3),
    lambda p: p.repeat().flat_map(list).batch(50, bucket=lambda x: x % 3),
]


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_no_token_is_lost_as_the_mix_and_the_world_size_change_together(seed):
    rng, steps = random.Random(seed), PACKINGS[seed // 2 % len(PACKINGS)]
    sources = [Numbered(number, rng.choice([50, 400])) for number in range(4)]
    seen, states = collections.Counter(), None
    for count in (2, 2, 3, 4):
        weights = [rng.randint(1, 5) for _ in range(count)]
        mix = fl.Mix(rng.sample(sources[:count], count), weights)
        make = functools.partial(packed, mix, steps)
        batches, states = leg(make, rng.randint(1, 4), rng.choice([0, 1, 9]), states, remix=True)
        seen += counted(batches)
    furthest = {n: max(drawn) for n, drawn in by_source(token // 16 for token in seen).items()}
    make = functools.partial(packed, fl.Mix(sources, [1] * 4, length=400), steps)
    batches, states = leg(make, 2, 150, states, remix=True)
    seen += counted(batches)
    samples = [n * APART + at for n, last in furthest.items() for at in range(last + 1)]
    assert set(seen) >= {x * 16 + at for x in samples if x % 5 for at in range(1 + x * x % 11)}
    assert set(seen.values()) == {1}
    assert all(len(state["mix"]["periods"]) == 1 for state in states)


def test_a_source_can_leave_a_packed_run_and_come_back(caplog):
    a, b = Numbered(0, 300), Numbered(1, 300)
    both, alone = (functools.partial(packed, fl.Mix(s), PACKINGS[0]) for s in ([a, b], [b]))
    first, states = leg(both, 3, 7)
    second, states = leg(alone, 2, 30, states, remix=True)
    assert set(by_source(token // 16 for token in counted(second))) == {1}
    assert "a source has left the mix" in caplog.text
    third, _ = leg(both, 1, 100, states, remix=True)
    seen = counted(first) + counted(second) + counted(third)
    assert set(seen.values()) == {1}
    samples = [APART + at for at in range(300) if at % 5]
    assert set(seen) >= {x * 16 + at for x in samples for at in range(1 + x * x % 11)}


def test_a_source_that_leaves_by_way_of_weight_0_loses_nothing():
    a, b = Numbered(0, 300), Numbered(1, 3000)
    seen, states = collections.Counter(), None
    for mix, world_size, steps in [
        (fl.Mix([a, b], [1, 1]), 3, 7),
        (fl.Mix([a, b], [0, 1]), 3, 20),
        (fl.Mix([b]), 2, 5),
        (fl.Mix([a, b], [1, 1]), 1, 100),
    ]:
        make = functools.partial(packed, mix, PACKINGS[0])
        batches, states = leg(make, world_size, steps, states, remix=True)
        seen += counted(batches)
    assert set(seen) >= {x * 16 + at for x in range(300) if x % 5 for at in range(1 + x * x % 11)}


@pytest.mark.parametrize("steps", range(1, 9))
def test_the_saved_seed_decides_what_a_leaving_source_is_part_of(steps):
    a, b = Numbered(0, 300), Numbered(1, 300)

    def make(sources, seed, **ranks):
        samples = fl.Pipeline(fl.Mix(sources), shuffle=True, seed=seed, **ranks).repeat()
        return samples.batch(2, collate=list).flat_map(list)

    def outcome(seed):
        try:
            return leg(functools.partial(make, [b], seed), 1, 9, states, remix=True)[0]
        except ValueError as error:
            return str(error)

    _, states = leg(functools.partial(make, [a, b], 7), 2, 2 * steps - 1)
    assert outcome(0) == outcome(7)


def test_a_remix_after_the_end_of_a_repeating_epoch_warns(caplog):
    def make(weights):
        return fl.Pipeline(fl.Mix([range(60), range(30)], weights)).repeat().take(9)

    list(loader := make([2, 1]))
    make([1, 1]).load_state_dict(loader.state_dict(), remix=True)
    assert "save inside the loop" in caplog.text


def test_a_sequence_under_way_cannot_lose_a_source():
    a, b = Numbered(0, 300), Numbered(1, 300)

    def make(*mix):
        return functools.partial(packed, fl.Mix(*mix), PACKINGS[2])

    _, states = leg(make([a, b]), 3, 7)
    with pytest.raises(ValueError, match="weight of 0"):
        leg(make([b]), 2, 0, states, remix=True)
    _, states = leg(make([a, b], [0, 1]), 2, 30, states, remix=True)
    assert counted(leg(make([b]), 2, 1, states, remix=True)[0])


def mixed(weights, sources=(range(900), range(APART, APART + 900)), **ranks):
    return fl.Pipeline(fl.Mix(sources, weights), shuffle=True, **ranks).batch(10)


def test_new_weights_hold_at_once_and_in_later_epochs():
    epoch(loader := mixed([1, 1]), 7)
    (resumed := mixed([1, 9])).load_state_dict(loader.state_dict(), remix=True)
    assert 5 < len(by_source(itertools.chain(*epoch(resumed, 20)))[0]) < 40
    epoch(resumed, 3)
    (again := mixed([1, 9])).load_state_dict(stored(resumed.state_dict()))
    assert epoch(again)[:3] != epoch(mixed([1, 9]), 3)
    assert (whole := epoch(again)) == epoch(resumed)
    assert len(by_source(itertools.chain(*whole))[0]) == pytest.approx(180, abs=1)
    resumed.set_epoch(0)
    assert epoch(resumed) == epoch(mixed([1, 9]))


def test_asking_changes_nothing_if_the_mix_is_the_same():
    whole = epoch(mixed([1, 2]))
    epoch(loader := mixed([1, 2]), 7)
    (resumed := mixed([1, 2])).load_state_dict(loader.state_dict(), remix=True)
    assert resumed.state_dict() == loader.state_dict()
    assert epoch(resumed) == whole[7:]


def test_a_change_that_cannot_be_made_is_refused_with_the_cure():
    epoch(loader := mixed([1, 1]), 7)
    state = loader.state_dict()
    with pytest.raises(ValueError, match=r"other data.*remix=True"):
        mixed([1, 2]).load_state_dict(state)
    with pytest.raises(ValueError, match="save it again"):
        mixed([1, 2]).load_state_dict(as_released([state]), remix=True)
    loader.load_state_dict(as_released([state]))
    assert loader.state_dict() == state
    with pytest.raises(ValueError, match="whose source is a Mix"):
        fl.Pipeline(range(9), shuffle=True).load_state_dict(state, remix=True)

    def make(weights, **ranks):
        return packed(fl.Mix([range(9), range(20, 50)], weights), PACKINGS[0], **ranks)

    epoch(loader := make([1, 1], rank=0, world_size=2), 2)
    for per_rank in (False, True):
        with pytest.raises(ValueError, match="list of every rank's"):
            state = loader.state_dict(per_rank=per_rank)
            make([1, 2], rank=0, world_size=2).load_state_dict(state, remix=True)


def test_no_source_starts_over_or_takes_another_s_place_unannounced(caplog):
    def resume(before, after):
        epoch(loader := mixed(None, before), 2)
        mixed(None, after).load_state_dict(loader.state_dict(), remix=True)

    alike, inner = [Records(30, 0) for _ in range(3)], [range(9), range(9, 30)]
    with pytest.raises(ValueError, match="look alike"):
        resume(alike, alike[1:])
    with pytest.raises(ValueError, match="only the outermost"):
        resume([fl.Mix(inner, [1, 1])], [fl.Mix(inner, [1, 2])])
    with caplog.at_level(logging.WARNING):
        resume(inner, [*inner, range(40)])
        assert not caplog.records
        resume(alike[:2], alike)
        resume(inner, [range(9), range(9, 31)])
    assert "by their order" in caplog.records[0].message
    assert "sources [1] of the mix, which start from their beginning" in caplog.records[1].message


SCHEDULE = {0: [1, 0, 0], 100: [1, 3, 0], 1700: [0, 1, 1]}


def scheduled(schedule=SCHEDULE, **ranks):
    sources = [Numbered(number, 400) for number in range(3)]
    return fl.Pipeline(fl.Mix(sources, schedule), shuffle=True, **ranks).batch(10)


def test_weights_follow_a_schedule_across_epochs_at_any_world_size():
    loader = scheduled()
    samples = [x for _ in range(2) for batch in epoch(loader) for x in batch]
    for low, high, counts in [(0, 100, [100]), (100, 1700, [400, 1200]), (1700, 2400, [350, 350])]:
        assert sorted(map(len, by_source(samples[low:high]).values())) == counts
    assert set(by_source(samples[1700:])) == {1, 2}
    assert all(sorted(drawn) == list(range(len(drawn))) for drawn in by_source(samples).values())
    before, state = run_ranks(scheduled, 3, 7)
    after, _ = run_ranks(scheduled, 2, state=state)
    assert in_global_order(before) + in_global_order(after) == samples[:1200]


def test_a_schedule_keeps_its_clock_through_a_change():
    epoch(loader := scheduled([1, 0, 0]), 3)
    with pytest.raises(ValueError, match="remix=True"):
        scheduled({0: [1, 0, 0], 50: [0, 1, 0]}).load_state_dict(loader.state_dict())
    resumed = scheduled({0: [0, 0, 1], 50: [0, 1, 0]})
    resumed.load_state_dict(loader.state_dict(), remix=True)
    assert [set(by_source(batch)) for batch in epoch(resumed, 3)] == [{2}, {2}, {1}]


def test_short_phases_starve_no_rare_source():
    schedule = {start: [1, 190, 0] for start in range(0, 1200, 20)}
    assert len(by_source(itertools.chain(*epoch(scheduled(schedule))))[0]) == 6


def test_a_schedule_resumes_far_into_a_run():
    mix = fl.Mix([range(10**12), range(-(10**12), 0)], {0: [1, 0], 10**12: [0, 1]})
    loader = fl.Pipeline(mix, shuffle=True).batch(4)
    loader.load_state_dict(loader.state_dict() | {"cursor": 10**12 - 4, "steps": 5})
    assert [[x < 0 for x in batch] for batch in epoch(loader, 2)] == [[False] * 4, [True] * 4]


def test_a_replacement_under_a_schedule_comes_from_the_bad_sample_s_source():
    mix = fl.Mix([range(100, 200), Records(40, 3)], {0: [1, 0], 10: [0, 1]})
    assert max(list(fl.Pipeline(mix, on_error="replace"))[10:]) < 100


@pytest.mark.parametrize("schedule", [{}, {5: [1, 1, 1]}, {0: [1, 1, 1], 5: [1]}, {-1: [1] * 3}])
def test_a_wrong_schedule_is_refused(schedule):
    with pytest.raises(ValueError, match=r"schedule|one weight for each"):
        scheduled(schedule)
