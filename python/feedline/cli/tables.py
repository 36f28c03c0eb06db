"""Tells whether rows and lines hold media, list the paths of media, or are text."""

__lazy_modules__ = ["statistics"]

import argparse
import contextlib
import functools
import json
import statistics
from collections.abc import Callable
from typing import Any

from feedline.cli import contents
from feedline.cli.contents import Content
from feedline.cli.data import PROBED_SAMPLES, Data, mixed
from feedline.cli.formats import format_of, kind_of
from feedline.errors import DecodeError
from feedline.sources.manifest.manifest import Manifest
from feedline.sources.parquet.parquet_shards import ParquetShards
from feedline.sources.text import TextLines
from feedline.storage.media import is_url, source_name

_LONGEST_CAPTION = 1000  # characters, on average; web pages have several times as many


def open_parquet(shards: ParquetShards, options: argparse.Namespace) -> Data:
    rows = _first(shards)
    if not options.text and (kinds := contents.media_columns(rows, options.column)):
        return Data(shards, functools.partial(contents.of_cells, kinds, options.column))
    if _is_text(rows, options):
        return Data(shards, contents.of_text_row)
    of_cells = functools.partial(contents.of_cells, {}, options.column)
    if not _column_of_paths(rows) and any(map(of_cells, rows)):  # they begin with nulls
        return Data(shards, of_cells)
    return mixed([open_manifest(Manifest(url), options) for url in shards.urls])


def open_manifest(manifest: Manifest, options: argparse.Namespace) -> Data:
    if options.text:
        return Data(manifest, contents.of_text_row)
    if not len(manifest):  # no row tells the column, and none needs it
        return Data(manifest, list)
    rows = _first(manifest)
    name = options.column or _column_of_paths(rows)
    if name not in manifest.columns:
        raise ValueError(
            f"{source_name(manifest.path)}: give the column of paths with --column, one of "
            f"{', '.join(manifest.columns)}; or --text if it has none"
        )
    kinds = [kind_of(str(row.get(name))) or "image" for row in rows]
    usual_kind = max(("audio", "video", "image"), key=kinds.count)

    def listed(row: dict[str, Any]) -> list[Content]:
        path = manifest.resolve(str(row.get(name)))
        return [contents.of_path(path, contents.label_in(row), usual_kind)]

    return Data(manifest, listed)


def open_text(paths: list[str], options: argparse.Namespace) -> Data | None:
    """Return None if the lines are those of a manifest."""
    if not options.text and (options.column or options.header):
        return None
    try:
        lines = _first(TextLines(paths[:1]))
    except DecodeError:  # a manifest may have another encoding, and is otherwise refused too
        if options.text:
            raise
        return None
    # The suffix counts too, since the first line may be the bad one.
    if format_of(paths[0]) == "json" or (lines and lines[0].lstrip("\ufeff ").startswith("{")):
        rows = _first(lines, _json_row)
        if not _is_text(rows, options):
            return None
        return Data(TextLines(paths), lambda line: contents.of_text_row(_json_row(line)))
    if not options.text and sum(map(_lists_a_file, lines)) >= len(lines) / 2:
        return None
    return Data(TextLines(paths), lambda line: [Content("", "text", line)])


def _first(source: Any, parse: Callable[[Any], Any] = lambda each: each) -> list[Any]:
    """Bad ones are left for the command to report."""
    found = []
    for index in range(min(len(source), PROBED_SAMPLES)):
        with contextlib.suppress(DecodeError):
            found.append(parse(source[index]))
    return found


def _json_row(line: str) -> dict[str, Any]:
    try:
        row = json.loads(line.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise DecodeError(f"not JSON: {error}") from None
    return row if isinstance(row, dict) else {"text": row}


def _lists_a_file(line: str) -> bool:
    words = line.translate(str.maketrans(',;|"', "    ")).split()
    return any(_is_media_path(word) or is_url(word) for word in words)


def _is_text(rows: list[dict[str, Any]], options: argparse.Namespace) -> bool:
    """A corpus often has the URL of each text's page, which is not a file to fetch."""
    if options.text or options.column:
        return bool(options.text)
    texts = [str(row[name]) for row in rows for name in contents.TEXT_FIELDS if name in row]
    if not texts or _column_where(rows, _is_media_path):
        return False
    return not _column_where(rows, is_url) or statistics.mean(map(len, texts)) > _LONGEST_CAPTION


def _column_of_paths(rows: list[dict[str, Any]]) -> str | None:
    return _column_where(rows, _is_media_path) or _column_where(rows, is_url)


def _is_media_path(cell: str) -> bool:
    return format_of(cell) == "media"


def _column_where(rows: list[dict[str, Any]], fits: Callable[[str], bool]) -> str | None:
    """Return the first column in which most cells fit, or else a quarter, as captions may do."""
    shares = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        cells = [cell for row in rows if isinstance(cell := row.get(name), str) and cell]
        shares[name] = sum(map(fits, cells)) / (len(cells) or 1)
    return next((name for least in (0.75, 0.25) for name in shares if shares[name] >= least), None)
