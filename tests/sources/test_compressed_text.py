import gzip
import json
import pickle
import shutil
import signal
import tempfile
from compression import zstd

import pytest

import feedline as fl
from feedline.sources import text, unpacked
from feedline.storage import copies
from support.loaders import epoch, in_global_order, run_ranks
from support.media import FORMATS
from support.processes import run_python, start_python


def compress_with_long_window(data):
    """A streamed frame has no content size, so its header keeps the 2 GiB window."""
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return compressor.compress(data) + compressor.flush()


SKIPPABLE_FRAME = b"\x50\x2a\x4d\x18\1\0\0\0x"
PACKERS = {
    "gz": gzip.compress,
    "zst": zstd.compress,
    "joined.txt.gz": lambda data: gzip.compress(data[:33]) + gzip.compress(data[33:]),
    "frames.txt.zst": lambda data: SKIPPABLE_FRAME.join(
        [b"", zstd.compress(data[:33]), zstd.compress(data[33:]), b""]
    ),
}


def write_texts(folder, counts, suffix=None):
    folder.mkdir(exist_ok=True)
    first = 0
    for number, count in enumerate(counts):
        data = "".join(f"{i:09}\n" for i in range(first, first + count)).encode()
        name = ".".join(filter(None, [f"{number:02}.txt", suffix]))
        (folder / name).write_bytes(PACKERS.get(suffix, bytes)(data))
        first += count
    return folder


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.mark.parametrize("processes", [0, 2])
@pytest.mark.parametrize("suffix", PACKERS)
def test_it_gives_what_the_plain_files_give(web, tmp_path, suffix, processes):
    def make(where):
        source = pickle.loads(pickle.dumps(fl.TextLines(where)))
        return fl.Pipeline(source, shuffle=True, processes=processes).batch(7)

    plain = make(write_texts(tmp_path / "plain", [40, 0, 25]))
    whole, _ = epoch(plain), plain.set_epoch(0)
    epoch(plain, 3)
    write_texts(web.root, [40, 0, 25], suffix)
    for where in (web.root, f"{web.url}/{{00..02}}.txt.{suffix}"):
        loader = make(where)
        assert epoch(loader) == whole
        loader.load_state_dict(plain.state_dict())
        assert epoch(loader) == whole[3:]


