"""One Parquet file. It keeps only its counts of rows: the rest is read again when it is needed."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from feedline.errors import DecodeError, StorageError
from feedline.sources.digest import digest_of
from feedline.sources.parquet.footer import Footer
from feedline.sources.parquet.recent import recent
from feedline.sources.parquet.records import DamagedError
from feedline.sources.parquet.row_group import ROW_BYTES, RowGroup
from feedline.sources.read_ahead import Admit
from feedline.sources.spans import RandomAccess
from feedline.storage.copies import hold_folder
from feedline.storage.media import source_name
from feedline.storage.reading import version_of

_CACHED_UNIT = 256 << 10
_PARSED_FOOTER = 10  # times its stored size


class ParquetFile:
    def __init__(self, columns: Sequence[str] | None, location: str) -> None:
        self.name, self._columns = source_name(location), columns
        self.file = RandomAccess(location, version_of(location), _CACHED_UNIT)
        with self._naming_damage(self.name):
            footer, size = self._read_footer()
            self.names, self.costs = footer.names, footer.costs()
        self.rows = np.array(footer.rows, np.int64)
        self.row_bytes = int(self.costs.arrow + self.costs.cells) + ROW_BYTES
        self.digest = digest_of([footer.probe, footer.data])
        self._key = location, self.file.version, self.digest, columns
        if self.costs.pages:
            hold_folder()
        recent.put(self._key, footer, size)

    def read(self, group: int, rows: list[int], lanes: int, admit: Admit) -> dict[int, Any]:
        def open_group() -> tuple[RowGroup, int]:
            footer = recent.get(self._key, self._read_footer)
            opened = RowGroup(key, self.file, footer, group, self.costs, lanes)
            return opened, opened.size

        key = self._key, group
        with self._naming_damage(f"{self.name}, row group {group}"):
            if not self.file.is_remote:
                self.file.read(0, 0)  # raises if it has changed
            return recent.get(key, open_group).read(rows, admit)

    def _read_footer(self) -> tuple[Footer, int]:
        footer = Footer(self.file, self._columns)
        return footer, _PARSED_FOOTER * len(footer.data)

    @staticmethod
    @contextlib.contextmanager
    def _naming_damage(name: str) -> Iterator[None]:
        try:
            yield
        except StorageError, MemoryError:
            raise
        except (DamagedError, pa.ArrowException, UnicodeError, OverflowError, OSError) as error:
            if getattr(error, "errno", None) is not None:
                raise
            origin = "" if isinstance(error, DamagedError) else "pyarrow cannot read it: "
            raise DecodeError(f"{name}: {origin}{str(error).strip()}") from None
