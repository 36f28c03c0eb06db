"""Tar shards beside WebDataset and DALI, and shards and single files at 50 ms a request."""

from __future__ import annotations

import functools
import http.client
import io
import os
import tarfile
import tempfile
import threading
import timeit
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import generated
import image_peers
import slow_server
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
from image_loaders import BATCH, by_torchvision, recipe, rows, tensor_recipe

import feedline as fl

SIGNATURE = f"?Expires=2000000000&Signature={'0a%2B' * 40}"


def our_shards(urls: list[str]) -> Figures:
    """No index is there at the start, so the first epoch includes a scan of every shard."""
    transform = recipe(fl.transforms)

    def make() -> Any:
        empty = tempfile.mkdtemp(dir=indexes)  # or it would find those of `warm_imports`
        samples = fl.Pipeline(fl.TarShards(urls, index_dir=empty), shuffle=True)
        pairs = samples.map(lambda sample: (fl.Image(sample["jpg"], transform), int(sample["cls"])))
        return pairs.batch(BATCH).to("cpu")

    # The loader goes on to the next epoch, and makes a removed index again.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as indexes:
        return epochs(make, rows, later=True)


def web_dataset(urls: list[str], on_tensors: bool, later: bool) -> Figures:
    import webdataset

    def make() -> Any:
        samples = webdataset.WebDataset(urls, shardshuffle=100).shuffle(1000)
        if on_tensors:
            steps = tensor_recipe()
            pairs = samples.to_tuple("jpg", "cls").map_tuple(
                lambda data: steps(by_torchvision(data)), int
            )
        else:
            pairs = samples.decode("pil").to_tuple("jpg", "cls")
            pairs = pairs.map_tuple(recipe(torchvision.transforms), int)
        return torch.utils.data.DataLoader(
            pairs.batched(BATCH), None, num_workers=CORES, persistent_workers=True
        )

    return epochs(make, rows, later=later)


def shards(base: str, options: Options) -> Contenders:
    paths = generated.shards(options, 3 * CORES)
    urls = [f"{base}{path}" for path in paths]
    contenders: Contenders = {
        "WebDataset + Pillow": lambda: web_dataset(urls, on_tensors=False, later=not base),
        "WebDataset + torchvision.io": lambda: web_dataset(urls, on_tensors=True, later=not base),
    }
    if not base:  # DALI reads no HTTP
        dali = functools.partial(image_peers.dali, paths, "float32")
        contenders["DALI on the CPU"] = lambda: epochs(dali, rows, later=True)
    return contenders | {"feedline": lambda: our_shards(urls)}


class Fetched(torch.utils.data.Dataset):
    """Asks for a whole batch at once, or the latency would be all that is measured."""

    def __init__(self, server: str, paths: list[Path]) -> None:
        self._host, self._paths = server.removeprefix("http://"), paths
        self._transform, self._pool = tensor_recipe(), ThreadPoolExecutor(BATCH)
        self._thread = threading.local()

    def __len__(self) -> int:
        return len(self._paths)

    def __getitems__(self, indices: list[int]) -> list[Any]:
        files = self._pool.map(self._fetch, indices)
        return [(self._transform(by_torchvision(data)), 0) for data in files]

    def _fetch(self, index: int) -> bytes:
        """Each thread keeps its connection alive, with the client that costs the least CPU."""
        if not hasattr(self._thread, "connection"):
            self._thread.connection = http.client.HTTPConnection(self._host)
        self._thread.connection.request("GET", str(self._paths[index]))
        return self._thread.connection.getresponse().read()


def single_files(server: str, options: Options) -> Contenders:
    paths = sorted(generated.standard_folder(options).glob("*/*.jpg"))

    def theirs() -> Any:
        """With two workers a core, so that one decodes while the other waits."""
        dataset = Fetched(server, paths)
        return torch.utils.data.DataLoader(dataset, BATCH, shuffle=True, num_workers=2 * CORES)

    def ours(base: str, query: str = "") -> Callable[[], Figures]:
        def make() -> Any:
            transform = recipe(fl.transforms)
            samples = [(fl.Image(f"{base}{path}{query}", transform), 0) for path in paths]
            return fl.Pipeline(samples, shuffle=True).batch(BATCH).to("cpu")

        return lambda: epochs(make, rows)

    # The first folder of each path stands for a bucket.
    os.environ.update(AWS_ENDPOINT_URL=server, AWS_REGION="us-east-1")
    os.environ.update(AWS_ACCESS_KEY_ID="benchmark", AWS_SECRET_ACCESS_KEY="not-a-secret")
    return {
        "DataLoader + threads + torchvision.io": lambda: epochs(theirs, rows),
        "feedline": ours(server),
        "feedline with signed URLs": ours(server, SIGNATURE),
        "feedline on S3": ours("s3:/"),
        "feedline on local files": ours(""),
    }


def start_up(options: Options) -> Contenders:
    def write(count: int, samples: int, folder: Path) -> None:
        with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
            for number in range(samples):
                archive.addfile(tarfile.TarInfo(f"{number}.jpg"))
        for number in range(count):
            (folder / f"{number}.tar").write_bytes(data.getvalue())

    def measure(folder: Path) -> Figures:
        with tempfile.TemporaryDirectory() as indexes:
            start = functools.partial(fl.TarShards, folder, index_dir=indexes)
            start()
            again = min(timeit.repeat(start, number=1, repeat=9))
            tracemalloc.start()
            source = start()
            held = tracemalloc.get_traced_memory()[0]
        return {"ms": again * 1e3, "kB held": held / 1e3, "samples": len(source)}

    contenders: Contenders = {}
    for count, samples in [(50, 100), (500, 100), (50, 1000)]:
        fill = functools.partial(write, amount := scaled(options, count), samples)
        folder = generated.kept(options, f"empty-shards-{amount}-{samples}", fill)
        contenders[f"{count} shards of {samples}"] = functools.partial(measure, folder)
    return contenders


def main() -> None:
    options, server = arguments(__doc__, generated.PHOTOGRAPHS), slow_server.start()
    preload("webdataset")
    tables = {
        "shards: local": functools.partial(shards, ""),
        "shards: remote": functools.partial(shards, server),
        "remote files": functools.partial(single_files, server),
        "starting on indexed shards": start_up,
    }
    run_tables(options, tables)


if __name__ == "__main__":
    main()
