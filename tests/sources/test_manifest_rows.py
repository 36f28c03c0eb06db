"""No row is lost, and nothing else becomes one."""

import csv
import io
import json
import random

import pytest

import feedline as fl
from support.media import REPORTED

WORDS = ["amber", "river", "stone", "glass", "quiet", "field", "maple", "lamp"]


@pytest.fixture
def read(tmp_path):
    def rows(text, **options):
        (tmp_path / "m.csv").write_bytes(text.encode())
        return [list(row.values()) for row in fl.Manifest(tmp_path / "m.csv", **options)]

    return rows


def as_text(rows):
    return [list(map(str, row)) for row in rows]


@pytest.mark.parametrize("truth", sorted(REPORTED.glob("manifest/*.json")), ids=lambda p: p.stem)
def test_reported_files(truth):
    path, record = truth.with_suffix(""), json.loads(truth.read_text())
    columns = record.get("columns")
    assert [list(row.values()) for row in fl.Manifest(path, columns=columns)] == record["rows"]
    if len(columns or ()) > 2:
        with pytest.raises(fl.DecodeError, match=r"line 1 .*name the 3 columns with columns="):
            fl.Manifest(path)
    else:
        assert [list(row.values()) for row in fl.Manifest(path)] == record["rows"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("cat,0.5\ndog,1.25\nfox,2.0\n", "0.5"),
        ("good film,positive\nbad,negative\nfine,positive\n", "positive"),
        ("u1,x\nu2,y\nu3,z\n", "u1"),
        ("image1,cat\nimage2,dog\n", "image1"),
        ("7\n8\n9\n", "7"),
        ("cat\ndog\ncat\n", "cat"),
        ("2024-01-05,sun\n2024-01-06,rain\n", "2024-01-05"),
        ("kXpQwErTyUi,run\n9fJ3kd0Sl2a,sit\nZx81mQp0aBc,eat\n", "kXpQwErTyUi"),
        ("it was a fine day\nwe went to the river\n", "it was a fine day"),
        ("a/1,other\nb/2,1\nc/3,0\n", "a/1"),
        ("a1,,0\na2,,1\na3,hi,0\na4,yo,1\na5,ok,1\n", "a1"),
        ("Mary Ann,\nBob,x\nTom,y\nAl,z\n", "Mary Ann"),
        pytest.param("cat,rare\n" + "dog,usual\n" * 300 + "fox,rare\n", "rare", id="far down"),
        ("cat,,\ndog,x,y\nfox,z,w\nowl,u,v\n", "cat"),
        (",x,1\na.jpg,y,0\nb.jpg,z,1\n", "1"),
    ],
)
def test_a_first_row_like_the_rest_is_asked_about_and_then_kept(read, text, value):
    with pytest.raises(fl.DecodeError, match=f"m.csv: line 1 has '{value}'.*columns="):
        read(text)
    rows = list(csv.reader(io.StringIO(text)))
    assert as_text(read(text, columns=list("abc")[: len(rows[0])])) == rows


@pytest.mark.parametrize(
    "text",
    [
        "a/one,cat\nb/two,dog\n",
        "a\\1,cat\nb\\2,dog\n",
        "one.pt,0.5\ntwo.pt,0.25\n",
        "a/1,\nb/2,\nc/3,cat\nd/4,dog\ne/5,cat\n",
        "a.jpg,\nb.jpg,\nc.jpg,\nd.jpg,\ne.jpg,cat\n",
    ],
)
def test_a_list_of_paths_keeps_its_first_row(read, text):
    assert read(text) == list(csv.reader(io.StringIO(text)))


