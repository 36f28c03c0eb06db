import sys

import numpy as np
import pytest
from PIL import Image

import feedline.cli
from feedline.cli.main import main
from support.media import CASES
from support.processes import run_python


def sheet():
    return np.asarray(Image.open("preview.png")).astype(int)


def test_labels_and_layout(cli, image_folder, tmp_path):
    _, report = cli("preview", image_folder, "-o", tmp_path / "p.png", "--count=6", "--size=60")
    pixels = np.asarray(Image.open(tmp_path / "p.png"))
    assert pixels.shape == (168, 196, 3)
    labels = pixels[64:82]
    assert labels.min() < 60 and (labels == labels[..., :1]).all()
    assert all(each["label"] in each["file"] for each in report["samples"])
    _, report = cli("preview", CASES / "video/plain.mp4", "-o", tmp_path / "p.png", "--size=20")
    assert (Image.open(tmp_path / "p.png").size, report["frames_each"]) == ((168, 46), 8)


@pytest.mark.parametrize("name", ["samples", "batches", "lists", "pairs"])
def test_annotations_are_drawn_where_the_transform_puts_them(cli, own, name):
    own("""
        mask = np.zeros((1, 50, 50), bool)
        mask[:, 40:, :10] = True
        flip = T.Compose([T.RandomHorizontalFlip(1), T.ToTensor()])
        image = fl.Image(np.zeros((50, 50, 3), np.uint8), flip)
        samples = [fl.Annotated(image, boxes=[[0, 0, 20, 20]], mask=mask, keypoints=[[40, 40]])]
        batches = fl.Pipeline(samples).batch(2).to("cpu")
        lists = fl.Pipeline(samples).batch(2, collate=list)
        pairs = fl.Pipeline(samples).batch(2, collate=lambda rows: tuple(zip(
            *[(row.pop("image"), row) for row in rows]
        )))
    """)
    cli("preview", f"mine:{name}", "--size=100")
    drawn = sheet()[4:104, 4:104].any(axis=2)
    assert drawn[:40, 60].all() and drawn[39, 60:].all() and not drawn[2:38, 62:98].any()
    assert drawn[80:, 80:].all() and drawn[80, 20]
    drawn[:40, 60:] = drawn[80:, 80:] = drawn[76:85, 16:25] = False
    assert not drawn.any()


def test_normalize_is_undone(cli, own):
    own("""
        ramp = np.broadcast_to(np.arange(256, dtype=np.uint8)[:, None], (256, 256, 3))
        ramps = [fl.Image(ramp, T.CenterCrop(64))]
        normalize = T.Compose([T.Resize(64), T.ToTensor(), T.Normalize((0.4, 0.5, 0.6), 0.2)])
    """)
    cli("preview", "mine:ramps", "--transform=mine:normalize", "--size=64")
    assert np.abs(sheet()[4:68, 4:68] - np.linspace(0, 255, 64)[:, None]).max() <= 2


def test_a_font_that_cannot_be_read(cli, image_folder):
    assert "no.ttf" in cli("preview", image_folder, "--font=no.ttf", code=2)[1]["error"]


def test_preview_says_what_to_install(image_folder, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "PIL", None)
    monkeypatch.delitem(sys.modules, "feedline.cli.drawing", raising=False)
    monkeypatch.delattr(feedline.cli, "drawing", raising=False)
    assert main(["preview", str(image_folder)]) == 2
    assert "pip install 'feedline[cli]'" in capsys.readouterr().err


def test_the_other_commands_need_no_pillow(image_folder, tmp_path):
    code = """
        import sys
        sys.modules.update(PIL=None, torch=None, torchvision=None)
        from feedline.cli.main import main
        _, images, video, proxy = sys.argv
        commands = ["check", images], ["bench", images, "--seconds=0.02"], ["info"]
        print([*map(main, commands), main(["proxy", video, "--directory", proxy])])
    """
    done = run_python(code, image_folder, CASES / "video/plain.mp4", tmp_path)
    assert done.stdout.endswith("[0, 0, 0, 0]\n")


def test_bad_files_are_left_out_and_none_is_shown_twice(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [f"{n}.png" for n in range(6)]
    for name in names[:3]:
        Image.new("RGB", (9, 9)).save(name)
    for name in names[3:]:
        (tmp_path / name).touch()
    for count in (3, 24):
        report = cli("preview", *names, f"--count={count}", code=1)[1]
        assert sorted(each["file"] for each in report["samples"]) == names[:3]
    assert sorted(each["file"] for each in report["bad"]) == names[3:]
    assert "the file is empty" in cli("preview", *names[3:], code=2)[1]["error"]


def test_a_few_good_files_are_found_among_many_bad_ones(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    for number in range(150):
        (tmp_path / f"data/{number}.png").touch()
    Image.new("RGB", (9, 9)).save("data/good.png")
    report = cli("preview", "data", code=1)[1]
    assert (len(report["samples"]), len(report["bad"])) == (1, 150)


def test_waveforms_are_captioned_with_their_names(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    captions = []
    for name in ("a.mp3", "b.mp3"):
        (tmp_path / name).write_bytes((CASES / "audio/cbr.mp3").read_bytes())
        assert cli("preview", tmp_path / name)[1]["samples"][0]["label"] == tmp_path.name
        captions.append(sheet()[164:])
    assert (captions[0] != captions[1]).any()
