import json
import random

import pytest

import feedline as fl
from support.chains import Stream
from support.loaders import AUGMENT, epoch, in_global_order, labelled_rows, run_ranks, stored
from support.media import FORMATS


@pytest.mark.parametrize("world_size", [1, 2, 3, 5])
@pytest.mark.parametrize("size", [2, 3, 8])
@pytest.mark.parametrize("count", [5, 16, 17, 25, 31, 41])
def test_every_sample_comes_once_in_equal_steps(count, size, world_size):
    def make(drop_last=False, **ranks):
        return fl.Pipeline(range(count), shuffle=True, **ranks).batch(size, drop_last)

    expected = list(fl.Pipeline(range(count), shuffle=True))
    batches, _ = run_ranks(make, world_size, len(make(rank=0, world_size=world_size)))
    assert in_global_order(batches) == expected
    assert all(0 < len(batch) <= size for each in batches for batch in each)
    steps = count // (size * world_size)
    batches, _ = run_ranks(lambda **ranks: make(True, **ranks), world_size, steps)
    assert in_global_order(batches) == expected[: steps * size * world_size]
    assert len(epoch(make(True, rank=0, world_size=world_size))) == steps


def test_ranks_are_told_before_they_can_hang():
    def numbers(count=9):
        return fl.Pipeline(range(count), rank=0, world_size=4)

    for loader in (numbers().batch(1), numbers(3).batch(8)):
        with pytest.raises(ValueError, match="same number of steps"):
            iter(loader)
    for loader in (
        numbers().filter(bool).batch(2),
        numbers().filter(bool).take(1),
        fl.Pipeline(iter([]), rank=0, world_size=2),
    ):
        with pytest.raises(ValueError, match=r"repeat\(\)\.take"):
            iter(loader)
    with pytest.warns(UserWarning, match="unequal"):
        assert list(numbers()) == [0, 4, 8]


