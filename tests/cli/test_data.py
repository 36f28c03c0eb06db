"""Every kind of DATA, through each command."""

import gzip
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from feedline.cli.main import main
from feedline.cli.references import is_reference
from support.media import CASES, encode, picture, write_tar

BRIEFLY = "--seconds=0.02", "--alone"
MODULE = """
import torch
from torchvision import datasets, transforms

print("noise that is not JSON")
crop = T.Compose([T.CenterCrop(8), T.ToTensor()])
theirs = transforms.Compose([transforms.CenterCrop(8), transforms.ToTensor()])
folder = fl.ImageFolder(FOLDER)
mix = fl.Mix([folder, fl.TarShards("a.tar"), fl.Manifest("list.csv")], [1, 0, 9])
endless = fl.Pipeline(fl.ImageFolder(FOLDER, crop)).repeat().batch(4).take(1000).to("cpu")
decoded = datasets.ImageFolder(FOLDER)
torchs = torch.utils.data.DataLoader(datasets.ImageFolder(FOLDER, theirs), 4)
ours = fl.DataLoader(fl.ImageFolder(FOLDER, crop), 4)
listed = fl.Pipeline(folder).batch(4, collate=list)
packed = fl.Pipeline([np.arange(10)] * 8).pack(16).batch(2)

def function():
    return folder

class Stream:
    def __iter__(self):
        return (f"line {n}" for n in range(7))
"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photo.jpg").write_bytes(photo := encode(picture(9, 8)))
    for name in "ab":
        write_tar(tmp_path / f"{name}.tar", {"x": {"jpg": photo}, "y": {"jpg": photo}})
    write_tar(tmp_path / "words.tar", {"x": {"txt": b"one"}})
    (tmp_path / "list.csv").write_text("path,label\nphoto.jpg,1\n")
    (tmp_path / "list.txt").write_text("photo.jpg 1\nphoto.jpg 2\n")
    (tmp_path / "list.jsonl").write_text('{"file": "photo.jpg", "text": "a photo"}\n')
    (tmp_path / "prose.txt").write_text("It was late, and dark.\nSee photo.jpg\nThe end.\n")
    page = {"text": "a page " * 300, "url": "http://127.0.0.1:1/page"}
    (tmp_path / "c4.json.gz").write_bytes(gzip.compress(f"{page}\n".replace("'", '"').encode() * 2))
    pq.write_table(pa.Table.from_pylist([page] * 3), tmp_path / "web.parquet")
    np.arange(64, dtype=np.uint16).tofile(tmp_path / "train.bin")
    np.save(tmp_path / "train.npy", np.arange(2048))
    shutil.copy(CASES / "audio/cbr.mp3", tmp_path)


@pytest.mark.parametrize(
    ("arguments", "formats"),
    [
        ("{a,b}.tar", {"JPEG": 4}),
        ("*.jpg", {"JPEG": 1}),
        ("list.csv list.csv", {"JPEG": 2}),
        ("list.txt", {"JPEG": 2}),
        ("list.jsonl", {"JPEG": 1}),
        ("cbr.mp3", {"mp3": 1}),
        ("list.txt --text", {"texts": 2}),
        ("prose.txt", {"texts": 3}),
        ("words.tar", {"texts": 1}),
        ("c4.json.gz", {"texts": 2}),
        ("web.parquet", {"texts": 3}),
        ("train.bin --dtype=uint16 --length=16", {"windows of tokens": 4}),
        ("train.npy", {"windows of tokens": 2}),
    ],
)
def test_paths(cli, files, arguments, formats):
    assert cli("check", *arguments.split())[1]["formats"] == formats
    assert len(cli("preview", *arguments.split())[1]["samples"]) == sum(formats.values())
    assert cli("bench", *arguments.split(), *BRIEFLY, "--batch-size=2")[1]["samples_per_second"] > 0


@pytest.mark.parametrize(
    ("name", "count"),
    [
        *((name, 23) for name in ("folder", "function", "endless", "listed")),
        *((name, 23) for name in ("decoded", "torchs", "ours")),
        ("mix", 26),
        ("packed", 5),
        ("Stream", 7),
    ],
)
def test_own_objects(cli, files, own, name, count):
    own(MODULE)
    assert cli("check", f"mine:{name}")[1]["files"] == count
    assert len(cli("preview", f"mine:{name}", "--count=5", "--size=20")[1]["samples"]) == 5
    assert cli("bench", f"mine:{name}", *BRIEFLY)[1]["samples_per_second"] > 0


def test_a_caption_without_its_image_does_not_make_the_shards_text(cli, tmp_path):
    write_tar(tmp_path / "a.tar", {"x": {"txt": b"lost"}, "y": {"jpg": encode(picture(9, 8))}})
    assert cli("bench", tmp_path / "a.tar", *BRIEFLY, "--batch-size=2")[1]["kind"] == "image"


def test_bad_text_and_the_range_of_tokens(cli, files, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(b'{"text": "a"}\n{"text": \n\xff\n{"text": null}\n')
    report = cli("check", "a.jsonl", code=1)[1]
    assert [each["file"][-7:] for each in report["bad"]] == ["byte 14", "byte 24"]
    assert list(report["passed_over"]) == ["null cells in the column text"]
    assert "token ids: from 0 to 2047" in cli("check", "train.npy")[0]
    assert "--dtype" in cli("check", "train.bin", code=2)[1]["error"]


def test_bad_samples_of_own_code_are_all_listed(cli, own):
    own("""
        import itertools
        pipeline = fl.Pipeline(range(400), rank=1, world_size=2).map(lambda n: 1 / (n % 2)).batch(8)
        masked = [fl.Annotated(fl.ImageFolder(FOLDER)[0][0], mask="absent.png")]
        counting = itertools.count
    """)
    report = cli("check", "mine:pipeline", code=1)[1]
    assert (report["files"], len(report["bad"])) == (400, 200)
    assert "absent.png: No such file" in cli("check", "mine:masked", code=1)[1]["bad"][0]["cause"]
    assert cli("check", "mine:counting", "--limit=5")[1]["files"] == 5


def test_an_exit_in_own_code_is_no_success(cli, own):
    own("import sys\nexits = lambda: map(sys.exit, [0])")
    assert "SystemExit" in cli("check", "mine:exits", code=2)[1]["error"]


def test_samples_that_cannot_be_loaded_are_counted(cli, own):
    own("""
        class Broken:
            __len__ = lambda self: 6
            __getitem__ = lambda self, index: 1 / 0
        pipeline = fl.Pipeline(Broken()).repeat().batch(2)
        mix = fl.Mix([Broken(), fl.ImageFolder(FOLDER)])
    """)
    for name in ("Broken", "pipeline"):
        assert len(cli("check", f"mine:{name}", code=1)[1]["bad"]) == 6
    for limit in (3, 8):
        assert cli("check", "mine:mix", f"--limit={limit}", code=1)[1]["files"] == limit
    for command in ("bench", "preview"):
        assert "division by zero" in cli(command, "mine:pipeline", code=2)[1]["error"]


@pytest.mark.parametrize("how", ["", "bucket=type", "cost=lambda _: 1, budget=9"])
def test_a_last_batch_is_checked_even_if_training_drops_it(cli, own, how):
    own(f"""
        images = [fl.Image(np.ones((5, 5), "u1"))] * 5 + [fl.Image("absent.jpg")]
        pipeline = fl.Pipeline(images).batch(4, drop_last=True, {how})
    """)
    assert "6 samples, 1 bad" in cli("check", "mine:pipeline", code=1)[0]


@pytest.mark.parametrize("collate", ["list", "lambda samples: samples"])
def test_a_list_of_waveforms_is_counted_by_its_length(cli, own, collate):
    own(f"pipeline = fl.Pipeline([np.ones((1, 9), 'f4')] * 7).batch(4, collate={collate})")
    assert cli("check", "mine:pipeline")[1]["files"] == 7
    assert len(cli("preview", "mine:pipeline", "--size=20")[1]["samples"]) == 7


def test_json_lines_are_parsed_whatever_comes_first(cli, tmp_path):
    (tmp_path / "README.txt").write_text("About the data\n")
    (tmp_path / "a.jsonl").write_text('cut"}\n{"text": "a"}\n{"text": \n')
    text, report = cli("check", tmp_path, code=1)
    assert "3 samples, 2 bad" in text
    assert list(report["passed_over"]) == ["files ending in .txt"]


def test_the_column_of_paths_beside_captions_and_an_empty_manifest(cli, files, tmp_path):
    (tmp_path / "alt.csv").write_text("alt,path\na cat,photo.jpg\nIMG_1.jpg,photo.jpg\n")
    (tmp_path / "empty.csv").write_text("alt,path\n")
    assert "2 files, 0 bad" in cli("check", "alt.csv", "empty.csv")[0]
    assert "nothing to decode" in cli("check", "empty.csv", code=2)[1]["error"]


def test_a_bad_line_names_the_file_once(cli, files, tmp_path):
    (tmp_path / "cut.jpg").touch()
    text = cli("preview", "cut.jpg", "photo.jpg", code=1)[0]
    assert "BAD cut.jpg: the file is empty" in text


def test_transform(cli, own, image_folder):
    own("""
        import timm.data, torchvision.transforms as tv
        theirs, opaque = tv.CenterCrop(8), tv.Lambda(lambda image: image)
        timms = lambda: timm.data.create_transform(16, is_training=True)
        too_large = T.RandomCrop(5000)
    """)
    for name in ("theirs", "timms"):
        assert cli("check", image_folder, f"--transform=mine:{name}")[1]["files"] == 23
    assert len(cli("check", image_folder, "--transform=mine:too_large", code=1)[1]["bad"]) == 23
    assert "Lambda" in cli("bench", image_folder, "--transform=mine:opaque", code=2)[1]["error"]


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("absent:data", "is not a path, and there is no module absent"),
        ("mine:absent", "no attribute 'absent'"),
        ("mine:fails", "mine.py, line 5"),
        ("mine:exits", "SystemExit"),
        ("mine:crop", "goes after --transform"),
    ],
)
def test_a_wrong_reference_is_explained(cli, own, reference, message):
    own("fails = lambda: {}['key']\nfrom sys import exit as exits\ncrop = T.CenterCrop(1)")
    assert message in cli("check", reference, code=2)[1]["error"]


def test_a_factory_may_have_annotations_that_are_undefined_at_run_time(cli, own):
    own("""
        import dataclasses, typing
        if typing.TYPE_CHECKING:
            from pathlib import Path

        def make_dataset(root: Path = FOLDER) -> Path:
            return fl.ImageFolder(root)

        @dataclasses.dataclass
        class Dataset:
            root: Path
    """)
    assert cli("check", "mine:make_dataset")[1]["files"] == 23
    assert "missing a required argument: 'root'" in cli("check", "mine:Dataset", code=2)[1]["error"]


def test_a_path_or_a_url_is_no_reference(cli, files, tmp_path):
    for text in ("s3://b/k", "http://h:80", "hf://datasets/a/b", "./a:b", "cam:a.jpg", "12:30"):
        assert not is_reference(text)
    (tmp_path / "os:getcwd").mkdir()
    shutil.copy("photo.jpg", "os:getcwd")
    assert cli("check", "os:getcwd")[1]["files"] == 1


def test_captions_beside_urls_with_no_suffix_are_still_images(cli, web, tmp_path):
    (tmp_path / "www/1").write_bytes(encode(picture(9, 8)))
    (tmp_path / "list.csv").write_text(f"url,text\n{web.url}/1,a photo of a cat\n")
    assert cli("check", tmp_path / "list.csv")[1]["formats"] == {"JPEG": 1}


def test_a_row_with_an_unknown_suffix_is_of_the_others_kind(cli, files, tmp_path):
    shutil.copy("cbr.mp3", "take.1")
    (tmp_path / "speech.csv").write_text("path\ntake.1\ncbr.mp3\n")
    assert cli("check", "speech.csv")[1]["formats"] == {"mp3": 2}


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize(("recordings", "images"), [(1, 20), (2, 2), (120, 3)])
def test_an_image_with_no_suffix_is_one_among_any_rows(cli, web, recordings, images, is_remote):
    shutil.copy(CASES / "audio/cbr.mp3", web.root / "a.mp3")
    (web.root / "photo").write_bytes(encode(picture(9, 8)))
    names = ["a.mp3"] * recordings + ["photo"] * images + ["absent"]
    folder = web.url if is_remote else web.root
    (table := web.root / "list.csv").write_text(
        "\n".join(["path", *(f"{folder}/{n}" for n in names)])
    )
    report = cli("check", table, "--column=path", code=1)[1]
    assert report["formats"] == {"mp3": recordings, "JPEG": images}
    assert [each["file"] for each in report["bad"]] == [f"{folder}/absent"]


def test_a_function_of_an_image_gets_advice_that_works(cli, own, image_folder):
    own("""
        flip = lambda image: image[:, ::-1]
        advised = fl.Pipeline(fl.ImageFolder(FOLDER)).decode().map(lambda pair: flip(pair[0]))
    """)
    error = cli("preview", image_folder, "--transform=mine:flip", code=2)[1]["error"]
    assert "'image'" in error and "map after decode()" in error and "TypeError" not in error
    assert len(cli("preview", "mine:advised", "--count=2")[1]["samples"]) == 2


def test_a_pipeline_has_one_count_and_no_formats(own, capsys):
    own("pipeline = fl.Pipeline(range(5)).map(lambda n: 1 / n).batch(2)")
    assert main(["check", "mine:pipeline"]) == 1
    text, progress = capsys.readouterr()
    assert text.endswith("5 samples, 1 bad\n") and "checking 5 samples" in progress
