"""Lists of frames, several crops, depth, and batches of audio."""

import pickle
import re

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import functional as F

import feedline as fl
from feedline import transforms as T
from support.ffmpeg import KINDS, X264, ffmpeg, make_sound, make_video
from support.loaders import plain
from support.media import CASES, difference, encode, picture

AUGMENT = T.Compose([T.RandomResizedCrop(24), T.RandomHorizontalFlip(), T.ColorJitter(0.4)])


@pytest.fixture
def frames(web):
    paths = [web.root / f"{number}.jpg" for number in range(12)]
    for number, path in enumerate(paths):
        path.write_bytes(encode(picture(40, 56, number)))
    return paths


def test_a_list_of_frames_is_a_clip_with_one_draw(frames):
    images = np.stack([fl.decode_image(path, AUGMENT, seed=5) for path in frames])
    for files in (frames, tuple(path.read_bytes() for path in frames)):
        request = pickle.loads(pickle.dumps(fl.Video(files, AUGMENT, seed=5)))
        np.testing.assert_array_equal(fl.submit(request).result(), images)
        chosen = fl.decode_video(files, AUGMENT, seed=5, frames=4, stride=5)
        np.testing.assert_array_equal(chosen, images[[0, 5, 10, 10]])


def test_only_the_chosen_frames_are_fetched(frames, web):
    options = {"frames": 3, "stride": 2, "start": "random"}
    urls = [f"{web.url}/{path.name}" for path in frames]
    remote, local = (
        fl.submit([fl.Video(files, AUGMENT, seed=seed, **options) for seed in range(4)]).result()
        for files in (urls, np.array(list(map(str, frames))))
    )
    np.testing.assert_array_equal(remote, local)
    assert len(web.sent) == 12 and len({clip.tobytes() for clip in local}) == 4


def test_lists_and_videos_go_in_one_batch(frames):
    small = T.Resize((8, 8))
    sources = [frames, CASES / "video/plain.mp4"]
    batch = fl.submit([fl.Video(source, small, frames=2) for source in sources]).result()
    np.testing.assert_array_equal(batch, [fl.decode_video(s, small, frames=2) for s in sources])


def test_a_frame_of_another_size_is_scaled(frames):
    large = np.asarray(Image.fromarray(fl.decode_image(frames[0])).resize((112, 80)))
    first, second = fl.decode_video([frames[0], encode(large, "PNG")], AUGMENT)
    assert difference(first, second).mean() < 4


def test_a_bad_frame_is_named(frames):
    frames[3].write_bytes(b"nothing")
    with pytest.raises(fl.DecodeError, match=r"frame 3, .*3\.jpg: not a"):
        fl.decode_video(frames)
    frames[3].unlink()
    with pytest.raises(FileNotFoundError, match=r"3\.jpg"):
        fl.decode_video(frames)
    for files, options in [([], {}), (frames, {"fps": 5}), (frames, {"times": [0]})]:
        with pytest.raises(ValueError, match="list of frames"):
            fl.Video(files, **options)


@pytest.mark.parametrize("size", [(40, 57), (57, 40), (31, 31)])
@pytest.mark.parametrize("vertical", [False, True])
def test_ten_crops_are_torchvisions(size, vertical):
    pixels = picture(*size)
    crops = T.Compose([T.TenCrop((20, 24), vertical), T.ToTensor("uint8")])(pixels)
    expected = F.ten_crop(torch.from_numpy(pixels).permute(2, 0, 1), (20, 24), vertical)
    np.testing.assert_array_equal(crops, torch.stack(expected))


def test_three_crops_run_along_the_longer_side():
    wide, tall = picture(20, 47), picture(47, 20)
    np.testing.assert_array_equal(T.ThreeCrop(20)(wide), [wide[:, x : x + 20] for x in (0, 26, 13)])
    np.testing.assert_array_equal(T.ThreeCrop(20)(tall), [tall[y : y + 20] for y in (0, 26, 13)])
    path, crops = CASES / "video/plain.mp4", T.Compose([T.Resize(20), T.ThreeCrop(20)])
    views = fl.submit([fl.Video(path, crops, frames=2, clips=3)] * 2).result()
    whole = fl.decode_video(path, T.Resize(20), frames=2, clips=3)
    np.testing.assert_array_equal(views[0][1], whole[..., :20, :20, :])
    for refused in (T.Compose([T.RandomCrop(20), crops]), T.Views([crops]), T.ThreeCrop(30)):
        with pytest.raises(ValueError, match=r"[Cc]rop"):
            refused(wide)


