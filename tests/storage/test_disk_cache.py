import os
import shutil
import time

import numpy as np
import pytest

import feedline as fl
from feedline.storage.disk_cache import DiskCache
from support.loaders import epoch, plain
from support.media import FORMATS, encode, picture, pillow_decode
from support.processes import kill_under_way, run_python, start_python


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file() and path.name != "usage"]


@pytest.fixture
def urls(web, tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "cache"))
    for number in range(6):
        (web.root / f"{number}.jpg").write_bytes(encode(picture(20, 20, number)))
    return [f"{web.url}/{number}.jpg?token=hunter2" for number in range(6)]


def read_all(urls):
    return fl.submit(map(fl.Image, urls)).result()


def test_a_second_epoch_downloads_nothing_and_no_secret_is_stored(web, urls, tmp_path):
    first = read_all(urls)
    np.testing.assert_array_equal(read_all(urls), first)
    assert len(web.sent) == 6
    assert not any(
        b"hunter2" in bytes(path) + path.read_bytes() for path in entries(tmp_path / "cache")
    )


def test_a_changed_object_is_fetched_again(web, urls):
    read_all(urls)
    (web.root / "0.jpg").write_bytes(data := encode(picture(20, 20, 99)))
    np.testing.assert_array_equal(read_all(urls)[0], pillow_decode(data))
    assert len(web.sent) == 7


def test_damaged_entries_are_fetched_again(urls, tmp_path):
    first = read_all(urls)
    a, b, c, d, *_ = entries(tmp_path / "cache")
    a.write_bytes(a.read_bytes()[:-9])
    b.write_bytes(b.read_bytes()[:-9] + bytes(9))
    c.write_bytes(d.read_bytes())
    (tmp_path / "cache/v1/usage").write_text("nonsense")
    np.testing.assert_array_equal(read_all(urls), first)


def test_a_full_disk_does_not_stop_reading(urls, tmp_path):
    code = """
        import resource, sys, feedline as fl
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        print(len(fl.submit(map(fl.Image, sys.argv[1:])).result()))
    """
    done = run_python(code, *urls)
    assert done.stdout == "6\n"
    assert "cannot write to the cache" in done.stderr
    assert not entries(tmp_path / "cache")


def test_the_least_recently_used_go_first(tmp_path):
    cache = DiskCache(tmp_path, 10 * 4096)
    for number in range(30):
        cache.put(str(number), bytes(4000))
        time.sleep(0.01)
        assert cache.get("0") is not None
        assert len(entries(tmp_path)) <= 10
    assert cache.get("1") is None
    assert cache.get("29") is not None


def test_writers_that_are_killed_leave_no_wrong_bytes(tmp_path):
    code = """
        import itertools, sys
        from feedline.storage.disk_cache import DiskCache
        cache = DiskCache(sys.argv[1], 20_000_000)
        for number in itertools.cycle(range(40)):
            cache.put(str(number), bytes([number]) * 1_000_000)
            if number == 30:
                print(flush=True)
    """
    for _ in range(3):
        kill_under_way([start_python(code, tmp_path) for _ in range(2)])
    cache = DiskCache(tmp_path, 20_000_000)
    found = {number: data for number in range(40) if (data := cache.get(str(number))) is not None}
    assert found and all(data == bytes([number]) * 1_000_000 for number, data in found.items())
    assert sum(map(os.path.getsize, entries(tmp_path))) <= 22_000_000


def test_version_1_caches_still_open(tmp_path):
    folder = shutil.copytree(FORMATS / "cache-1", tmp_path / "cache")
    assert DiskCache(folder, 10**6).get("a key") == b"some bytes"
    samples = fl.Pipeline(range(2)).map(lambda _: 1 / 0).cache(directory=folder, key="fixture")
    assert epoch(samples) == [
        plain({"x": (np.full((2, 2), i, np.float32), [b"y", None])}) for i in range(2)
    ]
