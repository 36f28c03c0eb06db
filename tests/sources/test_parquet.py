import datetime
import decimal
import json
import pickle
import random
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline.sources.parquet import footer, layout, recent
from support.loaders import AUGMENT, epoch, in_global_order, plain, run_ranks
from support.media import CASES, FORMATS
from support.processes import run_python
from support.sources import PEAK, Unforeseen


def random_table(rng, first, count):
    pool = [rng.randbytes(rng.randint(0, 50_000)) for _ in range(4)]
    nulls = rng.choice([0, 0, 0.2, 1])

    def maybe(value):
        return None if rng.random() < nulls * 0.9 else value

    def blob():
        parts = [
            rng.choice(pool),
            rng.randbytes(rng.randint(0, 90_000)),
            b"ab" * rng.randint(0, 9000),
        ]
        return maybe(b"".join(rng.sample(parts, rng.randint(1, 3))))

    cell = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    return pa.table(
        {
            "id": pa.array(range(first, first + count), pa.int64()),
            "image": pa.array(
                [maybe({"bytes": blob(), "path": maybe(f"{i}.jpg")}) for i in range(count)], cell
            ),
            "raw": pa.array([blob() for _ in range(count)], pa.large_binary()),
            "a.b": pa.array(
                [maybe("é" * rng.randint(0, 20_000)) for _ in range(count)], pa.string()
            ),
            "ids": pa.array(
                [maybe([maybe(7)] * rng.randint(0, 3)) for _ in range(count)], pa.list_(pa.int16())
            ),
        }
    )


def random_options(rng):
    return {
        "compression": rng.choice(["none", "snappy", "snappy", "zstd", "gzip", "lz4"]),
        "use_dictionary": rng.random() < 0.6,
        "dictionary_pagesize_limit": rng.choice([1000, 1 << 20]),
        "data_page_version": rng.choice(["1.0", "2.0"]),
        "data_page_size": rng.choice([1000, 200_000, 1 << 22]),
        "write_batch_size": rng.choice([1, 7, 1024]),
        "row_group_size": rng.choice([5, 17, 1000]),
        "write_page_index": rng.random() < 0.5,
    }


@pytest.fixture
def small_memory(monkeypatch):
    """So that small files are streamed, shuffled in lanes and forgotten, as large ones are."""
    for module in (layout, footer):
        monkeypatch.setattr(module, "WHOLE_BYTES", 100_000)
    monkeypatch.setattr(layout, "HELD_BYTES", 400_000)
    monkeypatch.setattr(layout, "BLOCK_BYTES", 30_000)
    monkeypatch.setattr(layout, "_STREAM_BYTES", 30_000)
    monkeypatch.setattr(recent, "MOST_BYTES", 2_000_000)


@pytest.mark.filterwarnings("ignore:.*(pages so large|without batch)")
@pytest.mark.parametrize("seed", range(40))
def test_rows_equal_pyarrows_however_they_were_written(seed, web, tmp_path, request):
    rng, expected = random.Random(seed), []
    if seed % 2:
        request.getfixturevalue("small_memory")
    columns = rng.choice([None, None, ["raw", "id"], ["id", "a.b", "ids"], ["image", "id"]])
    for number in range(3):
        table = random_table(rng, len(expected), rng.choice([0, 1, 25, 45]) if number else 30)
        pq.write_table(table, web.root / f"{number}.parquet", **random_options(rng))
        expected += table.select(columns or table.column_names).to_pylist()
    fl.set_cache(rng.choice([None, None, tmp_path / "cache"]))
    where = rng.choice([web.root, f"{web.url}/{{0..2}}.parquet"])
    rows = fl.ParquetShards(where, columns, shuffle_by=rng.choice(["block", "block", "sample"]))
    rows = pickle.loads(pickle.dumps(rows))
    for index in rng.sample(range(len(expected)), 5):
        assert plain(rows[index]) == expected[index]
        assert list(rows[index]) == list(expected[index])
    world_size, found = rng.randint(1, 3), []
    for rank in range(world_size):
        with fl.Pipeline(rows, shuffle=seed % 5 > 0, rank=rank, world_size=world_size) as loader:
            found += epoch(loader)
    assert sorted(found, key=lambda row: row["id"]) == expected


