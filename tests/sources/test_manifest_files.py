"""Large, compressed, remote and changing manifests."""

import csv
import gzip
import io
import json
import pickle
import random
import subprocess
import sys
import tempfile
from compression import zstd

import pyarrow
import pyarrow.parquet
import pytest

import feedline as fl
from feedline.sources.manifest import arrow_csv, blocks, delimited, dialect, spool

ROWS = [{"path": f"é/{at}.jpg", "label": at % 7} for at in range(40)]
FORMS = {
    "csv": "path,label\n" + "".join("{path},{label}\n".format(**row) for row in ROWS),
    "tsv": "path\tlabel\r\n" + "".join("{path}\t{label}\r\n".format(**row) for row in ROWS),
    "list": "".join("{path} {label}\n".format(**row) for row in ROWS),
    "json": "".join(f"{json.dumps(row)}\n" for row in ROWS),
}
PACKERS = {
    "gzip": gzip.compress,
    "gzip members": lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:]),
    "zstd": zstd.compress,
}


@pytest.fixture
def saved(tmp_path):
    def save(data, name="m"):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return tmp_path / name

    return save


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(delimited, "_SAMPLED_LINES", 6)
    monkeypatch.setattr(delimited, "_ARROW_BYTES", 0)
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 150)
    monkeypatch.setattr(blocks, "_READ_BYTES", 37)
    monkeypatch.setattr(spool, "_MEMORY_BYTES", 100)


@pytest.mark.parametrize(
    ("data", "fingerprint"),
    [
        (FORMS["csv"], "373f255ffad430aaa0e88b7f"),
        (FORMS["tsv"].encode("utf-16"), "373f255ffad430aaa0e88b7f"),
        (FORMS["list"], "373f255ffad430aaa0e88b7f"),
        (FORMS["json"], "bc38582238e48e4ca0fa59b5"),
        (FORMS["json"].encode("utf-16"), "bc38582238e48e4ca0fa59b5"),
        ('Title\n,,a,,b\n0,,1.0,,"x\r\ny"\n1,,2.0,, \0 \n', "c35c850a1906bc9889059770"),
        ("path,label\n", "4f14dbe1da4a8f3701abf73b"),
    ],
)
@pytest.mark.parametrize("is_large", [False, True])
def test_the_fingerprints_that_saved_states_hold(saved, request, data, fingerprint, is_large):
    if is_large:
        request.getfixturevalue("as_if_large")
    assert fl.Manifest(saved(data)).fingerprint() == fingerprint


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("form", FORMS)
def test_compressed_files_are_as_the_plain_ones(saved, web, form, packer):
    plain = fl.Manifest(saved(FORMS[form]))
    (web.root / "m").write_bytes(PACKERS[packer](FORMS[form].encode()))
    for location in (web.root / "m", f"{web.url}/m"):
        manifest = pickle.loads(pickle.dumps(fl.Manifest(location)))
        assert (list(manifest), manifest.fingerprint()) == (ROWS, plain.fingerprint())
        assert list(fl.Pipeline(manifest, shuffle=True, seed=1)) == list(
            fl.Pipeline(plain, shuffle=True, seed=1)
        )


@pytest.mark.parametrize("packer", PACKERS)
def test_a_compressed_file_that_is_cut_short(saved, packer):
    with pytest.raises(fl.DecodeError, match="m: it is truncated or damaged"):
        fl.Manifest(saved(PACKERS[packer](FORMS["csv"].encode())[:-9]))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("rewritten", ["", FORMS["json"].replace("jpg", "jpeg")], ids=len)
def test_json_lines_that_are_rewritten_raise(saved, pack, rewritten):
    manifest = fl.Manifest(saved(pack(FORMS["json"].encode())))
    assert manifest[39] == ROWS[39]
    saved(pack(rewritten.encode()))
    with pytest.raises(fl.StorageError, match="m changed while it was being read"):
        manifest[39]


@pytest.mark.parametrize("has_room", [True, False])
def test_a_table_needs_its_file_only_to_open(saved, as_if_large, monkeypatch, has_room):
    if not has_room:
        monkeypatch.setattr(tempfile, "tempdir", str(saved("", "not a folder")))
    manifest = fl.Manifest(saved(FORMS["csv"]))
    saved("").unlink()
    assert list(manifest) == list(pickle.loads(pickle.dumps(manifest))) == ROWS


def test_parquet_is_loaded_whole(saved):
    rows, file = [{"id": at, "tags": [str(at)]} for at in range(3000)], io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file, row_group_size=1100)
    manifest = fl.Manifest(saved(file.getvalue()))
    with pytest.raises(fl.DecodeError, match="m: cannot read the Parquet file"):
        fl.Manifest(saved(file.getvalue()[:-20]))
    assert list(manifest) == rows


def test_a_large_csv_opens_without_pyarrow(saved):
    path = saved("path,caption\n" + f"a.jpg,{'so it goes ' * 100}on\n" * 3000)
    program = (
        "import sys; sys.modules['pyarrow'] = None; sys.path[:0] = sys.argv[2:]\n"
        "import feedline; print(len(feedline.Manifest(sys.argv[1])))"
    )
    assert path.stat().st_size > delimited._ARROW_BYTES
    assert subprocess.check_output([sys.executable, "-c", program, path, *sys.path]) == b"3000\n"


