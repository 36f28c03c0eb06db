"""Windows of a token file, and text that is tokenized and packed, beside what one would write."""

from __future__ import annotations

import contextlib
import functools
import importlib.metadata
import os
import random
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from generated import kept
from harness import CORES, Contenders, Figures, Options, arguments, epochs, run_tables, scaled

import feedline as fl

WINDOW, BATCH = 1024, 32
TEXTS = 64 * CORES  # from 32 to 256 a core, the tokenizer is equally fast


def token_windows(options: Options) -> Contenders:
    count = scaled(options, 100_000)

    def write(folder: Path) -> None:
        np.random.default_rng(0).integers(0, 50_000, count * WINDOW, np.uint16).tofile(
            folder / "ids"
        )

    path = kept(options, f"tokens-{count}", write) / "ids"

    def windows() -> Any:
        return np.memmap(path, np.uint16, "r").view(np.ndarray).reshape(-1, WINDOW)

    def data_loader(workers: int) -> Any:
        def collate(rows: list[Any]) -> Any:
            return torch.from_numpy(np.stack(rows, dtype=np.int64))

        return torch.utils.data.DataLoader(
            windows(), BATCH, shuffle=True, num_workers=workers, collate_fn=collate
        )

    def loop() -> Iterator[Any]:
        rows, order = windows(), np.random.default_rng().permutation(count)
        for at in range(0, count, BATCH):
            yield torch.from_numpy(rows[order[at : at + BATCH]].astype(np.int64))

    def ours() -> Any:
        source = fl.TokenWindows(path, WINDOW, dtype="uint16")
        return fl.Pipeline(source, shuffle=True).batch(BATCH).to("cpu")

    return {
        "DataLoader with workers": lambda: epochs(lambda: data_loader(CORES)),
        "DataLoader with none": lambda: epochs(lambda: data_loader(0)),
        "a loop over a memory map": lambda: epochs(loop),
        "feedline": lambda: epochs(ours),
    }


def write_documents(count: int, folder: Path) -> None:
    """Documents of about 4 kB, cut from the documentation that comes with Python."""
    from pydoc_data.topics import topics

    words, rng = " ".join(topics.values()).split(), random.Random(0)
    with (folder / "text.txt").open("w") as file:
        for _ in range(count):
            start = rng.randrange(len(words) - 1200)
            print(*words[start : start + rng.randrange(100, 1200)], file=file)


def write_tokenizer(folder: Path) -> None:
    import huggingface_hub

    huggingface_hub.hf_hub_download("openai-community/gpt2", "tokenizer.json", local_dir=folder)


def encoded(tokenizer: Any, texts: list[str]) -> Iterator[list[Any]]:
    """The call that `Pipeline.tokenize` makes, and its way to take the ids."""
    encode = getattr(tokenizer, "encode_batch_fast", tokenizer.encode_batch)

    def ids(encoding: Any) -> Any:
        shared = getattr(encoding, "ids_dlpack", None)
        return np.asarray(encoding.ids if shared is None else np.from_dlpack(shared), np.int64)

    for at in range(0, len(texts), TEXTS):
        yield list(map(ids, encode(texts[at : at + TEXTS])))


def packed(blocks: Iterable[list[Any]]) -> Iterator[Any]:
    rest = np.empty(0, np.int64)
    for documents in blocks:
        ids = np.concatenate([rest, *documents])
        batches, rest = np.split(ids, [len(ids) - len(ids) % (BATCH * WINDOW)])
        yield from batches.reshape(-1, BATCH, WINDOW)


class Documents(torch.utils.data.IterableDataset):
    """Shuffled, tokenized and packed, as the workers' shares or all at once."""

    def __init__(self, tokenizer: Any, texts: list[str]) -> None:
        self._tokenizer, self._texts = tokenizer, random.sample(texts, len(texts))

    def __iter__(self) -> Iterator[Any]:
        texts = self._texts
        if worker := torch.utils.data.get_worker_info():
            os.environ["TOKENIZERS_PARALLELISM"] = "false"  # the workers have a core each
            texts = texts[worker.id :: worker.num_workers]
        return packed(encoded(self._tokenizer, texts))


def packed_text(options: Options) -> Contenders:
    """In tokens a second. Ours also gives each token's position and document."""
    import tokenizers

    count = scaled(options, 5000 if tokenizers.__version__.startswith("0.") else 60_000)
    path = (
        kept(options, f"documents-{count}", functools.partial(write_documents, count)) / "text.txt"
    )
    definition = kept(options, "gpt2", write_tokenizer) / "tokenizer.json"

    def loaded() -> Any:
        gpt2 = tokenizers.Tokenizer.from_file(str(definition))
        return gpt2.compile() if hasattr(gpt2, "compile") else gpt2

    def theirs(make: Callable[[Any, list[str]], Any], size: Callable[[Any], int]) -> Figures:
        """Reading the file is not timed."""
        return epochs(functools.partial(make, loaded(), path.read_text().splitlines()), size)

    def data_loader(gpt2: Any, texts: list[str]) -> Any:
        return torch.utils.data.DataLoader(Documents(gpt2, texts), None, num_workers=CORES)

    def ours() -> Figures:
        gpt2 = loaded()

        def make() -> Any:
            lines = fl.Pipeline(fl.TextLines(path), shuffle=True)
            return lines.tokenize(gpt2).pack(WINDOW).batch(BATCH)

        return epochs(make, lambda batch: batch["tokens"].size)

    return {
        "DataLoader with workers": lambda: theirs(data_loader, torch.numel),
        "a plain loop": lambda: theirs(Documents, np.size),
        "the tokenizer's call alone": lambda: theirs(encoded, lambda ids: sum(map(len, ids))),
        "feedline": ours,
    }


def main() -> None:
    options = arguments(__doc__, None)
    tables = {"token windows": token_windows}
    with contextlib.suppress(ImportError):
        version = importlib.metadata.version("tokenizers").rpartition(".")[0]
        tables[f"packed text: tokenizers {version}"] = packed_text  # 1.0 is many times as fast
    run_tables(options, tables)


if __name__ == "__main__":
    main()
