import pickle
import random

import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T
from support.ffmpeg import KINDS, X264, make_video
from support.media import CASES
from support.processes import run_python

SMALL = T.Resize((24, 32))


def outcome(read, *arguments, **options):
    try:
        return read(*arguments, **options).tobytes()
    except fl.DecodeError as error:
        return str(error).partition(": ")[2]


@pytest.mark.parametrize("name", KINDS)
def test_any_walk_gives_the_frames_of_a_whole_decode(name, tmp_path):
    path = make_video(tmp_path / name, KINDS[name], frames=100)
    whole, reader = fl.decode_video(path), fl.VideoReader(path)
    assert len(reader) == len(whole)
    np.testing.assert_array_equal(list(reader), whole)
    rng, at = random.Random(name), 0
    for _ in range(60):
        at = (at + rng.choice([1, 1, 1, 0, 2, 5, -1, 37])) % len(whole)
        key = rng.choice(
            [at, at, at - len(whole), slice(at, at + 7, 3), slice(at, None, -9), [at, 3, at]]
        )
        np.testing.assert_array_equal(reader[key], whole[key])


def test_reading_in_order_reads_each_packet_once(tmp_path):
    path = make_video(tmp_path / "v.mp4", "-g 250 -bf 2 -qp 1", frames=100)
    whole = fl.decode_video(path)
    # A buffer that claims to be one and the same, so that the reader's past can be wiped.
    data = bytearray(path.read_bytes())
    reader = fl.VideoReader(path)
    reader._opened.native_source = len(data), [(0, data)], b"the same"
    np.testing.assert_array_equal(reader[50], whole[50])
    data[1000 : len(data) // 3] = bytes(len(data) // 3 - 1000)
    np.testing.assert_array_equal([reader[at] for at in range(50, 100)], whole[50:])
    with pytest.raises(fl.DecodeError):
        reader[50]


def test_keys(tmp_path):
    path = CASES / "video/plain.mp4"
    whole = fl.decode_video(path, crop := T.RandomCrop(16), seed=3)
    with fl.VideoReader(path, crop, seed=3) as reader:
        np.testing.assert_array_equal(reader[np.int64(2)], whole[2])
        np.testing.assert_array_equal(reader[np.array([4, 1])], whole[[4, 1]])
        assert reader[5:5].shape == (0, 16, 16, 3)
        assert reader.info.frames == len(reader)
    for key, error in [
        (len(whole), IndexError),
        ([2**70], TypeError),
        (1.5, TypeError),
        ((1, 2), TypeError),
    ]:
        with pytest.raises(error):
            reader[key]
    unseeded = fl.VideoReader(path.read_bytes(), crop)
    np.testing.assert_array_equal(list(pickle.loads(pickle.dumps(unseeded))), unseeded[:])
    with pytest.raises(FileNotFoundError):
        fl.VideoReader(tmp_path / "none.mp4")


def test_a_url(web):
    path = make_video(web.root / "v.mkv", X264)
    np.testing.assert_array_equal(list(fl.VideoReader(f"{web.url}/v.mkv")), fl.decode_video(path))
    assert len(web.sent) == 1


@pytest.mark.parametrize("options", [X264, "-g 250", f"{X264} -x264-params open-gop=1"])
def test_neither_threads_nor_a_kept_place_change_a_result_or_an_error(options, tmp_path):
    path = make_video(tmp_path / "v.mp4", f"{options} -preset veryfast", 120, "640x480")
    sound = path.read_bytes()
    damaged = sound[: len(sound) // 2] + bytes(300) + sound[len(sound) // 2 + 300 :]
    rng = random.Random(options)
    for data in (sound, damaged):
        reader = fl.VideoReader(data, SMALL)
        for indices in [
            range(120),
            *(range(rng.randrange(60), 120, 7) for _ in range(3)),
            [50, 58],
        ]:
            fl.set_num_threads(1)
            expected = outcome(fl.decode_video, data, SMALL, indices=indices)
            fl.set_num_threads(4)
            assert outcome(fl.decode_video, data, SMALL, indices=indices) == expected
            assert outcome(reader.__getitem__, indices) == expected
    assert "damaged" in outcome(fl.decode_video, damaged, SMALL)
    streamed = [chunk.frames for chunk in fl.read_video(sound, SMALL)]
    np.testing.assert_array_equal(np.concatenate(streamed), fl.decode_video(sound, SMALL))


def test_a_frame_waits_until_those_it_refers_to_are_checked(tmp_path):
    sound = make_video(tmp_path / "v.mp4", f"{X264} -b_strategy 0", 40, "160x120").read_bytes()
    refused = 0
    for at in range(3000, len(sound) - 3000, len(sound) // 12):
        data = sound[:at] + bytes(30) + sound[at + 30 :]
        reader = fl.VideoReader(data)
        for index in range(40):
            expected = outcome(fl.decode_video, data, indices=[index])
            assert outcome(reader.__getitem__, index) == expected
            refused += isinstance(expected, str)
    assert refused > 20


@pytest.mark.parametrize("name", ["mpeg4.mp4", "hevc.mp4", "b_pyramid.mp4"])
def test_frames_that_are_all_flagged_as_keyframes(name, tmp_path):
    path = make_video(tmp_path / name, f"{KINDS[name]} -preset ultrafast", 45, "640x480")
    whole, data = fl.decode_video(path, SMALL), path.read_bytes().replace(b"stss", b"free")
    fl.set_num_threads(4)
    np.testing.assert_array_equal(fl.decode_video(data, SMALL), whole)
    for index in (5, 21, 22, 30):
        np.testing.assert_array_equal(fl.VideoReader(data, SMALL)[index], whole[index])


def test_a_file_object_that_changes_or_is_closed_is_refused(tmp_path):
    path = make_video(tmp_path / "v.y4m", "")
    with open(path, "rb") as file:
        reader = fl.VideoReader(file)
        np.testing.assert_array_equal(reader[0], fl.decode_video(path)[0])
        make_video(path, "-vf negate")
        with pytest.raises(fl.StorageError, match=r"v\.y4m changed"):
            reader[0]
    with pytest.raises(ValueError, match=r"v\.y4m was closed"):
        reader[0]


def test_file_objects_after_a_fork(tmp_path):
    path = make_video(tmp_path / "v.mp4", "-qp 0 -g 10", 60, "320x240")
    code = """
        import io, os, sys, feedline as fl

        class Wrapped(io.BufferedReader):
            pass

        whole = fl.decode_video(sys.argv[1])
        plain = fl.VideoReader(open(sys.argv[1], "rb"))
        wrapped = fl.VideoReader(Wrapped(io.FileIO(sys.argv[1])))
        for _ in range(2):
            if os.fork() == 0:
                try:
                    wrapped[30]
                except fl.StorageError as error:
                    print((plain[:] == whole).all(), "fork" in str(error), flush=True)
                os._exit(0)
            os.wait()
    """
    assert run_python(code, path).stdout.split() == ["True"] * 4


def test_a_large_read_uses_the_pool_and_survives_a_fork_and_ctrl_c(tmp_path):
    path = make_video(tmp_path / "v.mp4", f"{X264} -preset ultrafast", 200, "640x480")
    code = """
        import glob, os, signal, sys, feedline as fl
        fl.set_num_threads(3)
        reader = fl.VideoReader(sys.argv[1], fl.transforms.Resize(16))
        whole = reader[:]
        names = [open(path).read() for path in glob.glob("/proc/self/task/*/comm")]
        print("feedline-decode\\n" in names)
        reader[10]
        if os.fork() == 0:
            os._exit(int((reader[11:] != whole[11:]).any()))
        print(os.wait()[1])
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            while True:
                reader[:]
        except KeyboardInterrupt:
            print((reader[:] == whole).all())
    """
    assert run_python(code, path).stdout.split() == ["True", "0", "True"]
