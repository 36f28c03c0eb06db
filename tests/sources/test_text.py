import gzip
import json
import random
import tempfile

import datasets
import numpy as np
import pytest
import tokenizers

import feedline as fl
from feedline.sources import lines
from support.loaders import epoch, in_global_order, run_ranks
from support.processes import run_python
from support.sources import Unforeseen

WORDS = ["[unk]", *"abcdefgh"]
TEXTS = [" ".join(WORDS[1 + (i + k) % 8] for k in range(1 + i % 7)) for i in range(1500)]


@pytest.fixture
def tokenizer():
    model = {
        "type": "WordLevel",
        "vocab": {word: i for i, word in enumerate(WORDS)},
        "unk_token": "[unk]",
    }
    return tokenizers.Tokenizer.from_str(
        json.dumps(
            {
                "version": "1.0",
                "added_tokens": [],
                "model": model,
                "pre_tokenizer": {"type": "Whitespace"},
            }
        )
    )


def test_lines(web):
    (web.root / "a.txt").write_bytes("\ufeffone\r\n\r\n  twö\n \n".encode())
    (web.root / "b.txt").write_bytes(b"")
    (web.root / "c.txt").write_bytes(b"\xff!\nlast")
    for source in (fl.TextLines(web.root), fl.TextLines(f"{web.url}/{{a,b,c}}.txt")):
        loader = fl.Pipeline(source, on_error="skip")
        assert list(loader) == ["one", "  twö", "last"]
        assert "c.txt at byte 0" in loader.failures[0].source


def test_tokenize_keeps_order_and_finds_the_bad_sample(tokenizer, tmp_path):
    rows = [{"text": text} for text in TEXTS]
    (tmp_path / "a.jsonl").write_text(
        "\n".join(map(json.dumps, [*rows[:700], {"text": None}, *rows[700:]]))
    )
    loader = fl.Pipeline(fl.Manifest(tmp_path / "a.jsonl"), on_error="skip").tokenize(
        tokenizer, field="text"
    )
    assert epoch(loader) == [
        {"text": [WORDS.index(word) for word in text.split()]} for text in TEXTS
    ]
    assert [failure.index for failure in loader.failures] == [700]


def test_pack_marks_where_documents_begin():
    documents = fl.Pipeline([[1, 2], [], [3, 4, 5, 6]])
    assert epoch(documents.pack(4, separator=9, pad=0)) == [
        {"tokens": [1, 2, 9, 9], "positions": [0, 1, 2, 0], "documents": [0, 0, 0, 1]},
        {"tokens": [3, 4, 5, 6], "positions": [0, 1, 2, 3], "documents": [0, 0, 0, 0]},
        {"tokens": [9, 0, 0, 0], "positions": [0, 0, 0, 0], "documents": [0, -1, -1, -1]},
    ]
    assert [each["tokens"] for each in epoch(documents.pack(4))] == [[1, 2, 3, 4]]


@pytest.mark.parametrize("world_size", [1, 2])
def test_packed_text_from_a_hugging_face_dataset_resumes(tokenizer, world_size):
    source = datasets.Dataset.from_dict({"text": TEXTS[:90]})

    def make(**ranks):
        texts = fl.Pipeline(source, shuffle=True, **ranks).map(lambda row: row["text"])
        return texts.tokenize(tokenizer).pack(16, separator=0).repeat().batch(2).take(20)

    whole, _ = run_ranks(make, world_size)
    _, state = run_ranks(make, world_size, 13)
    assert run_ranks(make, world_size, state=state)[0] == [each[13:] for each in whole]


def test_token_windows(tmp_path):
    np.arange(11, dtype=np.uint16).tofile(tmp_path / "a.bin")
    np.save(tmp_path / "b.npy", np.arange(70_000, 70_007, dtype=">u4"))
    windows = fl.TokenWindows(tmp_path, 4, stride=3, dtype="uint16")
    expected = [list(range(start, start + 4)) for start in (0, 3, 6, 70_000, 70_003)]
    assert (
        in_global_order(run_ranks(lambda **ranks: fl.Pipeline(windows, **ranks).batch(2), 2)[0])
        == expected
    )
    assert windows[0].dtype == np.int64
    with pytest.raises(ValueError, match="dtype"):
        fl.TokenWindows(tmp_path, 4)
    with pytest.raises(fl.DecodeError, match="not whole"):
        fl.TokenWindows(tmp_path / "a.bin", 4, dtype="uint32")