@pytest.mark.parametrize(
    "text",
    [
        "text,label\nhello,a\ntext,label2\nbye,a\n",
        "id,source\n1,source\n2,target\n",
        "Bild,Klasse,2019\na/1,3,4\nb/2,5,6\n",
        "image/filename,image/class\na/1.jpg,cat\nb/2.jpg,dog\n",
        "image/filename\na/1.jpg\nb/2.jpg\n",
        "sentence1,sentence2\nit is so,it is not so\nwe go on,we do not\n",
        "path,0.5,0.9\na.jpg,0.1,0.2\nb.jpg,0.3,0.4\n",
        "How old are you?,x1\n31,0.5\n45,0.25\n",
        "File Name\na/1.jpg\nb/2.jpg\n",
        "word\ncat\nword\ndog\n",
        "path,label\na.jpg,n/a\nb.jpg,1\nc.jpg,2\nd.jpg,3\n",
        "text,label\nwhat a day it is,none\nso it is,1\nor is it,0\nit is not,1\n",
        "word,count\ncat,1\ndog,2\nfox,3\ntotal,5\n",
        "path,label\na.jpg,0\nb.jpg,1\nc.jpg,2\nd.jpg,3\n",
        "path,label\na.jpg,cat\nb.jpg,dog\nc.jpg,fox\ntotal.jpg,total\n",
        "text,label\nwe like it,1\nwe hate it,0\nwe love it,1\nTotal waste of time,2\n",
        "text,label\nwe like it,1\nwe hate it,0\nwe love it,1\ntotal waste,2\n",
    ],
)
def test_a_header_and_rows_that_only_look_odd(read, text):
    assert as_text(read(text)) == list(csv.reader(io.StringIO(text)))[1:]


@pytest.mark.parametrize("above", ["", "Report\n", "Report,,\n,,\n", "Details,Values,\n"])
@pytest.mark.parametrize("header", ["id,,label", ",note,label", "id,note,"])
def test_a_header_with_an_unnamed_column(read, tmp_path, above, header):
    text = f"{above}{header}\na1,x,cat\na2,y,dog\na3,z,cat\n"
    rows = [["a1", "x", "cat"], ["a2", "y", "dog"], ["a3", "z", "cat"]]
    assert read(text, columns=["id", "note", "label"]) == read(text) == rows
    names = [name or f"column{at}" for at, name in enumerate(header.split(","), 1)]
    assert fl.Manifest(tmp_path / "m.csv").columns == names


def test_columns_may_name_what_a_header_of_unusual_names_does_not(read):
    assert read("Tier,,Art\nHund,a,b\nKatze,c,d\n", columns=["Tier", "x", "Art"])[0][0] == "Hund"
    assert read("Bild,,Klasse\na.jpg,a,1\nb.jpg,c,0\n", columns=list("abc"))[0][0] == "a.jpg"


def test_an_unnamed_column_that_is_first_used_far_down(read):
    rows = read("id,,label\n" + "a,,1\n" * 300 + "b,x,0\n")
    assert (len(rows), rows[0], rows[-1]) == (301, ["a", "", 1], ["b", "x", 0])


@pytest.mark.parametrize("above", ["My set\n", "My set,\n", "Images,\n,\n", "# Made: today\n"])
def test_titles_above_a_list(read, above):
    for columns in (None, ["file", "class"]):
        assert read(f"{above}a.jpg,1\nb.jpg,0\n", columns=columns) == [["a.jpg", 1], ["b.jpg", 0]]


@pytest.mark.parametrize("above", ["Details,Values\n", "Made by,Ada\nSource,the web\n"])
def test_notes_that_fill_every_column(read, above):
    assert read(f"{above}path,label\na.jpg,1\nb.jpg,0\n") == [["a.jpg", 1], ["b.jpg", 0]]


@pytest.mark.parametrize(
    ("top", "rest"),
    [
        ([["Jane Doe", ""], ["John Roe", ""]], "user{}"),
        ([["playing chess", ""]], "run/v{}"),
        ([["First paragraph.\nSecond one.", ""]] * 3, "this is review {}"),
    ],
)
def test_unlabelled_first_rows_are_kept_with_columns(read, top, rest):
    rows, text = top + [[rest.format(n), str(n % 3)] for n in range(40)], io.StringIO()
    csv.writer(text).writerows(rows)
    assert read(text.getvalue(), columns=["what", "label"]) == rows


def test_a_listed_file_without_its_label_is_no_title(read):
    with pytest.raises(fl.DecodeError, match="line 1 has 1 cells"):
        read("my first clip.mp4\nclip 1.mp4 0\nclip 2.mp4 1\n", columns=["path", "label"])


def test_a_title_of_three_words_above_a_list_is_refused_and_never_splits_its_paths(read):
    with pytest.raises(fl.DecodeError, match=r"3 columns \(Training, image, list\)"):
        read("Training image list\nmy img1.jpg 0\nmy img2.jpg 1\n")


def test_a_header_for_which_only_one_name_speaks_is_logged(read, caplog):
    assert read("label\ndog\ncat\n") == [["dog"], ["cat"]] and not caplog.text
    assert read("time,Zeit\ndog,Hund\ncat,Katze\n") == [["dog", "Hund"], ["cat", "Katze"]]
    assert "could be a sample" in caplog.text


