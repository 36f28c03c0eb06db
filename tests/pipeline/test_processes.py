import collections
import contextlib
import dataclasses
import itertools
import os
import random
import re
import signal
import threading
import time

import numpy as np
import psutil
import pytest
import torch

import feedline as fl
from support.loaders import AUGMENT, epoch, plain
from support.media import write_shards
from support.processes import run_python, start_python


class Pids:
    def __len__(self):
        return 60

    def __getitem__(self, index):
        time.sleep(0.003)
        return {os.getpid()}


def test_the_source_and_every_per_sample_function_run_in_n_workers_that_end_with_the_loop():
    def add(pids):
        return pids | {os.getpid()}

    loader = fl.Pipeline(Pids(), processes=3).map(add).flat_map(lambda x: [x]).take(50).map(add)
    pids = set().union(*loader)
    assert len(pids) == 3 and os.getpid() not in pids
    assert not any(map(psutil.pid_exists, pids))
    assert "in 3 worker processes" in str(loader)


def test_values_come_back_as_they_were():
    Point = collections.namedtuple("Point", "x y")

    @dataclasses.dataclass
    class Local:
        number: int

    table = torch.arange(400_000.0).reshape(-1, 4)

    def make(i):
        large = np.full((300, 40 * i + 1), i, np.float32)
        tensors = [table[i], table[:3].T, torch.ones(2, dtype=torch.bfloat16)]
        return [
            large,
            large[::2, ::-1],
            np.zeros(0),
            Point(i, "é"),
            tensors,
            Local(i),
            memoryview(b"ab"),
        ]

    kept = list(fl.Pipeline(range(30), processes=2).map(make))
    for ours, expected in zip(kept, map(make, range(30)), strict=True):
        assert list(map(type, ours)) == list(map(type, expected))
        assert plain(ours) == plain(expected)
        assert [t.dtype for t in ours[4]] == [t.dtype for t in expected[4]]
        assert ours[0].flags.writeable and ours[0].flags.aligned


def test_an_open_file_is_read_rightly_by_every_worker(tmp_path):
    (tmp_path / "records").write_bytes(np.repeat(np.arange(400), 2000).tobytes())
    with open(tmp_path / "records", "rb") as file:
        file.read(8)

        def read(index):
            file.seek(index * 16_000)
            time.sleep(0.0002)
            return set(np.frombuffer(file.read(16_000), int).tolist())

        assert list(fl.Pipeline(range(400), processes=3).map(read)) == [{i} for i in range(400)]


def test_global_generators_differ_between_workers_and_epochs():
    loader = fl.Pipeline(Pids(), processes=2).map(
        lambda _: (random.random(), np.random.random(), torch.rand(1, dtype=torch.float64).item())
    )
    assert len({x for _ in range(2) for draws in loader for x in draws}) >= 2 * 60 * 2


def test_remote_sources_work_after_the_parent_has_used_them(web, image_folder):
    write_shards(web.root, [20, 30])
    (web.root / "a.jpg").write_bytes(next(image_folder.rglob("*.jpg")).read_bytes())
    shards = fl.TarShards(f"{web.url}/{{000..001}}.tar")

    def load(sample):
        url = f"{web.url}/{'b' if int(sample['cls']) == 7 else 'a'}.jpg"
        return fl.decode_image(url, AUGMENT, seed=1), fl.Image(url, AUGMENT), bytes(sample["jpg"])

    for source in (shards, torch.utils.data.Subset(shards, range(40))):
        ours, expected = (
            fl.Pipeline(source, shuffle=True, on_error="replace", processes=n).map(load).batch(8)
            for n in (2, 0)
        )
        assert epoch(ours) == epoch(expected)
        assert ours.failures == expected.failures != []


def error_of(loader):
    with pytest.raises(Exception) as caught:
        list(loader)
    error = caught.value
    return type(error), str(error), vars(error), type(error.__cause__)


def test_errors_come_back_as_they_were():
    class Odd(Exception):
        def __init__(self, *, code):
            super().__init__(f"code {code}")
            self.code = code

    @dataclasses.dataclass(frozen=True)
    class Frozen(Exception):
        code: int

    def chained():
        raise KeyError("k") from ConnectionResetError()

    def throw(error):
        raise error

    for fail in (
        lambda: throw(Odd(code=3)),
        lambda: throw(Frozen(4)),
        lambda: open("/absent/file"),  # noqa: SIM115
        lambda: b"\xff".decode(),
        lambda: fl.decode_image(b"bad"),
        lambda: next(iter([])),
        chained,
    ):
        ours, expected = (
            fl.Pipeline(range(9), processes=n).map(lambda x, fail=fail: x != 5 or fail())
            for n in (2, 0)
        )
        assert error_of(ours) == error_of(expected)