@pytest.mark.parametrize(
    ("name", "layout", "codec"),
    [
        ("d.mkv", "gray16le", "ffv1"),
        ("d.mkv", "gray16be", "png"),
        ("d.mp4", "gray12le", "libx265 -x265-params lossless=1:log-level=0"),
        ("d.mp4", "gray10le", "libx264 -qp 0"),
        ("d.mkv", "gray", "ffv1"),
    ],
)
def test_the_stored_values_of_depth(name, layout, codec, tmp_path):
    bits = int(layout[4:6] or 8)
    depth = np.random.default_rng(0).integers(0, 1 << bits, (5, 48, 64, 1))
    stored = {"le": "<u2", "be": ">u2"}.get(layout[-2:], "u1")
    (tmp_path / "raw").write_bytes(depth.astype(stored).tobytes())
    ffmpeg(
        f"-f rawvideo -pix_fmt {layout} -s 64x48 -i {{raw}} -c:v {codec} {{out}}",
        raw=tmp_path / "raw",
        out=(path := tmp_path / name),
    )
    clip = fl.decode_video(path, mode="unchanged")
    assert clip.dtype == (np.uint16 if bits > 8 else np.uint8)
    np.testing.assert_array_equal(clip, depth)
    np.testing.assert_array_equal(fl.VideoReader(path, mode="unchanged")[3], depth[3])
    moved = T.Compose([T.Resize((24, 32)), T.RandomHorizontalFlip(1), T.Pad((0, 0, 0, 1))])
    requests = [fl.Video(path, moved, times=[0.08], mode="unchanged")] * 2
    (batch,) = fl.Pipeline(requests).batch(2).to("cpu")
    expected = np.pad(depth[2, 1::2, 1::2][:, ::-1], ((0, 1), (0, 0), (0, 0)))
    np.testing.assert_array_equal(batch[1, 0], expected)


def test_unchanged_refuses_what_would_change_values(tmp_path):
    with pytest.raises(ValueError, match=r"plain\.mp4.*grey"):
        fl.decode_video(CASES / "video/plain.mp4", mode="unchanged")
    with pytest.raises(ValueError, match="ToTensor"):
        fl.Video("v.mp4", T.ToTensor(), mode="unchanged")
    with pytest.raises(ValueError, match="lossy"):
        fl.Video("v.mp4", mode="unchanged", proxy=fl.Proxy(tmp_path))


@pytest.mark.parametrize(
    "options",
    [{"start": 1.03}, {"start": 1, "stride": 7}, {"fps": 7}, {"start": 0.5, "fps": 60}],
    ids=str,
)
def test_read_video_chooses_as_decode_video_does(options, tmp_path):
    for path in (make_video(tmp_path / "v.mkv", "-g 10", 50), CASES / "video/vfr.mp4"):
        if options.get("start", 0) >= fl.probe_video(path).duration:
            continue
        expected = fl.decode_video(path, timestamps=True, **options)
        with open(path, "rb") as file:
            pipe = type("Pipe", (), {"read": file.read})()
            for source in [path, pipe] if path.suffix == ".mkv" else [path]:
                frames, times = zip(*fl.read_video(source, chunk=6, **options), strict=True)
                np.testing.assert_array_equal(np.concatenate(frames), expected["video"])
                np.testing.assert_allclose(np.concatenate(times), expected["timestamps"], atol=1e-9)
    with pytest.raises(IndexError, match="start"):
        list(fl.read_video(path, start=99))