def test_fingerprints_are_the_released_ones(web):
    (web.root / "a.txt").write_text("".join(f"line {i}\n" for i in range(900)))
    (web.root / "b.txt").write_text("\n last")
    np.arange(5000, dtype="<u2").tofile(web.root / "a.bin")
    np.save(web.root / "b.npy", np.arange(77, dtype="<i4"))
    for base in (web.root, web.url, web.url):
        assert fl.TextLines(f"{base}/{{a,b}}.txt").fingerprint() == "824f5c8e628e14112e1ab191"
        windows = fl.TokenWindows(f"{base}/{{a.bin,b.npy}}", 8, stride=5, dtype="<u2")
        assert windows.fingerprint() == "c9e687b31b9cfe4351d70de6"


@pytest.mark.parametrize("seed", range(20))
def test_lines_equal_a_plain_split_wherever_the_scan_is_cut(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(lines, "_SCAN_BYTES", rng.randint(1, 40))
    text = "".join(rng.choices(["\n", "\r\n", " ", "\t", "é", "word", "x" * 50], k=200))
    (tmp_path / "a.txt").write_bytes(text.encode(rng.choice(["utf-8", "utf-8-sig"])))
    expected = [line.removesuffix("\r") for line in text.split("\n") if line.strip()]
    assert list(fl.TextLines(tmp_path)) == expected


@pytest.mark.parametrize("cached", [False, True])
def test_remote_tokens_are_read_by_range(web, tmp_path, monkeypatch, cached):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    fl.set_cache(tmp_path / "cache" if cached else None)
    np.save(web.root / "a.npy", np.arange(128 * 512, dtype=np.uint32))
    local = fl.TokenWindows(web.root, 512)
    for seed in range(2):
        sent = 0
        for rank in range(3):
            options = {"shuffle": True, "seed": seed, "rank": rank, "world_size": 3}
            remote = Unforeseen(fl.TokenWindows(f"{web.url}/a.npy", 512))
            web.sent.clear()
            assert epoch(fl.Pipeline(remote, **options).batch(8)) == epoch(
                fl.Pipeline(local, **options).batch(8)
            )
            sent += sum(web.sent)
        assert sent == (0 if cached and seed else 128 * 512 * 4)


@pytest.mark.parametrize("how", ["longer", "shorter", "replaced"])
@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "a.bin"])
def test_a_file_that_is_rewritten_raises(tmp_path, name, how):
    def write(path, count):
        path.write_bytes((gzip.compress if name.endswith("gz") else bytes)(b"a line\n\n" * count))

    write(path := tmp_path / name, 5000)
    source = fl.TokenWindows(path, 4, dtype="uint16") if name == "a.bin" else fl.TextLines(path)
    assert len(source[0]) in (4, 6)
    write(tmp_path / "new" if how == "replaced" else path, 10 if how == "shorter" else 9000)
    if how == "replaced":
        (tmp_path / "new").replace(path)
    with pytest.raises(fl.StorageError, match=f"{name} changed"):
        list(fl.Pipeline(source, on_error="skip"))


def test_more_files_than_descriptors(tmp_path):
    for number in range(200):
        (tmp_path / f"{number}.txt").write_text(f"{number}\n")
        (tmp_path / f"{number}.jsonl.gz").write_bytes(gzip.compress(b"%d" % number))
        np.array([number], np.uint16).tofile(tmp_path / f"{number}.bin")
    code = """
        import resource, sys, feedline as fl
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        tokens = [fl.TokenWindows(sys.argv[1], 1, dtype="uint16") for _ in range(3)]
        mix = fl.Mix([fl.TextLines(sys.argv[1]), *tokens])
        print(sum(int(x if type(x) is str else x[0]) for x in fl.Pipeline(mix, shuffle=True)))
    """
    assert int(run_python(code, tmp_path).stdout) == 5 * sum(range(200))


def test_pack_is_done_with_an_array_before_it_asks_for_the_next():
    def refilled():
        tokens = np.zeros(8, np.int64)
        for number in range(6):
            tokens[:] = number
            yield tokens

    batches = fl.Pipeline(refilled()).pack(8).batch(3)
    assert [batch["tokens"][:, 0].tolist() for batch in batches] == [[0, 1, 2], [3, 4, 5]]
