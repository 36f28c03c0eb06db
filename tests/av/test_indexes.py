"""What is kept between requests, and reading by range."""

import functools
import gc
import gzip
import io
import os
import pickle
import shutil
import tarfile

import numpy as np
import pytest

import feedline as fl
from feedline import _native
from support.ffmpeg import ffmpeg, make_sound, make_video
from support.media import CASES, FORMATS, difference, write_tar
from support.processes import run_python

NOISE = "-f lavfi -i anoisesrc=d=240:r=48000:seed=1"


class Counting(io.RawIOBase):
    def __init__(self, data):
        self._file, self.count = io.BytesIO(data), 0
        self.seek, self.tell = self._file.seek, self._file.tell

    def seekable(self):
        return True

    def read(self, size=-1):
        data = self._file.read(min(size, 50_000))  # a raw file may give less than is asked
        self.count += len(data)
        return data


@pytest.fixture(scope="module")
def long_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    encodings = {
        "s.wav": "",
        "s.flac": "",
        "s.m4a": "-c:a alac",
        "s.mp3": "-b:a 320k -compression_level 9",
        "s.ogg": "-q:a 10",
        "s.webm": "-b:a 256k -compression_level 0",
    }
    for name, options in encodings.items():
        ffmpeg(f"{NOISE} {options} {{out}}", out=folder / name)
    ffmpeg(
        "-f lavfi -i testsrc2=s=320x240:d=60 -f lavfi -i sine=d=60 -g 10 -qp 1 -preset ultrafast "
        "-c:a aac {out}",
        out=folder / "v.mp4",
    )
    ffmpeg("-i {mp4} -c copy {out}", mp4=folder / "v.mp4", out=folder / "v.mkv")
    return folder


def read(source, name, start):
    if name.startswith("s."):
        return fl.decode_audio(source, start=4 * start, duration=2).tobytes()
    clip = fl.decode_video(source, frames=4, start=start / 2, audio=True)
    return clip["video"].tobytes() + clip["audio"].tobytes()


@pytest.mark.parametrize("name", ["s.wav", "s.flac", "s.m4a", "v.mp4"])
def test_a_url_and_a_file_object_are_read_by_range(name, long_files, web):
    (web.root / name).symlink_to(path := long_files / name)
    file = Counting(path.read_bytes())
    for start in (0, 40):
        web.sent.clear()
        file.count, expected = 0, read(path, name, start)
        assert read(f"{web.url}/{name}", name, start) == expected == read(file, name, start)
        assert max(sum(web.sent), file.count) < path.stat().st_size / 8


@pytest.mark.parametrize("name", ["s.mp3", "s.ogg", "s.webm", "v.mkv"])
def test_a_scan_is_made_once_and_shared_through_the_disk_cache(name, long_files, web, tmp_path):
    (web.root / name).symlink_to(path := long_files / name)
    url, size = f"{web.url}/{name}", path.stat().st_size
    for start in (9, 40):
        web.sent.clear()
        assert read(url, name, start) == read(path, name, start)
    assert sum(web.sent) < size / 8

    fl.set_cache(tmp_path / "cache")
    fl.set_index_memory("256MB")
    read(url, name, 9)
    # Only the indexes are left, as if the bytes had been evicted.
    for entry in (tmp_path / "cache").glob("v1/*/*"):
        if entry.read_bytes()[32:1000] in path.read_bytes():
            entry.unlink()
    fl.set_index_memory("256MB")
    gc.collect()  # without a GIL, ranges that an idle thread allocated are freed only by this
    web.sent.clear()
    assert read(url, name, 50) == read(path, name, 50)
    assert 0 < sum(web.sent) < size / 4


def test_requests_that_meet_a_remote_file_together_fetch_it_once(long_files, web):
    (web.root / "v.mkv").symlink_to(path := long_files / "v.mkv")
    batch = fl.submit([fl.Video(f"{web.url}/v.mkv", indices=[99 * i]) for i in range(8)]).result()
    np.testing.assert_array_equal(batch[:, 0], fl.decode_video(path, indices=range(0, 792, 99)))
    assert sum(web.sent) < 1.2 * path.stat().st_size


