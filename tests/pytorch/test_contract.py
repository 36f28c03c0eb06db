"""For one seed, `feedline.DataLoader` gives torch's batches, and resumes them exactly."""

import collections
import itertools
import json
import os
import pickle
import random
import threading
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils import data
from torch.utils.data import get_worker_info
from torch.utils.data.datapipes.iter import IterableWrapper

import feedline as fl
from feedline import transforms as T
from support.differential import Calls, assert_alike, compare, draws, seed_all
from support.loaders import AUGMENT, epoch, plain, stored
from support.media import FORMATS
from support.processes import run_python

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
Pair = collections.namedtuple("Pair", "index drawn")
SIZE = 17


def identity():
    info = get_worker_info()
    return info and (info.id, info.num_workers, str(info.seed), type(info.dataset).__name__)


class Drawing(data.Dataset):
    def __init__(self, bad=()):
        self.bad = bad

    def __len__(self):
        return SIZE

    def __getitem__(self, index):
        drawn = [draws() for _ in range(1 + int(index) % 3)][-1]
        if index in self.bad:
            raise KeyError(index)
        return {"pair": Pair(index, np.array(drawn)), "worker": str(identity())}


class Batched(Drawing):
    def __getitems__(self, indices):
        return [self[index] for index in reversed(indices)]


class Stream(data.IterableDataset):
    def __iter__(self):
        number = (identity() or [0])[0]
        yield from ((at, draws(), str(identity())) for at in range(3 + 7 * number))
        draws()


class Eager(data.Sampler):
    """It draws when it is started, which torch does twice for new workers."""

    def __iter__(self):
        return iter(torch.randperm(SIZE).split(4))


class Gradual(data.Sampler):
    """Its draws fall between the trainer's."""

    def __iter__(self):
        return (random.randrange(SIZE) for _ in range(SIZE))


def reseed(number):
    random.seed(torch.initial_seed() % 1000 + number)


def collate_with_draws(samples):
    return samples, draws()


def arguments(seed, can_resume=False):
    """The same new dataset and arguments at each call."""
    pick = random.Random(seed).choice
    bad = pick([(), (), (2, 11)])
    pipe = IterableWrapper(range(SIZE)).shuffle().sharding_filter()
    dataset = pick([Drawing(bad), Drawing(bad), Batched(bad), Stream(), Stream(), pipe])
    options = {"batch_size": pick([None, 1, 3, 4]), "num_workers": pick([0, 1, 2, 3])}
    options["drop_last"] = pick([False, options["batch_size"] is not None])
    options["generator"] = pick([None, torch.Generator().manual_seed(seed)])
    options["collate_fn"] = pick([None, None, collate_with_draws])
    options["pin_memory"] = pick([False, True])
    if options["num_workers"]:
        options["persistent_workers"] = pick([False, True])
        options["worker_init_fn"] = pick([None, reseed])
        options["prefetch_factor"] = pick([None, 1, 3])
        options["timeout"] = pick([0, 100])
    if isinstance(dataset, Drawing):
        orders = [
            {},
            {"shuffle": True},
            {"sampler": data.WeightedRandomSampler(range(1, SIZE), 13)},
            {"sampler": data.SubsetRandomSampler(torch.arange(3, 14))},
            {"sampler": data.DistributedSampler(dataset, 2, 1)},
            {"batch_sampler": Eager(), "batch_size": 1, "drop_last": False},
        ]
        options |= pick(orders + [{"sampler": Gradual()}] * (not can_resume))
    return dataset, options


def make(kind, seed, **how):
    dataset, options = arguments(seed, **how)
    if options["num_workers"]:
        options["multiprocessing_context"] = "forkserver" if seed % 2 else "fork"
    return kind(dataset, **options)


def steps(batches):
    """A loop that goes on after a bad batch."""
    while True:
        try:
            yield next(batches)
        except StopIteration:
            return
        except KeyError:
            yield "bad"


class InTaskOrder(data.dataloader._MultiProcessingDataLoaderIter):
    """torch's iterator, as it runs when no worker overtakes another.

    If an iterable's end arrives early, torch gives another worker one more task. After a `break`,
    that moves a persistent worker's generators, so torch's own draws depend on the timing.
    """

    def _reset(self, loader, first_iter=False):
        self.early = None
        super()._reset(loader, first_iter)
        self.early = {}

    def _get_data(self):
        if self.early is None:
            return super()._get_data()
        while self._rcvd_idx not in self.early:
            self.early.update([super()._get_data()])
        return self._rcvd_idx, self.early.pop(self._rcvd_idx)


