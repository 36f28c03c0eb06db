"""`ParquetShards`."""

import bisect
import functools
import itertools
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from feedline import checks
from feedline.printable import printable
from feedline.sources.arrow import import_pyarrow
from feedline.sources.digest import digest_of
from feedline.sources.files import InFiles, open_all
from feedline.sources.order import shuffle_key
from feedline.sources.parquet.layout import Lanes
from feedline.sources.read_ahead import Admit, Reader, announce, claim, local_readers
from feedline.storage.listing import Location, expand
from feedline.storage.remote import readers
from feedline.storage.threads import DaemonPool

_AHEAD_BYTES, _AHEAD_ROWS = 32 << 20, 1 << 14  # twice the bytes from remote files
_FEW_LANES = 4
# One thread reads so many local cells, from anywhere, or the remote ones within so many bytes.
_LOCAL_CELLS, _REMOTE_CELLS = 32, 1 << 20
# Few, since each holds a row group twice while it decompresses one.
_unpackers = DaemonPool("feedline-parquet", 2)
_remote_unpackers = DaemonPool("feedline-parquet", 8)


class ParquetShards(InFiles):
    """The rows of Parquet files, as dicts. It reads only `columns`, in bounded memory.

    `urls` and `shuffle_by` are as for `TarShards`. A list of numbers is an array of their own type.
    A binary cell, or a Hugging Face dict of "bytes" and "path", is a source for `Image`, `Video`
    and `Audio` as it is.
    """

    def __init__(
        self,
        urls: Location | Iterable[Location],
        columns: Sequence[str] | None = None,
        *,
        shuffle_by: str = "block",
    ) -> None:
        import_pyarrow()
        from feedline.sources.parquet.file import ParquetFile

        self.shuffle_by = checks.choice("shuffle_by", shuffle_by, ("block", "sample"))
        if isinstance(columns, str) or (columns is not None and not (columns := tuple(columns))):
            raise ValueError(f"columns must be a list of one or more names, not {columns!r}")
        self.urls = expand(urls, (".parquet", ".parq", ".pq"))
        self._files = files = open_all(self.urls, functools.partial(ParquetFile, columns))
        self.columns = list(dict.fromkeys(columns or files[0].names))
        for file in files:
            if (
                not set(self.columns)
                <= set(file.names)
                <= set(file.names if columns else self.columns)
            ):
                wanted = "columns asks for" if columns else f"{printable(files[0].name)} has"
                raise ValueError(
                    f"{printable(file.name)} has the columns {file.names}, but {wanted} "
                    f"{self.columns}: give columns= that every file has"
                )
        self._first_rows = [np.concatenate([[0], np.cumsum(file.rows)]).tolist() for file in files]
        self._starts = [0, *itertools.accumulate(firsts[-1] for firsts in self._first_rows)]
        self._has_cells = any(file.costs.cells for file in files)
        self._is_remote = any(file.file.is_remote for file in files)
        if len(self):
            self._layout = Lanes([file.rows for file in files], [file.costs for file in files])
            row_bytes = sum(file.row_bytes * int(file.rows.sum()) for file in files) / len(self)
            rows_ahead = int(_AHEAD_BYTES * (1 + self._is_remote) / row_bytes)
            self.lookahead = min(max(rows_ahead, 4), _AHEAD_ROWS, len(self))

    def __getitem__(self, index: int) -> dict[str, Any]:
        return claim(self, self._reader, checks.position(index, len(self)))

    def __repr__(self) -> str:
        return f"ParquetShards({len(self)} rows of {self.columns} in {len(self.urls)} files)"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_reader"}

    def read_ahead(self, index: int) -> None:
        group: Any = self._group_of(index)
        size = self._files[group[0]].row_bytes
        if self._has_cells:
            group = (group, index * size // _REMOTE_CELLS) if self._is_remote else None
        announce(self, self._reader, group, index, size)

    def order(self, seed: int, lap: int, shuffle: bool) -> Callable[[int], int]:
        if shuffle and self.shuffle_by == "block" and len(self) and not self._layout.fits_in_memory:
            if self._layout.lanes < _FEW_LANES:
                warnings.warn(
                    f"{printable(self._files[0].name)} has pages so large that the shuffle draws "
                    f"from only {self._layout.lanes} places at once: write it with smaller row "
                    "groups",
                    stacklevel=2,
                )
            return self._layout.shuffled(shuffle_key(seed, lap))
        return super().order(seed, lap, shuffle)

    def fingerprint(self) -> str:
        """The columns count, since the order depends on their size."""
        digests = (file.digest for file in self._files)
        return digest_of([self.shuffle_by, sorted(self.columns), *digests])

    def describe(self, index: int) -> str:
        number, row = self._find(index)
        return f"{self._files[number].name}, row {row}"

    @functools.cached_property
    def _reader(self) -> Reader:
        near = max(self.lookahead // 2, 1)
        if not self._is_remote:
            if self._has_cells:
                return Reader(self._read, local_readers, _LOCAL_CELLS, near)
            return Reader(self._read, _unpackers, near=near)
        pool = readers if self._has_cells else _remote_unpackers
        return Reader(self._read, pool, near=near)

    def _group_of(self, index: int) -> tuple[int, int]:
        number, row = self._find(index)
        return number, bisect.bisect_right(self._first_rows[number], row) - 1

    def _read(self, indices: list[int], admit: Admit) -> dict[int, Any]:
        samples: dict[int, Any] = {}
        for place, each in itertools.groupby(indices, self._group_of):
            samples |= self._read_group(*place, each, admit)
        return samples

    def _read_group(
        self, number: int, group: int, indices: Iterable[int], admit: Admit
    ) -> dict[int, Any]:
        file, first = self._files[number], self._starts[number] + self._first_rows[number][group]
        lanes = 1 + self._layout.lanes * int(file.rows[group]) // len(self)
        wanted = [index - first for index in indices]
        rows = file.read(group, wanted, lanes, lambda row, size: admit(first + row, size))
        return {first + at: {name: row[name] for name in self.columns} for at, row in rows.items()}