def test_an_error_shows_the_workers_traceback():
    code = """
    import feedline as fl
    def deep(x):
        return 1 / x
    list(fl.Pipeline([0], processes=1).map(deep))
    """
    assert "in deep" in run_python(code, expect=1).stderr


@pytest.mark.parametrize(
    ("die", "how"),
    [(lambda: os._exit(3), "status 3"), (lambda: os.kill(os.getpid(), 9), "SIGKILL")],
)
@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_worker_that_dies_is_an_error_that_names_its_sample(die, how, on_error):
    names = [f"{i}.jpg" for i in range(300)]
    loader = fl.Pipeline(names, processes=2, on_error=on_error).map(
        lambda name: die() if name == "137.jpg" else name
    )
    with pytest.raises(RuntimeError, match=rf"{how}.*map.*sample 137 \(137\.jpg\)"):
        list(loader.batch(4))


def test_a_sample_that_cannot_be_pickled_is_named():
    loader = fl.Pipeline(range(300), processes=2).map(lambda x: threading.Lock() if x == 211 else x)
    seen = []
    with pytest.raises(TypeError, match=r"(?s)worker process.*lock.*sample 211"):
        seen.extend(loader)
    assert seen == list(range(211))


def test_a_timeout_names_the_sample_that_a_worker_is_stuck_on():
    loader = fl.Pipeline(list("abcdef"), processes=2, timeout=1)
    with pytest.raises(TimeoutError, match=r"map.*sample 3 \(d\)"):
        list(loader.map(lambda name: time.sleep(1e6 * (name == "d"))))


def test_a_live_stream_is_not_held_back_to_fill_a_chunk():
    go_on = threading.Event()

    def stream():
        yield from range(50)
        go_on.wait()

    assert epoch(fl.Pipeline(stream, processes=2, timeout=30).map(abs), 50) == list(range(50))
    go_on.set()


def test_a_loop_that_began_on_a_thread_outlives_that_thread():
    loader, started = fl.Pipeline(Pids(), processes=2), []
    (thread := threading.Thread(target=lambda: started.append(iter(loader)))).start()
    thread.join()
    assert len(list(started[0])) == 60


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_nothing_outlives_the_parent(ending, request):
    code = """
    import numpy as np, feedline as fl
    def hold_the_gil(x):
        return np.ones(100_000) if x < 1 else sum(range(10**11))
    for _ in fl.Pipeline(range(99), processes=2).map(hold_the_gil):
        print(flush=True)
    """
    parent = start_python(code)
    request.addfinalizer(parent.kill)
    parent.stdout.readline()
    children = psutil.Process(parent.pid).children()
    assert len(children) == 2
    mapped = [each.path for child in children for each in child.memory_maps()]
    assert not any(path.startswith("/dev/shm") for path in mapped)  # which would stay behind
    parent.send_signal(ending)
    parent.communicate(timeout=30)  # the workers hold these pipes too
    assert parent.returncode == -ending


def test_epochs_leave_no_descriptor_thread_or_process_behind():
    code = """
    import os, sys, threading, time, psutil, numpy as np, feedline as fl
    loader = fl.Pipeline(range(40), processes=2).map(lambda x: np.ones(10_000)).batch(4)
    def measure(epochs):
        for number in range(epochs):
            list(loader) if number % 2 else next(iter(loader))
        while threading.active_count() > 1:
            time.sleep(0.01)
        return psutil.Process().num_fds(), psutil.Process().children()
    assert measure(2) == measure(30)
    next(batches := iter(loader))
    if (child := os.fork()) == 0:
        sys.exit(len(list(loader)) != 10)
    assert os.waitpid(child, 0)[1] == 0 and len(list(batches)) == 9
    """
    run_python(code, timeout=60)


def test_a_file_open_for_appending_is_read_rightly_too(tmp_path):
    with open(tmp_path / "records", "a+b", buffering=0) as file:
        file.write(bytes(range(200)))
        loader = fl.Pipeline(range(200), processes=2).map(
            lambda index: (file.seek(index), time.sleep(0.0002), file.read(1)[0])[2]
        )
        assert list(loader) == list(range(200))


def test_a_fork_beside_a_thread_that_prints():
    code = """
    import threading, feedline as fl
    done = threading.Event()
    def chatter():
        while not done.wait(0.0005):
            print("step", flush=True)
    (thread := threading.Thread(target=chatter)).start()
    try:
        for _ in range(40):
            assert len(list(fl.Pipeline(range(4), processes=2, timeout=20).map(print))) == 4
    finally:
        done.set()
    """
    run_python(code, PYTHONUNBUFFERED="")