def test_numeric_lists_are_arrays_of_their_own_type(tmp_path):
    tensors = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
    columns = {
        "ids": pa.array([[1, 2], [3, 4]], pa.list_(pa.uint16())),
        "state": pa.array([[0.5], [1.5]], pa.list_(pa.float32(), 1)),
        "mask": pa.array([[True], [False]], pa.large_list(pa.bool_())),
        "grid": pa.array([[[1, 2]], [[3, 4]]], pa.list_(pa.list_(pa.int8()))),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors),
        "nested": pa.array([{"box": [1.0]}, {"box": [2.0]}]),
    }
    others = {
        "boxes": pa.array([[], [[1, 2], [3]]], pa.list_(pa.list_(pa.int32()))),
        "words": [["a"], []],
        "when": [datetime.date(2020, 1, 2), None],
        "price": [decimal.Decimal("1.10"), None],
    }
    pq.write_table(pa.table(columns | others), tmp_path / "a.parquet")
    (batch,) = fl.Pipeline(fl.ParquetShards(tmp_path, list(columns))).batch(2)
    batch["nested"] = batch["nested"]["box"]
    assert [(each.dtype.name, each.shape) for each in batch.values()] == [
        ("uint16", (2, 2)),
        ("float32", (2, 1)),
        ("bool", (2, 1)),
        ("int8", (2, 1, 2)),
        ("uint8", (2, 2, 3)),
        ("float64", (2, 1)),
    ]
    assert batch["ids"].tolist() == [[1, 2], [3, 4]] and (batch["tensor"] == tensors).all()
    rows = fl.ParquetShards(tmp_path, list(others))
    assert plain(list(rows)) == pa.table(others).to_pylist()
    assert rows[0]["boxes"].dtype == np.int32


def test_a_sample_that_is_changed_in_place_comes_anew(tmp_path):
    table = pa.table({"cell": [bytes(9000)], "ids": [[1]], "extra": [{"words": ["a"]}]})
    pq.write_table(table, tmp_path / "a.parquet", compression="none")
    rows = fl.ParquetShards(tmp_path)
    rows[0]["ids"][0], rows[0]["extra"]["words"][0] = 5, "b"
    assert plain(rows[0]) == table.to_pylist()[0]


@pytest.mark.parametrize("processes", [0, 2])
def test_media_that_datasets_wrote_goes_to_the_decoder(image_folder, tmp_path, processes):
    folder = fl.ImageFolder(image_folder, AUGMENT)
    clip, speech = CASES / "video/plain.mp4", CASES / "audio/s16.wav"
    cells = {
        "image": [{"bytes": Path(path).read_bytes(), "path": None} for path, _ in folder.samples],
        "video": [{"bytes": clip.read_bytes(), "path": "plain.mp4"}] * len(folder),
        "audio": [{"bytes": None, "path": str(speech)}] * len(folder),
        "label": folder.targets,
    }
    dataset = datasets.Dataset.from_dict(cells).cast_column("image", datasets.Image())
    dataset.to_parquet(tmp_path / "a.parquet")
    rows = fl.ParquetShards(tmp_path, shuffle_by="sample")
    pairs = fl.Pipeline(rows, shuffle=True, processes=processes).map(
        lambda row: (fl.Image(row["image"], AUGMENT), row["label"])
    )
    assert epoch(pairs.batch(5)) == epoch(fl.Pipeline(folder, shuffle=True).batch(5))
    np.testing.assert_array_equal(fl.decode_video(rows[3]["video"]), fl.decode_video(clip))
    np.testing.assert_array_equal(fl.decode_audio(rows[3]["audio"]), fl.decode_audio(speech))
    with pytest.raises(ValueError, match="neither bytes nor a path"):
        fl.Image({"bytes": None, "path": None})


def write_sorted(folder, count, size, files=2, **options):
    """Rows in the order of their ids. Their bytes are the same in every run."""
    rng = random.Random(0)
    for number, ids in enumerate(np.array_split(range(count), files)):
        table = pa.table({"id": ids, "data": [rng.randbytes(size) for _ in ids]})
        pq.write_table(table, folder / f"{number}.parquet", **options)
    return folder


