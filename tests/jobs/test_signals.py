"""A signal whose delivery does not interrupt the main thread's wait is still handled."""

import multiprocessing
import signal
import socket
import threading

import pytest

import feedline as fl
from feedline.waiting import InterruptibleFuture
from support.differential import Calls


class SignalError(Exception):
    pass


def raise_signal_error(*_):
    raise SignalError


def wait_for_batch(signal_and_block, _):
    next(iter(fl.Pipeline(range(1)).map(lambda _: signal_and_block())))


def wait_for_batch_with_timeout(signal_and_block, _):
    next(iter(fl.Pipeline(range(1), timeout=1000).map(lambda _: signal_and_block())))


def wait_for_decode(signal_and_block, url):
    fl.decode_image(url)


def wait_for_drop_in(signal_and_block, url):
    next(iter(fl.DataLoader([fl.Image(url)])))


def wait_for_worker(signal_and_block, _):
    release = multiprocessing.Event()
    dataset = Calls(release.wait, [30])
    batches = iter(fl.DataLoader(dataset, num_workers=1, timeout=1000))
    threading.Thread(target=signal_and_block, daemon=True).start()
    try:
        next(batches)
    finally:
        release.set()


@pytest.mark.parametrize(
    "wait",
    [
        wait_for_batch,
        wait_for_batch_with_timeout,
        wait_for_decode,
        wait_for_drop_in,
        wait_for_worker,
    ],
)
def test_signal_to_another_thread_ends_the_wait(wait):
    handled, has_timed_out = threading.Event(), threading.Event()

    def signal_and_block():
        handled.wait(0.3)  # until the main thread is waiting
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)
        if not handled.wait(20):
            has_timed_out.set()

    def accept_connection():
        with server.accept()[0]:
            signal_and_block()

    fl.set_storage_options(timeout=60, retries=0)
    previous_handler = signal.signal(signal.SIGUSR1, raise_signal_error)
    try:
        with socket.create_server(("127.0.0.1", 0)) as server:
            threading.Thread(target=accept_connection, daemon=True).start()
            with pytest.raises(SignalError):
                wait(signal_and_block, f"http://127.0.0.1:{server.getsockname()[1]}/image.jpg")
    finally:
        handled.set()
        signal.signal(signal.SIGUSR1, previous_handler)
    assert not has_timed_out.is_set()


def test_future_keeps_the_standard_results_and_timeouts():
    future = InterruptibleFuture()
    for wait in (future.result, future.exception):
        with pytest.raises(TimeoutError):
            wait(0.15)
    threading.Timer(0.25, future.set_exception, [error := TimeoutError("stored")]).start()
    assert future.exception() is error
    with pytest.raises(TimeoutError, match="stored"):
        future.result(1000)
