"""Images from Parquet, beside the same images as files and beside `datasets`; and text from it."""

from __future__ import annotations

import functools
import itertools
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import generated
import image_loaders as loaders
import torch
import torchvision
from harness import (
    CORES,
    Contenders,
    Figures,
    Options,
    arguments,
    epochs,
    preload,
    run_tables,
    scaled,
)
from image_loaders import BATCH, recipe, rows
from image_peers import Epochs

import feedline as fl


def write_images(folder: Path, scratch: Path) -> None:
    import datasets
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.Table.from_pylist(
        [
            {"image": {"bytes": Path(path).read_bytes(), "path": Path(path).name}, "label": label}
            for path, label in fl.ImageFolder(folder).samples
        ]
    )
    pq.write_table(table, scratch / "pyarrow.parquet")
    pq.write_table(table, scratch / "zstd.parquet", row_group_size=100, compression="zstd")
    datasets.disable_progress_bars()
    dataset = datasets.Dataset(table).cast_column("image", datasets.Image())
    for number in range(CORES):  # a stream needs a file for each worker
        dataset.shard(CORES, number).to_parquet(scratch / f"part-{number}.parquet")
    convert(scratch / "part-*.parquet")


def write_text(count: int, scratch: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = random.Random(0)
    words = [rng.randbytes(rng.randint(1, 4)).hex() for _ in range(20_000)]
    texts = [" ".join(rng.choices(words, k=rng.randint(50, 900))) for _ in range(count)]
    pq.write_table(pa.table({"text": texts}), scratch / "text.parquet", row_group_size=1000)
    convert(scratch / "text.parquet")


def slow_steps(batches: Iterator[Any]) -> Figures:
    for _ in itertools.islice(batches, 4):
        time.sleep(0.1)
    return {}


def timed(make: Callable[[], Any], size: Callable[[Any], int] = rows) -> Callable[[], Figures]:
    return lambda: epochs(make, size, step=slow_steps)


def opened(files: Path, streaming: bool) -> Any:
    """The map style reads a copy in Arrow, which is made once and not timed."""
    import datasets

    datasets.disable_progress_bars()
    datasets.config.SLEEP_TIME_ON_THREADS_SHUTDOWN = 0  # its 5 s would swamp so short an epoch
    if streaming:
        return datasets.load_dataset(
            "parquet", data_files=str(files), split="train", streaming=True
        )
    return datasets.load_from_disk(files.parent / "arrow")


def convert(files: Path) -> None:
    import datasets

    datasets.disable_progress_bars()
    with tempfile.TemporaryDirectory() as cache:
        dataset = datasets.load_dataset(
            "parquet", data_files=str(files), split="train", cache_dir=cache
        )
        dataset.save_to_disk(files.parent / "arrow")


def images_with_datasets(files: Path, streaming: bool, on_tensors: bool = False) -> Any:
    import datasets

    dataset, transform = opened(files, streaming), recipe(torchvision.transforms)
    if on_tensors:
        dataset = dataset.cast_column("image", datasets.Image(decode=False))
        transform = loaders.tensor_recipe()

    def load(cell: Any) -> Any:
        return transform(
            loaders.by_torchvision(cell["bytes"]) if on_tensors else cell.convert("RGB")
        )

    def collate(samples: list[dict[str, Any]]) -> Any:
        images = torch.stack([load(sample["image"]) for sample in samples])
        return images, torch.tensor([sample["label"] for sample in samples])

    if streaming:
        dataset = dataset.shuffle(seed=0, buffer_size=1000, max_buffer_input_shards=1)
    return torch.utils.data.DataLoader(
        dataset, BATCH, shuffle=not streaming, num_workers=CORES, collate_fn=collate
    )


def our_images(files: Path, **options: Any) -> Any:
    transform = recipe(fl.transforms)
    samples = fl.Pipeline(fl.ParquetShards(files, **options), shuffle=True)
    pairs = samples.map(lambda row: (fl.Image(row["image"], transform), row["label"]))
    return pairs.batch(BATCH).to("cpu")


def image_tables(options: Options) -> Path:
    folder = generated.standard_folder(options)
    return generated.kept(
        options, f"parquet-{folder.name}", functools.partial(write_images, folder)
    )


def images(options: Options) -> Contenders:
    files = image_tables(options) / "part-*.parquet"
    return {
        "datasets, streaming": timed(lambda: images_with_datasets(files, True)),
        "datasets, from Arrow, + torchvision.io": timed(
            lambda: images_with_datasets(files, False, True)
        ),
        "feedline": timed(lambda: our_images(files)),
    }


def layouts(options: Options) -> Contenders:
    folder, tables = generated.standard_folder(options), image_tables(options)
    return {
        "plain files": timed(lambda: loaders.feedline(folder)),
        "as datasets writes them": timed(lambda: our_images(tables / "part-*.parquet")),
        "the same, by sample": timed(
            lambda: our_images(tables / "part-*.parquet", shuffle_by="sample")
        ),
        "Snappy, one row group": timed(lambda: our_images(tables / "pyarrow.parquet")),
        "Zstandard, 100 rows a group": timed(lambda: our_images(tables / "zstd.parquet")),
    }


def text(options: Options) -> Contenders:
    """Shuffled batches of documents. There is more than feedline would hold in memory."""
    count = scaled(options, 60_000)
    folder = generated.kept(options, f"parquet-text-{count}", functools.partial(write_text, count))
    path = folder / "text.parquet"

    def theirs(streaming: bool) -> Any:
        options = {"buffer_size": 10_000} if streaming else {"keep_in_memory": True}
        dataset = opened(path, streaming).shuffle(seed=0, **options)
        return Epochs(lambda: dataset.iter(BATCH))

    def documents(batch: dict[str, Any]) -> int:
        return len(batch["text"])

    return {
        "datasets, streaming": timed(lambda: theirs(True), documents),
        "datasets, from Arrow": timed(lambda: theirs(False), documents),
        "feedline": timed(
            lambda: fl.Pipeline(fl.ParquetShards(path), shuffle=True).batch(BATCH), documents
        ),
    }


TABLES = {"Parquet: images": images, "Parquet: layouts": layouts, "Parquet: text": text}

if __name__ == "__main__":
    options = arguments(__doc__, generated.PHOTOGRAPHS)
    os.environ |= {"HF_HOME": str(options.keep / "hugging-face"), "HF_HUB_OFFLINE": "1"}
    preload("pyarrow.parquet", "datasets")
    run_tables(options, TABLES)