@pytest.mark.parametrize("size", [300, 9000])
def test_equal_ranks_and_elastic_resume(tmp_path, size, monkeypatch):
    monkeypatch.setattr(layout, "HELD_BYTES", 100_000)
    rows = fl.ParquetShards(write_sorted(tmp_path, 1203, size, row_group_size=37))

    def make(**ranks):
        return fl.Pipeline(rows, shuffle=True, **ranks).map(lambda row: row["id"]).batch(7)

    whole = in_global_order(run_ranks(make, 1)[0])
    assert sorted(whole) == list(range(1203)) != whole
    before, state = run_ranks(make, 4, 11)
    assert in_global_order(before) + in_global_order(run_ranks(make, 3, state=state)[0]) == whole
    with pytest.raises(ValueError, match="other samples"):
        other = fl.ParquetShards(tmp_path, ["id"])
        fl.Pipeline(other, shuffle=True).batch(7).load_state_dict(state)


def lanes_of(counts, arrow, cells):
    return layout.Lanes([np.array(counts)], [layout.Costs(arrow, cells, 0, 0)])


@pytest.mark.parametrize("seed", range(30))
def test_the_order_is_a_permutation(seed):
    rng = random.Random(seed)
    counts = [1, *rng.choices([0, 1, 3, 100, 1500], k=rng.choice([0, 1, 9]))]
    order = lanes_of(counts, rng.choice([8, 3e3, 2e5]), rng.choice([0, 1e5])).shuffled(seed)
    assert sorted(map(order, range(sum(counts)))) == list(range(sum(counts)))


@pytest.mark.parametrize("counts", [[100] * 500, [50_000]])
def test_each_of_eight_ranks_gets_mixed_batches_of_sorted_images(counts):
    lanes = lanes_of(counts, 8, 1e5)
    orders = [np.array(list(map(lanes.shuffled(key), range(50_000)))) for key in (0, 1)]
    assert abs(np.corrcoef(orders[0], np.arange(50_000))[0, 1]) < 0.03
    assert abs(np.corrcoef(np.argsort(orders[0]), np.argsort(orders[1]))[0, 1]) < 0.1
    batches = orders[0][::8][:6208].reshape(-1, 64) // 500  # 100 classes; a true shuffle has 47
    assert min(len(set(batch)) for batch in batches) > 38