def test_ranks_come_from_the_launcher(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert list(fl.Pipeline(range(4))) == [1, 3]
    assert list(fl.Pipeline(range(4), world_size=1)) == [0, 1, 2, 3]


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_resumes_with_the_same_bytes_at_any_world_and_batch_size(image_folder, seed, mixed):
    rng = random.Random(seed)
    folder = fl.ImageFolder(image_folder, AUGMENT)
    source = fl.Mix([folder, [folder[0], folder[22]]], [3, 1], length=30) if mixed else folder

    def maker(size, seed=seed):
        return lambda **ranks: (
            fl.Pipeline(source, shuffle=True, seed=seed, **ranks).repeat(3).batch(size)
        )

    whole, _ = run_ranks(maker(4), 1)
    before, state = run_ranks(maker(rng.randint(2, 4)), rng.randint(1, 4), rng.randint(0, 3))
    after, state = run_ranks(maker(rng.randint(2, 5), seed=99), rng.randint(1, 4), state=state)
    assert in_global_order(before, labelled_rows) + in_global_order(
        after, labelled_rows
    ) == in_global_order(whole, labelled_rows)
    assert (state["epoch"], state["cursor"]) == (1, 0)


def noisy(x, rng):
    return x + 100 * int(rng.integers(100))


SHAPES = {
    "plain": lambda p: p.map(noisy).batch(3),
    "batch, repeat": lambda p: p.batch(4).repeat().take(14),
    "take, batch": lambda p: p.take(7).batch(2),
    "filter": lambda p: p.map(noisy).filter(lambda x: x % 3).repeat().batch(3).take(9),
    "flat_map": lambda p: p.flat_map(lambda x: [x] * (x % 4)).map(noisy).repeat().batch(4).take(12),
    "buckets": lambda p: p.map(noisy).batch(3, bucket=lambda x: x % 5).repeat().take(13),
    "pack": lambda p: (
        p.repeat().map(lambda x: [x] * (x % 9)).pack(5, separator=-1).batch(2).take(9)
    ),
    "after batch": lambda p: p.batch(3).flat_map(list).repeat().take(30),
}


@pytest.mark.parametrize("world_size", [1, 2])
@pytest.mark.parametrize("shape", SHAPES)
def test_resumes_exactly_after_any_step(shape, world_size):
    def make(**ranks):
        return SHAPES[shape](fl.Pipeline(range(25), shuffle=True, **ranks))

    whole, _ = run_ranks(make, world_size)
    for steps in range(len(whole[0]) + 1):
        _, state = run_ranks(make, world_size, steps)
        _, later = run_ranks(make, world_size, min(1, len(whole[0]) - steps), state)
        assert run_ranks(make, world_size, state=state)[0] == [each[steps:] for each in whole]
        assert run_ranks(make, world_size, state=later)[0] == [each[steps + 1 :] for each in whole]


def test_an_irregular_state_is_refused_at_another_world_size_or_rank():
    def make(rank, world_size):
        return SHAPES["buckets"](fl.Pipeline(range(25), rank=rank, world_size=world_size))

    whole = epoch(make(1, 2))
    epoch(loader := make(1, 2), 5)
    with pytest.raises(ValueError, match="world size 2"):
        make(1, 3).load_state_dict(loader.state_dict())
    own = stored(loader.state_dict(per_rank=True))
    with pytest.raises(ValueError, match="rank 1"):
        make(0, 2).load_state_dict(own)
    (resumed := make(1, 2)).load_state_dict(own)
    assert epoch(resumed) == whole[5:]


@pytest.mark.parametrize("steps", range(0, 9, 2))
def test_an_iterable_resumes_through_its_own_state(steps):
    def make(**ranks):
        return fl.Pipeline(Stream(), **ranks).repeat().batch(2).take(10)

    before, state = run_ranks(make, 3, steps)
    after, _ = run_ranks(make, 2, state=state)
    seen = in_global_order(before) + in_global_order(after)
    assert seen == (list(range(1, 26)) * 3)[: 6 * steps + 4 * (10 - steps)]


def test_an_iterable_without_a_state_is_refused():
    epoch(loader := fl.Pipeline(lambda: iter(range(9))), 2)
    with pytest.raises(ValueError, match="state_dict"):
        loader.load_state_dict(loader.state_dict())


def test_set_epoch_keeps_a_state_loaded_for_that_epoch():
    loader = fl.Pipeline(range(9), shuffle=True)
    loader.set_epoch(4)
    start = epoch(loader, 3)
    loader.load_state_dict(loader.state_dict())
    loader.set_epoch(4)
    assert sorted(start + list(loader)) == list(range(9))


def test_a_state_for_something_else_is_refused_with_the_reason():
    epoch(loader := fl.Pipeline(list("abcdef")), 2)
    state = loader.state_dict()
    for other, reason in [
        (fl.Pipeline(list("abcde")), "length 6"),
        (fl.Pipeline(list("abcdeX")), "other samples"),
        (fl.Pipeline(list("abcdef"), shuffle=True), "shuffle"),
        (loader.take(3), "other stages"),
    ]:
        with pytest.raises(ValueError, match=reason):
            other.load_state_dict(state)
    for change, reason in [
        ({"version": 3}, "version"),
        ({"cursor": -1}, "damaged"),
        ({"cursor": 7}, "past"),
        ({"source": 1}, "damaged"),
    ]:
        with pytest.raises(ValueError, match=reason):
            loader.load_state_dict(state | change)
    for key in ("handover", "mix"):
        with pytest.raises(ValueError, match="lacks the fields of version 2"):
            loader.load_state_dict({name: state[name] for name in state.keys() - {key}})


def test_a_trillion_samples_resume_near_their_end():
    loader = fl.Pipeline(range(10**12), shuffle=True).batch(4)
    loader.load_state_dict(loader.state_dict() | {"cursor": 10**12 - 6, "steps": 5})
    assert [len(batch) for batch in loader] == [4, 2]


def stored_pipeline(shape):
    source = fl.Mix([range(10), range(50, 65)], [1, 2]) if shape == "mix" else range(25)
    return SHAPES.get(shape, SHAPES["plain"])(fl.Pipeline(source, shuffle=True, seed=7))


@pytest.mark.parametrize("shape", [*SHAPES, "mix"])
def test_version_1_states_still_resume(shape):
    record = json.loads((FORMATS / "state-1.json").read_text())[shape]
    loader = stored_pipeline(shape)
    loader.load_state_dict(record["state"])
    assert epoch(loader) == record["rest"]