# The index counts the empty frames after Xvid's first, and a stream does not: see docs/video.md.
STAMPED = {name: options for name, options in KINDS.items() if name != "packed.avi"} | {
    "h264.mxf": X264,
    "low_delay.mp4": "-c:v libx265 -x265-params bframes=0:log-level=0",
    "uneven.mkv": f"{X264} -vf setpts=PTS+floor(N/7)*3 -fps_mode passthrough",
}


@pytest.mark.parametrize("name", STAMPED)
def test_read_video_has_the_times_of_the_index(name, tmp_path):
    path = make_video(tmp_path / name, STAMPED[name], 50)
    for options in ({}, {"fps": 7}):
        expected = fl.decode_video(path, timestamps=True, **options)
        frames, times = zip(*fl.read_video(path, **options), strict=True)
        np.testing.assert_allclose(np.concatenate(times), expected["timestamps"], atol=1e-9)
        np.testing.assert_array_equal(np.concatenate(frames), expected["video"])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"timestamps": [1.0, 2.0]}, TypeError, "`times` chooses"),
        ({"timestamps": np.array([1.0, 2.0])}, TypeError, "`times` chooses"),
        ({"frames": 4, "spread": "center"}, TypeError, "`start` says"),
        ({"frames": 4, "spread": True, "start": "center", "clips": 2}, ValueError, "only with"),
        ({"start": "1.5"}, ValueError, "a number or one of .* not the text '1.5'"),
        ({"times": [[0, 1], [2]]}, ValueError, "equally long"),
        ({"transform": [T.Resize(8)]}, TypeError, "Compose"),
    ],
)
def test_likely_slips_are_named(options, error, message):
    with pytest.raises(error, match=message):
        fl.Video("v.mp4", **options)


def test_a_file_object_left_at_its_end_is_named_so():
    with open(CASES / "audio/cbr.mp3", "rb") as file:
        size = len(file.read())
        with pytest.raises(fl.DecodeError, match=f"cbr.mp3 from its present position, {size}"):
            fl.decode_audio(file, start=0.1)


def batches_by_every_path(requests, folder):
    def pipeline(samples=requests, **options):
        return fl.Pipeline(samples, **options)

    size, missing = len(requests), requests[0]._with_path(str(folder / "missing"))
    on_disk = pipeline().cache(directory=folder / "cache", key="k").batch(size)
    loaders = [
        pipeline().batch(size),
        pipeline([*requests, missing], on_error="skip", max_failures=None).batch(size + 1),
        pipeline().decode().batch(size),
        pipeline(processes=1).decode().map(lambda sample: sample).batch(size),
        pipeline().cache().batch(size),
        on_disk,
        on_disk,
        fl.DataLoader(requests, size),
        fl.DataLoader(requests, size, num_workers=1),
    ]
    return [fl.submit(requests).result(), *(list(loader).pop() for loader in loaders)]


def arrays_of(batch):
    parts = batch.values() if isinstance(batch, dict) else batch
    return plain([np.asarray(part) for part in parts])


def test_every_path_pads_audio_and_gives_its_lengths_alike(tmp_path):
    path = make_sound(tmp_path / "s.wav", 3)
    whole = fl.decode_audio(path)
    segments = [(0, 1.0), (1, 0.5), (2.5, 1.5)]
    expected = np.zeros((3, 2, 66150), np.float32)
    for row, (start, duration) in zip(expected, segments, strict=True):
        part = whole[:, int(start * 44100) : int((start + duration) * 44100)]
        row[:, : part.shape[1]] = part
    lengths = np.array([44100, 22050, 22050])
    requests = [fl.Audio(path, start=s, duration=d, lengths=True) for s, d in segments]
    for batch in batches_by_every_path(requests, tmp_path):
        assert arrays_of(batch) == arrays_of([expected, lengths])
    for batch in batches_by_every_path([fl.Audio(path, start=2.5, duration=1.5)] * 2, tmp_path):
        assert arrays_of(batch) == arrays_of([expected[2]] * 2)
    halved = fl.Pipeline(requests).decode().map(lambda pair: (pair[0][0] / 2, pair[1]))
    assert arrays_of(next(iter(halved.batch(3)))) == arrays_of([expected[:, 0] / 2, lengths])
    assert arrays_of(fl.submit(requests[2]).result()) == arrays_of([expected[2], lengths[2]])


