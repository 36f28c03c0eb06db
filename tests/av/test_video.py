import io
import itertools
import random

import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T
from support.ffmpeg import KINDS, X264, ffmpeg, make_video, reference_frames
from support.media import CASES, cases, difference


def number_on(frame):
    height, width, _ = frame.shape
    cells = [
        frame[height * y // 8, width * x // 8].mean() > 127 for y in (1, 3) for x in (1, 3, 5, 7)
    ]
    return int(np.packbits(cells)[0])


@pytest.mark.parametrize(("path", "expect"), cases("video"))
def test_case(path, expect, capfd):
    if expect.get("error"):
        for read in (fl.decode_video, fl.probe_video, lambda path: list(fl.read_video(path))):
            with pytest.raises(fl.DecodeError, match=path.name):
                read(path)
        return
    count, height, width = expect["frames"], expect["height"], expect["width"]
    whole, info = fl.decode_video(path), fl.probe_video(path)
    assert whole.shape == (count, height, width, 3) == (info.frames, info.height, info.width, 3)
    assert [number_on(frame) - expect["first_index"] for frame in whole] == list(range(count))
    patches = whole[:, 3 * height // 4, [width // 4, 3 * width // 4]].astype(int)
    assert np.abs(patches - expect["patches"]).max() <= expect["tol"]
    assert np.abs(whole[:, -1, -1].astype(int) - expect["patches"][1]).max() <= expect["tol"]
    if expect["pts"]:
        np.testing.assert_allclose(
            info.timestamps, np.subtract(expect["pts"], expect["pts"][0]), atol=1.5e-3
        )
    for index in range(count):
        np.testing.assert_array_equal(fl.decode_video(path, indices=[index])[0], whole[index])
    np.testing.assert_array_equal(
        np.concatenate([c.frames for c in fl.read_video(path, chunk=7)]), whole
    )
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", KINDS)
def test_any_choice_of_frames_equals_those_of_a_whole_decode(name, tmp_path):
    path = make_video(tmp_path / name, KINDS[name], frames=150)
    whole = fl.decode_video(path)
    assert difference(whole, reference_frames(path, whole.shape)).max() <= 2
    rng = random.Random(name)
    for _ in range(25):
        indices = rng.choices(range(len(whole)), k=rng.choice([1, 1, 3, 9]))
        np.testing.assert_array_equal(fl.decode_video(path, indices=indices), whole[indices])


def test_recordings_cut_or_joined_mid_stream(tmp_path):
    data = make_video(tmp_path / "whole.ts", X264).read_bytes()
    for name, edited in {
        "late.ts": data[len(data) // 188 // 3 * 188 :],
        "twice.ts": data * 2,
    }.items():
        (path := tmp_path / name).write_bytes(edited)
        whole = fl.decode_video(path)
        assert difference(whole, reference_frames(path, whole.shape)).max() <= 2
        np.testing.assert_array_equal(fl.decode_video(path, indices=[-1, 31]), whole[[-1, 31]])
        assert (np.diff(fl.probe_video(path).timestamps) > 0).all()


OPEN_GOP = "-c:v libx264 -x264-params keyint=12:open-gop=1:bframes=5:b-adapt=0:scenecut=0"


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("options", [OPEN_GOP, KINDS["intra_refresh.mp4"], KINDS["hevc.mp4"]])
def test_every_frame_of_a_clip_cut_without_encoding(options, suffix, tmp_path):
    source, path = make_video(tmp_path / "whole.mp4", options), tmp_path / f"cut.{suffix}"
    for start in (0.5, 1.1, 1.7):
        ffmpeg(f"-ss {start} -i {{source}} -c copy {{out}}", source=source, out=path)
        whole = fl.decode_video(path)
        assert difference(whole, reference_frames(path, whole.shape)).max() <= 2
        for index, frame in enumerate(whole):
            np.testing.assert_array_equal(fl.decode_video(path, indices=[index])[0], frame)


def test_an_edit_list_hides_av1_frames_from_the_reader_too(tmp_path):
    source = make_video(tmp_path / "whole.mp4", "-c:v libaom-av1 -cpu-used 8 -g 20", frames=30)
    ffmpeg("-ss 0.4 -i {source} -c copy {out}", source=source, out=(path := tmp_path / "cut.mp4"))
    shown = fl.decode_video(source)[10:]
    np.testing.assert_array_equal(fl.decode_video(path), shown)
    np.testing.assert_array_equal(np.concatenate([c.frames for c in fl.read_video(path)]), shown)


def test_a_seek_into_an_open_gop_reads_nothing_before_it(tmp_path):
    path = make_video(tmp_path / "v.mp4", OPEN_GOP)
    whole, data = fl.decode_video(path), bytearray(path.read_bytes())
    data[1500:2500] = bytes(1000)
    with pytest.raises(fl.DecodeError):
        fl.decode_video(data)
    for index in range(36, 84):
        np.testing.assert_array_equal(fl.decode_video(data, indices=[index])[0], whole[index])


def test_real_videos_agree_with_the_ffmpeg_command(sample_data):
    paths = [
        p
        for folder in ("video", "public/torchcodec")
        for p in (sample_data / folder).iterdir()
        if p.suffix in (".mp4", ".mkv")
    ]
    assert len(paths) > 5
    for path in paths:
        whole, info = fl.decode_video(path), fl.probe_video(path)
        reference = reference_frames(path, whole.shape, info.stream)
        assert len(whole) == len(reference)
        assert difference(whole[::9], reference[::9]).mean() < 1, path
        indices = random.Random(0).choices(range(len(whole)), k=8)
        np.testing.assert_array_equal(fl.decode_video(path, indices=indices), whole[indices])


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Two seconds at 25 frames a second, with a keyframe every 10."""
    return make_video(
        tmp_path_factory.mktemp("video") / "v.mp4", "-g 10 -sc_threshold 0 -bf 2", frames=50
    )


def chosen(video, **options):
    return (
        np.rint(fl.decode_video(video, timestamps=True, **options)["timestamps"] * 25)
        .astype(int)
        .tolist()
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"frames": 3, "stride": 4, "start": 0.41}, [10, 14, 18]),
        ({"frames": 4, "fps": 10}, [0, 2, 5, 7]),
        ({"fps": 2}, [0, 12, 25, 37]),
        ({"stride": 5, "start": 1, "end": 1.6}, [25, 30, 35]),
        ({"frames": 3, "spread": True}, [0, 24, 49]),
        ({"frames": 2, "spread": True, "start": 0.4, "end": 0.8}, [10, 19]),
        ({"frames": 4, "stride": 20}, [0, 20, 40, 40]),
        ({"frames": 4, "stride": 20, "short": "loop"}, [0, 20, 40, 0]),
        ({"frames": 2, "clips": 3}, [[0, 1], [24, 25], [48, 49]]),
        ({"indices": [[3, 3], [-1, 0]]}, [[3, 3], [49, 0]]),
        ({"indices": []}, []),
        ({"times": [0.41, 0.43, 0.02, -1, 9]}, [10, 11, 0, 0, 49]),
        ({"times": [[1.0], [0.4001]], "tolerance": 1e-3}, [[25], [10]]),
        ({"frames": 3, "stride": 4, "start": "center"}, [20, 24, 28]),
        ({"frames": 2, "start": "center", "window": (0.39, 0.8)}, [14, 15]),
        ({"frames": 4, "spread": True, "start": "center"}, [6, 18, 31, 43]),
        ({"frames": 1, "clips": 2, "start": "center"}, [[12], [37]]),
        ({"frames": 2, "stride": 4, "clips": 3, "start": "center"}, [[0, 4], [22, 26], [45, 49]]),
        ({"stride": 5, "window": (1, 1.6)}, [25, 30, 35]),
    ],
    ids=str,
)
def test_choosing_frames(video, options, expected):
    assert chosen(video, **options) == expected
    np.testing.assert_array_equal(
        fl.decode_video(video, **options), fl.decode_video(video)[np.array(expected, int)]
    )


def test_random_starts_cover_every_clip_that_fits(video):
    def starts(start, **options):
        clips = chosen(video, frames=4, stride=8, start=start, clips=400, seed=1, **options)
        return {clip[0] for clip in clips}

    assert starts("random", window=(0.21, 1.6)) == set(range(6, 16))
    assert starts("keyframe", window=(0.21, 1.6)) == {10}

    assert starts("random") == set(range(26))
    assert starts("keyframe") == {0, 10, 20}
    assert [index // 10 for index in chosen(video, frames=5, spread=True, start="random")] == list(
        range(5)
    )


@pytest.mark.parametrize(
    "options",
    [
        {"indices": [50]},
        {"indices": [-51]},
        {"start": 2.0},
        {"frames": 51, "short": "error"},
        {"times": [0.41], "tolerance": 0.005},
        {"times": [2.5], "tolerance": 0.1},
        {"frames": 2, "start": "random", "window": (3, 4)},
    ],
    ids=str,
)
def test_out_of_range(video, options):
    with pytest.raises(IndexError, match=r"v\.mp4.*50 frames"):
        fl.decode_video(video, **options)


def test_a_clip_has_one_draw_and_matches_its_frames_as_images(video):
    transform = T.Compose(
        [
            T.RandomResizedCrop(40),
            T.RandomHorizontalFlip(),
            T.RandomRotation(20),
            T.ToTensor("uint8"),
        ]
    )
    clip = fl.decode_video(io.BytesIO(video.read_bytes()), transform, frames=4, stride=9, seed=3)
    images = [
        fl.decode_image(frame, transform, seed=3)
        for frame in fl.decode_video(video, frames=4, stride=9)
    ]
    # Colour is resized at its own, lower resolution, and these pictures are all sharp edges.
    assert difference(clip, np.stack(images)).mean() < 5


def test_a_crop_is_a_slice_of_the_frame_wherever_it_meets_the_chroma(video):
    whole = fl.decode_video(video, frames=1)[0]
    for left, top, right in itertools.product((0, 1, 2), (0, 1), (0, 1, 91, 92)):
        crop = fl.decode_video(video, T.Pad((-left, -top, -right, 0)), frames=1)[0]
        np.testing.assert_array_equal(crop, whole[top:, left : 96 - right])


def test_video_folder(video, tmp_path):
    for name in ("jump/a.MP4", "jump/b.gif", "run/c.mov"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).symlink_to(video)
    folder = fl.VideoFolder(
        tmp_path, T.Compose([T.Resize((8, 9)), T.ToTensor()]), frames=4, start="random"
    )
    ((clips, labels),) = fl.Pipeline(folder).batch(3)
    assert (clips.shape, labels.tolist()) == ((3, 4, 3, 8, 9), [0, 0, 1])


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv", "v.avi"])
def test_a_cut_file_is_refused_whichever_frames_are_asked_for(name, tmp_path):
    data = make_video(
        tmp_path / name, X264 + " -movflags faststart" * name.endswith("4")
    ).read_bytes()
    for share in (0.01, 0.5, 0.8):
        with pytest.raises(fl.DecodeError):
            fl.decode_video(data[: int(len(data) * share)], indices=[0])


def test_damage_matters_only_inside_the_frames_asked_for(video):
    data = bytearray(video.read_bytes())
    middle = len(data) // 2
    data[middle : middle + 400] = bytes(400)
    whole, refused = fl.decode_video(video), []
    for index in range(50):
        try:
            np.testing.assert_array_equal(fl.decode_video(data, indices=[index])[0], whole[index])
        except fl.DecodeError:
            refused.append(index)
    assert 0 < len(refused) <= 20


def test_a_file_cannot_make_us_open_another(video, tmp_path):
    for text in (
        f"ffconcat version 1.0\nfile '{video}'\n",
        f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{video}\n#EXT-X-ENDLIST\n",
    ):
        (tmp_path / "list.m3u8").write_text(text)
        with pytest.raises(fl.DecodeError, match="not a readable"):
            fl.decode_video(tmp_path / "list.m3u8")


def test_streams(tmp_path):
    path = tmp_path / "two.mkv"
    ffmpeg(
        "-i {a} -i {b} -map 0:v -map 1:v -c copy -disposition:0 0 -disposition:1 default {out}",
        a=CASES / "video/plain.mp4",
        b=make_video(tmp_path / "b.mp4", "", 3, "32x16"),
        out=path,
    )
    assert fl.decode_video(path).shape == (3, 16, 32, 3)
    np.testing.assert_array_equal(
        fl.decode_video(path, stream=0), fl.decode_video(CASES / "video/plain.mp4")
    )
    with pytest.raises(ValueError, match="stream 2"):
        fl.decode_video(path, stream=2)


def test_too_much_output_points_to_the_reader(video):
    fl.set_limits(max_output_bytes=500_000)
    with pytest.raises(fl.DecodeError, match="read_video"):
        fl.decode_video(video)
    assert sum(len(chunk.frames) for chunk in fl.read_video(video)) == 50
