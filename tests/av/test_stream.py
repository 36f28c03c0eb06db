import os
import socket
import threading
import time

import numpy as np
import pytest

import feedline as fl
from support.ffmpeg import make_video
from support.processes import assert_ctrl_c_stops, start_python


@pytest.fixture(params=["ts", "mkv", "h264", "flv"])
def live(request, tmp_path):
    return make_video(tmp_path / f"v.{request.param}", "-c:v libx264 -tune zerolatency -g 10")


def test_frames_come_out_of_a_socket_before_it_ends(live):
    data, whole = live.read_bytes(), fl.decode_video(live)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(data[: len(data) // 2])
        chunks = fl.read_video(ours, chunk=5, stride=2)
        first = next(chunks)
        theirs.sendall(data[len(data) // 2 :])
        theirs.shutdown(socket.SHUT_WR)
        frames, timestamps = map(np.concatenate, zip(first, *chunks, strict=True))
    np.testing.assert_array_equal(frames, whole[::2])
    np.testing.assert_allclose(timestamps, np.arange(0, 90, 2) / 25, atol=1e-3)


def test_a_slow_reader_of_a_pipe_gets_the_newest_frames(live):
    reading, writing = os.pipe()

    def send():
        with open(writing, "wb") as pipe:
            pipe.write(live.read_bytes())

    threading.Thread(target=send).start()
    with open(reading, "rb") as pipe:
        chunks = fl.read_video(pipe, chunk=3, newest=True)
        first = next(chunks)
        while any(thread.name == "feedline-live" for thread in threading.enumerate()):
            time.sleep(0.01)
        *others, last = first, *chunks
    assert len(others) <= 1
    np.testing.assert_array_equal(last.frames, fl.decode_video(live)[-len(last.frames) :])


def test_the_sources_own_error_comes_through(live):
    class Failing:
        data = iter([live.read_bytes()[:9000]])

        def read(self, _):
            return next(self.data, None) or 1 / 0

    with pytest.raises(ZeroDivisionError):
        list(fl.read_video(Failing()))


def test_ctrl_c_stops_a_long_decode(tmp_path):
    code = """
        import sys, feedline as fl
        from feedline import transforms as T
        slow = T.Compose([T.Resize(3000), T.GaussianBlur(301, 99), T.Resize(2)])
        print(flush=True)
        fl.decode_video(sys.argv[1], slow)
    """
    child = start_python(code, make_video(tmp_path / "v.mp4", "", frames=500))
    assert_ctrl_c_stops(child, 0.3)
