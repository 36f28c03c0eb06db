"""Opens DATA: paths and URLs by their format, and the user's own object by its type."""

import argparse
import dataclasses
import functools
import os
from collections.abc import AsyncIterable, Iterable, Iterator
from typing import Any

from feedline.cli import contents, tables
from feedline.cli.contents import Content, unread
from feedline.cli.data import Data, mixed
from feedline.cli.formats import FORMATS, ending_of, format_of
from feedline.cli.loaders import is_data_loader
from feedline.cli.references import is_reference, resolve
from feedline.pipeline.pipeline import Pipeline
from feedline.sources.folder import ClassFolder, list_files
from feedline.sources.manifest.manifest import Manifest
from feedline.sources.mix import Mix
from feedline.sources.parquet.parquet_shards import ParquetShards
from feedline.sources.protocol import is_indexed
from feedline.sources.shards.tar_shards import TarShards
from feedline.sources.text import TextLines
from feedline.sources.tokens import TokenWindows
from feedline.storage.listing import expand
from feedline.storage.media import is_url, source_name


def open_data(options: argparse.Namespace) -> Data:
    given: list[str] = options.data
    if not any(map(is_reference, given)):
        return _open_locations(given, options)
    if len(given) > 1:
        reference = next(filter(is_reference, given))
        raise ValueError(f"{reference} is not a path, and a module:name must be the only DATA")
    return _open_own(resolve(given[0]), options)


def _open_own(own: Any, options: argparse.Namespace) -> Data:
    if isinstance(own, (str, os.PathLike)):
        return _open_locations([os.fsdecode(own)], options)
    if is_data_loader(own):
        return dataclasses.replace(_open_own(own.dataset, options), loader=own)
    if isinstance(own, Pipeline):
        # Its steps decide what the samples of its source mean.
        beside = functools.partial(_left_out, own.source)
        return Data(None, list, loader=own, classes=_classes(own.source), unread=beside)
    if is_indexed(own):
        return _open_source(own, options)
    if isinstance(own, (Iterable, AsyncIterable)):
        return _open_own(Pipeline(own), options)
    raise ValueError(
        f"{options.data[0]} is a {type(own).__name__}, and not a source, a dataset, a Pipeline or "
        "a DataLoader. A transform goes after --transform"
    )


def _open_source(source: Any, options: argparse.Namespace) -> Data:
    """A subclass of ours may give other samples, so it counts as the user's own."""
    kind = type(source)
    if kind is Mix:
        data = mixed([_open_source(each, options) for each in source.sources], source)
    elif kind is TarShards:
        data = Data(source, contents.of_members)
    elif kind is ParquetShards:
        data = tables.open_parquet(source, options)
    elif kind is Manifest:
        data = tables.open_manifest(source, options)
    elif kind is TextLines:
        data = Data(source, lambda line: [Content("", "text", line)])
    elif kind is TokenWindows:
        data = Data(source, lambda ids: [Content("", "tokens", ids)])
    else:
        classes = _classes(source)
        data = Data(source, functools.partial(contents.of_own_sample, classes), classes=classes)
    return dataclasses.replace(data, unread=functools.partial(_left_out, source))


def _classes(source: Any) -> list[str]:
    names = getattr(source, "classes", None)
    if names is None and hasattr(source, "dataset"):  # torch's Subset
        return _classes(source.dataset)
    return list(names) if isinstance(names, (list, tuple)) else []


def _left_out(source: Any) -> Iterator[Content]:
    """Yield the files that one of our sources has seen and takes nothing from."""
    if isinstance(source, Mix):
        for each in source.sources:
            yield from _left_out(each)
    elif isinstance(source, ClassFolder):
        taken = {path for path, _ in source.samples}
        for name in list_files(source.root):
            if (path := f"{source.root}/{name}") not in taken:
                why = ending_of(name) if "/" in name else "outside the class folders"
                yield unread(source_name(path), f"files {why}")
        yield from _hidden(source.root)
    elif isinstance(source, TokenWindows):
        for file in source._files:
            if file.count < source.length:
                yield unread(file.name, "files shorter than a window")


def _open_locations(given: list[str], options: argparse.Namespace) -> Data:
    files = [file for each in given for file in _files_at(each)]
    formats = [format_of(file) for file in files]
    if options.text:  # of files that were named, whatever their suffix
        formats = [each or "lines" if files == given else each for each in formats]
    wanted = ("parquet", "table", "json", "lines") if options.text else FORMATS
    if (chosen := next(filter(set(formats).__contains__, wanted), None)) is None:
        places = ", ".join(map(source_name, given))
        raise ValueError(f"no media, shard, manifest, text or token file is in {places}")
    paths = [file for file, each in zip(files, formats, strict=True) if each == chosen]
    data = _open_files(chosen, paths, options)

    def beside() -> Iterator[Content]:
        for file, each in zip(files, formats, strict=True):
            if each != chosen:
                yield unread(source_name(file), f"files {ending_of(file)}")
        for each in given:
            yield from _hidden(each)
        yield from data.unread()

    return dataclasses.replace(data, unread=beside)


def _open_files(format: str, paths: list[str], options: argparse.Namespace) -> Data:
    if format == "media":
        return Data(paths, contents.of_file)
    if format == "tar":
        return _open_source(TarShards(paths), options)
    if format == "tokens":
        if not options.dtype and (raw := [p for p in paths if ending_of(p).endswith(".bin")]):
            raise ValueError(f"give the type of the tokens in {source_name(raw[0])} with --dtype")
        return _open_source(TokenWindows(paths, options.length, dtype=options.dtype), options)
    if format == "parquet":
        return tables.open_parquet(ParquetShards(paths), options)
    if format in ("json", "lines") and (text := tables.open_text(paths, options)):
        return text
    columns = options.header.split(",") if options.header else None
    return mixed([tables.open_manifest(Manifest(path, columns=columns), options) for path in paths])


def _files_at(location: str) -> list[str]:
    if os.path.isfile(location):
        return [location]
    is_one_url = is_url(location) and not any(sign in source_name(location) for sign in "*{")
    if is_one_url and format_of(location):
        return [location]
    if is_one_url or os.path.isdir(location):
        return [f"{location.rstrip('/')}/{name}" for name in list_files(location)]
    return [
        file
        for match in expand(location)
        for file in (_files_at(match) if os.path.isdir(match) else [match])
    ]


def _hidden(folder: str) -> Iterator[Content]:
    for parent, folders, files in os.walk(folder):
        for name in sorted(folders + files):
            if name.startswith("."):
                yield unread(os.path.join(parent, name), "hidden files and folders")
        folders[:] = sorted(name for name in folders if not name.startswith("."))
