"""Runs the Python in each page as a saved script, beside the files that the pages mention."""

import dataclasses
import gzip
import re
import runpy
import shutil
import sys
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import feedline as fl
from support.ffmpeg import ffmpeg
from support.media import encode, picture, write_tar
from support.processes import run

ROOT = Path(__file__).resolve().parents[2]
MANUAL = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in MANUAL if "```python" in page.read_text()]


@pytest.fixture(scope="module")
def files(tmp_path_factory, image_folder):
    folder = tmp_path_factory.mktemp("docs")
    shutil.copytree(image_folder, folder / "train")
    (folder / "photo.jpg").write_bytes(photo := encode(picture(300, 400)))
    (folder / "mask.png").write_bytes(encode(picture(300, 400, channels=1), "PNG"))
    ffmpeg("-f lavfi -i testsrc2=s=96x64:d=4 -f lavfi -i sine=d=4 {out}", out=folder / "clip.mp4")
    ffmpeg("-f lavfi -i sine=d=4 {out}", out=folder / "speech.flac")
    ffmpeg(
        "-f lavfi -i testsrc2=s=96x64:d=1 -c:v ffv1 -pix_fmt gray16le {out}",
        out=folder / "depth.mkv",
    )
    (folder / "shards").mkdir()
    for number in range(4):
        write_tar(
            folder / f"shards/{number:03}.tar",
            {f"{number}-{i}": {"jpg": photo, "cls": b"1"} for i in range(3)},
        )
    (folder / "train.csv").write_text("path,label\nphoto.jpg,1\n")
    (folder / "captions.csv").write_text("path,caption\n" + "photo.jpg,A test pattern.\n" * 2)
    (folder / "speech.csv").write_text("path,seconds,text\n" + "speech.flac,4.0,One tone.\n" * 2)
    (folder / "videos/pattern").mkdir(parents=True)
    shutil.copy(folder / "clip.mp4", folder / "videos/pattern")
    words = Tokenizer(models.WordLevel({"<end>": 0, "some": 1, "words": 2}, "<end>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.save(str(folder / "tokenizer.json"))
    np.arange(9000, dtype=np.uint16).tofile(folder / "tokens.bin")
    (folder / "text.jsonl.gz").write_bytes(gzip.compress(b'{"text": "some words"}\n' * 9))
    (folder / "parquet").mkdir()
    ids = pa.array([[1, 2]] * 5, pa.list_(pa.int32()))
    cells = {"image": [{"bytes": photo, "path": None}] * 5, "label": range(5), "ids": ids}
    pq.write_table(pa.table(cells), folder / "parquet/a.parquet")
    return folder


def get_scripts():
    for page in PAGES:
        first, *others = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
        if page.name == "recipes.md":  # a reader copies the first block and any one other
            scripts = [first + block for block in others]
        elif page.name == "README.md":
            scripts = [first, *others]
        else:
            scripts = ["\n".join([first, *others])]
        for index, script in enumerate(scripts):
            yield pytest.param(script, id=f"{page.name}-{index}")


@pytest.mark.parametrize("script", list(get_scripts()))
def test_the_examples_run(script, files, tmp_path):
    (path := tmp_path / "example.py").write_text(script)
    errors = run([sys.executable, path], cwd=files).stderr
    assert "Traceback" not in errors
    assert "self-check" not in errors


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(f"{ROOT}/docs/make_reference.py")


def test_the_reference_matches_the_docstrings(generator):
    assert generator["reference"]() == (ROOT / "docs/api.md").read_text()


@pytest.mark.parametrize(
    ("probe", "file"),
    [(fl.probe_image, "photo.jpg"), (fl.probe_video, "clip.mp4"), (fl.probe_audio, "speech.flac")],
)
def test_the_reference_lists_all_that_a_probe_returns(probe, file, files):
    info = probe(files / file)
    section = (ROOT / "docs/api.md").read_text().split(f"### {type(info).__name__}\n")[1]
    listed = re.findall(r"^\| `(\w+)` \| .+ \| \S.* \|$", section.split("###")[0], re.MULTILINE)
    assert sorted(listed) == [name for name in dir(info) if not name.startswith("_")]


def test_a_field_with_no_meaning_stops_the_reference(generator):
    @dataclasses.dataclass
    class Info:
        """A result.

        Attributes:
            height: In pixels.
        """

        height: int
        width: int

    with pytest.raises(ValueError, match="width"):
        generator["record_entry"](Info, [])


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    """Yield the file and the anchor of each link within the project."""
    for target in re.findall(r"\]\((?!https?://)([^)]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """Return the anchors that GitHub gives to the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_links_lead_somewhere():
    broken = [
        f"{page.name}: {path.name}#{anchor}"
        for page in MANUAL
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


def test_the_readme_lists_every_page():
    assert set(MANUAL[1:]) <= {path for path, _ in links(MANUAL[0])}


def test_the_map_of_the_code_is_whole_and_current():
    text = (ROOT / "docs/architecture.md").read_text()
    roots = [ROOT / "csrc", ROOT / "python/feedline"]
    sources = {
        root: [path for path in root.rglob("*") if path.suffix in (".py", ".h", ".cpp")]
        for root in roots
    }
    folders = {str(path.parent.relative_to(root)) for root in roots for path in sources[root]}
    rows = re.findall(r"^\| (`[^|]+) \|", text.split("\n## ")[1], re.MULTILINE)
    assert set(re.findall(r"`(.+?)`", " ".join(rows))) == folders - {"."}

    files = [str(path) for path in chain(*sources.values(), ROOT.glob("tests/support/*.py"))]
    for name in re.findall(r"`([\w/]+\.(?:py|h|cpp))`", text):
        assert any(file.endswith(f"/{name}") for file in files), name