def test_numbers_below_many_empty_cells_are_announced(read, caplog):
    read("path,label\n" + "a.jpg,\n" * 300 + "b.jpg,1.0\n")
    assert "'label' is read as text" in caplog.text


def test_totals_above_other_summaries(read):
    rows = "".join(f"{n}.jpg,{n}\n" for n in range(1, 301))
    with pytest.raises(fl.DecodeError, match="line 302 looks like a row of totals"):
        read(f"image,n\n{rows}Total,45150\nMin,1\nMax,300\nMedian,150\n")


def test_what_nothing_settles_is_logged(read, caplog):
    assert read("Tier\nHund\nKatze\n") == [["Hund"], ["Katze"]]
    assert "line 1, ['Tier'], is taken for the header" in caplog.text
    assert len(read("path,label\na.jpg,1\nb.jpg,0\n", columns=["x", "y"])) == 3
    assert "line 1, ['path', 'label'], looks like a header" in caplog.text
    caplog.clear()
    assert len(read("Tier\nHund\nKatze\n", columns=["Tier"])) == 2
    assert not caplog.text


def test_a_joined_file_may_bring_its_byte_order_mark(read):
    assert read("\ufeffpath,label\na.jpg,1\n" * 2) == [["a.jpg", 1]] * 2


MAKERS = {
    "path": lambda rng, row: f"{rng.choice(WORDS)}/{row}.jpg",
    "folder": lambda rng, row: f"{rng.choice(WORDS)}/{1000 + row}",
    "id": lambda rng, row: f"AB001-{row:04}",
    "label": lambda rng, row: str(rng.randrange(5)),
    "score": lambda rng, row: f"{rng.randrange(9)}.{rng.randint(1, 99)}",
    "caption": lambda rng, row: rng.choice([" ", ", ", ' "x" ']).join(rng.sample(WORDS, 4)),
}


def test_random_tables_give_every_row_or_ask(read):
    rng, asked = random.Random(0), 0
    for _ in range(300):
        names = rng.sample(list(MAKERS), rng.randint(2, 4))
        rows = [[MAKERS[name](rng, row) for name in names] for row in range(rng.randint(5, 12))]
        gap = rng.randrange(len(names))
        for row in rows[: rng.choice([0, 0, 1, 3])]:
            row[gap] = ""
        has_header, text = rng.random() < 0.5, io.StringIO()
        text.write(rng.choice(["", "", "Training set\n\n"]))
        writer = csv.writer(text, delimiter=rng.choice(",;\t|"), quoting=rng.choice([0, 0, 1]))
        writer.writerows([names] * has_header + rows)
        assert as_text(read(text.getvalue(), columns=names)) == rows, text.getvalue()
        try:
            assert as_text(read(text.getvalue())) == rows, text.getvalue()
        except fl.DecodeError as error:
            assert not has_header and "columns=" in str(error), text.getvalue()
            asked += 1
    assert 0 < asked < 150


@pytest.mark.parametrize(
    "rows",
    [
        [["a/v0", 100, 0], ["b/v1", 101, 1]],
        [["v0", 100, 0], ["v1", 101, 1]],
        [["a.mp4", 100, 0], ["b c.mp4", 101, 1]],
        [["play chess/v0", 100, 0], ["b/v1", 101, 1]],
        [["a.jpg", "a.png", 0], ["b.jpg", "b.png", 1]],
        [["a/v0", "train", 0], ["b/v1", "test", 1]],
        [["a/v0", 100, "run"], ["b/v1", 101, "sit"]],
        [["a/v0", "0.5", "1.5", 0], ["b/v1", "2.5", "3.5", 1]],
    ],
)
@pytest.mark.parametrize("between", [" ", "   "])
def test_more_than_two_columns_between_spaces(read, rows, between):
    text = "".join(between.join(row) + "\n" for row in as_text(rows))
    names = ["path", "frames", "label", "extra"][: len(rows[0])]
    assert read(text, columns=names) == read(f"{' '.join(names)}\n{text}") == rows
    with pytest.raises(fl.DecodeError, match=f"name the {len(names)} columns"):
        read(text)


