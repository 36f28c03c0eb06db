import signal
import threading
import time

import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T
from support.processes import assert_ctrl_c_stops, run_python, start_python

PRELUDE = """
import gc, os, sys, threading, time
import feedline as fl
from feedline import transforms as T
photo = sys.argv[1] + "/class0/000.jpg"
def loader():
    return fl.Pipeline(fl.ImageFolder(sys.argv[1], T.RandomResizedCrop(64)), shuffle=True)
"""


def test_exit_with_work_of_every_kind_under_way(image_folder):
    code = """
def decode_for_ever():
    while True:
        fl.decode_image(photo, T.Resize(900))
threading.Thread(target=decode_for_ever, daemon=True).start()
blocked = iter(loader().map(lambda _: time.sleep(1e6), 2))
busy = iter(loader().repeat().batch(4))
next(busy)
future = fl.submit([fl.Image(bytearray(open(photo, "rb").read()), T.Resize((900, 900)))] * 300)
"""
    for _ in range(3):
        assert run_python(PRELUDE + code, image_folder, timeout=60).stderr == ""


@pytest.mark.parametrize(
    "wait",
    [
        "next(iter(loader().map(lambda _: time.sleep(1e6))))",
        "fl.submit([fl.Image(photo, T.Compose([T.Resize(3000), T.Resize(2)]))] * 10**5).result()",
    ],
    ids=["blocked function", "future"],
)
def test_ctrl_c(image_folder, wait):
    child = start_python(f"{PRELUDE}\nprint(flush=True)\n{wait}", image_folder)
    assert_ctrl_c_stops(child, 0.5)


def test_fork(image_folder):
    code = """
pipeline = loader().batch(4)
expected = [images.tobytes() for images, _ in loader().batch(4)]
inherited = iter(pipeline)
seen = [next(inherited)[0].tobytes()]
for _ in range(5):
    if (child := os.fork()) == 0:
        try:
            next(inherited)
        except RuntimeError as error:
            assert "fork" in str(error)
            assert [images.tobytes() for images, _ in loader().batch(4)] == expected
            assert len(list(pipeline)) == len(expected)
            sys.exit(0)
        sys.exit(1)
    assert os.waitpid(child, 0)[1] == 0
assert seen + [images.tobytes() for images, _ in inherited] == expected
"""
    run_python(PRELUDE + code, image_folder, timeout=60)


def test_abandoned_pipelines_leave_nothing_behind(image_folder):
    code = """
import psutil
gc.disable()
def measure(cycles):
    for _ in range(cycles):
        next(iter(loader().map(lambda sample: sample, 2).batch(4)))
    while threading.active_count() > 2:
        time.sleep(0.01)
    gc.collect()
    me = psutil.Process()
    return me.num_fds(), me.memory_info().rss
(descriptors, memory), after = measure(300), measure(1000)
assert after[0] == descriptors
assert after[1] < memory + 30e6, (memory, after)
"""
    run_python(PRELUDE + code, image_folder, timeout=120)


def wait_until_steady(values, least=0):
    """On a busy machine a pause can look like the end, so it first waits for `least` of them."""
    count, deadline = None, time.monotonic() + 30
    while count != len(values) or (count < least and time.monotonic() < deadline):
        count = len(values)
        time.sleep(0.3)
    return count


@pytest.mark.parametrize("static", [False, True])
def test_prefetch_is_bounded_and_only_a_static_source_is_read_past_the_epoch(static):
    read = []

    class Numbers(fl.Source):
        is_static = static

        def __len__(self):
            return 40

        def __getitem__(self, index):
            read.append(index)
            return index

    loader = fl.Pipeline(Numbers()).batch(4).prefetch(3)
    batches = iter(loader)
    next(batches)
    assert wait_until_steady(read, 16) == 16
    list(batches)
    expected = 52 if static else 40
    assert wait_until_steady(read, expected) == expected
    assert next(iter(loader)).tolist() == [0, 1, 2, 3]


def test_a_stalled_consumer_stops_every_stage():
    calls = []
    batches = iter(fl.Pipeline(range(10**9)).map(lambda x: calls.append(x) or x, 4).batch(8))
    next(batches)
    assert wait_until_steady(calls) < 300


def test_close_stops_the_threads():
    before = set(threading.enumerate())
    with fl.Pipeline(range(10**9)).map(abs, 3) as loader:
        samples = iter(loader)
        next(samples)
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()
    with pytest.raises(RuntimeError, match="closed"):
        next(samples)
    assert next(iter(loader)) == 0


INSIDE_TORCH = """
import asyncio, sys, time, torch, feedline as fl
torch.set_num_threads(1)
def multiply(x, matrix=torch.ones(300, 300)):
    while x:
        matrix @ matrix
    return x
async def multiply_later(x):
    await asyncio.sleep(0.1 * x)
    return multiply(x)
class Data:
    __len__, __getitem__ = lambda _: 9, lambda _, index: multiply(index)
next(batches := iter(%s))
time.sleep(0.3)
"""


@pytest.mark.parametrize(
    ("loader", "is_interrupted"),
    [
        ("fl.Pipeline(range(9)).map(multiply, 2)", False),
        ("fl.Pipeline(range(9)).map(multiply, 2)", True),
        ("fl.Pipeline(range(9)).map(multiply_later)", False),
        ("fl.Pipeline(Data())", False),
    ],
)
def test_exit_while_a_stage_is_inside_torch(loader, is_interrupted):
    ending = "print(flush=True); next(batches)" if is_interrupted else "print('end'); sys.exit(3)"
    child = start_python(INSIDE_TORCH % loader + ending)
    if is_interrupted:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
    output, errors = child.communicate(timeout=100)
    assert child.returncode == (-signal.SIGINT if is_interrupted else 3), errors
    assert is_interrupted or (output == "end\n" and "Traceback" not in errors)


@pytest.mark.parametrize("kind", ["known size", "unknown size", "function"])
def test_prefetch_is_bounded_in_bytes_at_any_thread_count(kind, monkeypatch):
    monkeypatch.setattr("feedline.pipeline.runtime.queue.MOST_BYTES", 1_000_000)
    fl.set_num_threads(64)
    pixels, calls = np.zeros((200, 200, 3), np.uint8), []

    def make(_):
        calls.append(1)
        if kind == "function":
            return pixels
        return fl.Image(pixels, T.CenterCrop(200) if kind == "known size" else None)

    class Clips(fl.Source):
        __len__, __getitem__ = lambda _: 10_000, lambda _, index: make(index)

    loader = fl.Pipeline(range(10_000)).map(make) if kind == "function" else fl.Pipeline(Clips())
    batches = iter(loader.batch(2))
    for _ in range(50):
        next(batches)
    assert wait_until_steady(calls) - 100 <= 20


@pytest.mark.parametrize("start", ["run.start('a', id, lambda: (1, 1))", "run.help(dict)"])
def test_a_run_can_be_collected_by_one_of_its_threads_as_that_starts(start):
    run_python(
        f"""
        import threading
        from feedline.pipeline.runtime import Run
        run, note_identity = Run(None, 0), threading.Thread._set_native_id
        threading.Thread._set_native_id = lambda self: (run.close(), note_identity(self))
        {start}
        """,
        timeout=20,
    )
