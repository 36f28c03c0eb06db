import traceback

import numpy as np
import pytest

import feedline as fl
from support.ffmpeg import make_video
from support.media import CASES, encode, picture, pillow_decode
from support.processes import run_python

JPEG = encode(picture(40, 50))


@pytest.fixture
def url(web):
    (web.root / "a b.jpg").write_bytes(JPEG)
    return f"{web.url}/a%20b.jpg"


@pytest.mark.parametrize("fault", [None, 429, 500, 503, "reset", "cut", "stall", "chunked"])
def test_faults_are_retried(web, url, fault):
    fl.set_storage_options(timeout=0.5 if fault == "stall" else 10)
    web.faults["a b.jpg"] = [fault] * 2
    np.testing.assert_array_equal(fl.decode_image(url), pillow_decode(JPEG))


@pytest.mark.parametrize(
    ("fault", "error", "requests"),
    [
        (503, fl.StorageError, 4),
        ("cut", fl.StorageError, 4),
        (403, PermissionError, 1),
        (404, FileNotFoundError, 1),
        (400, fl.StorageError, 1),
    ],
)
def test_errors_name_the_url_and_no_secret(web, url, fault, error, requests):
    web.always = lambda: fault
    secret = "hunter" + "2"
    with pytest.raises(error, match=r"127.0.0.1:\d+/a%20b.jpg") as raised:
        fl.decode_image(url.replace("//", f"//me:{secret}@") + f"?Signature={secret}")
    assert secret not in "".join(traceback.format_exception(raised.value))
    assert web.requests[0] == ("GET", f"/a%20b.jpg?Signature={secret}")
    assert len(web.requests) == requests


def test_a_missing_object_is_a_bad_sample_and_an_outage_is_not(web, url):
    loader = fl.Pipeline([fl.Image(url), fl.Image(f"{web.url}/absent.jpg")], on_error="skip").batch(
        2
    )
    assert [len(batch) for batch in loader] == [1]
    loader.close()
    for status in (503, 403):
        web.always = lambda status=status: status
        with loader, pytest.raises(fl.StorageError):
            list(loader)


def test_many_reads_wait_at_once_and_storage_gets_the_blame(web, url):
    fl.set_num_threads(1)
    web.latency, web.always = 1, lambda: arrivals.append(len(web.requests)) and None
    arrivals = []
    with fl.Pipeline([fl.Image(url)] * 200).batch(10).prefetch(8) as loader:
        assert len(list(loader)) == 20
    assert arrivals[0] >= 40
    assert loader.stats().bottleneck == "storage"


@pytest.mark.parametrize("options", ["", "-movflags faststart"])
@pytest.mark.parametrize("cached", [False, True])
def test_a_clip_reads_only_its_ranges(web, tmp_path, options, cached):
    path = make_video(
        web.root / "v.mp4", f"-g 10 -qp 1 -preset ultrafast {options}", frames=900, size="320x240"
    )
    fl.set_cache(tmp_path / "cache" if cached else None)
    for _ in range(2):
        web.sent.clear()
        np.testing.assert_array_equal(
            fl.decode_video(f"{web.url}/v.mp4", indices=[150, 155]),
            fl.decode_video(path, indices=[150, 155]),
        )
        assert sum(web.sent) < path.stat().st_size / 5
    assert bool(web.sent) != cached


@pytest.mark.parametrize("fault", [None, "no ranges"])
def test_every_call_takes_a_url(web, fault):
    web.always = lambda: fault
    for name in (
        "video/plain.mp4",
        "video/vp8.webm",
        "audio/cbr.mp3",
        "image/rgba.png",
        "video/empty.mp4",
    ):
        (web.root / name.split("/")[1]).symlink_to(CASES / name)
    for name in ("plain.mp4", "vp8.webm"):
        whole = fl.decode_video(web.root / name)
        np.testing.assert_array_equal(fl.decode_video(f"{web.url}/{name}"), whole)
        np.testing.assert_array_equal(
            next(fl.read_video(f"{web.url}/{name}", chunk=3)).frames, whole[:3]
        )
        assert fl.probe_video(f"{web.url}/{name}").frames == len(whole)
    np.testing.assert_array_equal(
        fl.decode_audio(f"{web.url}/cbr.mp3"), fl.decode_audio(web.root / "cbr.mp3")
    )
    assert fl.probe_image(f"{web.url}/rgba.png") == fl.probe_image(web.root / "rgba.png")
    with pytest.raises(fl.DecodeError, match=r"empty\.mp4"):
        fl.decode_video(f"{web.url}/empty.mp4")


def test_a_forked_child_has_its_own_connections_and_exit_does_not_wait(web, url):
    web.faults["slow.jpg"] = ["stall"] * 9
    code = """
        import os, sys, time, feedline as fl
        fl.set_storage_options(retries=0)
        expected = fl.decode_image(sys.argv[1])
        for _ in range(5):
            under_way = fl.submit([fl.Image(sys.argv[1])] * 40)
            if os.fork() == 0:
                print((fl.submit([fl.Image(sys.argv[1])] * 9).result() == expected).all())
                sys.exit()
            assert os.wait()[1] == 0 and (under_way.result() == expected).all()
        fl.submit([fl.Image(sys.argv[1])] * 300 + [fl.Image(sys.argv[2])])
        time.sleep(0.05)
    """
    assert run_python(code, url, f"{web.url}/slow.jpg", timeout=60).stdout == "True\n" * 5
