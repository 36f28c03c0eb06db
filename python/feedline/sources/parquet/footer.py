"""What a Parquet file's footer says of the columns that are wanted."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from feedline.sources.digest import evenly_spaced
from feedline.sources.parquet import records
from feedline.sources.parquet.layout import WHOLE_BYTES, Costs, page_charge
from feedline.sources.parquet.records import Chunk, Codec, DamagedError, Encoding
from feedline.sources.spans import RandomAccess

_LIKELY_SIZE = 32 << 10
_PROBED_BYTES = 8 << 10  # of the data before the footer; saved states depend on it
_LARGE_CELL = 8 << 10
_SAMPLED_GROUPS = 8
_WIDTHS = {0: 1, 1: 4, 4: 4}  # in memory, of BOOLEAN, INT32 and FLOAT; for the others 8 is taken


class Leaf(NamedTuple):
    """One of Parquet's columns. A struct or a list has one for each of its plain parts."""

    number: int
    path: tuple[str, ...]
    is_cell: bool  # one string or binary value in each row, that can be read on its own
    is_text: bool
    most_defined: int
    may_be_dictionary: bool  # whether pyarrow can give each of its distinct values just once


def read_footer(file: RandomAccess) -> tuple[bytes, bytes]:
    """Return the last of the data too, since rows in another order can have the same footer."""
    tail = bytes(file.read(max(file.size - _LIKELY_SIZE, 0), file.size))
    if tail.startswith(b"version https://git-lfs"):
        raise DamagedError("it is a Git LFS pointer, and not the Parquet file: run git lfs pull")
    if not tail.endswith(b"PAR1") or file.size < 12:
        cause = "it is encrypted" if tail.endswith(b"PARE") else "it is truncated, or not Parquet"
        raise DamagedError(cause)
    if (size := int.from_bytes(tail[-8:-4], "little") + 8) > file.size:
        raise DamagedError("its footer is damaged")
    if (wanted := min(size + _PROBED_BYTES, file.size)) > len(tail):
        tail = bytes(file.read(file.size - wanted, file.size - len(tail))) + tail
    return tail[-wanted:-size], tail[-size:]


class Footer:
    def __init__(self, file: RandomAccess, columns: Sequence[str] | None) -> None:
        (self.probe, self.data), self._file_size = read_footer(file), file.size
        opened = pq.ParquetFile(pa.BufferReader(b"PAR1" + self.data))
        self.metadata, schema = opened.metadata, opened.schema_arrow
        self._places, self.rows = records.read_groups(self.data)
        if not sum(self.rows) == self.metadata.num_rows < 1 << 40:
            raise DamagedError("its footer's counts of rows do not add up")
        self.names: list[str] = schema.names
        if len(set(self.names)) < len(self.names):
            raise DamagedError(f"it has two columns of one name: {self.names}")
        self.leaves = [
            self._leaf(number, tuple(path), schema.field(path[0]).type)
            for number, path in enumerate(opened.reader.column_paths)
            if columns is None or path[0] in columns
        ]

    def _leaf(self, number: int, path: tuple[str, ...], kind: Any) -> Leaf:
        is_text = kind in (pa.string(), pa.large_string())
        if pa.types.is_struct(kind) and len(path) == 2:
            # Another field must tell a null struct from a null in it.
            is_told = any(not _is_binary(field.type) for field in kind)
            is_cell = is_told and any(f.name == path[1] and _is_binary(f.type) for f in kind)
        else:
            is_cell = _is_binary(kind) or is_text
        most_defined = self.metadata.schema.column(number).max_definition_level
        return Leaf(number, path, is_cell, is_text, most_defined, _is_plain(kind))

    def chunks(self, group: int) -> list[tuple[Leaf, Chunk]]:
        numbers = [leaf.number for leaf in self.leaves]
        chunks = records.read_chunks(self.data, self._places[group], numbers, self._file_size)
        return list(zip(self.leaves, chunks, strict=True))

    def costs(self) -> Costs:
        """The order rests on these, so how they are worked out never changes."""
        rows = arrow = cells = most_dictionaries = most_pages = 0
        for group in evenly_spaced(len(self.rows), _SAMPLED_GROUPS):
            rows, dictionaries, pages = rows + self.rows[group], 0, 0
            for leaf, chunk in self.chunks(group):
                if is_read_by_offset(leaf, chunk):
                    cells += chunk.plain_size
                    # The footer does not say how large its pages are: one may be all of it.
                    pages += page_charge(chunk.plain_size) * (chunk.codec > Codec.SNAPPY)
                else:
                    least = chunk.values * _WIDTHS.get(chunk.physical_type, 8)
                    arrow += max(chunk.plain_size, least)
                    dictionaries += max(chunk.data_start - chunk.start, 0)
            most_dictionaries = max(most_dictionaries, dictionaries)
            most_pages = max(most_pages, pages)
        return Costs(arrow / max(rows, 1), cells / max(rows, 1), most_dictionaries, most_pages)


def is_read_by_offset(leaf: Leaf, chunk: Chunk) -> bool:
    return (
        leaf.is_cell
        and chunk.plain_size >= _LARGE_CELL * chunk.values > 0
        # Text is mostly small, and a request for each row would be too many.
        and (not leaf.is_text or chunk.plain_size > WHOLE_BYTES)
        and chunk.codec in set(Codec)
        and chunk.encodings <= set(Encoding)
    )


def _is_plain(kind: Any) -> bool:
    """Whether it has no map or extension, which prescribe the types of their parts."""
    if pa.types.is_map(kind) or isinstance(kind, pa.BaseExtensionType):
        return False
    return all(_is_plain(kind.field(at).type) for at in range(kind.num_fields))


def _is_binary(kind: Any) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())
