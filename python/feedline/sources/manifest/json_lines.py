"""The rows of a JSON Lines file."""

import json
from typing import Any

from feedline.sources.lines import Lines, content_digest
from feedline.sources.manifest.blocks import Blocks, TableError, is_utf8
from feedline.storage.local import LocalFile


class JsonRows:
    """Only where each line starts is kept, and a damaged line is one bad sample."""

    def __init__(self, file: LocalFile, encoding: str) -> None:
        self._lines = Lines(file if is_utf8(encoding) else _Transcoded(file, encoding))
        self.count = len(self._lines)
        self.digest = content_digest([self._lines.file])
        try:
            self.columns = list(self.get(0))
        except (ValueError, RecursionError) as error:
            raise TableError(
                f"JSON Lines has one object on each line, but the first gives: {error}"
            ) from None

    def get(self, index: int) -> dict[str, Any]:
        row = json.loads(self._lines[index])
        if not isinstance(row, dict):
            raise ValueError(f"a {type(row).__name__} is not a JSON object")
        return row


class _Transcoded(LocalFile):
    """A file's text as UTF-8, in memory."""

    def __init__(self, file: LocalFile, encoding: str) -> None:
        self._data = "".join(Blocks(file, encoding)).encode()
        super().__init__(file.path, len(self._data))

    def read(self, start: int, end: int) -> bytes:
        return self._data[start:end]
