"""The drop-in under both of its names, and the states that earlier releases stored."""

import contextlib
import json
import random
import sqlite3
import time

import numpy as np
import pytest
import torch
from torch.utils import data
from torch.utils.data import get_worker_info

import feedline as fl
import feedline.torch
from feedline import transforms as T
from feedline.torch import DataLoader
from support import released_loader
from support.differential import Calls
from support.loaders import AUGMENT, epoch, stored
from support.media import FORMATS


class Numbers(data.Dataset):
    def __len__(self):
        return 23

    def __getitem__(self, index):
        info = get_worker_info()
        return {
            "x": np.full(2, index),
            "name": f"n{index}",
            "worker": (info.id, info.num_workers) if info else (-1, 0),
        }


class Batched(Numbers):
    def __getitems__(self, indices):
        return [-index for index in indices]


class Sharded(data.IterableDataset):
    def __iter__(self):
        info = get_worker_info()
        first, step = (info.id, info.num_workers) if info else (0, 1)
        return iter(range(first, 11 + 9 * first, step))


CASES = {
    "default": lambda: (Numbers(), {}),
    "shuffled": lambda: (Numbers(), {"batch_size": 4, "shuffle": True, "num_workers": 3}),
    "generator": lambda: (
        Numbers(),
        {
            "batch_size": 4,
            "shuffle": True,
            "drop_last": True,
            "generator": torch.Generator().manual_seed(1),
        },
    ),
    "sampler": lambda: (
        Numbers(),
        {"batch_size": 3, "sampler": data.WeightedRandomSampler([1, 2, 3], 10)},
    ),
    "distributed": lambda: (
        Numbers(),
        {"batch_size": 3, "sampler": data.DistributedSampler(Numbers(), 2, 1)},
    ),
    "batch_sampler": lambda: (
        Numbers(),
        {"batch_sampler": [[3, 1], [4], [1, 5, 9]], "num_workers": 2, "persistent_workers": True},
    ),
    "collate_fn": lambda: (
        Numbers(),
        {
            "batch_size": 5,
            "collate_fn": lambda rows: [row["name"] for row in rows],
            "pin_memory": True,
        },
    ),
    "unbatched": lambda: (Numbers(), {"batch_size": None}),
    "getitems": lambda: (Batched(), {"batch_size": 4}),
    "iterable": lambda: (Sharded(), {"batch_size": 2}),
    "sharded": lambda: (Sharded(), {"batch_size": 3, "num_workers": 3}),
    "sharded drop_last": lambda: (
        Sharded(),
        {"batch_size": 3, "num_workers": 2, "drop_last": True},
    ),
}


def make(case, kind=DataLoader):
    dataset, options = CASES[case]()
    return kind(dataset, **options)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", CASES)
def test_gives_torchs_batches(case):
    def two_epochs(kind):
        torch.manual_seed(0)
        loader = make(case, kind)
        return repr([list(loader), list(loader), torch.rand(1)])

    assert two_epochs(DataLoader) == two_epochs(data.DataLoader)


@pytest.mark.parametrize("case", CASES)
def test_resumes_mid_epoch(case):
    batches = iter(loader := make(case))
    epoch(batches, 2)
    state, rest = stored(loader.state_dict()), epoch(batches)
    torch.manual_seed(random.randrange(99))
    (resumed := make(case)).load_state_dict(state)
    assert epoch(resumed) == rest
    assert len(epoch(resumed)) == len(rest) + 2


def test_version_1_states_still_resume():
    record = json.loads((FORMATS / "state-1.json").read_text())["DataLoader"]
    (loader := make("distributed")).load_state_dict(record["state"])
    assert epoch(loader) == record["rest"]


def test_a_sampler_that_cannot_be_repeated_is_refused():
    class Unseeded(data.Sampler):
        def __iter__(self):
            return iter(random.sample(range(23), 23))

    epoch(loader := DataLoader(Numbers(), 6, sampler=Unseeded()), 2)
    loader.load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="other indices"):
        iter(loader)


def test_both_names_are_one_class():
    assert DataLoader is fl.DataLoader
    assert "DataLoader" in dir(fl)
    assert feedline.torch.get_worker_info is get_worker_info


def test_reseeding_gives_an_image_and_its_mask_the_same_draws():
    def draw_pair(index):
        torch.manual_seed(index)
        time.sleep(0.001)
        first = torch.rand(())
        torch.manual_seed(index)
        return first, torch.rand(())

    for first, second in DataLoader(Calls(draw_pair, range(64)), 8, num_workers=2):
        assert torch.equal(first, second)
        torch.rand(())