@pytest.mark.parametrize("text", ["3,{}", "hello there, friend no{}", "a;{}"])
@pytest.mark.parametrize("columns", [None, ["path", "text"]])
def test_commas_after_a_path_and_a_space_are_text(read, text, columns):
    rows = [[f"clips/{n}.mp4", text.format(n)] for n in range(9)]
    assert read("".join(" ".join(row) + "\n" for row in rows), columns=columns) == rows


@pytest.mark.parametrize(
    ("key", "texts"),
    [
        ("19-198-{:04}", ["THIS LITTLE WORK", "YES", "CHAPTER 1", "WAS FINISHED IN SPRING"]),
        ("utt{}", ["/data/a.wav", "/data/b c.wav", "/data/d.wav"]),
        ("utt{}", ["flac -c -d -s /data/1.flac |", "flac -c -d -s /data/2.flac |"]),
        ("utt{}", ["Hello, there", "Yes, it is", ""]),
        ("img{}", ["Boeing 717", "Cessna Citation X", "Falcon", "Beechcraft King Air"]),
    ],
)
def test_an_id_and_then_anything(read, key, texts):
    rows = [[key.format(n), text] for n, text in enumerate(texts)]
    assert read("".join(" ".join(row) + "\n" for row in rows), columns=["id", "text"]) == rows


def test_a_path_that_starts_with_a_number_is_no_id(read, caplog):
    with pytest.raises(fl.DecodeError, match="has 1 cells"):
        read("01 A Song.mp3 2\n02 B Song.mp3\n03 C Song.mp3 1\n", columns=["path", "label"])
    assert len(read("01 A Song.mp3\n02 B Song.mp3\n")) == 2 and not caplog.text
    assert read("a1 , x\na2 , y\n", columns=["id", "text"]) == [["a1", "x"], ["a2", "y"]]


def test_comments_and_headers_above_lists(read):
    assert len(read("# crops of big.jpg\na0.jpg,0\na1.jpg,1\n", columns=["path", "n"])) == 2
    assert len(read("# list of clips,\nclips/v0,cat\nclips/v1,dog\n", columns=["path", "n"])) == 2
    rows = read("datei klasse beschreibung\na0.jpg 3 big cat\na1.jpg 2 small dog\n")
    assert rows == [["a0.jpg", 3, "big cat"], ["a1.jpg", 2, "small dog"]]


def test_an_id_before_each_path_is_pointed_out(read, caplog):
    assert read("utt1 /data/a.wav\nutt2 /data/b.wav\n")[0] == ["utt1 /data/a.wav"]
    assert "starts with an id" in caplog.text


def test_spaces_that_are_inside_a_cell(read):
    assert read("a/take 1 0\na/take 2 1\n", columns=["path", "label"])[1] == ["a/take 2", 1]
    assert read("a/air drumming/x 0\na/air drumming/y 1\n")[1] == ["a/air drumming/y", 1]
    assert read("Bild Klasse\na.jpg cat, tabby\n") == [["a.jpg", "cat, tabby"]]
    assert read("My set\nBild\tKlasse\na b.jpg\t1\n") == [["a b.jpg", 1]]
    assert read("a.jpg 1 5 7\nb.jpg 2 3\n")[0] == ["a.jpg", "1 5 7"]
    assert read("a.wav 3 good day\n", columns=list("abc")) == [["a.wav", 3, "good day"]]
    with pytest.raises(fl.DecodeError, match="line 2 has 4 cells"):
        read("a.mp4 1 2\nb.mp4 1 2 3\n", columns=list("abc"))


@pytest.mark.parametrize(
    "texts",
    [
        ['"Stone." Amber, then.', "plain"],
        ['"opened, and', "going on,", 'closed"'],
        ['"never closed', "plain"],
        ['"A whole sentence."', "plain"],
        ['"A whole sentence."', 'he said "so"'],
        ["one, two, three", "four, five, six"],
    ],
)
@pytest.mark.parametrize("width", [2, 3])
@pytest.mark.parametrize("before", [0, 250])
def test_quotes_between_bars_are_text(read, texts, width, before):
    texts = ["so it goes"] * before + texts
    rows = [[f"LJ001-{at:04}", text, text][:width] for at, text in enumerate(texts)]
    assert read("\n".join(map("|".join, rows)), columns=list("abc")[:width]) == rows


def test_a_stray_quote_below_a_header_with_bars_takes_in_no_row(read):
    assert read('id|text\na1|"open\na2|closed"\n') == [["a1", '"open'], ["a2", 'closed"']]


