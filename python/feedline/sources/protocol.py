"""What a pipeline asks of an indexed source, and the answers for one that does not say."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline import _native
from feedline.arrays.tensors import is_tensor
from feedline.sources.digest import digest_of, sequence_digest
from feedline.sources.order import shuffle_key

_DEEPEST = 4


class Source:
    """Subclass this to tell a pipeline more about a dataset than its length and its samples.

    Define `__len__` and `__getitem__`, and any of the rest. `lookahead` is how many samples early
    `read_ahead` is called; with 0, the default, it never is.
    """

    lookahead = 0

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError

    @property
    def _as_source(self) -> Source:
        return self

    @property
    def index_count(self) -> int:
        """A property: how many indices there are, if an epoch's length is another number."""
        return len(self)

    @property
    def is_static(self) -> bool:
        """A property: whether it is thread-safe and never changes, so epochs can be read early."""
        return type(self).__module__.startswith("feedline.")

    def order(self, seed: int, lap: int, shuffle: bool) -> Callable[[int], int]:
        """Return the function from a position in one lap over the data to a sample's index.

        It must depend on the arguments alone: ranks share out the positions, and a state is one.
        """
        if not shuffle:
            return int
        return functools.partial(_native.permute, shuffle_key(seed, lap), len(self))

    def replacement(self, index: int, key: int) -> int:
        """Return the index to try instead of a bad one, chosen by `key`, a random 64-bit number."""
        size = self.index_count
        return (index + 1 + key % max(size - 1, 1)) % size

    def read_ahead(self, index: int) -> None:
        """Begin to fetch a sample that will soon be asked for, without waiting for it."""

    def set_epoch(self, epoch: int) -> None:
        """Hear which epoch begins, before any of its samples is read."""

    def fingerprint(self) -> str | None:
        """Return text that differs for other data, so that a state for that is refused."""
        return _infer_fingerprint(self, 0, asks_itself=False)

    def describe(self, index: int) -> str:
        """Name a sample for an error, without loading it."""
        return f"item {index} of {type(self).__name__}"


class Adapter(Source):
    """Asks a dataset what it can answer, and gives the default for the rest.

    `own` is the dataset if it is a `Source`, or the one to which it forwards its attributes.
    Other datasets are not asked: their `describe`, say, means something else.
    """

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset
        own = getattr(dataset, "_as_source", None)
        self.own = own if isinstance(own, Source) else None
        self.lookahead = 0 if self.own is None else self.own.lookahead

    def __len__(self) -> int:
        return len(self.dataset)

    def overrides(self, name: str) -> bool:
        """It goes by the class, so that an attribute such as `self.order` hides nothing."""
        return getattr(type(self.own), name, None) not in (None, getattr(Source, name))

    def _ask(self, name: str, *arguments: Any) -> Any:
        if self.overrides(name):
            return getattr(type(self.own), name)(self.own, *arguments)
        return getattr(Source, name)(self, *arguments)

    @property
    def index_count(self) -> int:
        own: Any = self.own
        return own.index_count if self.overrides("index_count") else len(self)

    @property
    def is_static(self) -> bool:
        if isinstance(self.dataset, Source):
            return self.dataset.is_static
        return type(self.dataset) in (list, tuple, range, np.ndarray, np.memmap)

    def order(self, seed: int, lap: int, shuffle: bool) -> Callable[[int], int]:
        return self._ask("order", seed, lap, shuffle)

    def replacement(self, index: int, key: int) -> int:
        return self._ask("replacement", index, key)

    def read_ahead(self, index: int) -> None:
        self._ask("read_ahead", index)

    def set_epoch(self, epoch: int) -> None:
        if hasattr(self.dataset, "set_epoch"):
            self.dataset.set_epoch(epoch)

    def fingerprint(self) -> str | None:
        return _infer_fingerprint(self.dataset, 0)

    def describe(self, index: int) -> str:
        if self.overrides("describe"):
            return self._ask("describe", index)
        return f"item {index} of {type(self.dataset).__name__}"


def is_indexed(dataset: Any) -> bool:
    is_torch_iterable = any(kind.__name__ == "IterableDataset" for kind in type(dataset).__mro__)
    return hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__") and not is_torch_iterable


def _infer_fingerprint(dataset: Any, depth: int, asks_itself: bool = True) -> str | None:
    """Return None for a dataset of which nothing is known without loading its samples."""
    if (adapter := Adapter(dataset)).overrides("fingerprint") and asks_itself:
        return adapter._ask("fingerprint")
    if isinstance(getattr(dataset, "_fingerprint", None), str):  # Hugging Face
        return dataset._fingerprint
    if isinstance(dataset, (list, tuple, range, np.ndarray)) or is_tensor(dataset):
        return sequence_digest(dataset)
    # torchvision's folders, and torch's Subset, ConcatDataset and TensorDataset.
    held = [getattr(dataset, name, None) for name in ("samples", "indices", "dataset")]
    for name in ("datasets", "tensors"):
        if isinstance(parts := getattr(dataset, name, None), (list, tuple)):
            held += parts
    known = [
        _infer_fingerprint(each, depth + 1)
        for each in held
        if each is not None and depth < _DEEPEST
    ]
    return digest_of(known) if any(known) else None
