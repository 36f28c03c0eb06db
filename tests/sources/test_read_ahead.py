import gzip
import os
import random
import tarfile
import tempfile
import time

import numpy as np
import pytest

import feedline as fl
from feedline.sources import read_ahead, unpacked
from feedline.sources.shards import layouts
from support.loaders import epoch, in_global_order, run_ranks
from support.media import write_shards, write_tar
from support.processes import run_python
from support.sources import PEAK, Unforeseen, bytes_read


def write_hollow(path, sizes):
    """A shard whose members are holes, which take no disk."""
    with path.open("wb") as file:
        for number, size in enumerate(sizes):
            (member := tarfile.TarInfo(f"{number}.jpg")).size = size
            file.write(member.tobuf(tarfile.USTAR_FORMAT))
            file.seek(-(-size // 512) * 512, 1)
        file.write(bytes(1024))
    return path


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("world_size", [1, 3, 8, 1000])
@pytest.mark.parametrize("mixed", [False, True])
def test_a_rank_reads_little_but_its_own_samples(tmp_path, mixed, world_size, shuffle):
    path = write_hollow(tmp_path / "a.tar", [10_000] * 3000)
    source = fl.Mix([fl.TarShards(path), fl.TarShards(path)]) if mixed else fl.TarShards(path)
    loader = fl.Pipeline(Unforeseen(source), shuffle=shuffle, rank=0, world_size=world_size)
    loader = loader.map(lambda sample: len(sample["jpg"])).batch(2)
    next(iter(fl.Pipeline(range(1)).batch(1)))  # whatever is imported on first use
    before = bytes_read()
    used = sum(int(batch.sum()) for batch in loader)
    assert used <= bytes_read() - before < 1.25 * used


@pytest.mark.parametrize("kind", ["mix", "large shard", "large samples"])
def test_one_budget_bounds_the_memory(tmp_path, kind):
    large, small = [5_000_000] * 150, [1000] * 8000
    write_hollow(
        tmp_path / "a.tar", {"mix": [110_000] * 1500, "large shard": large}.get(kind, large + small)
    )
    write_hollow(tmp_path / "b.tar", small * (kind == "large shard"))
    code = """
        import itertools, sys, time, feedline as fl
        folder, kind, peak = sys.argv[1:]
        source = fl.Mix([fl.TarShards(folder) for _ in range(30 if kind == "mix" else 1)])
        before = eval(peak)
        sizes = iter(fl.Pipeline(source, shuffle=kind == "mix").map(lambda s: len(s["jpg"])))
        next(sizes), time.sleep(0.3)  # all that may be read early has been
        assert min(itertools.islice(sizes, 3000)) >= 1000
        print(eval(peak) - before)
    """
    assert int(run_python(code, tmp_path, kind, PEAK).stdout) < 330


@pytest.mark.filterwarnings("ignore:without batch")
@pytest.mark.parametrize("seed", range(24))
def test_every_sample_is_right_whatever_is_read_early(seed, web, tmp_path, monkeypatch):
    rng, expected = random.Random(seed), []
    for name in ("_BUDGET", "_EXCESS", "_NEAR_BYTES"):
        monkeypatch.setattr(read_ahead, name, rng.choice([1, 30_000, 10**8]))
    monkeypatch.setattr(layouts, "_BLOCK_BYTES", rng.choice([1000, 20_000]))
    monkeypatch.setattr(unpacked, "WINDOW_BYTES", 50_000)
    for number in range(6):
        samples = {
            f"{number}-{i}": {
                field: rng.randbytes(rng.choice([0, 5, 600, 9000])) * rng.randint(1, 3)
                for field in rng.sample(["jpg", "txt", "cls"], rng.randint(1, 3))
            }
            for i in range(rng.choice([0, 3, 40]) if number else 20)
        }
        data = write_tar(path := web.root / f"{number}.tar", samples).read_bytes()
        if seed % 2 and number != 3:
            path.write_bytes(gzip.compress(data[:5000]) + bytes(9) + gzip.compress(data[5000:]))
        expected += [{"__key__": key} | fields for key, fields in samples.items()]
    fl.set_cache(rng.choice([None, tmp_path / "cache"]))
    where = rng.choice([web.root, f"{web.url}/{{0..5}}.tar"])
    shards = fl.TarShards(where, shuffle_by=rng.choice(["block", "block", "sample"]))
    world_size, shuffle, found = rng.randint(1, 3), rng.random() < 0.7, []
    for rank in range(world_size):
        with fl.Pipeline(shards, shuffle=shuffle, rank=rank, world_size=world_size).repeat(2) as p:
            found += list(p)
    by_key = {"key": lambda sample: sample["__key__"]}
    assert sorted(found, **by_key) == sorted(expected * 2, **by_key)
    assert [shards[at] for at in (-1, 7, 0)] == [expected[at] for at in (-1, 7, 0)]


def test_a_gzipped_shard_is_inflated_once_and_raises_if_rewritten(tmp_path, monkeypatch):
    monkeypatch.setattr(layouts, "_BLOCK_BYTES", 10_000)
    rng = random.Random(0)
    samples = {str(i): {"jpg": rng.randbytes(10_000)} for i in range(600)}
    shards = fl.TarShards(path := write_tar(tmp_path / "a.tar.gz", samples))
    before = bytes_read()
    assert len(list(fl.Pipeline(Unforeseen(shards), shuffle=True))) == 600
    assert bytes_read() - before < 1.3 * path.stat().st_size
    write_tar(path, dict(reversed(samples.items())))
    with pytest.raises(fl.StorageError, match="changed"):
        shards[599]


def test_a_gzipped_shards_blocks_are_inflated_in_order_when_the_first_is_slow(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(layouts, "_BLOCK_BYTES", 1000)
    samples = {str(i): {"jpg": bytes(1000)} for i in range(600)}
    shards, firsts = fl.TarShards(write_tar(tmp_path / "a.tar.gz", samples)), []
    read = shards._read

    def slow_at_first(indices, admit):
        time.sleep(0.1 * (indices[0] == 0))
        firsts.append(indices[0])
        return read(indices, admit)

    shards._read = slow_at_first
    assert len(list(fl.Pipeline(Unforeseen(shards), shuffle=True))) == 600
    assert len(firsts) > 5 and firsts == sorted(firsts)


@pytest.mark.parametrize("has_room", [True, False])
def test_gzipped_shards_in_a_mix_are_fetched_once(web, tmp_path, monkeypatch, has_room):
    monkeypatch.setattr(read_ahead, "_BUDGET", 500_000)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / ("tmp" if has_room else "absent")))
    rng = random.Random(0)
    samples = {str(i): {"jpg": rng.randbytes(10_000)} for i in range(100)}
    size = write_tar(web.root / "a.tar.gz", samples).stat().st_size
    mix = fl.Mix([fl.TarShards(f"{web.url}/a.tar.gz") for _ in range(4)])
    web.sent.clear()
    found = list(fl.Pipeline(Unforeseen(mix), shuffle=True))
    assert len(found) == 400 and all(
        each["jpg"] == samples[each["__key__"]]["jpg"] for each in found
    )
    assert not any(files for _, _, files in os.walk(tmp_path / "tmp"))
    assert (sum(web.sent) < 1.2 * 4 * size) == has_room


def test_threads_that_want_one_gzipped_shard_unpack_it_once(web):
    samples = {str(i): {"jpg": random.Random(i).randbytes(10_000)} for i in range(300)}
    size = write_tar(web.root / "a.tar.gz", samples).stat().st_size
    shards = fl.TarShards(f"{web.url}/a.tar.gz", shuffle_by="sample")
    web.sent.clear()
    assert len(list(fl.Pipeline(Unforeseen(shards), shuffle=True))) == 300
    assert sum(web.sent) < 1.2 * size
    assert os.path.exists(shards._unpacked(shards._shards[0]).path)


@pytest.mark.parametrize("suffix", ["tar", "tar.gz"])
def test_a_shuffle_by_sample_is_a_lists_own_and_resumes(tmp_path, suffix):
    shards = fl.TarShards(write_shards(tmp_path, [70, 133], suffix=suffix), shuffle_by="sample")

    def make(source=shards, **ranks):
        return fl.Pipeline(source, shuffle=True, **ranks).map(lambda s: int(s["cls"])).batch(7)

    before, state = run_ranks(make, 4, 3)
    after, _ = run_ranks(make, 3, state=state)
    expected = epoch(fl.Pipeline(range(203), shuffle=True))
    assert in_global_order(before) + in_global_order(after) == expected
    with pytest.raises(ValueError, match="other samples"):
        make(fl.TarShards(tmp_path)).load_state_dict(state)
    with pytest.raises(ValueError, match="shuffle_by must be one of"):
        fl.TarShards(tmp_path, shuffle_by="shard")


def test_a_folders_samples_are_listed_once(image_folder):
    folder = fl.ImageFolder(image_folder)
    assert folder.samples is folder.samples and folder.targets is folder.targets
    with pytest.raises(AttributeError):
        folder.samples = folder.samples[:1]  # which would change nothing
    np.testing.assert_array_equal([label for _, label in folder.samples], folder.targets)