def test_the_order_never_changes():
    for record in json.loads((FORMATS / "orders-1.json").read_text())["parquet"]:
        rows, costs = np.array(record["rows"]), layout.Costs(*record["costs"])
        order = layout.Lanes([rows], [costs]).shuffled(5)
        assert list(map(order, range(0, rows.sum(), rows.sum() // 20))) == record["order"]


@pytest.mark.parametrize(
    ("size", "options", "world_size"),
    [
        (20_000, {"compression": "none", "use_dictionary": False, "write_batch_size": 4}, 3),
        (20_000, {"row_group_size": 10}, 4),
        (1000, {"row_group_size": 10}, 4),
    ],
)
def test_ranks_fetch_little_more_than_their_own_columns(
    web, monkeypatch, size, options, world_size
):
    monkeypatch.setattr(layout, "HELD_BYTES", 200_000)
    monkeypatch.setattr(layout, "MOST_LANES", 8)
    write_sorted(web.root, 600, size, 6, data_page_size=100_000, write_page_index=True, **options)
    total = 600 * size
    for columns, least, most in [(["id"], 0, 0.1), (None, 1, 1.3)]:
        sent = 0
        for rank in range(world_size):
            recent.recent.reset()
            rows = fl.ParquetShards(f"{web.url}/{{0..5}}.parquet", columns)
            web.sent.clear()
            ranks = {"rank": rank, "world_size": world_size}
            with fl.Pipeline(Unforeseen(rows), shuffle=True, **ranks).batch(10) as loader:
                assert sum(len(batch["id"]) for batch in loader) == 600 // world_size
            sent += sum(web.sent)
        assert least * total <= sent <= most * total


@pytest.mark.parametrize("compression", ["snappy", "zstd"])
def test_a_page_of_a_hundred_megabytes_is_never_held(tmp_path, compression):
    write_sorted(tmp_path, 1000, 100_000, files=1, compression=compression)
    (tmp_path / "tmp").mkdir()
    code = """
        import os, sys, feedline as fl
        os.environ["TMPDIR"] = sys.argv[1] + "/tmp"
        rows = fl.ParquetShards(sys.argv[1])
        before = eval(sys.argv[2])
        assert len({row["id"] for row in fl.Pipeline(rows, shuffle=True)}) == 1000
        print(eval(sys.argv[2]) - before)
    """
    assert int(run_python(code, tmp_path, PEAK).stdout) < 90
    assert not list((tmp_path / "tmp").iterdir())


def repeated(values, rows):
    return pa.DictionaryArray.from_arrays(np.arange(rows, dtype="i") % len(values), values)


LAYOUTS = {
    "small cells": lambda rng: pa.array([rng.randbytes(3000) for _ in range(25_000)]),
    "repeated text": lambda rng: repeated([rng.randbytes(20_000).hex() for _ in range(9)], 20_000),
    "one long text among short ones": lambda rng: pa.ListArray.from_arrays(
        range(0, 40_001, 2),
        pa.DictionaryArray.from_arrays(
            np.array([[0, row + 1] for row in range(20_000)], "i").ravel(),
            ["long " * 6000, *map(str, range(20_000))],
        ),
    ),
    "a few large cells": lambda rng: pa.array([bytes(4 << 20)] * 100 + [bytes(9000)] * 8000),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_memory_is_bounded_where_the_footer_misleads(tmp_path, name):
    values, options = LAYOUTS[name](random.Random(0)), {"store_schema": False}
    if name == "a few large cells":
        options |= {"use_dictionary": False, "write_batch_size": 1}
    pq.write_table(pa.table({"v": values}), tmp_path / "a.parquet", **options)
    code = """
        import sys, feedline as fl
        rows = fl.ParquetShards(sys.argv[1])
        before = eval(sys.argv[2])
        sizes = fl.Pipeline(rows, shuffle="large" not in sys.argv[3]).map(lambda r: len(r["v"]))
        print(sum(1 for _ in sizes), eval(sys.argv[2]) - before)
    """
    count, added = map(int, run_python(code, tmp_path, PEAK, name).stdout.split())
    assert count == len(values) and added < 280


@pytest.mark.parametrize("row_group_size", [50, 1000])
def test_repeated_values_at_any_depth(tmp_path, small_memory, row_group_size):
    texts = [f"{n} " * 200 for n in range(3)] + [None]
    rows = [
        {
            "text": texts[n % 4],
            "messages": [{"role": "system", "content": texts[n % 3]}] * (n % 3),
            "tags": [("key", texts[n % 2])],
        }
        for n in range(300)
    ]
    tags = pa.field("tags", pa.map_(pa.string(), pa.string()))
    schema = pa.Table.from_pylist(rows).schema.set(2, tags)
    table = pa.Table.from_pylist(rows, schema)
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=row_group_size)
    assert list(fl.Pipeline(fl.ParquetShards(tmp_path))) == rows


def test_string_views_and_tensors_with_nulls(tmp_path):
    tensors = pa.ExtensionArray.from_storage(
        pa.fixed_shape_tensor(pa.int8(), [2, 2]),
        pa.array([[1, 2, 3, 4], None, [5, 6, 7, 8]], pa.list_(pa.int8(), 4)),
    )
    table = pa.table({"name": pa.array(["a", "b", None], pa.string_view()), "t": tensors})
    pq.write_table(table, tmp_path / "a.parquet")
    assert plain(list(fl.Pipeline(fl.ParquetShards(tmp_path)))) == [
        {"name": "a", "t": [[1, 2], [3, 4]]},
        {"name": "b", "t": None},
        {"name": None, "t": [[5, 6], [7, 8]]},
    ]


def test_the_lanes_pages_fit_in_what_is_kept(tmp_path):
    table = pa.table({"v": [bytes(70_000)] * 1024})
    pq.write_table(table, tmp_path / "a.parquet", compression="zstd", use_dictionary=False)
    lanes = fl.ParquetShards([tmp_path / "a.parquet"] * 40)._layout.lanes
    assert lanes * layout.page_charge(table.nbytes) <= recent.MOST_BYTES


def test_what_cannot_be_read_names_its_cause(tmp_path):
    data = (write_sorted(tmp_path, 8, 9000, row_group_size=2) / "0.parquet").read_bytes()
    for content, cause in [
        (b"", "not Parquet"),
        (data[:-100], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (data[:-60] + bytes(52) + data[-8:], "pyarrow cannot read"),
    ]:
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(fl.DecodeError, match=f"bad: .*{cause}"):
            fl.ParquetShards(tmp_path / "bad")
    with pytest.raises(ValueError, match=r"0\.parquet has the columns.*asks for \['txt'\]"):
        fl.ParquetShards(tmp_path, ["txt"])
    with pytest.raises(ValueError, match="list of one or more"):
        fl.ParquetShards(tmp_path, "id")
    pq.write_table(pa.table({"id": [1]}), tmp_path / "2.parquet")
    with pytest.raises(ValueError, match=r"2\.parquet has the columns.*columns="):
        fl.ParquetShards(tmp_path)
    assert len(fl.ParquetShards(tmp_path, ["id"])) == 9


@pytest.mark.parametrize("column", [0, 1])
def test_a_damaged_row_group_costs_only_its_own_rows(tmp_path, column):
    path = write_sorted(tmp_path, 8, 9000, files=1, row_group_size=2) / "0.parquet"
    at = pq.read_metadata(path).row_group(1).column(column).dictionary_page_offset
    data = path.read_bytes()
    path.write_bytes(data[:at] + b"\xff" * 40 + data[at + 40 :])
    loader = fl.Pipeline(fl.ParquetShards(path), on_error="skip")
    assert [row["id"] for row in loader] == [0, 1, 4, 5, 6, 7]
    assert "0.parquet, row 2" in loader.failures[0].source
    assert "row group 1" in loader.failures[0].error


@pytest.mark.parametrize("size", [10, 9000])
def test_a_file_that_is_rewritten_raises(tmp_path, size):
    rows = fl.ParquetShards(write_sorted(tmp_path, 8, size))
    assert rows[0]["id"] == 0
    write_sorted(tmp_path, 10, size)
    with pytest.raises(fl.StorageError, match=r"0\.parquet changed"):
        rows[1]


def test_a_state_is_refused_for_the_same_rows_in_another_order(tmp_path):
    ids = np.random.default_rng(0).integers(0, 50_000, (2000, 32))

    def loader(rows):
        table = pa.table({"ids": rows.tolist()})
        pq.write_table(table, tmp_path / "a.parquet", compression="none")
        return fl.Pipeline(fl.ParquetShards(tmp_path), shuffle=True)

    state = loader(ids).state_dict()
    loader(ids).load_state_dict(state)
    with pytest.raises(ValueError, match="other samples"):
        loader(ids[::-1]).load_state_dict(state)


def test_fork_and_exit_while_reading(tmp_path):
    write_sorted(tmp_path, 8000, 2000, row_group_size=500, compression="gzip")
    code = """
        import os, sys, feedline as fl
        rows = fl.ParquetShards(sys.argv[1])
        next(kept := iter(fl.Pipeline(rows, shuffle=True)))
        if os.fork() == 0:
            print(rows[7999]["id"], next(iter(fl.Pipeline(rows)))["id"], flush=True)
            os._exit(0)
        os.wait()
        next(kept := iter(fl.Pipeline(fl.ParquetShards(sys.argv[1], ["data"]), shuffle=True)))
    """
    assert run_python(code, tmp_path).stdout == "7999 0\n"


def test_parquet_on_the_hub(hub, tmp_path):
    local = fl.ParquetShards(write_sorted(tmp_path, 90, 9000, 3, row_group_size=7))
    url = hub.publish(
        "owner/name", {f"data/{p.name}": p.read_bytes() for p in tmp_path.glob("*.p*")}
    )
    remote = fl.ParquetShards(f"{url}/data/*.parquet")
    hub.publish("owner/name", {"data/0.parquet": b"a later commit"})
    with fl.Pipeline(remote, shuffle=True) as loader:
        assert list(loader) == list(fl.Pipeline(local, shuffle=True))
    assert remote.fingerprint() == local.fingerprint()
    assert len(hub.resolves) == 3