@pytest.mark.parametrize("text", ["a|b", 'a "b"', "a\nb", "a|b\nc", "a"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
def test_quotes_that_a_writer_put_between_bars(read, text, quoting):
    rows, file = [["a.jpg", text, 1], ["b.jpg", "x", 0]], io.StringIO()
    csv.writer(file, delimiter="|", quoting=quoting).writerows(rows)
    assert read(file.getvalue(), columns=list("abc")) == rows


def test_quotes_between_bars_in_the_first_row_alone(read):
    assert read('"a"|"b"\nx.jpg|1\ny.jpg|0\n', columns=["a", "b"]) == [["x.jpg", 1], ["y.jpg", 0]]
    assert read('"so\nit is"|1\nno|0\nor|1\n', columns=["a", "b"])[0] == ["so\nit is", 1]


def test_whole_numbers_with_a_point_are_integers(read, caplog):
    text = "path,label\na.jpg,0.0\nb.jpg,1.00\nc.jpg,-2\n"
    for types, labels in [(None, [0, 1, -2]), (int, [0, 1, -2]), (str, ["0.0", "1.00", "-2"])]:
        rows = read(text, types=types and {"label": types})
        assert [repr(label) for _, label in rows] == list(map(repr, labels))
    assert read("a.jpg 0.0\nb.jpg 1.0\n") == [["a.jpg", 0], ["b.jpg", 1]]
    assert not caplog.text


@pytest.mark.parametrize("odd", ["", "n/a", "0.5", "1.000", "1e0", "1,5"])
def test_numbers_that_stay_text_are_announced(read, caplog, odd):
    text = f"path;label\na.jpg;0.0\nb.jpg;1.0\nc.jpg;{odd}\n"
    assert [label for _, label in read(text, types={"label": str})] == ["0.0", "1.0", odd]
    assert not caplog.text
    assert [label for _, label in read(text)] == ["0.0", "1.0", odd]
    assert f"column 'label' is read as text, because row 3 has {odd!r}; pass types=" in caplog.text


SAMPLES = "a.jpg,3,0.5\nb.jpg,1,1.25\nc.jpg,4,2.5\n"


@pytest.mark.parametrize(
    "totals",
    [
        "Total,8,4.25",
        "TOTAL:,3,",
        "Grand Total,,4.25",
        "Average,2.7,1.4",
        ",8,4.25",
        "Razem,8,4.25",
    ],
)
@pytest.mark.parametrize("columns", [None, ["path", "label", "weight"]])
def test_a_row_of_totals_is_refused(read, totals, columns):
    with pytest.raises(fl.DecodeError, match=r"line 5 looks like a row of totals: .*remove it"):
        read(f"path,label,weight\n{SAMPLES}{totals}\n,,\n", columns=columns)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("name,count\ncat,3\ndog,4\nTotal,7\n", 4),
        ("id,label\n1,cat\n2,dog\n3,cat\nTotal,\n", 5),
        ("label,path\n3,a.jpg\n4,b.jpg\n7,Total\n", 4),
        ("text,label\nwe like it,1\nwe love it,1\nTotal,2\n", 4),
        (f"path,label,weight\nTotal,8,4.25\n{SAMPLES}", 2),
        ("a.jpg 1\nb.jpg 2\nTotal 3\n", 3),
        (f"path,label,weight\n{SAMPLES}Subtotal,8,4.25\n{SAMPLES * 2}", 5),
        ('name,count\ncat,"1,200"\ndog,400\nSum,"1,600"\n', 4),
    ],
)
def test_totals_in_other_places(read, text, line):
    with pytest.raises(fl.DecodeError, match=f"line {line} looks like a row of totals"):
        read(text)


@pytest.mark.parametrize(
    "units",
    [",-,-", ",,kg", "-,class,seconds", "(file),(id),(s)", "string,int,float", "---,---,---"],
)
def test_a_row_of_units_is_refused(read, units):
    with pytest.raises(fl.DecodeError, match=r"line 2 looks like a row of units.*remove it"):
        read(f"path,label,weight\n{units}\n{SAMPLES}")


def test_a_sample_that_looks_like_totals_can_be_kept(read, caplog):
    text = "word,count\ncat,3\ndog,4\ntotal,7\n"
    with pytest.raises(fl.DecodeError, match=r"pass types=\{'word': str\} if it is a sample"):
        read(text)
    assert read(text, types={"word": str})[-1] == ["total", 7]
    assert "line 4 looks like a row of totals" in caplog.text
