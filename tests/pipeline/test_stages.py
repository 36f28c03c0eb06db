import asyncio
import collections
import concurrent.futures
import itertools
import multiprocessing
import operator
import threading
import time

import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T
from support.loaders import epoch


class Gauge:
    """A function that records the most calls under way at once."""

    def __init__(self):
        self.lock, self.now, self.peak = threading.Lock(), 0, 0

    def count(self, change):
        with self.lock:
            self.now += change
            self.peak = max(self.peak, self.now)

    def plain(self, x):
        self.count(1)
        time.sleep(0.01 * (1 + x % 3))
        self.count(-1)
        return -x

    async def coroutine(self, x):
        self.count(1)
        await asyncio.sleep(0.01 * (1 + x % 3))
        self.count(-1)
        return -x


@pytest.mark.parametrize("concurrency", [1, 6])
@pytest.mark.parametrize("kind", ["plain", "coroutine"])
def test_map_keeps_order_and_its_concurrency(kind, concurrency):
    gauge = Gauge()
    with fl.Pipeline(range(24)).map(getattr(gauge, kind), concurrency) as loader:
        assert list(loader) == list(loader) == [-x for x in range(24)]
    assert gauge.peak == concurrency


def test_map_on_processes():
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        loader = (
            fl.Pipeline(range(20))
            .map(operator.neg, 4, executor=pool)
            .batch(10)
            .map(sum, executor=pool)
        )
        with loader:
            assert list(loader) == [-45, -145]


def test_a_stage_sees_pixels_after_decode_and_may_request_more(image_folder):
    def invert(sample):
        return fl.Image(255 - sample[0], T.CenterCrop(4)), sample[1]

    source = fl.ImageFolder(image_folder, T.Resize((8, 8)))
    ((images, _),) = fl.Pipeline(source).decode().map(invert).batch(23)
    ((small, _),) = fl.Pipeline(source).batch(23)
    np.testing.assert_array_equal(images, 255 - small[:, 2:6, 2:6])


def test_generators_depend_on_the_sample_and_the_stage_alone():
    def draw(values, rng):
        return [*values, rng.random()]

    def make(concurrency):
        return fl.Pipeline([[]] * 30).map(draw, concurrency).map(draw, concurrency)

    first, second = epoch(loader := make(1)), epoch(loader)
    assert first == epoch(make(5))
    assert len({number for pair in first + second for number in pair}) == 120


def test_filter_flat_map_repeat_take():
    numbers = fl.Pipeline(range(5))
    assert list(numbers.filter(lambda x: x % 2).flat_map(lambda x: [x] * x)) == [1, 3, 3, 3]
    assert list(numbers.repeat().take(7)) == [0, 1, 2, 3, 4, 0, 1]
    assert list(numbers.take(2).repeat(2)) == [0, 1, 0, 1]
    assert epoch(numbers.repeat(2).batch(4)) == [[0, 1, 2, 3], [4, 0, 1, 2], [3, 4]]
    assert epoch(numbers.batch(4).repeat().take(3)) == [[0, 1, 2, 3], [4], [0, 1, 2, 3]]
    assert list(numbers.batch(2).filter(lambda b: len(b) == 2).flat_map(np.ndarray.tolist)) == [
        0,
        1,
        2,
        3,
    ]
    assert len(numbers.filter(bool).repeat().batch(2).take(9)) == 9
    assert len(numbers.batch(2).repeat(3)) == 9
    with pytest.raises(TypeError, match="len"):
        len(numbers.filter(bool))


def test_each_repeat_is_newly_shuffled():
    stream = list(fl.Pipeline(range(20), shuffle=True).repeat(2))
    assert sorted(stream[:20]) == sorted(stream[20:]) == list(range(20))
    assert stream[:20] != stream[20:]


@pytest.mark.parametrize(
    "nothing",
    [lambda p: p.filter(lambda _: False).repeat(), lambda p: p.batch(9, drop_last=True).repeat()],
)
def test_repeating_nothing_is_an_error(nothing):
    with pytest.raises((RuntimeError, ValueError), match=r"no sample|nothing"):
        list(nothing(fl.Pipeline(range(3))))


@pytest.mark.parametrize("collate", [None, list])
def test_buckets(collate):
    def make(drop_last):
        return fl.Pipeline(range(10)).batch(3, drop_last, collate, bucket=lambda x: x % 3)

    assert epoch(make(False)) == [[0, 3, 6], [1, 4, 7], [2, 5, 8], [9]]
    assert epoch(make(True)) == [[0, 3, 6], [1, 4, 7], [2, 5, 8]]


def test_iterables():
    async def ticks():
        for x in range(5):
            await asyncio.sleep(0)
            yield x

    for source in (ticks, lambda: iter(range(5)), dict.fromkeys(range(5)).keys()):
        loader = fl.Pipeline(source).batch(3)
        assert epoch(loader) == epoch(loader) == [[0, 1, 2], [3, 4]]
    assert epoch(fl.Pipeline(itertools.count()).batch(2).take(2)) == [[0, 1], [2, 3]]
    once = fl.Pipeline(ticks())
    assert list(once) == [0, 1, 2, 3, 4]
    with pytest.raises(RuntimeError, match="only once"):
        list(once)


def test_a_deadline_releases_a_short_batch():
    go_on = threading.Event()

    def stream():
        yield from (1, 2)
        go_on.wait()
        yield from range(3, 8)

    batches = iter(fl.Pipeline(stream).batch(4, max_wait=0.5))
    assert next(batches).tolist() == [1, 2]
    go_on.set()
    assert epoch(batches) == [[3, 4, 5, 6], [7]]


def test_mix_keeps_its_proportions_on_every_rank_and_covers_each_source():
    mix = fl.Mix([range(100), range(1000, 1900), range(5000, 5010)], [2, 2, 0], length=600)
    loader = fl.Pipeline(mix, shuffle=True)
    counts = collections.Counter(x for _ in range(3) for x in loader)
    assert counts == dict.fromkeys(range(100), 9) | dict.fromkeys(range(1000, 1900), 1)
    rank = list(fl.Pipeline(mix, shuffle=True, rank=0, world_size=2))
    assert 110 < sum(x < 100 for x in rank) < 190
