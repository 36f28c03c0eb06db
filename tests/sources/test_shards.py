import hashlib
import io
import json
import pickle
import shutil
import tarfile

import numpy as np
import pytest
import webdataset

import feedline as fl
from feedline.sources.shards import index, tar
from feedline.sources.shards.layouts import LANES, Scattered, Streamed
from support.loaders import epoch, in_global_order, run_ranks
from support.media import FORMATS, cases, encode, picture, write_shards, write_tar
from support.sources import Unforeseen


def number(sample):
    assert bytes(sample["jpg"][:1]) == bytes([int(sample["cls"]) % 256])
    return int(sample["__key__"])


@pytest.mark.parametrize(("path", "expect"), cases("tar"))
def test_case(path, expect):
    if expect.get("error"):
        with pytest.raises(fl.DecodeError, match=f"{path.name}.*truncated"):
            fl.TarShards(path)
        return
    shards = fl.TarShards(path)
    for samples in (list(shards), list(fl.Pipeline(shards))):
        found = [
            {
                "key": s.pop("__key__"),
                "fields": {k: hashlib.sha256(v).hexdigest() for k, v in s.items()},
            }
            for s in samples
        ]
        assert found == expect["samples"]


def test_public_shards_equal_webdatasets(sample_data):
    for path in (sample_data / "public/webdataset").glob("*.t*"):
        theirs = webdataset.WebDataset(str(path), shardshuffle=False)
        assert list(fl.TarShards(path)) == [
            {k: v for k, v in s.items() if k == "__key__" or k[:2] != "__"} for s in theirs
        ]


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_names_and_every_cut(format, tmp_path):
    samples = {"./" + "é" * 90 + f"/{i}": {"txt": b"x" * 600, "seg.PNG": b""} for i in range(2)}
    data = write_tar(tmp_path / "a.tar", samples, format=format).read_bytes()
    assert list(fl.TarShards(tmp_path / "a.tar")) == [
        {"__key__": key[2:], "txt": b"x" * 600, "seg.png": b""} for key in samples
    ]
    for size in range(0, len(data.rstrip(b"\0")) + 256, 256):
        with pytest.raises(tar.TarError):
            tar.scan(io.BytesIO(data[:size]))
    assert len(tar.scan(io.BytesIO(data * 2))) == 4


