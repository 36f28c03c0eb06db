"""A user's code has one thread in it at a time, and none once its loop has ended."""

import threading
import time

import pytest
from torch.utils.data import ConcatDataset, Subset

import feedline as fl
from support.chains import Stream
from support.loaders import epoch


class Watched:
    def __init__(self, size=200, seconds=0.001):
        self.size, self.seconds = size, seconds
        self.inside, self.calls, self.overlaps = threading.Lock(), 0, 0

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        self.overlaps += self.inside.locked()
        with self.inside:
            self.calls += 1
            time.sleep(self.seconds)
        return index

    def stays_idle(self):
        was_inside, calls = self.inside.locked(), self.calls
        time.sleep(0.05)
        return not was_inside and calls == self.calls


SHAPES = {
    "dataset": lambda data: fl.Pipeline(data),
    "mix": lambda data: fl.Pipeline(fl.Mix([data, range(5)])),
    "iterable": lambda data: fl.Pipeline(lambda: (data[i] for i in range(len(data)))),
    "function": lambda data: fl.Pipeline(range(len(data))).map(data.__getitem__),
}


@pytest.mark.parametrize("ending", ["end", "take", "break", "error", "close"])
@pytest.mark.parametrize("shape", SHAPES)
def test_idle_once_the_loop_has_ended(shape, ending):
    data = Watched(40, 0.005)
    loader = SHAPES[shape](data).map(abs).batch(4)
    loader = loader.take(2) if ending == "take" else loader
    for _ in range(2):
        if ending == "close":
            next(kept := iter(loader))
            loader.close()
            assert kept
        elif ending == "error":
            with pytest.raises(ZeroDivisionError):
                for _ in loader:
                    _ = 1 / 0
        else:
            epoch(loader, 1 if ending == "break" else None)
        assert data.stays_idle()
    assert data.overlaps == 0


def test_a_slow_dataset_is_waited_for():
    epoch(fl.Pipeline(data := Watched(seconds=1.3)), 1)
    assert data.stays_idle()


def test_a_blocked_stream_does_not_hold_up_break():
    never = threading.Event()
    assert epoch(fl.Pipeline(lambda: (x for x in (1, 2) if x == 1 or never.wait())), 1) == [1]
    never.set()


def test_a_generator_has_been_closed_when_break_returns():
    closed = []

    def stream():
        try:
            yield from range(10**6)
        finally:
            time.sleep(0.05)
            closed.append(True)

    epoch(fl.Pipeline(stream).map(abs).batch(4), 1)
    assert closed


@pytest.mark.parametrize("wrap", [lambda d: d, lambda d: ConcatDataset([d]), lambda d: fl.Mix([d])])
def test_validation_in_the_middle_of_an_epoch(wrap):
    data = Watched()
    train = fl.Pipeline(wrap(Subset(data, range(150)))).batch(30)
    validation = fl.Pipeline(Subset(data, range(150, 200))).batch(25)
    for _ in train:
        assert sum(map(len, validation)) == 50
    assert data.overlaps == 0


class SlowStream(Stream):
    def __iter__(self):
        for value in super().__iter__():
            time.sleep(0.0001)
            yield value


@pytest.mark.parametrize("keeps_iterator", [False, True])
def test_an_abandoned_loop_takes_nothing_from_the_next(keeps_iterator):
    loader, kept = fl.Pipeline(SlowStream(400)).batch(50), []
    for _ in range(3):
        next(batches := iter(loader))
        state = loader.state_dict()
        kept += [batches] * keeps_iterator
        del batches
        assert sum(epoch(loader.prefetch(1)), []) == list(range(1, 401))  # noqa: RUF017
        loader.load_state_dict(state)
        assert sum(epoch(loader), []) == list(range(51, 401))  # noqa: RUF017


def test_two_loops_over_one_iterable_can_take_turns():
    loader = fl.Pipeline(dict.fromkeys(range(500)).keys()).map(abs)
    assert list(zip(loader, loader, strict=True)) == [(x, x) for x in range(500)]


def test_a_samples_error_ends_the_loop_without_waiting_for_garbage_collection():
    data = Watched(seconds=0.005)
    with pytest.raises(ZeroDivisionError) as kept:
        list(fl.Pipeline(data).map(lambda x: 1 / x).batch(2).prefetch(50))
    assert kept and data.stays_idle()


def test_a_mix_of_datasets_that_other_pipelines_hold_keeps_out_of_each():
    datasets = [Watched(40), Watched(40)]
    alone = [fl.Pipeline(each) for each in datasets]
    assert list(map(len, alone)) == [40, 40]
    list(zip(fl.Pipeline(fl.Mix(datasets)), *alone, strict=False))
    assert [each.overlaps for each in datasets] == [0, 0]


def test_a_stuck_read_does_not_hang_the_next_loop():
    loader = fl.Pipeline(Watched(seconds=30), timeout=0.2)
    for _ in range(2):
        with pytest.raises(TimeoutError):
            list(loader)


def test_a_lap_that_take_cut_short_takes_nothing_from_the_next():
    loader = fl.Pipeline(SlowStream(400)).map(abs).take(5).repeat(40)
    assert list(loader) == [1, 2, 3, 4, 5] * 40
