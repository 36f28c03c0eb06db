"""One copy of the checkpoints for a machine, between real processes."""

import contextlib
import ctypes
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from feedline import _native
from feedline.decoding.jpeg import default_checkpoint_memory, share_checkpoints
from support.checkpoints import CROP, by_the_library, crops
from support.media import encode, picture
from support.processes import command, environment, run, run_python

LIBC = ctypes.CDLL(None)
LIBC.shmat.restype = ctypes.c_void_p

# Evaluates each line that it is sent, and answers with the result.
RANK = """
    import os, sys, zlib
    import feedline as fl
    from feedline import _native

    def crops(path):
        crop = fl.transforms.RandomResizedCrop(40, scale=(0.1, 0.3))
        return zlib.crc32(b"".join(fl.decode_image(path, crop, seed=s) for s in range(6)))

    def note_for_ever(path):
        data, crop = open(path, "rb").read(), fl.transforms.CenterCrop(9)
        for number in range(10**9):
            fl.decode_image(data + b"%d" % number, crop)

    def used():
        return _native.shared_checkpoints()[1]

    fl.set_jpeg_options(checkpoint_memory=int(sys.argv[1]))
    for line in sys.stdin:
        print(eval(line), flush=True)
"""


class Rank:
    def __init__(self, budget, before=(), **variables):
        self.process = subprocess.Popen(
            [*before, *command(RANK, budget)],
            env=environment(**variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def send(self, code):
        print(code, file=self.process.stdin, flush=True)

    def answer(self):
        return self.process.stdout.readline().strip()

    def __call__(self, code):
        self.send(code)
        return self.answer()

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def budget():
    """A size by which this test's segments are known."""
    size = 50_000_000 + int.from_bytes(os.urandom(3))
    fl.set_jpeg_options(checkpoint_memory=size)
    if _native.shared_checkpoints() is None:
        pytest.skip("this system has no System V shared memory")
    fl.set_jpeg_options(checkpoint_memory=size)
    yield size
    fl.set_jpeg_options(own_huffman=True, checkpoint_memory=default_checkpoint_memory())


@pytest.fixture
def start(budget):
    with contextlib.ExitStack() as stack:

        def start(size=budget, **options):
            stack.callback((rank := Rank(size, **options)).kill)
            return rank

        yield start


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for seed in range(4):
        (folder / f"{seed}.jpg").write_bytes(encode(picture(200, 300, seed)))
    return sorted(map(str, folder.iterdir()))


def segments(size):
    header, *rows = map(str.split, Path("/proc/sysvipc/shm").read_text().splitlines())
    return [
        each for row in rows if (each := dict(zip(header, row, strict=True)))["size"] == str(size)
    ]


def used():
    return _native.shared_checkpoints()[1]


def test_ranks_that_start_together_keep_one_copy_and_leave_nothing(start, budget, files):
    ranks = [start() for _ in files]
    assert [rank("1") for rank in ranks] == ["1"] * 4
    for rank, path in zip(ranks, files, strict=True):
        rank.send(f"crops({path!r})")
    sums = [int(rank.answer()) for rank in ranks]
    [segment] = segments(budget)
    assert (segment["nattch"], segment["perms"]) == ("4", "1600")  # 1 is for removed
    before = ranks[0]("used()")
    for rank in ranks:
        assert rank(f"list(map(crops, {files}))") == str(sums)
        assert rank("_native.checkpoint_usage()") == f"(4, {before})"
        assert rank("used()") == before
    for rank in ranks:
        rank.process.kill()
        rank.process.wait()
    assert segments(budget) == []


def test_a_full_copy_serves_the_files_that_it_has(start, files):
    first = start(size := 500)
    expected = first(f"crops({files[0]!r})")
    fl.set_jpeg_options(checkpoint_memory=size)
    crops(files[1])
    assert _native.checkpoint_usage()[0] == 0
    second = start(size)
    assert second(f"crops({files[0]!r}), _native.checkpoint_usage()[0]") == f"({expected}, 1)"


def test_settings_and_groups_leave_other_processes_alone(start, budget, files):
    other, apart = start(), start(FEEDLINE_CHECKPOINT_GROUP=f"apart-{budget}")
    crops(files[0])
    assert int(other("used()")) == (noted := used()) > 0
    assert apart("used()") == "0"
    for size in (0, budget + 1):
        fl.set_jpeg_options(checkpoint_memory=size)
        crops(files[1])
        assert _native.checkpoint_usage()[0] == (size > 0)
        assert int(other("used()")) == noted
    fl.set_jpeg_options(checkpoint_memory=budget)
    assert used() == noted
    other("fl.set_jpeg_options(checkpoint_memory=0)")
    fl.set_jpeg_options(checkpoint_memory=budget)
    assert used() == 0


def test_killed_writers_leave_a_copy_that_works(start, files):
    writers = [start() for _ in range(3)]
    for writer in writers:
        writer("1")
        writer.send(f"note_for_ever({files[0]!r})")
    deadline = time.monotonic() + 60
    for number, writer in enumerate(writers, 1):
        while used() < number * 20_000:
            assert time.monotonic() < deadline
            time.sleep(0.001)
        writer.process.kill()
    data, expected = Path(files[0]).read_bytes(), by_the_library(files[0])
    count = used() // 160 + 20
    for number in range(count):
        np.testing.assert_array_equal(
            fl.decode_image(data + b"%d" % number, CROP, seed=number % 6), expected[number % 6]
        )
    assert _native.checkpoint_usage()[0] == count


def test_damage_changes_no_pixel_and_is_mended(budget, files):
    expected, rng = [by_the_library(path) for path in files], np.random.default_rng(0)
    fl.set_jpeg_options(checkpoint_memory=(size := budget // 1000))
    for path in files:
        crops(path)
    [segment] = segments(size)
    address = LIBC.shmat(int(segment["shmid"]), None, 0)
    try:
        memory = np.frombuffer((ctypes.c_uint8 * size).from_address(address), np.uint8)
        before = used()
        for _ in range(30):
            written = np.flatnonzero(memory[128:]) + 128
            memory[rng.choice(written[-600:], 3)] ^= rng.integers(1, 256, 3, np.uint8)
            np.testing.assert_array_equal([crops(path) for path in files], expected)
        assert (mended := used()) > before
        np.testing.assert_array_equal([crops(path) for path in files], expected)
        assert used() == mended
    finally:
        LIBC.shmdt(ctypes.c_void_p(address))


@pytest.mark.parametrize("change", ["mode", "owner"])
def test_a_segment_that_others_could_write_is_not_joined(start, budget, files, change):
    other = start()
    other(f"crops({files[0]!r})")
    [segment] = segments(budget)
    status, number = (ctypes.c_uint32 * 64)(), int(segment["shmid"])
    ipc_set, ipc_stat, uid, mode = 1, 2, 1, 5
    assert LIBC.shmctl(number, ipc_stat, status) == 0
    status[mode if change == "mode" else uid] = 0o666 if change == "mode" else 65534
    assert LIBC.shmctl(number, ipc_set, status) == 0
    assert used() == 0 < int(other("used()"))
    assert len(segments(budget)) == 2


def test_a_fork_joins_when_it_decodes_and_holds_nothing_before(budget, files):
    code = """
        import os, sys, feedline as fl
        def decode(path):
            fl.decode_image(path, fl.transforms.CenterCrop(9))
            return fl._native.shared_checkpoints()[1]
        fl.set_jpeg_options(checkpoint_memory=int(sys.argv[1]))
        one = decode(sys.argv[2])
        if os.fork() == 0:
            holds = "SYSV" in open("/proc/self/maps").read()
            os._exit(holds or decode(sys.argv[2]) != one or decode(sys.argv[3]) != 2 * one)
        assert os.wait()[1] == 0 and fl._native.shared_checkpoints()[1] == 2 * one
    """
    run_python(code, budget, *files)
    assert segments(budget) == []


@pytest.mark.parametrize("limit", ["mount -t tmpfs -o size=4k none /dev/shm", "no segments"])
def test_in_a_container(start, budget, files, limit):
    refuses = limit == "no segments"
    step = "echo 0 > /proc/sys/kernel/shmmni" if refuses else limit
    container = ["unshare", "--map-root-user", "--ipc", "--mount", "sh", "-c"]
    if (
        not shutil.which("unshare")
        or subprocess.run([*container, step], capture_output=True).returncode
    ):
        pytest.skip("this user cannot make namespaces")
    inside = start(before=[*container, f'{step} && exec "$@"', "sh"])
    assert inside(f"list(map(crops, {files}))") == start()(f"list(map(crops, {files}))")
    assert inside("_native.checkpoint_usage()[0]") == "4"
    workers = inside("fl.decoding.jpeg.checkpoint_memory_for_workers()")
    assert int(workers) == (0 if refuses else budget)


def test_a_disk_cache_gets_each_file_once_and_is_loaded_once(start, budget, files, tmp_path):
    def packed_bytes(name):
        return sum(pack.stat().st_size - 32 for pack in tmp_path.glob(f"{name}/v1/@jpeg*/*"))

    def share(rank, name):
        rank(f"fl.set_cache({str(tmp_path / name)!r}), fl.decoding.jpeg.share_checkpoints()")

    ranks = [start(), start(), start()]
    for rank in ranks:
        rank(f"list(map(crops, {files}))")
    noted = used()
    share(ranks[0], "a")
    once = packed_bytes("a")
    share(ranks[1], "a")
    share(ranks[2], "b")
    assert 0 < once == packed_bytes("a") == packed_bytes("b")
    for rank in ranks:
        rank("fl.set_jpeg_options(checkpoint_memory=0)")
    fl.set_jpeg_options(checkpoint_memory=budget)
    assert used() == 0
    for rank in ranks:
        rank(f"fl.set_jpeg_options(checkpoint_memory={budget})")
        share(rank, "a")
        assert rank("_native.checkpoint_usage()[0], used()") == f"(4, {noted})"
    crops(files[0])
    fl.set_cache(tmp_path / "a")
    share_checkpoints()
    assert (packed_bytes("a"), used()) == (once, noted)


TRAINER = """
import sys, feedline as fl

def collate(paths):
    fl.decode_image(paths[0], fl.transforms.CenterCrop(9))
    return fl._native.shared_checkpoints()[0]

if __name__ == "__main__":
    budget, paths = int(sys.argv[1]), sys.argv[2:]
    for method in ("fork", "spawn"):
        fl.set_jpeg_options(checkpoint_memory=budget)
        loader = fl.DataLoader(
            paths, num_workers=1, collate_fn=collate, multiprocessing_context=method
        )
        assert list(loader) == [budget] * 4
        noted = fl._native.shared_checkpoints()[1]
        for path in paths:
            collate([path])
        assert fl._native.checkpoint_usage() == (4, noted)
"""


def test_what_the_drop_ins_workers_note_outlasts_them(budget, files, tmp_path):
    (tmp_path / "train.py").write_text(TRAINER)
    run([sys.executable, tmp_path / "train.py", budget, *files])


@pytest.mark.parametrize(
    ("cgroup", "limits", "expected"),
    [
        ("0::/job/step", {"job/memory.max": 2_000_000_000, "job/step/memory.max": "max"}, 5e8),
        ("0::/", {"memory.high": 1_000_000_000, "memory.max": 2_000_000_000}, 2.5e8),
        ("4:memory:/job", {"memory/job/memory.limit_in_bytes": 800_000_000}, 2e8),
        ("4:memory:/job", {"memory/job/memory.limit_in_bytes": 2**63 - 4096}, 4e9),
        ("", {}, 4e9),
    ],
)
def test_the_default_follows_the_cgroup(tmp_path, monkeypatch, cgroup, limits, expected):
    contents = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, text in (contents | {"proc/self/cgroup": cgroup}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 1 << 24, "SC_PAGE_SIZE": 4096}.get)
    assert default_checkpoint_memory(tmp_path) == expected
