"""`TextLines`.

What a scan finds in a compressed or remote file is kept as an entry of a disk cache in the folder
of indexes. Version 1 has the key "text-1 " and the content's name, and as its data the JSON of
[lines, is compressed, plain size, the bytes of each probe in hexadecimal...].
"""

import codecs
import functools
import itertools
import json
from collections.abc import Callable, Iterable
from typing import Any

from feedline.errors import DecodeError
from feedline.sources.digest import digest_of
from feedline.sources.files import InFiles, index_directory, open_all
from feedline.sources.lines import Lines, probes
from feedline.sources.order import shuffle_key
from feedline.sources.unpacked import Unpacked, needs_windows, windowed_order
from feedline.storage import copies
from feedline.storage.compression import is_compressed
from feedline.storage.disk_cache import DiskCache
from feedline.storage.listing import Location, expand
from feedline.storage.media import is_url, source_name
from feedline.storage.reading import version_of
from feedline.storage.sharing import alone_with, hashed_path

_SUFFIXES = (
    *(
        kind + packing
        for kind in (".txt", ".jsonl", ".ndjson")
        for packing in ("", ".gz", ".zst", ".zstd")
    ),
    ".json.gz",  # as C4 and Dolma name their JSON Lines
    ".json.zst",
)
_NOT_TEXT = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"\x1f\x8b", b"\xfd7zXZ", b"BZh91AY")


class _TextFile:
    """A file that is local and plain is scanned at each start, and any other once."""

    def __init__(self, directory: str, unpacked: Unpacked[Lines], location: str) -> None:
        self.location, self._version = location, version_of(location)
        self._directory, self._unpacked = directory, unpacked
        self.lines: Lines | None = None  # while there is no reason to let go of them
        self.is_compressed = False
        if is_url(location) or is_compressed(location, self._version):
            copies.hold_folder()
            self.count, self.is_compressed, self.size, *_ = self._summary()
        else:
            self.lines = _lines_of(location, copies.local_file(location, self._version))
            self.count, self.size = len(self.lines), self.lines.file.size

    def open(self) -> Lines:
        if self.is_compressed:
            return self._unpacked.open(self.location, self._copy)
        if self.lines is None:
            self.lines = self._copy()[0]
        return self.lines

    def _copy(self) -> tuple[Lines, copies.PlainCopy]:
        copy = copies.PlainCopy(self.location, self._version)
        return _lines_of(self.location, copy), copy

    def probes(self) -> list[Any]:
        if self.lines is not None:
            return probes(self.lines.file)
        _, _, size, *found = self._summary()
        return [size, *map(bytes.fromhex, found)]

    def _summary(self) -> list[Any]:
        if (name := copies.content_name(self.location, self._version)) is None:
            return self._scan()
        store, key = _store_at(self._directory), f"text-1 {name}"
        if (entry := store.get(key)) is None:
            with alone_with(hashed_path(self._directory, key)):
                if (entry := store.get(key)) is None:  # another rank may have made it meanwhile
                    store.put(key, json.dumps(summary := self._scan()).encode())
                    return summary
        return json.loads(bytes(entry))

    def _scan(self) -> list[Any]:
        self.is_compressed = is_compressed(self.location, self._version)
        size, *found = probes((lines := self.open()).file)
        return [len(lines), self.is_compressed, size, *(each.hex() for each in found)]


@functools.lru_cache(maxsize=4)
def _store_at(directory: str) -> DiskCache:
    return DiskCache(directory, 1 << 62, evicts=False)


def _lines_of(location: str, file: Any) -> Lines:
    if (start := file.read(0, 256)).startswith(_NOT_TEXT) or b"\0" in start:
        raise DecodeError(
            f"{source_name(location)}: not UTF-8 text, plain or in gzip or Zstandard; convert it"
        )
    return Lines(file)


class TextLines(InFiles):
    """The lines of UTF-8 files, as strings, without their ends. Blank lines are left out.

    `paths` and `index_dir` are as for `TarShards`. Files may be compressed with gzip or Zstandard.
    For JSON Lines, map `json.loads`, or use `Manifest`.
    """

    def __init__(
        self, paths: Location | Iterable[Location], *, index_dir: Location | None = None
    ) -> None:
        open_one = functools.partial(_TextFile, index_directory(index_dir), Unpacked())
        self._files = open_all(expand(paths, _SUFFIXES), open_one)
        self._starts = [0, *itertools.accumulate(file.count for file in self._files)]
        self._digest: str | None = None

    def __getitem__(self, index: int) -> str:
        number, line = self._find(index)
        try:
            return self._files[number].open()[line].decode()
        except UnicodeDecodeError as error:
            raise DecodeError(f"{self.describe(index)}: not UTF-8: {error.reason}") from None

    def __repr__(self) -> str:
        return f"TextLines({len(self)} lines in {len(self._files)} files)"

    def order(self, seed: int, lap: int, shuffle: bool) -> Callable[[int], int]:
        if not (shuffle and self._is_windowed()):
            return super().order(seed, lap, shuffle)
        sizes = [file.size for file in self._files]
        return windowed_order(shuffle_key(seed, lap), self._starts, sizes)

    def fingerprint(self) -> str:
        if self._digest is None:
            content = digest_of(part for file in self._files for part in file.probes())
            self._digest = digest_of([self._starts, content, *["windows"] * self._is_windowed()])
        return self._digest

    def describe(self, index: int) -> str:
        number, line = self._find(index)
        if (file := self._files[number]).lines is None:
            return f"{source_name(file.location)} at line {line + 1}, not counting blank ones"
        return f"{source_name(file.location)} at byte {file.lines.starts[line]}"

    def _is_windowed(self) -> bool:
        sizes = [file.size for file in self._files]
        return any(file.is_compressed for file in self._files) and needs_windows(sizes)
