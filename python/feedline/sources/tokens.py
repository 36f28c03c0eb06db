"""`TokenWindows`."""

import functools
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline import checks
from feedline.arrays.dtypes import Array
from feedline.decoding.npy import LONGEST_HEADER, npy_header
from feedline.errors import DecodeError
from feedline.sources.digest import digest_of
from feedline.sources.files import InFiles, open_all
from feedline.sources.lines import probes
from feedline.sources.read_ahead import NEAR_SAMPLES, Admit, Reader, announce, claim
from feedline.sources.spans import Pieces, RandomAccess, merged
from feedline.storage.listing import Location, expand
from feedline.storage.media import printable_name, source_name
from feedline.storage.reading import version_of
from feedline.storage.remote import readers
from feedline.storage.settings import disk_cache

_GROUP_TOKENS = 1 << 14


class _TokenFile(RandomAccess):
    def __init__(self, dtype: Any, location: str) -> None:
        super().__init__(location, version_of(location))
        self.name, name = source_name(location), printable_name(location)
        if self.read(0, 6) == b"\x93NUMPY":
            start = self.read(0, LONGEST_HEADER)
            shape, is_fortran, self.dtype, self.offset = npy_header(start, self.size, name)
            if is_fortran and sum(side > 1 for side in shape) > 1:
                raise ValueError(f"{name}: tokens must be stored in C order")
        elif dtype is None:
            raise ValueError(f"{name} is not .npy, so give its dtype, such as 'uint16'")
        elif self.size % np.dtype(dtype).itemsize:
            raise DecodeError(f"{name}: {self.size} bytes are not whole {np.dtype(dtype)} tokens")
        else:
            self.dtype, self.offset = np.dtype(dtype), 0
        if self.dtype.kind not in "iu":
            raise ValueError(f"{name}: tokens are integers, not {self.dtype}")
        self.count = (self.size - self.offset) // self.dtype.itemsize


class TokenWindows(InFiles):
    """Windows of `length` token ids, as int64 arrays, each read from where it lies.

    A file is a .npy array, or raw numbers of `dtype`. Windows start `stride` apart, by default
    `length`, and never cross from one file to the next.
    """

    def __init__(
        self,
        paths: Location | Iterable[Location],
        length: int,
        *,
        stride: int | None = None,
        dtype: Any = None,
    ) -> None:
        self.length = checks.integer("length", length, 1)
        self.stride = self.length if stride is None else checks.integer("stride", stride, 1)
        locations = expand(paths, (".bin", ".npy"))
        self._files = open_all(locations, functools.partial(_TokenFile, dtype))
        counts = (max((file.count - self.length) // self.stride + 1, 0) for file in self._files)
        self._starts = [0, *itertools.accumulate(counts)]
        if any(file.is_remote for file in self._files):
            self.lookahead = min(2 * NEAR_SAMPLES, len(self))
        self._digest: str | None = None

    def __getitem__(self, index: int) -> Array:
        number, window = self._find(index)
        if (file := self._files[number]).is_remote:
            data = claim(self, Reader(self._read, readers), self._starts[number] + window)
        else:
            data = file.read(*self._span(file, window))
        return np.frombuffer(data, file.dtype).astype(np.int64)

    def read_ahead(self, index: int) -> None:
        number, window = self._find(index)
        if (file := self._files[number]).is_remote:
            group = number, window * self.stride // _GROUP_TOKENS
            size = self.length * file.dtype.itemsize
            announce(self, Reader(self._read, readers), group, index, size)

    def fingerprint(self) -> str:
        if self._digest is None:
            files = {file.location: file for file in self._files}
            found = open_all([file.location for file in self._files], lambda at: probes(files[at]))
            content = digest_of([self._starts, digest_of(itertools.chain(*found))])
            self._digest = digest_of([content, self.length, self.stride])
        return self._digest

    def describe(self, index: int) -> str:
        number, window = self._find(index)
        return f"{self._files[number].name} at token {window * self.stride}"

    def _span(self, file: _TokenFile, window: int) -> tuple[int, int]:
        start = file.offset + window * self.stride * file.dtype.itemsize
        return start, start + self.length * file.dtype.itemsize

    def _read(self, indices: list[int], _: Admit) -> dict[int, Any]:
        number = self._find(indices[0])[0]
        file = self._files[number]
        wanted = {index: self._span(file, index - self._starts[number]) for index in indices}
        # The cache knows a range by its ends, and another epoch has other neighbours.
        spans = list(wanted.values()) if disk_cache() else merged(wanted.values())
        pieces = Pieces(spans, itertools.starmap(file.read, spans))
        return {index: pieces.get(*span) for index, span in wanted.items()}
