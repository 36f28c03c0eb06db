import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline.cli.main import main
from support.media import CASES, REPORTED, encode, picture, write_tar
from support.processes import environment, run


def test_check_finds_exactly_the_bad_files(cli):
    text, report = cli(
        "check",
        CASES / "image",
        CASES / "audio/cbr.mp3",
        CASES / "video/plain.mp4",
        CASES / "video/truncated.mp4",
        code=1,
    )
    names = sorted(each["file"].rpartition("/")[2] for each in report["bad"])
    assert names == [
        "appledouble.jpg",
        "empty.jpg",
        "html.jpg",
        "truncated.jpg",
        "truncated.mp4",
        "truncated.png",
    ]
    assert (report["files"], report["formats"]["mp3"], report["formats"]["h264"]) == (41, 1, 1)
    assert "empty.jpg: the file is empty" in text


def test_check_remote_shards_and_manifests(cli, web):
    write_tar(
        web.root / "a.tar", {"x": {"jpg": encode(picture(9, 8))}, "y": {"png": b"no", "cls": b"1"}}
    )
    _, report = cli("check", f"{web.url}/a.tar", code=1)
    assert ([each["file"] for each in report["bad"]], report["commonest_sizes"]) == (
        ["y.png"],
        {"8x9": 1},
    )
    shutil.copy(CASES / "image/rgb.jpg", web.root)
    (web.root / "m.csv").write_text("id;file\n1;rgb.jpg\n")
    assert cli("check", f"{web.url}/m.csv")[1]["files"] == 1
    (web.root / "m.csv").write_text("id;file\n1;absent.jpg\n")
    assert "No such file" in cli("check", web.root / "m.csv", code=1)[0]


def test_check_parquet_and_a_compressed_list(cli, tmp_path):
    photo = shutil.copy(CASES / "image/rgb.jpg", tmp_path / "photo.jpg").read_bytes()
    cells = [{"bytes": photo, "path": None}, {"bytes": b"no", "path": "b.jpg"}]
    (folder := tmp_path / "data").mkdir()
    pq.write_table(pa.table({"image": cells, "hash": [b"1", b"2"]}), folder / "a.parquet")
    for given in (folder, folder / "a.parquet"):
        _, report = cli("check", given, code=1)
        assert (report["files"], [each["file"] for each in report["bad"]]) == (2, ["b.jpg"])
    pq.write_table(pa.table({"file": ["photo.jpg"]}), tmp_path / "list.parquet")
    (tmp_path / "list.csv.gz").write_bytes(gzip.compress(b"photo.jpg,1,2\n"))
    assert cli("check", tmp_path / "list.parquet")[1]["files"] == 1
    assert cli("check", tmp_path / "list.csv.gz", "--header", "path,a,b")[1]["files"] == 1


@pytest.mark.parametrize("command", ["check", "bench", "preview"])
def test_no_data_is_not_success(cli, tmp_path, command):
    for path in (tmp_path, tmp_path / "absent"):
        assert str(path) in cli(command, path, code=2)[1]["error"]


def test_bench(image_folder):
    done = run(
        [
            sys.executable,
            "-m",
            "feedline",
            "bench",
            image_folder,
            "--seconds=0.3",
            "--batch-size=4",
            "--json",
        ]
    )
    report = json.loads(done.stdout)
    assert min(report["samples_per_second"], report["dataloader_samples_per_second"]) > 0
    assert "Verdict" in report["table"]


def test_info(cli):
    text, report = cli("info")
    assert {"h264", "hevc", "av1"} <= set(report["video_codecs"])
    assert report["simd"] in text
    assert {"dnxhd", "qtrle"} <= set(report["video_codecs"]) and "gsm" in report["audio_codecs"]
    assert report["decoders"] > 100 and f"{report['decoders']} in FFmpeg in all" in text
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    for extra in project["optional-dependencies"].values():
        for name in (re.match(r"[\w-]+", each)[0] for each in extra):
            assert name in report and f"\n{name} " in f"\n{text}"


def test_proxy_stores_every_frame_and_lists_bad_videos(cli, tmp_path, capsys):
    videos = [CASES / "video/plain.mp4", REPORTED / "animated.gif"]
    command = "proxy", *videos, CASES / "video/empty.mp4", CASES / "audio/cbr.mp3"
    text, report = cli(*command, "--directory", tmp_path, "--short-side", 16, code=1)
    assert report["frames"] == sum(fl.probe_video(path).frames for path in videos)
    assert "empty.mp4: the file is empty" in text and "2 videos" in text
    filled = sorted(tmp_path.rglob("*"))
    for path in videos:
        fl.decode_video(path, proxy=fl.Proxy(tmp_path, 16))
    assert sorted(tmp_path.rglob("*")) == filled and report["bytes"] > 1000

    assert main(["proxy", str(videos[0]), "--directory", f"{tmp_path}/small", "--size", "1kB"]) == 2
    error = capsys.readouterr().err
    assert "filling [" in error and "give a larger --size" in error


def test_proxy_lists_a_url_whose_frames_cannot_be_kept(cli, web, tmp_path):
    (web.root / "v.mp4").write_bytes((CASES / "video/plain.mp4").read_bytes())
    web.always = lambda: "no version"
    text, _ = cli("proxy", f"{web.url}/v.mp4", "--directory", tmp_path / "proxy", code=1)
    assert "v.mp4: the server sends neither an ETag nor a date" in text


def test_check_knows_the_older_formats(cli):
    formats = cli("check", REPORTED)[1]["formats"]
    assert {"amr_nb", "mpeg2video", "pcm_s16le", "GIF", "HEIF", "JPEG2000", "PPM"} <= set(formats)
    assert formats['TIFF with mode="unchanged"'] == 2


def test_check_says_which_shard_or_row_is_bad(cli, tmp_path):
    shards = [tmp_path / "a.tar", tmp_path / "b\n.tar"]
    for shard in shards:
        write_tar(shard, {"x": {"jpg": b"no"}})
    text, report = cli("check", *shards, code=1)
    for shard, bad in zip(shards, report["bad"], strict=True):
        assert bad["file"] == "x.jpg" and str(shard) in bad["place"]
    assert f"BAD x in {shards[0]} (x.jpg): " in text and r"b\n.tar" in text
    cells = [{"bytes": b"no", "path": "b.jpg"}, {"bytes": b"no", "path": None}]
    pq.write_table(pa.table({"image": cells}), table := tmp_path / "a.parquet")
    text, report = cli("check", table, code=1)
    assert [each["place"] for each in report["bad"]] == [f"{table}, row 0", f"{table}, row 1"]
    assert f"BAD {table}, row 0 (b.jpg): " in text and f"BAD {table}, row 1: " in text


@pytest.mark.parametrize("options", [[], ["--json"]])
@pytest.mark.parametrize("has_stderr_gone", [False, True])
@pytest.mark.parametrize(("data", "code"), [(".", 0), ("absent", 2)])
def test_a_reader_that_has_gone_is_no_error(image_folder, data, code, has_stderr_gone, options):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as output:
        done = subprocess.run(
            [sys.executable, "-m", "feedline", "check", image_folder / data, *options],
            env=environment(),
            stdout=output,
            stderr=output if has_stderr_gone else subprocess.PIPE,
        )
    assert (done.returncode, b"Error" in (done.stderr or b"")) == (code, False)
