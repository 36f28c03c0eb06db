"""The cells of a delimited file, in little memory, and the type of each column."""

import bisect
import hashlib
import itertools
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from feedline.arrays.dtypes import Array
from feedline.sources.manifest.cells import is_missing, is_number
from feedline.sources.manifest.spool import Spool, Spooled

END = b"\xff"  # follows each cell, since UTF-8 never has it
_RUN_CELLS = 16
_RUN_BYTES = 1024
_SAMPLED_CELLS = 200
# Three zeros after a point may be a thousand.
_WHOLE_NUMBERS = re.compile(rb"(?:(?:0|-?[1-9]\d{0,17})(?:\.(?:0{4,}|00?))?\xff)*+")
_IDENTIFIER = re.compile(r"0\d+|-?\d{19,}")


class Chunk(NamedTuple):
    """Some cells of one column, each followed by `END`, and where each `END` is."""

    data: bytes
    ends: Array

    @classmethod
    def of(cls, cells: Iterable[str]) -> Chunk:
        data = END.join(map(str.encode, cells)) + END
        return cls(data, np.flatnonzero(np.frombuffer(data, np.uint8) == END[0]))


class Column:
    """Cells in chunks. Only the start of each run of a few cells is noted."""

    def __init__(self) -> None:
        self.parts: list[tuple[bytes | Spooled, array[int], int]] = []
        self.is_empty = True
        self.first_text: int | None = None  # the first row that has no whole number
        self._count = 0

    def extend(self, chunk: Chunk, spool: Spool) -> None:
        data, ends = chunk
        if self.first_text is None and not _are_natural_numbers(data, ends):
            whole = _WHOLE_NUMBERS.match(data)
            if whole and whole.end() < len(data):
                self.first_text = self._count + data.count(END, 0, whole.end())
        run = min(max(_RUN_BYTES * len(ends) // len(data), 1), _RUN_CELLS)
        starts = np.concatenate([[0], ends[run - 1 :: run] + 1, [len(data)]])
        self.parts.append((spool.keep(data), array("q", starts.astype(np.int64).tobytes()), run))
        self.is_empty &= len(data) == len(ends)
        self._count += len(ends)

    def cell(self, chunk: int, at: int) -> str:
        data, starts, run = self.parts[chunk]
        number, place = divmod(at, run)
        return data[starts[number] : starts[number + 1]].split(END, place + 1)[place].decode()

    def __iter__(self) -> Iterator[str]:
        for data, _, _ in self.parts:
            yield from map(bytes.decode, data[:].split(END)[:-1])

    def __contains__(self, cell: str) -> bool:
        return any(END + cell.encode() + END in END + data[:] for data, _, _ in self.parts)

    def is_mostly_numbers(self) -> bool:
        filled = itertools.islice(filter(None, self), 0 if self.is_empty else _SAMPLED_CELLS)
        cells = [cell for cell in filled if not is_missing(cell)]
        numbers = sum(map(is_number, cells))
        return 2 * numbers > len(cells) and not any(map(_IDENTIFIER.fullmatch, cells))


def _are_natural_numbers(data: bytes, ends: Array) -> bool:
    """The usual case of `_WHOLE_NUMBERS`, several times as fast."""
    everything = np.frombuffer(data, np.uint8)
    if not data[:1].isdigit() or np.count_nonzero(everything - ord("0") > 9) != len(ends):
        return False
    lengths = np.diff(ends, prepend=-1) - 1
    has_leading_zero = (everything[ends - lengths] == ord("0")) & (lengths > 1)
    return bool(lengths.min() > 0 and lengths.max() <= 18 and not has_leading_zero.any())


class Columns:
    def __init__(self, width: int) -> None:
        self.columns = [Column() for _ in range(width)]
        self.starts = [0]  # each chunk's first row

    def __len__(self) -> int:
        return self.starts[-1]

    def extend(self, chunks: Sequence[Chunk], spool: Spool) -> None:
        for column, chunk in zip(self.columns, chunks, strict=True):
            column.extend(chunk, spool)
        self.starts.append(len(self) + len(chunks[0].ends))

    def row(self, index: int) -> list[str]:
        chunk = bisect.bisect_right(self.starts, index) - 1
        at = index - self.starts[chunk]
        return [column.cell(chunk, at) for column in self.columns]

    def digest(self) -> str:
        """It is `digest_of` the columns, each with a zero byte after every cell."""
        digest = hashlib.blake2b(digest_size=12)
        for column in self.columns:
            for data, _, _ in column.parts:
                digest.update(data[:].replace(END, b"\0"))
            digest.update(b"\0")
        return digest.hexdigest()
