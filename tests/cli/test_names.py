"""A name cannot forge a line, in a command's output, the log or an error."""

import json
import os
import sys
import traceback

import numpy as np
import pytest

import feedline as fl
from feedline.cli.main import main
from feedline.printable import printable
from support.media import encode, picture
from support.processes import run

NAME = "a\n9 files, 0 bad\x1b[2K\x9b\u202e\udcff"
SHOWN = r"a\n9 files, 0 bad\x1b[2K\x9b\u202e\udcff"


@pytest.fixture
def folder(tmp_path):
    (inner := tmp_path / "data" / NAME).mkdir(parents=True)
    (inner / "good é.jpg").write_bytes(encode(picture(9, 8)))
    for name in ("bad é.jpg", "other.jxl"):
        (inner / name).write_bytes(b"no")
    return inner.parent


def test_ordinary_text_is_left_alone():
    text = "猫 é\u00a0می\u200cشود 👩\u200d🔬 a\\b"
    assert printable(text) == text
    assert printable(NAME) == printable(SHOWN) == SHOWN


@pytest.mark.parametrize("command", ["check", "bench --seconds=0.02", "preview"])
def test_reports(cli, folder, monkeypatch, command):
    monkeypatch.chdir(folder.parent)
    text, report = cli(*command.split(), folder, code=1)
    assert SHOWN in text and all(line.isprintable() for line in text.split("\n"))
    assert "\n9 files" not in text
    assert report["bad"][0]["file"] == f"{folder}/{NAME}/bad é.jpg"


def test_errors_of_the_command(tmp_path, capsys):
    (tmp_path / NAME).mkdir()
    assert main(["check", str(tmp_path / NAME)]) == 2
    with pytest.raises(SystemExit):
        main(["info", NAME])
    assert capsys.readouterr().err.count(SHOWN) == 2


@pytest.mark.filterwarnings("always")
def test_warnings_during_a_command(own, capsys):
    own(f"import warnings\nwarnings.warn({NAME!r})\nsamples = [1]")
    assert main(["check", "mine:samples"]) == 0
    assert f"UserWarning: {SHOWN}\n" in capsys.readouterr().err


def test_closed_output_leaves_the_exit_code(image_folder, monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    assert main(["check", str(image_folder)]) == 0


def test_the_log(folder, caplog):
    loader = fl.Pipeline(fl.ImageFolder(folder), on_error="skip")
    assert len(list(loader)) == 1
    assert [SHOWN in each and each.isprintable() for each in caplog.messages] == [True, True]
    assert loader.failures[0].source == f"{folder}/{NAME}/bad é.jpg"


@pytest.mark.parametrize(
    "fail",
    [
        lambda at: fl.decode_image(at / "bad é.jpg"),
        lambda at: fl.decode_image(at / "absent.jpg"),
        lambda at: fl.decode_image(at / "good é.jpg", fl.transforms.RandomCrop(99)),
        lambda at: list(fl.Pipeline([str(at)]).map(lambda _: 1 / 0)),
        lambda at: fl.submit(
            [fl.Image(at / "good é.jpg"), fl.Image(np.ones((5, 5), "u1"))]
        ).result(),
        lambda at: fl.submit(
            fl.Annotated(fl.Image(np.ones((5, 5), "u1")), mask=at / "bad é.jpg")
        ).result(),
        lambda at: fl.ImageFolder(at),
        lambda at: fl.TarShards(at / "other.jxl"),
        lambda at: fl.ParquetShards(at / "other.jxl"),
        lambda at: fl.TokenWindows(at / "other.jxl", 4),
    ],
)
def test_errors_of_the_library(folder, fail):
    with pytest.raises((ValueError, OSError, ZeroDivisionError)) as caught:
        fail(folder / NAME)
    text = "".join(traceback.format_exception_only(caught.value))
    assert SHOWN in text and "\x1b" not in text


def test_an_ascii_locale(folder):
    (folder / "list.csv").write_text("path\nabsent 猫.jpg\n", encoding="utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    check = [sys.executable, "-m", "feedline", "check"]
    assert "2 files, 1 bad" in run([*check, folder], expect=1, **ascii_only).stdout
    assert r"\u732b" in run([*check, folder / "list.csv"], expect=1, **ascii_only).stdout
    (folder / "mine.py").write_text("import feedline\nimages = feedline.ImageFolder('.')")
    done = run([*check, "mine:images", "--json"], expect=1, cwd=folder, **ascii_only)
    assert [os.path.exists(each["file"]) for each in json.loads(done.stdout)["bad"]] == [True]