@pytest.mark.parametrize("other", [{"start": 0.5}, {"duration": 0.5, "lengths": True}], ids=str)
def test_a_batch_has_lengths_if_any_row_wants_them(other, tmp_path):
    path = make_sound(tmp_path / "s.wav", 1, "-ar 8000")
    rows = [fl.Audio(path, duration=0.25), fl.Audio(path, **other)]
    for step in (1, -1):
        skipping = fl.Pipeline([*rows[::step], fl.Audio(b"")], on_error="skip", max_failures=None)
        for _, lengths in (fl.submit(rows[::step]).result(), *skipping.batch(3)):
            assert lengths.tolist() == [2000, 4000][::step]
    with pytest.raises(ValueError, match="one array"):
        fl.submit(rows, out=np.empty((2, 2, 4000), np.float32))


def test_audio_that_became_a_tensor_is_padded(tmp_path):
    path = make_sound(tmp_path / "s.wav", 1)
    requests = [fl.Audio(path, duration=duration, lengths=True) for duration in (0.25, 0.5)]
    pairs = fl.Pipeline(requests).decode()
    (batch,) = pairs.map(lambda pair: (torch.tensor(pair[0]), pair[1])).batch(2)
    assert arrays_of(batch) == arrays_of(fl.submit(requests).result())
    with pytest.raises(ValueError, match="still follows it, unchanged"):
        list(pairs.map(lambda pair: (pair[0], int(pair[1]))).batch(2))


def test_every_path_pads_the_audio_of_clips_alike(tmp_path):
    path = CASES / "audio/in_video.mp4"
    requests = [fl.Video(path, frames=2, stride=stride, audio=True) for stride in (1, 2)]
    first, *others = batches_by_every_path(requests, tmp_path)
    assert first["audio_lengths"].tolist() == [
        first["audio"].shape[2] // 2,
        first["audio"].shape[2],
    ]
    assert all(arrays_of(batch) == arrays_of(first) for batch in others)


@pytest.mark.parametrize("duration", [None, 0.5])
def test_unequal_sample_rates_are_refused(duration, tmp_path):
    paths = [make_sound(tmp_path / f"{rate}.wav", 1, f"-ar {rate}") for rate in (8000, 16000)]
    requests = [fl.Audio(path, duration=duration) for path in paths]
    with pytest.raises(ValueError, match=r"8000\.wav is at 8000 Hz and .*16000\.wav at 16000"):
        fl.submit(requests).result()
    skipping = fl.Pipeline([*requests, fl.Audio(b"", duration=duration)], on_error="skip")
    with pytest.raises(ValueError, match="sample_rate"):
        list(skipping.batch(3))
    pairs = fl.Pipeline([fl.Audio(path, duration=duration, lengths=True) for path in paths])
    for _ in range(2):
        with pytest.raises(ValueError, match=r"\[8000, 16000\] Hz"):
            list(pairs.cache(directory=tmp_path, key="k").batch(2))
    alike = [fl.Audio(path, sample_rate=8000, lengths=True) for path in paths]
    assert fl.submit(alike).result()[1].tolist() == [8000, 8000]


def test_decode_warns_of_sample_rates_that_a_batch_could_not_tell(tmp_path, caplog):
    paths = [make_sound(tmp_path / f"{rate}.wav", 1, f"-ar {rate}") for rate in (8000, 16000)]
    list(fl.Pipeline([fl.Audio(path, sample_rate=8000) for path in paths]).decode())
    list(fl.Pipeline([[fl.Audio(path) for path in paths]] * 2).decode())
    assert not caplog.text
    cropped = fl.Pipeline([fl.Audio(path) for path in paths] * 3).decode().map(lambda a: a[:, :99])
    list(cropped.batch(2))
    assert caplog.text.count("give them one sample_rate") == 1
    assert re.search(r"/(\d+)\.wav'\) is at \1 Hz and earlier audio at (?!\1)\d+ Hz", caplog.text)
