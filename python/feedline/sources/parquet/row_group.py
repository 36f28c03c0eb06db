"""Reads rows of one row group: large cells by offset, and the other columns through pyarrow."""

import contextlib
import functools
import itertools
import threading
from array import array
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from feedline.sources.parquet.bodies import TAIL_BYTES, Rereading
from feedline.sources.parquet.cells import Cells
from feedline.sources.parquet.footer import Footer, Leaf, is_read_by_offset
from feedline.sources.parquet.layout import BLOCK_BYTES, Costs, block_rows
from feedline.sources.parquet.recent import recent
from feedline.sources.parquet.records import (
    BYTE_ARRAY,
    Chunk,
    Codec,
    DamagedError,
    read_page_header,
)
from feedline.sources.parquet.values import python_values, spelt_out
from feedline.sources.read_ahead import Admit
from feedline.sources.spans import Cursor, RandomAccess, merged
from feedline.storage.objects import Span

_STREAM_BUFFER = 1 << 20
_MOST_STREAMS = 16
# Below this a block becomes Python's values at once, which is quicker than a few rows at a time.
_SMALL_BLOCK = 128 << 10
_SMALL_DICTIONARY = 256  # bytes, up to which its values may as well be spelt out
_INDEX_BYTES = 4
_DICTIONARY_HEADER = 64  # bytes, at most
ROW_BYTES = 400  # what a dict and its values add


