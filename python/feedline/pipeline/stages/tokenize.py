"""`tokenize`."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.pipeline.runtime import Item, Lap, ResumePoint, Run
from feedline.pipeline.stages.operation import Operation
from feedline.pipeline.steps import Step, Trait

# The tokenizer spreads a block over its own threads. The first is short, for a quick start.
_BLOCK_TEXTS = (32, 1024)
_BLOCK_CHARACTERS = 1 << 20


def tokenize_step(given: Any, field: str | None, add_special_tokens: bool) -> Step:
    tokenizer = getattr(given, "backend_tokenizer", given)
    padding = getattr(tokenizer, "padding", None)
    if hasattr(tokenizer, "compile"):  # since tokenizers 1.0
        tokenizer = tokenizer.compile()
    if not hasattr(tokenizer, "encode_batch"):
        raise TypeError(f"tokenize takes a Hugging Face tokenizer, not {type(given).__name__}")
    if padding and (padding["length"] if isinstance(padding, dict) else padding.length) is None:
        raise ValueError(
            "the tokenizer pads to the longest of a batch: give it a fixed length, or no padding"
        )
    return Step("tokenize", Tokenize, (tokenizer, field, add_special_tokens), Trait.OPERATION)


class Tokenize(Operation):
    def configure(self, *arguments: Any) -> None:
        self._tokenizer, self._field, self._add_special_tokens = arguments

    def compute(self, run: Run, item: Item) -> None:
        if (text := self._text(item)) is None:
            wanted = "text" if self._field is None else f"a dict with text in {self._field!r}"
            found = type(item.value).__name__
            if isinstance(item.value, dict):
                kinds = (f"{type(value).__name__} in {key!r}" for key, value in item.value.items())
                found += f", which has {', '.join(itertools.islice(kinds, 20)) or 'nothing'}"
            raise TypeError(f"tokenize needs {wanted}, not this {found}")
        self._take(item, self._encode([text])[0])

    def stream(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        if lap.is_inline:
            yield from super().stream(lap, point)
            return
        # Three threads, so that the tokenizer never waits for Python on either side of it.
        blocks = lap.run.buffer(self.name, self._blocks(self.inputs(lap, point)), 2)
        for block in lap.run.buffer(self.name, (self._encoded(lap.run, b) for b in blocks), 2):
            for item, encoding in block.value:
                # One by one, whatever could not be done together, to find the sample at fault.
                yield self.process(lap, item) if encoding is None else self._take(item, encoding)

    def _blocks(self, items: Iterator[Item]) -> Iterator[Item]:
        for most in itertools.chain(_BLOCK_TEXTS, itertools.repeat(_BLOCK_TEXTS[-1])):
            block, characters = [], 0
            for item in items:
                block.append((item, text := self._text(item)))
                characters += len(text or "")
                if len(block) == most or characters >= _BLOCK_CHARACTERS:
                    break
            if not block:
                return
            yield Item(block, 0, block[0][0].index, None)

    def _encoded(self, run: Run, block: Item) -> Item:
        start, encodings = run.enter(block, self, None), iter(list[Any]())
        with contextlib.suppress(Exception):
            encodings = iter(self._encode([text for _, text in block.value if text is not None]))
        run.leave(block, self)
        self.meter.add(start, len(block.value))
        block.value = [
            (item, None if text is None else next(encodings, None)) for item, text in block.value
        ]
        return block

    def _text(self, item: Item) -> str | None:
        value: Any = item.value if item.next <= self.number else None
        if self._field is not None:
            value = value.get(self._field) if hasattr(value, "get") else None
        return value if isinstance(value, str) else None

    def _encode(self, texts: list[str]) -> list[Any]:
        encode = getattr(self._tokenizer, "encode_batch_fast", self._tokenizer.encode_batch)
        return encode(texts, add_special_tokens=self._add_special_tokens)

    def _take(self, item: Item, encoding: Any) -> Item:
        shared = getattr(encoding, "ids_dlpack", None)
        ids = np.asarray(encoding.ids if shared is None else np.from_dlpack(shared), np.int64)
        item.value = ids if self._field is None else {**item.value, self._field: ids}
        return item
