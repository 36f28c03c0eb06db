import json

import pyarrow
import pyarrow.parquet
import pytest

import feedline as fl

ROWS = [
    {"path": "cats/a 1.jpg", "label": 3, "caption": "café; au lait, chaud"},
    {"path": "dogs/b.jpg", "label": -12, "caption": ""},
    {"path": "dogs/c.jpg", "label": 0, "caption": 'a "big" one'},
]
CLEAN = (
    "path,label,caption\n"
    'cats/a 1.jpg,3,"café; au lait, chaud"\n'
    "dogs/b.jpg,-12,\n"
    'dogs/c.jpg,0,"a ""big"" one"\n'
)
SEMICOLONS = (
    "path;label;caption\n"
    'cats/a 1.jpg;3;"café; au lait, chaud"\n'
    "dogs/b.jpg;-12;\n"
    'dogs/c.jpg;0;"a ""big"" one"\n'
)
TABS = (
    "path\tlabel\tcaption\n"
    "cats/a 1.jpg\t3\tcafé; au lait, chaud\n"
    "dogs/b.jpg\t-12\t\n"
    'dogs/c.jpg\t0\ta "big" one\n'
)
JSON_LINES = "\n".join(map(json.dumps, ROWS))
SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "excel hint": "sep=;\n" + SEMICOLONS,
    "tabs": TABS,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "title": "Training set\n\n" + CLEAN,
    "padded title": "Training set,,\n,,\n" + CLEAN,
    "title with a comma": "Exported on May 3, 2024\n" + CLEAN,
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace("path,label,", "path , label, "),
    "joined": CLEAN.replace("dogs/c", "path,label,caption\ndogs/c"),
    "json": JSON_LINES,
    "json with blank lines": JSON_LINES.replace("\n", "\r\n \r\n\n") + "\n",
}


@pytest.fixture
def read(tmp_path):
    def rows(data, **options):
        (tmp_path / "m.csv").write_bytes(data.encode() if isinstance(data, str) else data)
        return list(fl.Manifest(tmp_path / "m.csv", **options))

    return rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(read, form, encoding):
    assert read(SAVED[form].encode(encoding)) == ROWS


def test_parquet(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "m", row_group_size=2)
    assert list(fl.Manifest(tmp_path / "m")) == ROWS


@pytest.mark.parametrize("between", [" ", "   ", "\t", ","])
def test_lists_without_a_header(read, between):
    assert read(f"a/x y.jpg{between}0\nb/z.JPEG{between}11\n") == [
        {"path": "a/x y.jpg", "label": 0},
        {"path": "b/z.JPEG", "label": 11},
    ]
    assert read(f"v.mp4{between}playing chess") == [{"path": "v.mp4", "label": "playing chess"}]


def test_single_columns(read):
    assert (
        read("a b.jpg\nc.jpg\n")
        == read("path\na b.jpg\nc.jpg\n")
        == [{"path": "a b.jpg"}, {"path": "c.jpg"}]
    )
    assert read("text\nhello there\nsee you 2\n") == [
        {"text": "hello there"},
        {"text": "see you 2"},
    ]


def test_types_lose_nothing(read):
    assert read("id,n,w\n007,1,0.5\n12,2,1\n", types={"w": float, "n": str}) == [
        {"id": "007", "n": "1", "w": 0.5},
        {"id": "12", "n": "2", "w": 1.0},
    ]


def test_a_stray_quote_in_a_tsv_is_text(read):
    rows = read('path\tcaption\na.jpg\t"open\nb.jpg\tclosed"\n')
    assert [row["caption"] for row in rows] == ['"open', 'closed"']


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "empty"),
        (CLEAN + "d.jpg,1,one,two\n", "line 5 has 4 cells"),
        (CLEAN + "Total: 3\n", "line 5 has 1 cells"),
        (CLEAN + 'd.jpg,1,"open\n', "line 5 has a stray or unclosed quote"),
        (CLEAN.encode("cp1252"), "line 2 is not UTF-8.*encoding="),
        ("a.jpg,1,2\nb.jpg,3,4\n", "columns="),
        ("x,x\n1,2\n", "two columns named"),
        (b"PK\x03\x04", "spreadsheet"),
        (json.dumps(ROWS, indent=1), "one object on each line"),
        (JSON_LINES + "\n{", "row 4"),
        ("// made today\n" + JSON_LINES, "JSON Lines below '// made today'"),
    ],
)
def test_what_cannot_be_read_names_its_cause(read, data, cause):
    with pytest.raises(fl.DecodeError, match=f"m.csv.*{cause}"):
        read(data)


def test_resolve(read, tmp_path):
    assert read(CLEAN.encode("cp1252"), encoding="cp1252") == ROWS
    resolve = fl.Manifest(tmp_path / "m.csv", encoding="cp1252").resolve
    assert [resolve(path) for path in ("a\\b.jpg", "/c.jpg", "s3://d/e.jpg")] == [
        f"{tmp_path}/a/b.jpg",
        "/c.jpg",
        "s3://d/e.jpg",
    ]
