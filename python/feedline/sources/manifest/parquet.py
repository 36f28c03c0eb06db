"""The rows of one Parquet file, loaded whole."""

from typing import Any

from feedline.errors import StorageError
from feedline.sources.arrow import import_pyarrow
from feedline.sources.lines import content_digest
from feedline.sources.manifest.blocks import TableError
from feedline.sources.spans import Cursor
from feedline.storage.local import LocalFile


class ParquetRows:
    def __init__(self, file: LocalFile) -> None:
        pyarrow = import_pyarrow()
        from pyarrow.parquet import ParquetFile

        try:
            # With these options only a little of the file is in memory beside the table.
            reader = ParquetFile(Cursor(file, 0, file.size), pre_buffer=False, buffer_size=1 << 20)
            batches = reader.iter_batches(1024, use_threads=False)
            table = pyarrow.Table.from_batches(batches, reader.schema_arrow)
        except StorageError:
            raise
        except (pyarrow.ArrowException, OSError) as error:
            raise TableError(f"cannot read the Parquet file: {error}") from None
        pyarrow.default_memory_pool().release_unused()
        self.columns, self.count = table.column_names, table.num_rows
        self._cells = dict(zip(self.columns, table.columns, strict=True))
        self.digest = content_digest([file])

    def get(self, index: int) -> dict[str, Any]:
        return {name: cells[index].as_py() for name, cells in self._cells.items()}
