import random
import shutil

import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T
from support.ffmpeg import KINDS, X264, ffmpeg, make_video
from support.loaders import epoch
from support.media import CASES, FORMATS, difference, picture
from support.processes import kill_under_way, run_python, start_python


def decibels(a, b):
    return 10 * np.log10(255**2 / np.mean((a.astype(float) - b) ** 2))


def entries(folder):
    return sorted(path for path in folder.glob("v1/*/*"))


def unstored(tmp_path, side=32):
    return fl.Proxy(tmp_path / "nothing", side, size=0)


@pytest.mark.parametrize(
    "name", ["b_pyramid.mp4", "open_gop.ts", "false_times.mp4", "grey.mkv", "animation.gif"]
)
def test_a_hit_and_a_miss_give_the_same_bytes(name, tmp_path):
    path = make_video(tmp_path / name, KINDS[name])
    whole = fl.decode_video(path, proxy=unstored(tmp_path))
    assert whole.shape == (90, 32, 48, 3) and not entries(tmp_path / "nothing")
    rng = random.Random(name)
    for size in ("1GB", 50_000):
        proxy = fl.Proxy(tmp_path / str(size), 32, size)
        for _ in range(20):
            indices = rng.choices(range(90), k=rng.choice([1, 4]))
            np.testing.assert_array_equal(
                fl.decode_video(path, indices=indices, proxy=proxy), whole[indices]
            )
        np.testing.assert_array_equal(list(fl.VideoReader(path, proxy=proxy)), whole)
    assert len(entries(tmp_path / "1GB")) == 6
    assert sum(entry.stat().st_size for entry in entries(tmp_path / "50000")) <= 50_000


def test_a_hit_reads_no_frame_of_the_video(web, tmp_path):
    path = make_video(web.root / "v.mp4", "-qp 1 -movflags faststart", 200, "320x240")
    url, proxy = f"{web.url}/v.mp4", fl.Proxy(tmp_path / "proxy", 32)
    fl.decode_video(url, indices=[190], proxy=proxy)
    web.sent.clear()
    np.testing.assert_array_equal(
        fl.decode_video(url, indices=[5, 100], proxy=proxy),
        fl.decode_video(path, indices=[5, 100], proxy=unstored(tmp_path)),
    )
    assert sum(web.sent) <= 64 << 10


@pytest.mark.parametrize("options", ["", "-pix_fmt yuv444p10le", "-vf noise=alls=60:allf=t"])
@pytest.mark.parametrize("side", [48, 500])
def test_the_quality_holds_whatever_is_shown(options, side, tmp_path):
    (tmp_path / "raw").write_bytes(np.stack([picture(128, 170, n) for n in range(3)]).tobytes())
    ffmpeg(
        f"-f rawvideo -pix_fmt rgb24 -s 170x128 -i {{raw}} -pix_fmt yuv420p {options} "
        "-c:v ffv1 {out}",
        raw=tmp_path / "raw",
        out=(path := tmp_path / "v.mkv"),
    )
    resize = T.Resize(side, "bicubic") if side < 128 else None
    clip = fl.decode_video(path, proxy=fl.Proxy(tmp_path, side))
    assert decibels(clip, fl.decode_video(path, resize)) >= 36


@pytest.mark.parametrize(
    "name",
    ["rotate_90.mp4", "bt709.mp4", "full_range.mp4", "size_change.mp4", "odd_size.webm", "vfr.mp4"],
)
def test_orientation_colours_and_times_are_the_originals(name, tmp_path):
    path = CASES / "video" / name
    exact = fl.decode_video(path, timestamps=True)
    clip = fl.decode_video(path, timestamps=True, proxy=fl.Proxy(tmp_path))
    np.testing.assert_array_equal(clip["timestamps"], exact["timestamps"])
    assert np.median(np.abs(clip["video"].astype(int) - exact["video"])) <= 1
    last = fl.decode_video(path, indices=[-1], proxy=unstored(tmp_path, 256))
    np.testing.assert_array_equal(last[0], clip["video"][-1])


def test_audio_is_the_originals(tmp_path):
    options = {"frames": 4, "start": "random", "seed": 2, "audio": True}
    path = CASES / "audio/in_video.mp4"
    clip = fl.decode_video(path, proxy=fl.Proxy(tmp_path), **options)
    np.testing.assert_array_equal(clip["audio"], fl.decode_video(path, **options)["audio"])