class RowGroup:
    """`lanes` is how many readers are likely to go through it at once."""

    def __init__(
        self, key: Any, file: RandomAccess, footer: Footer, number: int, costs: Costs, lanes: int
    ) -> None:
        self._key, self._file, self._metadata, self._number = key, file, footer.metadata, number
        self._rows, self._block_rows = (
            footer.rows[number],
            block_rows(footer.rows[number], costs.arrow),
        )
        self._cells: dict[Leaf, Cells] = {}
        self._others, self._spans = [], []
        self._dictionaries: dict[int, Chunk] = {}
        self._repetitive: list[int] | None = None
        self._arrow_bytes = int(costs.arrow) + ROW_BYTES
        self.size = 2048
        for leaf, chunk in footer.chunks(number):
            if is_read_by_offset(leaf, chunk):
                if chunk.values != self._rows:
                    raise DamagedError("a column has another number of rows than its row group")
                self._cells[leaf] = Cells(Rereading(file, lanes + 1), chunk, leaf.most_defined)
                tail = TAIL_BYTES if chunk.codec == Codec.SNAPPY else 1024
                self.size += lanes * file.is_remote * tail
                self.size += 32 * self._rows + chunk.stored_size // 512
                continue
            self._others.append(leaf.number)
            self._spans.append(chunk.span)
            has_dictionary = chunk.physical_type == BYTE_ARRAY and chunk.start < chunk.data_start
            if has_dictionary and leaf.may_be_dictionary:
                self._dictionaries[leaf.number] = chunk
        # Each with the number of the block that it gives next.
        self._streams: list[tuple[int, Iterator[Any]]] = []
        self._lock = threading.Lock()
        if self._block_rows < self._rows:
            self.size += min(lanes, _MOST_STREAMS) * BLOCK_BYTES

    def read(self, rows: list[int], admit: Admit) -> dict[int, dict[str, Any]]:
        """The rows are in order. Those for which there is no room are left out."""
        samples = self._read_others(rows, admit) if self._others else {row: {} for row in rows}
        if not self._cells:
            return samples
        sizes = dict.fromkeys(samples, self._arrow_bytes)

        def admit_cell(row: int, size: int) -> bool:
            sizes[row] += size
            return admit(row, sizes[row])

        for leaf, cells in self._cells.items():
            name, *field = leaf.path
            found = cells.read(list(samples), admit_cell)
            samples = {row: samples[row] for row in found}
            for row, data in found.items():
                sample = samples[row]
                cell = data.decode() if leaf.is_text and data is not None else data
                if not field:
                    sample[name] = cell
                elif sample[name] is not None:
                    sample[name] = {field[0]: cell} | sample[name]
        return samples

    def _read_others(self, rows: list[int], admit: Admit) -> dict[int, dict[str, Any]]:
        samples: dict[int, dict[str, Any]] = {}
        for number, group in itertools.groupby(rows, self._block_of):
            block, more = recent.get((self._key, number), functools.partial(self._block, number))
            if more:
                wanted = [row for row in group if admit(row, self._arrow_bytes + more)]
            else:
                wanted = list(group)
            inside = [row - number * self._block_rows for row in wanted]
            if isinstance(block, list):
                found = [{k: _copied(v) for k, v in block[row].items()} for row in inside]
            else:
                found = _take(block, inside)
            samples.update(zip(wanted, found, strict=True))
        return samples

    def _is_repetitive(self, chunk: Chunk, cursor: Cursor) -> bool:
        """Whether a column may be far larger once spelt out, and is so read as a dictionary.

        That is no good for one that goes on without it: each block would have all values so far.
        """
        cursor.seek(chunk.start)
        start = cursor.read(min(_DICTIONARY_HEADER, chunk.stored_size))
        dictionary = read_page_header(start, chunk.start)
        size, distinct = dictionary.plain_size, max(dictionary.values, 1)
        has_only_indices = chunk.plain_size - size <= _INDEX_BYTES * chunk.values + 1024
        return size > _SMALL_DICTIONARY and (
            (has_only_indices and abs(chunk.values - distinct) > chunk.values // 64)
            or chunk.values * size // distinct > 2 * chunk.plain_size
        )

    def _block_of(self, row: int) -> int:
        return row // self._block_rows

    def _block(self, number: int) -> tuple[tuple[Any, int], int]:
        """Return its rows with the bytes that each gains when it is spelt out, and its size."""
        if self._block_rows < self._rows:
            table = pa.Table.from_batches([self._streamed(number)])
        else:
            reader = self._reader(merged(self._spans, 4096), 0)
            table = reader.read_row_group(self._number, self._others, use_threads=False)
        if table.num_rows != min(self._block_rows, self._rows - number * self._block_rows):
            raise DamagedError("a column has another number of rows than its row group")
        pa.default_memory_pool().release_unused()
        size = table.get_total_buffer_size()
        more = sum(spelt_out(part) for column in table.columns for part in column.chunks)
        if self._cells and size + more < _SMALL_BLOCK:
            with contextlib.suppress(UnicodeError):  # which must cost only its own row
                return (_as_dicts(table), 0), size + more + ROW_BYTES * table.num_rows
        return (table, more // table.num_rows), size

    def _streamed(self, number: int) -> Any:
        with self._lock:
            usable = [each for each in self._streams if each[0] <= number]
            if usable:
                self._streams.remove(entry := max(usable, key=lambda each: each[0]))
                at, batches = entry
            else:
                reader = self._reader([], _STREAM_BUFFER)
                arguments = self._block_rows, [self._number], self._others
                at, batches = 0, reader.iter_batches(*arguments, use_threads=False)
            if (batch := next(itertools.islice(batches, number - at, None), None)) is None:
                raise DamagedError("a column has fewer rows than its row group")
            if (number + 1) * self._block_rows < self._rows:
                self._streams = [*self._streams[1 - _MOST_STREAMS :], (number + 1, batches)]
            return batch

    def _reader(self, spans: list[Span], buffer_size: int) -> Any:
        """`spans` are read first, or pyarrow would make a request for each column."""
        cursor = Cursor(self._file, 0, self._file.size, spans=spans)
        if self._repetitive is None:
            chunks = self._dictionaries.items()
            self._repetitive = [at for at, chunk in chunks if self._is_repetitive(chunk, cursor)]
        return pq.ParquetFile(
            cursor,
            metadata=self._metadata,
            read_dictionary=self._repetitive or None,
            buffer_size=buffer_size,
            pre_buffer=False,
            page_checksum_verification=True,
        ).reader


def _take(table: Any, rows: list[int]) -> list[dict[str, Any]]:
    # `pyarrow.array` would import pandas, which takes a second.
    indices = pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(array("q", rows))])
    try:
        return _as_dicts(table.take(indices))
    except pa.ArrowNotImplementedError:  # as for string views
        return [_as_dicts(table.slice(row, 1))[0] for row in rows]


def _as_dicts(table: Any) -> list[dict[str, Any]]:
    names, columns = table.column_names, map(python_values, table.columns)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _copied(value: Any) -> Any:
    """A user's function may change its sample in place."""
    if type(value) is dict:
        return {key: _copied(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    return value.copy() if hasattr(value, "__array_interface__") else value