@pytest.mark.parametrize("size", [1, 2, 63, 64, 65, 127, 1000, 4097, 12345])
@pytest.mark.parametrize("sample_bytes", [10, 110_000, 5_000_000])
def test_layouts_are_permutations_and_lanes_own_their_blocks(size, sample_bytes):
    layout = Scattered(size, size * sample_bytes)
    order = list(map(layout.shuffled(3), range(size)))
    assert sorted(order) == list(range(size))
    owners = {(layout.block_of(sample), position % LANES) for position, sample in enumerate(order)}
    assert len(owners) == len({block for block, _ in owners})
    streamed = Streamed(sorted([0, size // 7, size // 7, size // 2, size]), size * sample_bytes)
    assert sorted(map(streamed.shuffled(3), range(size))) == list(range(size))


def test_the_shuffle_mixes_sorted_data():
    size = 100_000
    order = np.array(list(map(Scattered(size, size * 110_000).shuffled(0), range(size))))
    assert abs(np.corrcoef(order, np.arange(size))[0, 1]) < 0.03
    assert min(len(set(batch // 1000)) for batch in order.reshape(-1, 250)) > 30


@pytest.mark.parametrize("suffix", ["tar", "tar.gz"])
def test_equal_ranks_and_elastic_resume(tmp_path, suffix):
    shards = fl.TarShards(write_shards(tmp_path, [70, 0, 133, 9], suffix=suffix))

    def make(**ranks):
        return (
            fl.Pipeline(pickle.loads(pickle.dumps(shards)), shuffle=True, **ranks)
            .map(number)
            .batch(7)
        )

    whole = in_global_order(run_ranks(make, 1)[0])
    assert sorted(whole) == list(range(212)) != whole
    before, state = run_ranks(make, 4, 3)
    assert in_global_order(before) + in_global_order(run_ranks(make, 3, state=state)[0]) == whole


def test_ranks_read_each_byte_once_in_long_runs_and_then_from_the_cache(web, tmp_path):
    write_shards(web.root, [500] * 4, size=4000)
    total = sum(path.stat().st_size for path in web.root.iterdir())
    fl.set_cache(tmp_path / "cache")
    fl.TarShards(f"{web.url}/{{000..003}}.tar")
    for expected in (total, 0):
        web.sent.clear()
        for rank in range(4):
            shards = Unforeseen(fl.TarShards(f"{web.url}/{{000..003}}.tar"))
            with fl.Pipeline(shards, shuffle=True, seed=expected, rank=rank, world_size=4).map(
                number
            ) as loader:
                assert len(list(loader)) == 500
        assert 0.9 * expected <= sum(web.sent) <= expected
        assert len(web.sent) < 80


def test_indexes_are_kept_and_built_again_when_needed(tmp_path, monkeypatch):
    scans = []
    monkeypatch.setattr(tar, "scan", lambda file, scan=tar.scan: scans.append(1) or scan(file))

    def read(index_dir=tmp_path / "index"):
        return [number(sample) for sample in fl.TarShards(tmp_path / "*.tar", index_dir=index_dir)]

    write_shards(tmp_path, [3, 4])
    assert read() == read() == list(range(7))
    assert len(scans) == 2
    for path, at in zip((tmp_path / "index").iterdir(), (20, -9), strict=True):
        data = bytearray(path.read_bytes())
        data[at] ^= 1
        path.write_bytes(data)
    assert read() == list(range(7))
    assert len(scans) == 4
    opened = fl.TarShards(tmp_path)
    write_shards(tmp_path, [3, 9], size=2000)
    assert read() == read(index_dir=tmp_path / "000.tar/unwritable") == list(range(12))
    with pytest.raises(fl.StorageError, match="changed"):
        opened[5]


def test_a_bad_member_is_named_by_its_key_and_shard(tmp_path):
    array = io.BytesIO()
    np.save(array, np.eye(2))
    write_tar(
        tmp_path / "a.tar",
        {"good": {"jpg": encode(picture(9, 9)), "npy": array.getvalue()}, "bad": {"jpg": b"x"}},
    )
    shards = fl.TarShards(tmp_path / "a.tar")
    np.testing.assert_array_equal(fl.decode_npy(shards[0]["npy"]), np.eye(2))
    with pytest.raises(fl.DecodeError, match=r"^bad in .*a\.tar: not a JPEG"):
        list(fl.Pipeline(shards).map(lambda sample: fl.Image(sample["jpg"])).batch(2))


def test_patterns_that_match_nothing(tmp_path):
    for pattern in ("*.tar", "{0..3}.tar", ""):
        with pytest.raises(FileNotFoundError):
            fl.TarShards(f"{tmp_path}/{pattern}")
    with pytest.raises(ValueError, match="more than"):
        fl.TarShards("{0..99999999999999999999999}.tar")


@pytest.mark.parametrize("suffix", ["tar", "tar.gz"])
def test_version_1_states_still_resume(tmp_path, suffix):
    record = json.loads((FORMATS / "state-1.json").read_text())[suffix]
    loader = fl.Pipeline(
        fl.TarShards(write_shards(tmp_path, [90, 70], suffix=suffix)), shuffle=True
    ).map(number)
    loader.load_state_dict(record["state"])
    assert epoch(loader) == record["rest"]


def test_version_1_indexes_still_open(tmp_path, monkeypatch):
    fl.TarShards(write_shards(tmp_path, [5]), index_dir=tmp_path / "index")
    (path,) = (tmp_path / "index").iterdir()
    shutil.copy(FORMATS / "shard-1.index", path)
    monkeypatch.setattr(index.Shard, "_scan", None)
    assert [number(sample) for sample in fl.TarShards(tmp_path, index_dir=path.parent)] == list(
        range(5)
    )