@pytest.mark.parametrize("collate_fn", [None, lambda rows: data.default_collate(rows)])
def test_requests_are_decoded_natively(image_folder, collate_fn, caplog):
    fixed = fl.ImageFolder(image_folder, T.Compose([T.Resize((8, 8)), T.ToTensor()]))
    loader = DataLoader(fixed, 5, num_workers=2, collate_fn=collate_fn)
    torch.testing.assert_close(
        list(loader), list(fl.Pipeline(fixed).batch(5).to("cpu")), rtol=0, atol=0
    )
    assert loader.stats().native_share == 1
    # The user's collate function needs the pixels in the worker.
    assert ("decode" in [stage.name for stage in loader.stats().stages]) == (collate_fn is None)
    assert not caplog.records


def test_random_crops_resume_too(image_folder):
    batches = iter(loader := DataLoader(fl.ImageFolder(image_folder, AUGMENT), 4, shuffle=True))
    epoch(batches, 2)
    state, rest = loader.state_dict(), epoch(batches)
    loader.load_state_dict(state)
    assert epoch(loader) == rest


def test_errors_come_through():
    with pytest.raises(IndexError, match="batch 1"):
        list(DataLoader([1, 2], sampler=[0, 5], num_workers=2))


def test_version_1_states_of_the_thread_mode_resume(tmp_path):
    records = json.loads((FORMATS / "loader-1.json").read_text())
    makers = released_loader.loaders(released_loader.write_images(tmp_path))
    rests = []
    for make_loader, record in zip(makers, records, strict=True):
        (loader := make_loader()).load_state_dict(record["state"])
        rests.append(epoch(loader))
    digests = list(map(released_loader.digest, rests))
    for index in (0, 1, 2, 6, 7, 8):
        assert digests[index] == records[index]["rest"]
    # Records 3 to 5 are of torchvision's transform, whose crops are now drawn by torch. They have
    # the seeds of records 0 to 2, and so their order.
    for index in (0, 2):
        assert [labels for _, labels in rests[index + 3]] == [labels for _, labels in rests[index]]
    assert [[row[1] for row in batch] for batch in rests[4]] == [
        [row[1] for row in batch] for batch in rests[1]
    ]


def test_version_2_states_of_the_thread_mode_resume(caplog):
    for record in json.loads((FORMATS / "loader-2-threads.json").read_text()):
        dataset = range(17) if record["dataset"] == "map" else Sharded()
        (loader := DataLoader(dataset, 2, **record["options"])).load_state_dict(record["state"])
        assert epoch(loader) == record["rest"]
    assert not caplog.records


def test_without_workers_it_runs_on_the_callers_thread():
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        dataset = Calls(lambda n: database.execute("select ? * 2", [n]).fetchone()[0], range(3))
        assert epoch(DataLoader(dataset, 3)) == [[0, 2, 4]]


@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "persistent_workers": True}])
def test_a_datapipe_comes_once_an_epoch(options):
    pipe = data.datapipes.iter.IterableWrapper(range(12)).shuffle().sharding_filter()
    loader = DataLoader(pipe, None, **options)
    first, second = list(loader), list(loader)
    assert sorted(first) == sorted(second) == list(range(12)) and first != second


@pytest.mark.parametrize("workers", [0, 2])
def test_resumes_after_a_caught_error(workers):
    def build():
        return DataLoader(Calls(lambda n: 60 // (n - 2), range(8)), 2, num_workers=workers)

    next(batches := iter(loader := build()))
    with pytest.raises(ZeroDivisionError):
        next(batches)
    next(batches)
    (resumed := build()).load_state_dict(stored(loader.state_dict()))
    assert epoch(resumed) == [[15, 12]]


@pytest.mark.parametrize("steps", [0, 2])
def test_persistent_workers_resume_in_a_later_epoch(steps):
    def build():
        dataset = Calls(lambda n: (n, get_worker_info().seed), range(12))
        options = {"num_workers": 2, "persistent_workers": True, "generator": torch.Generator()}
        return DataLoader(dataset, 2, shuffle=True, **options)

    list(loader := build())
    if steps:
        epoch(batches := iter(loader), steps)
    else:
        batches = loader
    (resumed := build()).load_state_dict(stored(loader.state_dict()))
    assert [epoch(resumed), epoch(resumed)] == [epoch(batches), epoch(loader)]