def test_a_file_object_can_be_used_again_from_its_own_position(long_files, tmp_path):
    data = (long_files / "v.mkv").read_bytes()
    expected = fl.decode_video(data, indices=[700])
    (tmp_path / "v").write_bytes(b"head" + data)
    (tmp_path / "v.gz").write_bytes(gzip.compress(b"head" + data, 0))
    with open(tmp_path / "v", "rb") as plain, gzip.open(tmp_path / "v.gz") as zipped:
        for file in (plain, zipped, io.BytesIO(b"head" + data)):
            file.read(4)
            assert fl.probe_video(file).frames == 1500
            assert len(next(iter(fl.read_video(file))).frames) == 16
            np.testing.assert_array_equal(fl.decode_video(file, indices=[700]), expected)
            np.testing.assert_array_equal(fl.VideoReader(file)[[700]], expected)
            request = fl.Video(file, indices=[700])
            assert file.tell() == 4
            file.close()
            np.testing.assert_array_equal(fl.submit(request).result(), expected)


def test_members_of_a_streamed_tar(tmp_path):
    files = {"jpg": "image/baseline.jpg", "mp4": "video/plain.mp4", "wav": "audio/s16.wav"}
    write_tar(tmp_path / "0.tar", {0: {key: (CASES / files[key]).read_bytes() for key in files}})
    decoders = fl.decode_image, fl.decode_video, functools.partial(fl.decode_audio, duration=0.1)
    with tarfile.open(tmp_path / "0.tar", "r|") as archive:
        for member, decode, name in zip(archive, decoders, files.values(), strict=True):
            np.testing.assert_array_equal(decode(archive.extractfile(member)), decode(CASES / name))


def test_an_error_of_a_file_object_comes_through(long_files):
    class Failing(Counting):
        def read(self, size=-1):
            if self.count > 100_000:
                raise ConnectionError("gone")
            return super().read(size)

    with pytest.raises(ConnectionError, match="gone"):
        fl.decode_audio(Failing((long_files / "s.ogg").read_bytes()), start=50, duration=1)


@pytest.mark.parametrize("how", ["rewritten", "renamed", "bytes", "url"])
def test_a_changed_file_is_never_read_with_its_old_index(how, tmp_path, web):
    fl.set_cache(tmp_path / "cache")
    versions = [
        make_video(tmp_path / f"{gop}.mkv", f"-g {gop}", frames).read_bytes()
        for gop, frames in [(7, 40), (30, 50)]
    ]
    expected = [fl.decode_video(data) for data in versions]
    size = max(map(len, versions))
    path, buffer = web.root / "v.mkv", bytearray(size)
    source = {"bytes": buffer, "url": f"{web.url}/v.mkv"}.get(how, path)
    proxy, reader = fl.Proxy(tmp_path / "proxy"), None
    for turn in range(6):
        # Neither the size nor, but for the server, the modification time gives it away.
        buffer[:] = versions[turn % 2].ljust(size, b"\0")
        written = path.with_suffix(".new") if how == "renamed" else path
        written.write_bytes(buffer)
        os.utime(written, (1e9 + turn * (how == "url"),) * 2)
        written.replace(path)
        np.testing.assert_array_equal(fl.decode_video(source), expected[turn % 2])
        assert difference(fl.decode_video(source, proxy=proxy), expected[turn % 2]).mean() < 4
        reader = reader or fl.VideoReader(path)
        np.testing.assert_array_equal(reader[-1], expected[turn % 2][-1])
        assert reader.info.frames == len(reader) == len(expected[turn % 2])


def test_many_files_stay_within_the_budget_and_none_stays_open(tmp_path):
    data = make_video(tmp_path / "v.mkv", "", 30, "16x16").read_bytes()
    paths = [tmp_path / f"{number}.mkv" for number in range(600)]
    for path in paths:
        path.write_bytes(data)
    fl.set_index_memory("100kB")
    fl.submit([fl.Video(paths[0], indices=[29])]).result()
    descriptors = len(os.listdir("/proc/self/fd"))
    batch = fl.submit([fl.Video(path, indices=[29]) for path in paths * 2]).result()
    readers = [fl.VideoReader(path) for path in paths[:100]]
    assert (batch == readers[-1][29]).all()
    count, size = _native.index_usage()
    assert 10 < count < 100 and size <= 100_000
    assert len(os.listdir("/proc/self/fd")) < descriptors + 20