def test_a_line_past_the_limit(saved, monkeypatch):
    monkeypatch.setattr(blocks, "_LONGEST_LINE", 1 << 17)
    with pytest.raises(fl.DecodeError, match="line 2 is longer than the limit of 131,072 bytes"):
        fl.Manifest(saved("text\n" + "x" * (1 << 18)))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", ["путь", "一覧"])
def test_utf16_with_no_mark_and_no_latin_start(saved, name, encoding):
    path = saved(f"{name},метка\na.jpg,1\nb.jpg,0\n".encode(encoding))
    assert fl.Manifest(path)[1] == {name: "b.jpg", "метка": 0}


def test_a_zero_byte_at_the_start_does_not_make_utf16(saved):
    with pytest.raises(fl.DecodeError, match="leave the encoding unclear"):
        fl.Manifest(saved("x\0,label\na.jpg,10\n"))


PIECES = ["a", "b c", "é", "7", " ", "\xa0", ",", "\t", "|", '"', "\n", "\r\n", "\ufeff"]


def random_table(rng):
    """Return a file that a writer made, and the rows that went into it."""
    pieces, text = rng.sample(PIECES, rng.randint(1, 5)), io.StringIO()
    delimiter, end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    if delimiter in "\t|" and delimiter in pieces:
        pieces = [piece for piece in pieces if "\n" not in piece]
    rows = [
        [
            f"{at}.jpg",
            rng.randrange(20),
            "".join(rng.choices(pieces, k=rng.randint(0, 4) * (at > 6))),
        ]
        for at in range(rng.randint(8, 60))
    ]
    quoting = csv.QUOTE_ALL if end == "\r" else rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=quoting)
    padding = [""] * rng.randint(0, 1)
    for at, row in enumerate(rows):
        extra = [["path", "label", "text"]] * (at == 0 or rng.random() < 0.03)
        extra += [["", "", ""]] * (rng.random() < 0.03)
        writer.writerows(each + padding for each in [*extra, row])
        text.write(end * (rng.random() < 0.03))
    return text.getvalue(), [[*row[:2], row[2].strip().replace("\r\n", "\n")] for row in rows]


def outcome(path, **options):
    try:
        manifest = fl.Manifest(path, **options)
    except fl.DecodeError as error:
        return str(error)
    return [list(row.values()) for row in manifest], manifest.fingerprint()


def test_pyarrow_reads_blocks_as_csv_does_or_declines(saved, as_if_large, monkeypatch):
    rng, parse, taken = random.Random(0), arrow_csv.parse, []

    def counted(*arguments):
        taken.append(parse(*arguments))
        return taken[-1]

    for number in range(400):
        text, rows = random_table(rng) if number % 5 else (FORMS["list"].replace("é", "e"), None)
        data = bytearray(text.encode(rng.choice(["utf-8"] * 5 + ["utf-16"])))
        for _ in range(rng.choice([0, 1, 1, 3])):
            at, rows = rng.randrange(len(data) // 3, len(data)), None
            data[at : at + rng.randint(0, 1)] = rng.choices(
                b'""" \n\r,|\t\0\x1a\xff0.', k=rng.randint(0, 2)
            )
        monkeypatch.setattr(arrow_csv, "parse", lambda *_: None)
        expected = outcome(saved(data))
        monkeypatch.setattr(arrow_csv, "parse", counted)
        assert outcome(saved(data)) == expected, data
        assert rows is None or expected[0] == rows, data
    assert len(taken) / 2 < sum(each is not None for each in taken) < len(taken)


def test_pyarrow_and_csv_agree_on_any_mix_of_quotes():
    rng, taken = random.Random(0), 0

    def cell(delimiter):
        pieces = [*"aaaa  \n\r", '"', '"', '""', "\xa0", delimiter]
        text = "".join(rng.choices(pieces, k=rng.randint(0, 3)))
        return rng.choice([text, '"{}"'.format(text.replace('"', '""'))])

    for _ in range(3000):
        form, width = dialect.Dialect(rng.choice(",\t|")), rng.randint(1, 3)
        rows = [[cell(form.delimiter) for _ in range(width)] for _ in range(rng.randint(1, 3))]
        block = "".join(form.delimiter.join(row) + "\n" for row in rows).encode()
        if parsed := arrow_csv.parse(block, form, width, width, []):
            lines = [line.decode() for line in block[: parsed.size].splitlines(keepends=True)]
            expected = zip(*(row.cells for row in dialect.split_rows(lines, form)), strict=True)
            assert [chunk.data for chunk in parsed.chunks] == [
                b"".join(each.encode() + b"\xff" for each in column) for column in expected
            ], block
            assert parsed.lines == len(lines)
            taken += 1
    assert taken > 1000


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (b"x.jpg,1,2", "has 3 cells"),
        (b'x.jpg,"1"2', "has a stray or unclosed quote"),
        (b"\xe9.jpg,1", "is not UTF-8"),
        (b"Total,115", "looks like a row of totals"),
    ],
)
def test_an_error_far_down_names_its_line(saved, as_if_large, end, last, cause):
    text = FORMS["csv"].replace("é/20.jpg", '\n"é/\n20.jpg"').replace("\n", end)
    with pytest.raises(fl.DecodeError, match=f"line 44 {cause}"):
        fl.Manifest(saved(text.encode() + last))
