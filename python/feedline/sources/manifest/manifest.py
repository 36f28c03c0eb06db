"""`Manifest`."""

import json
import logging
import os
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from feedline import checks
from feedline.errors import DecodeError
from feedline.sources.manifest.blocks import TableError
from feedline.sources.manifest.delimited import DelimitedRows
from feedline.sources.manifest.json_lines import JsonRows
from feedline.sources.manifest.parquet import ParquetRows
from feedline.sources.protocol import Source
from feedline.storage.copies import plain_file
from feedline.storage.listing import Location
from feedline.storage.media import is_url, redact, source_name

_OTHER_FORMATS = {
    b"PK\x03\x04": "a spreadsheet or zip file",
    b"\xd0\xcf\x11\xe0": "an Excel file",
    b"\x1f\x8b": "compressed twice",
    b"\xfd7zXZ\0": "compressed with xz",
    b"BZh91AY&SY": "compressed with bzip2",
}
# Ends at a byte-order mark or among Latin characters: only there can UTF-16 be told.
_TELLING = re.compile(rb"^(?=[\xfe\xff])|[\t-~]\0(?=(?:[\t-~]\0){3})")

_log = logging.getLogger("feedline")


class Manifest(Source):
    """The rows of a CSV, TSV, JSON Lines or Parquet file, or of a `path label` list, as dicts.

    The format is told by content, as is gzip or Zstandard. A text column is read as `int` if every
    cell is a whole number, such as 3 or 3.0, and otherwise as `str`; `types` gives other functions
    by column. `columns` names the columns of a file without a header, which by default are "path"
    and "label". `delimiter`, and an `encoding` that is Unicode, are found out unless given.
    """

    def __init__(
        self,
        path: Location,
        *,
        types: Mapping[str, Callable[[Any], Any]] | None = None,
        columns: Sequence[str] | None = None,
        delimiter: str | None = None,
        encoding: str | None = None,
    ) -> None:
        path = os.fsdecode(path)
        self.path = path if is_url(path) else os.path.abspath(os.path.expanduser(path))
        self._types = dict(types or {})
        try:
            self._rows = _open_rows(self.path, columns, delimiter, encoding, self._types)
        except TableError as error:
            raise DecodeError(f"{source_name(self.path)}: {error}") from None
        self.columns: list[str] = self._rows.columns
        if unknown := [name for name in self._types if name not in self.columns]:
            raise ValueError(f"types names {unknown}, but the columns are {self.columns}")

    def __len__(self) -> int:
        return self._rows.count

    def __getitem__(self, index: int) -> dict[str, Any]:
        index, name = checks.position(index, self._rows.count), None
        try:
            row = self._rows.get(index)
            for name, convert in self._types.items():
                row[name] = convert(row[name])
        except (ValueError, KeyError, RecursionError) as error:
            column = "" if name is None else f", column {name!r}"
            raise DecodeError(f"{self.describe(index)}{column}: {error}") from error
        return row

    def __repr__(self) -> str:
        return f"Manifest({source_name(self.path)!r}: {len(self)} rows of {self.columns})"

    def resolve(self, path: str) -> str:
        """Return a path or URL to read. A relative one starts at the manifest's folder."""
        if is_url(path) or path.startswith("/"):
            return path
        folder, path = posixpath.dirname(redact(self.path)), path.replace("\\", "/")
        if not is_url(folder):
            return f"{folder}/{path.removeprefix('./')}"
        scheme, _, rest = folder.partition("://")
        return f"{scheme}://{posixpath.normpath(f'{rest}/{path}')}"

    def fingerprint(self) -> str:
        return self._rows.digest

    def describe(self, index: int) -> str:
        return f"{source_name(self.path)}, row {index + 1}"


def _open_rows(
    path: str,
    columns: Sequence[str] | None,
    delimiter: str | None,
    encoding: str | None,
    types: Mapping[str, Any],
) -> DelimitedRows | JsonRows | ParquetRows:
    file = plain_file(path)
    start = file.read(0, 4096)
    if start.startswith(b"PAR1"):
        return ParquetRows(file)
    for magic, what in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise TableError(f"it is {what}; save it as plain CSV")
    # It tells only UTF-8, -16 and -32 apart. A guess among code pages could give wrong text.
    at = telling.end() & ~1 if (telling := _TELLING.search(start)) else 0
    is_guessed, encoding = not encoding, encoding or json.detect_encoding(start[at:])
    text = start.decode(encoding, errors="ignore")
    is_misread = encoding.endswith(("-le", "-be")) and b"\n" in start and "\n" not in text
    if is_guessed and (text.count("\0") > len(text) // 4 or is_misread):
        raise TableError(
            "its zero bytes leave the encoding unclear; give it, such as encoding='utf-16-le'"
        )
    if re.match(r"\ufeff?\s*(\{|\[\s*\{)", text):
        return JsonRows(file, encoding)
    try:
        rows = DelimitedRows(file, encoding, columns, delimiter, types)
    except TableError:
        if re.search(r'\n\{ *"[^"]*" *:', text):
            first = text.strip().splitlines()[0][:80]
            raise TableError(f"it looks like JSON Lines below {first!r}; remove that") from None
        raise
    for doubt in rows.doubts:
        _log.warning("%s: %s", source_name(path), doubt)
    return rows
