"""Choosing frames takes memory, so a choice that cannot be returned is refused before that."""

import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T
from support.media import CASES, encode, picture
from support.processes import run_python
from support.sources import PEAK

VIDEO = CASES / "video/plain.mp4"


def test_they_are_refused_in_little_memory(tmp_path):
    (tmp_path / "frame.jpg").write_bytes(encode(picture(48, 64)))
    code = f"""
        import sys, pytest, feedline as fl
        from feedline import transforms as T
        video, frame, folder = sys.argv[1:]
        fl.decode_video(video)
        before, many = {PEAK}, dict(frames=500, clips=65536)
        for request in [
            fl.Video(video, **many),
            fl.Video(video, T.Resize(32), **many),
            fl.Video(video, T.RandomCrop(16), start="random", **many),
            fl.Video(video, proxy=fl.Proxy(folder, short_side=32), **many),
            fl.Video(video, T.CenterCrop(1), frames=20_000_000, clips=65536),
            fl.Video(video, frames=20_000_000),
            fl.Video(video, fps=15e6 / fl.probe_video(video).duration),
            fl.Video([frame] * 3, **many),
        ]:
            with pytest.raises(fl.DecodeError, match="max_output_bytes"):
                fl.submit(request).result()
        print({PEAK} - before)
    """
    assert int(run_python(code, VIDEO, tmp_path / "frame.jpg", tmp_path / "proxy").stdout) < 40


@pytest.mark.parametrize("source", [VIDEO, [encode(picture(48, 64))] * 3], ids=["file", "list"])
def test_many_frames_that_just_fit(source):
    options = {"transform": T.Resize(2), "frames": 300, "clips": 300}
    size = fl.decode_video(source, **options).nbytes
    fl.set_limits(max_output_bytes=size)
    assert fl.decode_video(source, **options).shape[:2] == (300, 300)
    fl.set_limits(max_output_bytes=size - 1)
    with pytest.raises(fl.DecodeError, match="max_output_bytes"):
        fl.decode_video(source, **options)


def test_too_many_indices_are_not_copied():
    for indices in (range(10**12), [range(10**12)], np.broadcast_to(0, (2, 10**12))):
        with pytest.raises(ValueError, match="limit of 20000000 frames"):
            fl.Video(VIDEO, indices=indices)