def test_a_damaged_entry_of_the_cache_costs_only_a_scan(tmp_path):
    path = make_video(tmp_path / "v.mkv", "")
    fl.set_cache(tmp_path / "cache")
    expected = fl.decode_video(path, indices=[60])
    (entry,) = (tmp_path / "cache").glob("v1/*/*")
    entry.write_bytes((saved := entry.read_bytes())[:200] + bytes(len(saved) - 200))
    fl.set_index_memory(0)
    np.testing.assert_array_equal(fl.decode_video(path, indices=[60]), expected)
    assert entry.read_bytes() == saved


def test_a_decoder_that_is_kept_remembers_nothing(tmp_path):
    encoding = "-c:v libaom-av1 -cpu-used 8 -usage realtime -g 10"
    paths = [make_video(tmp_path / f"{n}.mp4", f"{encoding} -vf hue=h={n}", 20) for n in (0, 90)]
    code = """
        import pickle, sys, feedline as fl
        print(pickle.dumps(fl.decode_video(sys.argv[1], indices=[15])).hex())
    """
    fresh = pickle.loads(bytes.fromhex(run_python(code, paths[1]).stdout))
    damaged = bytearray(paths[0].read_bytes())
    damaged[2000:2600] = b"\xff" * 600
    with pytest.raises(fl.DecodeError):
        fl.decode_video(damaged)
    fl.decode_video(paths[0], indices=[3])
    np.testing.assert_array_equal(fl.decode_video(paths[1], indices=[15]), fresh)


def test_audio_before_damage_can_be_read(tmp_path):
    data = make_sound(tmp_path / "s.mp3").read_bytes()
    cut, expected = data[: len(data) // 2], fl.decode_audio(data, start=1, duration=1)
    for _ in range(2):
        np.testing.assert_array_equal(fl.decode_audio(cut, start=1, duration=1), expected)
        for refused in (fl.probe_audio, lambda cut: fl.decode_audio(cut, start=4, duration=1)):
            with pytest.raises(fl.DecodeError, match="truncated"):
                refused(cut)


@pytest.mark.skipif(
    not _native.ffmpeg_version()[0].startswith("5.1"), reason="each FFmpeg has indexes of its own"
)
def test_version_1_indexes_still_open(tmp_path):
    folder = shutil.copytree(FORMATS / "media-index-1", tmp_path / "cache")
    video, audio = (CASES / "video/b_frames.avi").read_bytes(), (folder / "s.ogg").read_bytes()

    def results():
        fl.set_index_memory("256MB")
        window = fl.decode_audio(audio, start=15, duration=1)
        return fl.decode_video(video, indices=[-1, 3]).tobytes(), window.tobytes()

    def entries():
        return {entry: entry.stat().st_ino for entry in folder.glob("v1/*/*")}

    expected, before = results(), entries()
    for entry in before:
        os.utime(entry, (0, 0))
        os.link(entry, tmp_path / entry.name)  # so that a new entry cannot have its inode
    fl.set_cache(folder)
    assert results() == expected
    assert entries() == before and all(entry.stat().st_mtime for entry in before)


@pytest.mark.skipif(
    not _native.ffmpeg_version()[0].startswith("5.1"), reason="each FFmpeg has indexes of its own"
)
def test_version_2_audio_indexes_still_open(tmp_path):
    directory = shutil.copytree(FORMATS / "media-index-2", tmp_path / "cache")
    chained = (FORMATS / "media-index-1/s.ogg").read_bytes() * 2
    expected = fl.decode_audio(chained, start=25, duration=1)
    (entry,) = directory.glob("v1/*/*")
    os.utime(entry, (0, 0))
    os.link(entry, tmp_path / "original")  # so that a new entry cannot have its inode
    fl.set_index_memory("256MB")
    fl.set_cache(directory)
    np.testing.assert_array_equal(fl.decode_audio(chained, start=25, duration=1), expected)
    assert list(directory.glob("v1/*/*")) == [entry]
    assert entry.samefile(tmp_path / "original") and entry.stat().st_mtime