def test_damage_near_a_clip_does_not_depend_on_the_store(tmp_path):
    data = bytearray(make_video(tmp_path / "v.mp4", "-g 10 -bf 0").read_bytes())
    data[len(data) // 2 : len(data) // 2 + 300] = bytes(300)

    def readable(proxy):
        found = []
        for index in range(90):
            try:
                fl.decode_video(data, indices=[index], proxy=proxy)
            except fl.DecodeError:
                continue
            found.append(index)
        return found

    assert 70 <= len(exact := readable(None)) < 90
    assert readable(fl.Proxy(tmp_path / "proxy")) == exact == readable(unstored(tmp_path))


def test_a_pipeline_resumes_exactly_while_the_proxy_fills_up(tmp_path, caplog):
    path = make_video(tmp_path / "v.mp4", X264)

    def loader(proxy):
        clip = fl.Video(path, T.RandomResizedCrop(16), frames=4, start="random", proxy=proxy)
        return fl.Pipeline([clip] * 24, shuffle=True).batch(4)

    expected = epoch(loader(unstored(tmp_path)))
    first, second = (loader(fl.Proxy(tmp_path / "proxy", 32, 80_000)) for _ in range(2))
    next(iter(first))
    second.load_state_dict(first.state_dict())
    assert epoch(second) == expected[1:]
    assert caplog.text.count(f"{tmp_path / 'proxy'} has reached its size") == 1


def test_killed_writers_and_damaged_entries_cost_only_time(tmp_path):
    path, folder = make_video(tmp_path / "v.mp4", X264, 3000), tmp_path / "proxy"
    code = """
        import sys, feedline as fl
        proxy = fl.Proxy(sys.argv[2], 32)
        while True:
            fl.decode_video(sys.argv[1], frames=2, start="random", proxy=proxy)
            print(flush=True)
    """
    for _ in range(2):
        kill_under_way([start_python(code, path, folder) for _ in range(2)], 0.1)
    entry = next(each for each in entries(folder) if each.suffix != ".partial")
    entry.write_bytes(entry.read_bytes()[:-100] + bytes(100))
    np.testing.assert_array_equal(
        fl.decode_video(path, proxy=fl.Proxy(folder, 32)),
        fl.decode_video(path, proxy=unstored(tmp_path)),
    )


def test_a_full_disk_changes_nothing_and_is_not_counted_as_used(tmp_path):
    path = make_video(tmp_path / "v.mp4", X264)
    code = """
        import resource, sys, zlib, feedline as fl
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        print(zlib.crc32(fl.decode_video(sys.argv[1], proxy=fl.Proxy(sys.argv[2], 32))))
        print(zlib.crc32(fl.decode_video(sys.argv[1], proxy=fl.Proxy(sys.argv[2], 32, 0))))
    """
    done = run_python(code, path, tmp_path / "proxy")
    assert len(set(done.stdout.split())) == 1
    assert done.stderr.count("cannot write") == 1
    assert not entries(tmp_path / "proxy") and int((tmp_path / "proxy/v1/usage").read_text()) == 0


def test_an_entry_that_several_threads_store_is_counted_once(tmp_path):
    path, folder = make_video(tmp_path / "v.mp4", "-g 16", 1600), tmp_path / "proxy"
    fl.set_num_threads(8)
    proxy = fl.Proxy(folder, 64)
    for frame in range(0, 1600, 16):
        fl.submit([fl.Video(path, indices=[frame], proxy=proxy)] * 8).result()
    blocks = sum(-(-entry.stat().st_size // 4096) for entry in entries(folder))
    assert int((folder / "v1/usage").read_text()) == 4096 * blocks


def test_a_url_without_a_version_is_not_stored_in_silence(web, tmp_path, caplog):
    path, proxy = make_video(web.root / "v.mp4", X264), fl.Proxy(tmp_path / "proxy", 32)
    web.always = lambda: "no version"
    expected = fl.decode_video(path, proxy=unstored(tmp_path))
    for _ in range(2):
        np.testing.assert_array_equal(fl.decode_video(f"{web.url}/v.mp4", proxy=proxy), expected)
    assert caplog.text.count(f"{web.url} sends neither") == 1 and not entries(tmp_path / "proxy")


def test_a_proxy_and_the_original_share_a_crop_after_one_resize(tmp_path):
    ramps = "-vf format=gray,geq=lum=X+Y -c:v ffv1 -pix_fmt gray"
    path, proxy = make_video(tmp_path / "v.mkv", ramps, 1, "130x98"), fl.Proxy(tmp_path, 48)
    crop = T.Compose([T.Resize(48), T.RandomResizedCrop(16)])
    for seed in range(300):
        colour = fl.decode_video(path, crop, seed=seed, proxy=proxy)
        depth = fl.decode_video(path, crop, seed=seed, mode="unchanged")
        assert difference(colour[..., :1], depth).max() <= 8


def test_version_1_proxies_still_open(tmp_path):
    folder = shutil.copytree(FORMATS / "proxy-1", tmp_path / "proxy")
    data, before = (CASES / "video/plain.mp4").read_bytes(), entries(folder)
    clip = fl.decode_video(data, proxy=fl.Proxy(folder, 16))
    assert entries(folder) == before
    assert decibels(clip, fl.decode_video(data, T.Resize(16, "bicubic"))) > 36