def test_an_error_that_pickles_itself_or_cannot_be_made_again_is_still_skipped():
    class Picky(ValueError):
        def __reduce__(self):
            return Picky, ("by itself",)

    def fail(x):
        if x == 1:
            raise Picky("by itself")
        if x == 2:
            raise type("Late", (Exception,), {"__reduce__": None})("late")
        return x

    loader = fl.Pipeline(range(4), processes=2, on_error="skip").map(fail)
    assert list(loader) == [0, 3]
    assert [failure.error for failure in loader.failures] == ["Picky: by itself", "Late: late"]


def test_workers_see_an_iterables_epoch():
    class Lessons:
        epochs = ()

        def set_epoch(self, epoch):
            self.epochs += (epoch,)

        def __iter__(self):
            return iter([0])

    lessons = Lessons()
    loader = fl.Pipeline(lessons, processes=1).map(lambda _: lessons.epochs)
    assert [list(loader), list(loader)] == [[(0,)], [(0, 1)]]


@contextlib.contextmanager
def repeat_on_threads(function, thread_count):
    stop = threading.Event()

    def call_until_stopped():
        while not stop.is_set():
            function()

    threads = [threading.Thread(target=call_until_stopped) for _ in range(thread_count)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def draw_from_global_generators(index):
    return index, np.random.random(), torch.rand(()).item()


@pytest.mark.parametrize("thread_count", [1, 2])
@pytest.mark.parametrize(
    "draw", [lambda: np.random.normal(size=200_000), lambda: torch.randn(500_000)]
)
def test_workers_start_while_other_threads_use_a_global_generator(draw, thread_count):
    loader = fl.Pipeline(range(4), processes=2, timeout=60).map(draw_from_global_generators)
    with repeat_on_threads(draw, thread_count):
        for _ in range(3):
            assert [index for index, _, _ in loader] == [0, 1, 2, 3]


@pytest.mark.parametrize("is_consumed_on_thread", [False, True])
def test_workers_do_not_inherit_a_lock_that_another_pipeline_holds(is_consumed_on_thread):
    lock, consumed = threading.Lock(), []

    def hold_lock(index):
        with lock:
            time.sleep(0.02)
        return index

    def consume_sample():
        consumed.append(next(training))

    training = iter(fl.Pipeline(range(10**6)).map(hold_lock).prefetch(1000))
    validation = fl.Pipeline(range(2), processes=2, timeout=30).map(hold_lock)
    consume_sample()
    with repeat_on_threads(consume_sample, int(is_consumed_on_thread)):
        for _ in range(3):
            assert list(validation) == [0, 1]
    consumed += itertools.islice(training, 20)
    assert consumed == list(range(len(consumed)))


# A fork inherits the real generator's lock too rarely for a test, so this one blocks on demand.
BLOCKS_AT_START = """
import os, sys, time, types, warnings, psutil, feedline as fl
warnings.simplefilter("error")
locked_fork_count, hook_seconds, timeout = map(float, sys.argv[1:])
forks = []
os.register_at_fork(
    before=lambda: forks.append(None), after_in_child=lambda: time.sleep(hook_seconds)
)
generator = types.SimpleNamespace(
    get_state=tuple, manual_seed=lambda _: len(forks) <= locked_fork_count and time.sleep(1000)
)
sys.modules["torch"] = types.SimpleNamespace(default_generator=generator, set_num_threads=abs)
try:
    print(list(fl.Pipeline(range(3), processes=2, timeout=timeout).map(abs)), len(forks))
except TimeoutError as error:
    print(error)
print(psutil.Process().children())
"""


@pytest.mark.parametrize(
    ("locked_fork_count", "hook_seconds", "timeout", "expected"),
    [
        (0, 0.6, 60, r"\[0, 1, 2\] [23]$"),  # a stall of the machine can cost one more fork
        (3, 0, 60, r"\[0, 1, 2\] [56]$"),
        (999, 0, 2, "a worker process did not start in 2 s"),
        (0, 1000, 2, "a worker process did not start in 2 s"),
    ],
)
def test_a_blocked_worker_is_replaced_or_times_out_without_warnings_or_zombies(
    locked_fork_count, hook_seconds, timeout, expected
):
    result = run_python(BLOCKS_AT_START, locked_fork_count, hook_seconds, timeout)
    output, children = result.stdout.splitlines()
    assert re.match(expected, output)
    assert (children, result.stderr) == ("[]", "")


def test_timeout_covers_the_wait_for_numpys_lock():
    with np.random.get_bit_generator().lock, pytest.raises(TimeoutError, match="NumPy"):
        iter(fl.Pipeline(range(3), processes=1, timeout=0.1).map(abs))