def test_much_text_is_shuffled_in_windows_of_which_few_are_on_disk(
    tmp_path, temporary, monkeypatch
):
    monkeypatch.setattr(unpacked, "WINDOW_BYTES", 2000)
    folder = write_texts(tmp_path / "text", [50] * 30 + [0, 7], "zst")
    fl.TextLines(folder)
    unpacks, on_disk = [], []
    monkeypatch.setattr(copies, "_unpack", lambda *a, f=copies._unpack: unpacks.append(1) or f(*a))
    source = fl.TextLines(folder)
    assert not unpacks

    def number(line):
        on_disk.append(len(list(temporary.glob("*/*"))))
        return int(line)

    def make(**ranks):
        return fl.Pipeline(source, shuffle=True, **ranks).map(number).batch(10)

    whole = in_global_order(run_ranks(make, 1)[0])
    assert sorted(whole) == list(range(1507))
    assert len(unpacks) <= 32 + 8 and max(on_disk) <= 14
    assert len({each // 50 for each in whole[:40]}) >= 4
    before, state = run_ranks(make, 4, 11)
    assert in_global_order(before) + in_global_order(run_ranks(make, 3, state=state)[0]) == whole
    with pytest.raises(ValueError, match="other samples"):  # which would come in another order
        plain = fl.TextLines(write_texts(tmp_path / "plain", [50] * 30 + [0, 7]))
        fl.Pipeline(plain, shuffle=True).batch(10).load_state_dict(state)


def test_the_order_of_windows_never_changes():
    order = unpacked.windowed_order(5, range(0, 2001, 100), [200 << 20] * 20)
    expected = json.loads((FORMATS / "orders-1.json").read_text())["windows"]
    assert list(map(order, range(0, 2000, 97))) == expected


def test_version_1_summaries_still_open(tmp_path, monkeypatch):
    folder = write_texts(tmp_path / "text", [40], "gz")
    monkeypatch.setattr(copies, "content_name", lambda *_: "fixture")
    monkeypatch.setattr(text._TextFile, "_scan", None)
    indexes = shutil.copytree(FORMATS / "text-1", tmp_path / "indexes")
    lines = fl.TextLines(folder, index_dir=indexes)
    assert (len(lines), lines[39]) == (40, "000000039")
    assert lines.fingerprint() == fl.TextLines(write_texts(tmp_path / "plain", [40])).fingerprint()


@pytest.mark.parametrize("suffix", ["gz", "zst"])
def test_damage_is_refused_with_the_name(tmp_path, suffix):
    (path,) = write_texts(tmp_path / "text", [3000], suffix).iterdir()
    data = path.read_bytes()
    for damaged in (
        data[:-3],
        data[: len(data) // 2],
        data + b"other bytes",
        data[:12] + data[40:],
    ):
        path.write_bytes(damaged)
        with pytest.raises(fl.DecodeError, match=f"00.txt.{suffix}: it is truncated or damaged"):
            fl.TextLines(path)
    path.write_bytes(PACKERS[suffix]("text".encode("utf-16")))
    with pytest.raises(fl.DecodeError, match="not UTF-8"):
        fl.TextLines(path)


def test_zstandard_with_a_2_gib_window_opens_without_pyarrow(tmp_path):
    data = compress_with_long_window(b"first\nsecond\n")
    with pytest.raises(zstd.ZstdError, match="too much memory"):
        zstd.decompress(data)
    (path := tmp_path / "long.txt.zst").write_bytes(data)
    code = """
        import sys
        sys.modules["pyarrow"] = None
        import feedline as fl
        print(*fl.TextLines(sys.argv[1]))
    """
    assert run_python(code, path).stdout == "first second\n"


def test_a_truncated_later_zstandard_frame_or_a_wrong_checksum_is_rejected(tmp_path):
    frame = zstd.compress(b"line\n" * 100, options={zstd.CompressionParameter.checksum_flag: 1})
    corrupt_frames = [frame[:size] for size in range(1, len(frame))]
    corrupt_frames += [SKIPPABLE_FRAME[:-1], frame[:-1] + bytes([frame[-1] ^ 1])]
    for index, corrupt_frame in enumerate(corrupt_frames):
        (path := tmp_path / f"{index}.txt.zst").write_bytes(frame + corrupt_frame)
        with pytest.raises(fl.DecodeError, match=f"{path.name}: it is truncated or damaged"):
            fl.TextLines(path)


def test_ranks_share_one_copy_and_the_last_removes_it(web, temporary):
    (path,) = write_texts(web.root, [5000], "gz").iterdir()
    code = """
        import sys, time, feedline as fl
        lines = fl.TextLines(sys.argv[1])
        print(lines[4999], flush=True)
        time.sleep(100)
    """
    ranks = [start_python(code, f"{web.url}/{path.name}") for _ in range(3)]
    assert [int(rank.stdout.readline()) for rank in ranks] == [4999] * 3
    assert sum(web.sent) < 1.1 * path.stat().st_size
    for rank, how in zip(ranks, [signal.SIGKILL, signal.SIGINT, signal.SIGINT], strict=True):
        assert list(temporary.glob("*/*"))
        rank.send_signal(how)
        rank.communicate()
    assert not list(temporary.iterdir())


def test_a_full_temporary_folder_is_named(tmp_path):
    code = """
        import resource, sys, feedline as fl
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        fl.TextLines(sys.argv[1])
    """
    done = run_python(code, write_texts(tmp_path / "text", [500], "gz"), expect=1)
    assert "no room for an unpacked copy" in done.stderr and "TMPDIR" in done.stderr
