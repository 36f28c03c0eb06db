"""The lines of one file, by random access."""

import codecs
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from feedline.arrays.dtypes import Array
from feedline.sources.digest import digest_of
from feedline.storage.local import LocalFile

_SCAN_BYTES = 4 << 20
_PROBES = 16
_PROBE_BYTES = 256


class Lines:
    """Those that are not blank, without their ends. Only where each starts is kept in memory."""

    def __init__(self, file: LocalFile) -> None:
        self.file = file
        kind = np.uint32 if file.size < 1 << 32 else np.int64
        parts = [starts.astype(kind) for starts in _line_starts(file)]
        self.starts = np.concatenate([*parts, np.array([file.size], kind)])

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, number: int) -> bytes:
        start = self.starts.item
        return (
            self.file.read(start(number), start(number + 1)).partition(b"\n")[0].removesuffix(b"\r")
        )


def _line_starts(file: LocalFile) -> Iterator[Array]:
    offset = len(codecs.BOM_UTF8) * (file.read(0, 3) == codecs.BOM_UTF8)
    while data := file.read(offset, offset + _SCAN_BYTES):
        end = len(data) if offset + len(data) == file.size else data.rfind(b"\n") + 1
        if end == 0:  # a line is longer than this
            end, is_blank = _pass_line(file, offset)
            yield np.array([] if is_blank else [offset], np.int64)
            offset = end
            continue
        everything = np.frombuffer(data, np.uint8, end)
        bounds = np.concatenate([[0], np.flatnonzero(everything[:-1] == ord("\n")) + 1, [end]])
        firsts = everything[bounds[:-1]]
        keep = firsts != ord("\n")
        for at in np.flatnonzero(keep & (firsts <= ord(" "))):
            keep[at] = not data[bounds[at] : bounds[at + 1]].isspace()
        yield bounds[:-1][keep] + offset
        offset += end


def _pass_line(file: LocalFile, offset: int) -> tuple[int, bool]:
    """Return where the next line starts, and whether this one is blank, without holding it."""
    is_blank, end = True, b""
    while not end and (data := file.read(offset, offset + _SCAN_BYTES)):
        text, end, _ = data.partition(b"\n")
        is_blank = is_blank and not text.strip()
        offset += len(text) + len(end)
    return offset, is_blank


def probes(file: Any) -> list[Any]:
    """Return a file's size, and a few bytes at evenly spaced places."""
    places = (at * file.size // _PROBES for at in range(_PROBES))
    return [file.size, *(bytes(file.read(place, place + _PROBE_BYTES)) for place in places)]


def content_digest(files: Iterable[Any]) -> str:
    return digest_of(part for file in files for part in probes(file))
