import collections
import gc
import json

import numpy as np
import pytest
import torch

import feedline as fl
from feedline import transforms as T
from feedline.sources.digest import digest_of, sample_digest
from feedline.storage.sample_store import DiskStore
from support.loaders import AUGMENT, epoch, plain
from support.media import FORMATS, encode
from support.request_cases import REQUEST_FACTORIES


@pytest.fixture(params=["memory", "disk"])
def where(request, tmp_path):
    return {"directory": tmp_path} if request.param == "disk" else {}


def counted(calls):
    return lambda sample: calls.append(sample) or sample


def test_earlier_stages_run_once_and_later_draws_stay_fresh(image_folder, where):
    def finish(loader):
        return loader.map(lambda sample: (fl.Image(sample[0], AUGMENT), sample[1])).batch(5)

    calls = []
    samples = fl.Pipeline(fl.ImageFolder(image_folder, T.Resize(30)), shuffle=True)
    cached, uncached = finish(samples.map(counted(calls)).cache(**where)), finish(samples.decode())
    for _ in range(3):
        assert epoch(cached) == epoch(uncached)
    assert len(calls) == 23


def test_the_budget_holds(where):
    calls = []
    loader = (
        fl.Pipeline(range(20))
        .map(counted(calls))
        .map(lambda x: np.full(100_000, x, np.uint8))
        .cache("550kB", **where)
    )
    for _ in range(2):
        assert [array[0] for array in loader] == list(range(20))
    loader.close()
    calls.clear()
    list(loader.take(20))  # it shares the store
    assert set(calls) == set(range(5, 20))


def test_values_come_back_whole_and_cannot_be_spoiled(where):
    sample = {
        "a": (np.eye(2, dtype=np.float16), [1, 2.5, None]),
        3: b"x",
        "t": torch.ones(2),
        "s": np.int8(4),
    }
    loader = fl.Pipeline([sample]).cache(**where)
    for _ in range(3):
        (value,) = loader
        assert plain(value) == plain(sample)
        value["a"][1].clear()
        value["t"] += 1
        with pytest.raises(ValueError, match="read-only"):
            value["a"][0][0] = 9


def test_only_a_key_makes_files_outlive_the_pipeline(tmp_path):
    calls = []

    def run(**key):
        with fl.Pipeline(range(5)).map(counted(calls)).cache(directory=tmp_path, **key) as loader:
            assert list(loader) == list(range(5))
        return len(calls)

    assert [run(), run(key="a"), run(key="a"), run(key="b")] == [5, 10, 10, 15]
    gc.collect()
    assert len(list(tmp_path.iterdir())) == 2


def test_a_random_step_cannot_be_cached(image_folder):
    with pytest.raises(ValueError, match="one random draw"):
        list(fl.Pipeline(fl.ImageFolder(image_folder, AUGMENT)).cache())
    with pytest.raises(ValueError, match="fixed result"):
        fl.Pipeline([1]).map(lambda x, rng: x).cache()


@pytest.fixture
def splits(tmp_path):
    """Two folders whose files have the same names."""
    for split, level in (("train", 10), ("val", 200)):
        (tmp_path / split / "a").mkdir(parents=True)
        for i in range(20):
            pixels = np.full((4, 4, 3), level + i, np.uint8)
            (tmp_path / split / f"a/{i}.png").write_bytes(encode(pixels, "PNG"))
    return tmp_path


SOURCES = {
    "folder": lambda root, **options: fl.ImageFolder(root, **options),
    "list": lambda root, **options: list(fl.ImageFolder(root, **options)),
    "mix": lambda root, **options: fl.Mix([fl.ImageFolder(root, **options)]),
    "dataset": lambda root, **options: collections.UserList(
        fl.decode_image(image.source, **options) for image, _ in fl.ImageFolder(root)
    ),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_one_key_keeps_other_data_and_other_options_apart(splits, kind):
    calls = []
    for processes in (2, 0):
        for split, options in [("train", {}), ("val", {}), ("train", {"mode": "L"})]:
            source = SOURCES[kind](splits / split, **options)
            loader = fl.Pipeline(source, processes=processes).map(counted(calls))
            assert epoch(loader.cache(directory=splits, key="k")) == epoch(fl.Pipeline(source))
    assert not calls


@pytest.mark.parametrize("request_type", REQUEST_FACTORIES)
def test_request_digests_that_name_a_keyed_cache_match_the_release(request_type):
    expected = json.loads((FORMATS / "request-digests-1.json").read_text())[request_type]
    samples = [(request, 1) for request in REQUEST_FACTORIES[request_type]()]
    assert list(map(sample_digest, samples)) == expected


@pytest.mark.parametrize("filled_with", ["train", "val", "both"])
def test_a_released_cache_is_used_only_for_the_data_that_it_holds(splits, filled_with):
    train, calls = fl.ImageFolder(splits / "train"), []
    # The release named it by the key, the length, the relative names and the transform.
    name = digest_of(["k", 20, train.fingerprint(), "None"])
    released = DiskStore(10**6, f"{splits}/samples-{name}")
    for index in range(20):
        split = ("train", "val")[index % 2] if filled_with == "both" else filled_with
        image, label = fl.ImageFolder(splits / split)[index]
        released.put(index, (fl.decode_image(image.source), label))
    for most_calls in (6 if filled_with == "train" else 26, 0):
        calls.clear()
        loader = fl.Pipeline(train).map(counted(calls)).cache(directory=splits, key="k")
        assert epoch(loader) == epoch(fl.Pipeline(train))
        assert len(calls) <= most_calls
