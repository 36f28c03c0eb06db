import asyncio
import concurrent.futures as futures

import numpy as np
import pytest
import torch

import feedline as fl
from feedline import transforms as T
from support.media import encode, picture, pillow_decode

FILES = [encode(picture(32, 48, seed)) for seed in range(5)]
EXPECTED = np.stack([pillow_decode(data) for data in FILES])
SLOW = [fl.Image(encode(picture(900, 900), progressive=True), T.Resize((8, 8)))] * 40


def test_one_and_many():
    future = fl.submit(fl.Image(FILES[0]))
    assert type(future) is futures.Future
    np.testing.assert_array_equal(future.result(), EXPECTED[0])
    np.testing.assert_array_equal(fl.submit(map(fl.Image, FILES)).result(), EXPECTED)


def test_wait_as_completed_and_asyncio():
    pending = [fl.submit(fl.Image(data)) for data in FILES]
    assert set(futures.as_completed(pending)) == futures.wait(pending).done == set(pending)

    async def decode_all():
        return await asyncio.gather(*(asyncio.wrap_future(fl.submit(fl.Image(d))) for d in FILES))

    np.testing.assert_array_equal(asyncio.run(decode_all()), EXPECTED)


@pytest.mark.parametrize("make", [np.empty_like, lambda like: torch.from_numpy(like * 0)])
def test_out(make):
    out = make(EXPECTED)
    assert fl.submit([fl.Image(data) for data in FILES], out=out).result() is out
    np.testing.assert_array_equal(out, EXPECTED)


def test_out_that_does_not_fit():
    requests = [fl.Image(data) for data in FILES]
    for out in (
        np.empty((4, 32, 48, 3), np.uint8),
        np.empty((5, 32, 48, 6), np.uint8)[..., ::2],
        np.empty((5, 32, 48, 3), np.float32),
        np.empty((5, 48, 32, 3), np.uint8),
    ):
        with pytest.raises(ValueError, match="out"):
            fl.submit(requests, out=out).result()


def test_unequal_sizes_ask_for_a_resize():
    with pytest.raises(ValueError, match="add a resize"):
        fl.submit([fl.Image(FILES[0]), fl.Image(encode(picture(9, 9)))]).result()


def test_the_first_bad_sample_fails_the_batch(tmp_path):
    (tmp_path / "bad.jpg").write_text("no")
    error = fl.submit(
        [fl.Image(FILES[0]), fl.Image(tmp_path / "bad.jpg"), fl.Image(b"")]
    ).exception()
    assert isinstance(error, fl.DecodeError)
    assert "bad.jpg" in str(error)


def test_oldest_first():
    fl.set_num_threads(1)
    finished = []
    pending = [fl.submit(SLOW[:4])] + [fl.submit(fl.Image(data)) for data in FILES]
    for number, future in enumerate(pending):
        future.add_done_callback(lambda _, number=number: finished.append(number))
    futures.wait([*pending, fl.submit(fl.Image(FILES[0]))])
    assert finished == sorted(finished)


def test_cancel_stops_the_work_and_frees_the_buffer():
    out = np.zeros((len(SLOW) * 20, 8, 8, 3), np.uint8)
    future = fl.submit(SLOW * 20, out=out)
    assert future.cancel()
    written = out.copy()
    assert futures.wait([future, fl.submit(SLOW[:2])]).not_done == set()
    np.testing.assert_array_equal(out, written)
    assert not written[-1].any()


def test_a_source_is_held_in_place_until_the_job_ends():
    data = bytearray(FILES[0])
    future = fl.submit([*SLOW, fl.Image(data, T.Resize((8, 8)))])
    with pytest.raises(BufferError):
        data.clear()
    assert future.result().shape == (len(SLOW) + 1, 8, 8, 3)


def test_results_are_never_overwritten():
    kept = [fl.submit([fl.Image(data, T.Resize((99, 99)))] * 4).result()[1] for data in FILES * 8]
    for pixels, data in zip(kept, FILES * 8, strict=True):
        np.testing.assert_array_equal(pixels, fl.decode_image(data, T.Resize((99, 99))))
