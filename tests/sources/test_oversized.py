"""Cells, lines, patterns and headers past their limits are refused before they are held."""

import csv
import gzip
import io
import random
import tarfile
import tracemalloc

import pytest

import feedline as fl
from feedline.sources import lines
from feedline.sources.manifest import blocks, delimited, dialect, long_cells
from feedline.storage.listing import expand
from feedline.storage.local import LocalFile

ROWS = "".join(f"{at}.jpg,caption {at}\n" for at in range(300))
SMALL_LIMIT = 1 << 20
PROSE = "a word, or two.\n" * (SMALL_LIMIT // 4)


def peak_of_refusal(call, error, message):
    tracemalloc.start()
    try:
        with pytest.raises(error, match=message):
            call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def cell_limit(monkeypatch):
    def lower(limit):
        csv.field_size_limit(limit)
        for module in (dialect, delimited):
            monkeypatch.setattr(module, "LONGEST_CELL", limit)
        monkeypatch.setattr(blocks, "_LONG_ROW", limit // 16)
        monkeypatch.setattr(blocks, "_BLOCK_BYTES", 128 << 10)
        monkeypatch.setattr(long_cells, "_PIECE_BYTES", limit // 16)

    before = csv.field_size_limit()
    yield lower
    csv.field_size_limit(before)


@pytest.mark.parametrize(
    ("size", "message"),
    [
        (70 << 20, "line 302 has a cell longer than the limit of 67,108,864 characters"),
        (300 << 20, "line 302 is longer than the limit of 268,435,456 bytes"),
    ],
    ids=["cell", "line"],
)
def test_the_real_limits(tmp_path, cell_limit, size, message):
    import pyarrow.csv  # noqa: F401 (its import is not what is measured)

    csv.field_size_limit(blocks.LONGEST_CELL)
    with open(tmp_path / "a.csv", "w") as file:
        file.write(f"path,text\n{ROWS}a.jpg,{'x' * 5000}")
        file.truncate(size)
    assert peak_of_refusal(lambda: fl.Manifest(file.name), fl.DecodeError, message) < 20e6


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-16", "gzip"])
@pytest.mark.parametrize("above", ["", ROWS], ids=["first", "later"])
@pytest.mark.parametrize(
    ("delimiter", "cell"),
    [
        (",", "x" * len(PROSE)),
        (",", '"{}"'.format(PROSE.replace("\n", " "))),
        (",", f'"{PROSE}"'),
        (",", f'"{PROSE}'),
        ("\t", PROSE.replace("\n", " ")),
    ],
    ids=["plain", "quoted", "many lines", "unclosed", "tabs"],
)
def test_a_long_cell(tmp_path, cell_limit, delimiter, cell, above, saved_as):
    cell_limit(SMALL_LIMIT)
    text = f"path,text\n{above}a.jpg,".replace(",", delimiter) + cell + "\n"
    data = gzip.compress(text.encode(), 1) if saved_as == "gzip" else text.encode(saved_as)
    (tmp_path / "a").write_bytes(data)
    message = f"line {above.count('jpg') + 2} has a cell longer than the limit of 1,048,576"
    with pytest.raises(fl.DecodeError, match=message):
        fl.Manifest(tmp_path / "a")
    if saved_as != "gzip":  # whose copy is made in larger pieces
        assert peak_of_refusal(lambda: fl.Manifest(tmp_path / "a"), fl.DecodeError, message) < 2e6


def test_long_rows_within_the_limit(tmp_path, cell_limit):
    cell_limit(SMALL_LIMIT)
    cell = 'é"' * (SMALL_LIMIT // 2)
    with open(tmp_path / "a.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["path", "one", "two"], ["a.jpg", cell, cell]])
    assert fl.Manifest(file.name)[0] == {"path": "a.jpg", "one": cell, "two": cell}
    # Taken as a quote, this would start a cell of all the rest.
    rows = ROWS.replace(",", "\t")
    (tmp_path / "a.tsv").write_text(f'path\ttext\n{rows}a.jpg\t"hello\n{rows * 200}')
    assert fl.Manifest(tmp_path / "a.tsv")[300]["text"] == '"hello'


def test_cells_are_measured_as_csv_does(tmp_path, cell_limit, monkeypatch):
    cell_limit(16)
    rng, refused = random.Random(0), 0
    for number in range(500):
        cells = ["".join(rng.choices('aé ,"\n', k=rng.randint(0, 17))) for _ in range(6)]
        text = io.StringIO()
        csv.writer(text).writerows([cells[:3], cells[3:]])
        (path := tmp_path / str(number)).write_bytes(text.getvalue().encode())
        monkeypatch.setattr(long_cells, "_PIECE_BYTES", rng.randint(1, 8))
        lengths = [len(cell if set(cell) & set(',"\n') else cell.lstrip()) for cell in cells]
        try:
            long_cells.refuse_long_cell(LocalFile(str(path)), "utf-8", dialect.Dialect(","))
        except dialect.LongCellError:
            refused += 1
            assert max(lengths) > 16, cells
        else:
            assert max(lengths) <= 16, cells
    assert 50 < refused < 450


def test_long_json_lines_are_indexed_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "_SCAN_BYTES", 16)
    long = '{"text": "%s"}' % ("x" * 50)
    (tmp_path / "a").write_text(f'{long}\n{" " * 40}\n{" " * 40}{long}\r\n{{"text": ""}}\n{long}')
    assert [len(row["text"]) for row in fl.Manifest(tmp_path / "a")] == [50, 50, 0, 50]


@pytest.mark.parametrize(
    "patterns",
    [
        "{1..20000000}.tar",
        "{0..9999999}.{tar,tgz}",
        "{{0..4999}/{0..4999}}.tar",
        "{a,b}" * 25,
        f"{{0..{10**30}}}",
        ["http://127.0.0.1:1/{1..9000000}.tar", "{1..20000000}.tar"],
    ],
)
def test_a_pattern_of_too_many_files(patterns):
    message = "more than 10000000 files, the limit"
    assert peak_of_refusal(lambda: expand(patterns), ValueError, message) < 1e6


def test_a_long_pattern_stops_at_its_first_missing_file(tmp_path):
    pattern = tmp_path / "{1..10000000}.tar"
    assert peak_of_refusal(lambda: expand(pattern), FileNotFoundError, "/1.tar") < 1e6


def test_a_long_npy_header(tmp_path):
    with open(tmp_path / "a.npy", "wb") as file:
        file.write(b"\x93NUMPY\2\0" + (50 << 20).to_bytes(4, "little"))
        file.truncate(60 << 20)
    message = "limit of 10,000 bytes"
    assert peak_of_refusal(lambda: fl.decode_npy(file.name), fl.DecodeError, message) < 10e6


def test_a_huge_tar_member(tmp_path):
    member = tarfile.TarInfo("a.txt")
    member.size = 5 << 40
    (tmp_path / "a.tar").write_bytes(member.tobuf(tarfile.GNU_FORMAT) + bytes(1024))
    with pytest.raises(fl.DecodeError, match="limit of 4 TiB"):
        fl.TarShards(tmp_path / "a.tar")[0]