class SteadyLoader(data.DataLoader):
    def _get_iterator(self):
        return InTaskOrder(self) if self.num_workers else super()._get_iterator()


@pytest.mark.parametrize("seed", range(40))
def test_gives_torchs_batches_and_leaves_its_generators(seed):
    def train(kind):
        seed_all(seed)
        loader, seen = make(kind, seed), []
        for most in (None, 2, None):
            batches = iter(loader)
            seen.append(draws())
            seen += [(batch, draws()) for batch in itertools.islice(steps(batches), most)]
        return seen

    assert_alike(train(fl.DataLoader), train(SteadyLoader))


def trainer_state():
    return random.getstate(), np.random.get_state(), torch.get_rng_state()


def set_trainer_state(state):
    random.setstate(state[0])
    np.random.set_state(state[1])
    torch.set_rng_state(state[2])


def resumable_epochs(loader, first):
    """Yields (epoch, batch), and (the next epoch, None) between epochs."""
    for number in range(first, 3):
        if hasattr(loader.sampler, "set_epoch"):
            loader.sampler.set_epoch(number)
        yield from ((number, batch) for batch in steps(iter(loader)))
        yield number + 1, None


@pytest.mark.parametrize("seed", range(40))
def test_resumes_anywhere_and_again(seed):
    seed_all(seed)
    expected = list(resumable_epochs(make(fl.DataLoader, seed, can_resume=True), 0))
    stops = sorted(random.Random(seed).sample(range(1, len(expected)), 2))
    seed_all(seed)
    seen, saved = [], None
    for stop in (*stops, len(expected)):
        loader = make(fl.DataLoader, seed, can_resume=True)
        if saved is not None:
            seed_all(999)
            loader.load_state_dict(saved[0])
            assert stored(loader.state_dict())["place"]["steps"] == saved[0]["place"]["steps"]
            set_trainer_state(saved[1])
        run = resumable_epochs(loader, seen[-1][0] if seen else 0)
        seen += itertools.islice(run, stop - len(seen))
        saved = stored(loader.state_dict()), trainer_state()
    assert_alike(seen, expected)


def test_version_2_states_still_resume():
    for record in json.loads((FORMATS / "loader-2.json").read_text()):
        loader = fl.DataLoader(Calls(stable_draws, range(SIZE)), 3, **record["options"])
        loader.load_state_dict(record["state"])
        assert epoch(loader) == record["rest"]


def stable_draws(index):
    return index, random.randrange(99), int(np.random.randint(99)), int(torch.randint(99, ()))


def slow_first(index):
    time.sleep(1.0 * (index == 0))
    return index


def test_out_of_order_batches_resume_with_none_lost():
    def build():
        return fl.DataLoader(Calls(slow_first, range(12)), num_workers=2, in_order=False)

    first = epoch(batches := iter(loader := build()), 3)
    (resumed := build()).load_state_dict(stored(loader.state_dict()))
    assert [0] not in first
    assert (
        sorted(first + epoch(resumed)) == sorted(first + epoch(batches)) == [[n] for n in range(12)]
    )


def test_one_ranks_state_serves_another_but_not_another_world():
    def build(rank, world_size=2):
        sampler = data.DistributedSampler(range(40), world_size, rank)
        return fl.DataLoader(Calls(stable_draws, range(40)), 4, sampler=sampler, num_workers=2)

    epoch(batches := iter(first := build(0)), 2)
    state, others_rest = stored(first.state_dict()), epoch(batches)
    whole = epoch(build(1))
    (second := build(1)).load_state_dict(state)
    rest = epoch(second)
    assert [batch[0] for batch in rest] == [batch[0] for batch in whole[2:]]
    assert rest[0][1:] != others_rest[0][1:]
    (moved := build(1, 3)).load_state_dict(state)
    with pytest.raises(ValueError, match="world size changed"):
        iter(moved)


def test_with_other_workers_the_draws_do_not_start_over():
    dataset = Calls(stable_draws, range(SIZE))
    first = epoch(batches := iter(loader := fl.DataLoader(dataset, 4, num_workers=2)), 2)
    (resumed := fl.DataLoader(dataset, 4, num_workers=1)).load_state_dict(loader.state_dict())
    rest = epoch(resumed)
    assert [batch[0] for batch in rest] == [batch[0] for batch in epoch(batches)]
    assert all(ours != before for ours, before in zip(rest[0], first[0], strict=True))


@pytest.mark.parametrize("state", [{}, None, {"version": 3}, {"version": 2, "data": 1}])
def test_what_is_no_state_is_refused(state):
    with pytest.raises(ValueError, match="state"):
        fl.DataLoader([1]).load_state_dict(state)


def test_two_loaders_zipped_and_two_iterators_of_persistent_workers():
    def run(kind):
        seed_all(0)
        one, other = (kind(range(9), 2, shuffle=True) for _ in range(2))
        persistent = kind(range(9), 2, shuffle=True, num_workers=1, persistent_workers=True)
        return plain([*zip(one, other, strict=True), *zip(persistent, persistent, strict=False)])

    assert run(fl.DataLoader) == run(data.DataLoader)


def test_a_dataset_may_run_a_loader_of_its_own():
    compare(Calls(lambda n: next(iter(data.DataLoader(range(n, 9), 2))), range(6)))


def test_errors_are_torchs():
    def initialise(number):
        raise OSError("no handle")

    with pytest.raises(OSError, match=r"(?s)worker process 0.*no handle"):
        list(fl.DataLoader(range(4), num_workers=1, worker_init_fn=initialise))
    with pytest.raises(RuntimeError, match="timed out"):
        list(fl.DataLoader(Calls(time.sleep, [0.6]), num_workers=1, timeout=0.1))
    with pytest.raises(RuntimeError, match="exited unexpectedly"):
        list(fl.DataLoader(Calls(os._exit, [3]), num_workers=1))


@pytest.mark.parametrize(
    "collate_fn", [None, data.default_collate, lambda rows: [*rows, os.getpid()]]
)
def test_requests_give_the_same_with_and_without_workers(image_folder, collate_fn):
    def run(workers):
        seed_all(0)
        dataset = fl.ImageFolder(image_folder, AUGMENT)
        options = {"num_workers": workers, "collate_fn": collate_fn}
        batches = iter(loader := fl.DataLoader(dataset, 5, shuffle=True, **options))
        first = epoch(batches, 2)
        loader.load_state_dict(stored(loader.state_dict()))
        result = first + epoch(loader)
        assert loader.stats().pool_share == 1
        return result

    actual, expected = run(2), run(0)
    if collate_fn not in (None, data.default_collate):
        assert actual[0][-1] != expected[0][-1] == os.getpid()
        actual, expected = ([batch[:-1] for batch in each] for each in (actual, expected))
    assert actual == expected


@pytest.mark.parametrize("workers", [0, 1])
def test_a_bad_request_fails_its_batch_alone(image_folder, workers):
    good = next(image_folder.glob("*/*.jpg"))
    requests = [fl.Image(source, T.Resize((4, 4))) for source in (good, __file__, good)]
    batches = iter(fl.DataLoader(requests, num_workers=workers))
    first = next(batches)
    with pytest.raises(fl.DecodeError, match=Path(__file__).name):
        next(batches)
    assert torch.equal(first, next(batches))


def test_workers_read_remote_data_that_the_trainer_has_touched(web, image_folder):
    (web.root / "a.jpg").write_bytes(next(image_folder.glob("*/*.jpg")).read_bytes())
    expected = fl.decode_image(url := f"{web.url}/a.jpg")
    (batch,) = fl.DataLoader(Calls(fl.decode_image, [url]), num_workers=1)
    assert np.array_equal(batch[0], expected)


def test_a_loader_can_be_pickled_mid_epoch():
    next(iter(loader := fl.DataLoader(range(6), 2, num_workers=1, persistent_workers=True)))
    assert epoch(pickle.loads(pickle.dumps(loader))) == [[0, 1], [2, 3], [4, 5]]


def test_importing_feedline_imports_no_torch():
    run_python("import sys; from feedline import *; assert 'torch' not in sys.modules")


SCRIPT = """
import os, sys, threading, time, psutil, torch
from feedline import DataLoader
from PIL import Image, ImageFile
from torchvision import datasets, transforms as V
from torch.utils.data import _utils, _DatasetKind

def fingerprint():
    owners = [Image, Image.Image, ImageFile.ImageFile, V.functional, _utils.worker, _DatasetKind]
    values = [value for owner in owners for name, value in vars(owner).items() if "__" not in name]
    values += _utils.collate.default_collate_fn_map.values()
    return [getattr(value, "__code__", None) for value in values if callable(value)]

def leftovers():
    time.sleep(0.5)
    names = [thread.name for thread in threading.enumerate() if thread.name == "feedline-receive"]
    return names, psutil.Process().num_fds(), len(psutil.Process().children())

if __name__ == "__main__":
    images = datasets.ImageFolder(sys.argv[1], V.Compose([V.RandomResizedCrop(9), V.ToTensor()]))
    before = fingerprint()
    list(loader := DataLoader(images, 2, num_workers=1, multiprocessing_context=sys.argv[2]))
    assert loader.stats().pool_share == 1 and fingerprint() == before
    if sys.argv[2] == "fork":
        idle = leftovers()
        for _ in range(5):
            next(iter(loader))
        assert leftovers() == idle and not idle[0], (idle, leftovers())
        next(held := iter(loader))
    sys.exit(7)
"""


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_nothing_is_patched_or_left_in_the_trainer(image_folder, tmp_path, method):
    (script := tmp_path / "train.py").write_text(SCRIPT)
    code = f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')"
    assert not run_python(code, image_folder, method, expect=7).stderr


def test_the_trainer_itself_frees_the_queue_of_results(image_folder):
    """An exit can stop another thread halfway, and Python then warns of a leaked semaphore."""
    images = [fl.Image(path, AUGMENT) for path in sorted(image_folder.rglob("*.jpg"))]
    batches = iter(fl.DataLoader(images, 4, num_workers=1))
    freed_by = []
    queue = batches._worker_result_queue.queue
    weakref.finalize(queue, lambda: freed_by.append(threading.current_thread()))
    assert len(list(batches)) == 6
    del batches, queue
    assert freed_by == [threading.current_thread()]


class Shuffled(data.IterableDataset):
    def __init__(self, seed):
        self.seed = seed

    def __iter__(self):
        return ({"key": f"{n:03}"} for n in random.Random(self.seed).sample(range(99), 99))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("seed", [1, None])
def test_an_iterable_that_differs_when_read_again_is_reported(caplog, seed, workers):
    epoch(loader := fl.DataLoader(Shuffled(seed), 4, num_workers=workers), 5)
    loader.load_state_dict(stored(loader.state_dict()))
    epoch(loader, 1)
    assert ("gave other samples" in caplog.text) == (seed is None)


@pytest.mark.parametrize("steps", [1, 9])
def test_ranks_that_share_a_state_do_not_share_their_draws(steps):
    def build(rank):
        sampler = data.DistributedSampler(range(24), 3, rank)
        options = {"sampler": sampler, "num_workers": 1, "persistent_workers": True}
        return fl.DataLoader(Calls(lambda _: draws(), range(24)), 4, **options)

    epoch(first := build(0), steps)
    drawn = set()
    for loader in map(build, range(3)):
        loader.load_state_dict(stored(first.state_dict()))
        drawn.add(str(epoch(loader)))
    assert len(drawn) == 3


def test_a_batch_that_worker_init_fn_cost_counts_as_delivered():
    def initialise(number):
        if number == 0:
            raise OSError

    batches = iter(loader := fl.DataLoader(range(6), num_workers=2, worker_init_fn=initialise))
    with pytest.raises(OSError):
        next(batches)
    next(batches)
    assert (loader.state_dict()["place"]["steps"], len(batches._workers)) == (2, 2)


def test_it_is_generic_as_torchs_is():
    assert epoch(fl.DataLoader[int](range(2))) == [[0], [1]]


def test_a_rank_with_its_own_shard_takes_another_ranks_state(monkeypatch, caplog):
    epoch(first := fl.DataLoader(range(0, 9, 2), 2), 1)
    state, second = stored(first.state_dict()), fl.DataLoader(range(1, 9, 2), 2)
    with pytest.raises(ValueError, match="other data"):
        second.load_state_dict(state)
    state["place"]["world_size"] = 2
    for name, value in {"is_initialized": True, "get_rank": 1, "get_world_size": 2}.items():
        monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
    second.load_state_dict(state)
    assert epoch(second) == [[5, 7]] and "seeded alike" in caplog.text
