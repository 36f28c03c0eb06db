"""A shard's offset index, kept in a file and read a few samples at a time.

Version 1, with little-endian numbers:

    header   MAGIC, count (u64), data bytes (u64), is gzipped (u64), digest (16), CRC-32 (u32)
    table    count + 1 offsets (u64) of the records, from the start of the file
    record   CRC-32 (u32) of the JSON, begun from the sample's number, then the JSON:
             [key, {field: [offset, size]}]

A file's name is a hash of its shard's location, size and ETag or time, so a changed shard gets a
new index. A damaged index is built again.
"""

import contextlib
import gzip
import hashlib
import io
import itertools
import json
import os
import struct
import zlib
from typing import IO, Any

from feedline.errors import DecodeError
from feedline.sources.shards import tar
from feedline.sources.spans import RandomAccess
from feedline.storage.copies import content_name
from feedline.storage.media import source_name
from feedline.storage.reading import check_unchanged, open_file, version_of
from feedline.storage.sharing import alone_with, hashed_path, write_atomically
from feedline.storage.stores import endpoint_of

MAGIC = b"feedline-index-1"
_HEADER = struct.Struct("<16sQQQ16s")
_TABLE = _HEADER.size + 4
_SCANNED_BLOCK = 8 << 20  # as a scan leaves a shard in the disk cache
_OTHER_COMPRESSIONS = {
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zXZ": "xz",
    b"BZh91AY": "bzip2",
    b"PK\x03\x04": "zip",
}


class DamagedIndexError(Exception):
    pass


def encode(samples: list[tar.Sample], is_gzipped: bool) -> bytes:
    texts = [json.dumps(sample, separators=(",", ":")).encode() for sample in samples]
    records = [_crc(text, number) + text for number, text in enumerate(texts)]
    offsets = itertools.accumulate(map(len, records), initial=_TABLE + 8 * (len(records) + 1))
    body = struct.pack(f"<{len(records) + 1}Q", *offsets) + b"".join(records)
    data_bytes = sum(size + tar.BLOCK for _, fields in samples for _, size in fields.values())
    digest = hashlib.blake2b(body, digest_size=16).digest()
    header = _HEADER.pack(MAGIC, len(records), data_bytes, is_gzipped, digest)
    return header + _crc(header, 0) + body


def read_header(file: IO[bytes]) -> tuple[int, int, bool, bytes]:
    start = file.read(_TABLE + 8)
    header, crc, first_record = start[: _HEADER.size], start[_HEADER.size : _TABLE], start[_TABLE:]
    if not header.startswith(MAGIC) or crc != _crc(header, 0):
        raise DamagedIndexError
    _, count, data_bytes, is_gzipped, digest = _HEADER.unpack(header)
    if int.from_bytes(first_record, "little") != _TABLE + 8 * (count + 1):
        raise DamagedIndexError
    return count, data_bytes, bool(is_gzipped), digest


def read_samples(file: IO[bytes], first: int, end: int) -> list[tar.Sample]:
    size = file.seek(0, os.SEEK_END)
    file.seek(_TABLE + 8 * first)
    table = file.read(8 * (end - first + 1))
    if len(table) != 8 * (end - first + 1):
        raise DamagedIndexError
    offsets = struct.unpack(f"<{end - first + 1}Q", table)
    if not offsets[0] <= offsets[-1] <= size:
        raise DamagedIndexError
    file.seek(offsets[0])
    data = file.read(offsets[-1] - offsets[0])
    texts = []
    for number, (start, stop) in enumerate(itertools.pairwise(offsets), first):
        record = data[start - offsets[0] : stop - offsets[0]]
        if len(record) <= 4 or record[:4] != _crc(record[4:], number):
            raise DamagedIndexError
        texts.append(record[4:])
    try:
        return json.loads(b"[" + b",".join(texts) + b"]")
    except ValueError, RecursionError:
        raise DamagedIndexError from None


def _crc(data: bytes, number: int) -> bytes:
    return zlib.crc32(data, number & 0xFFFFFFFF).to_bytes(4, "little")


class Shard:
    """A tar file and its index. One that cannot be written, or checked later, is kept in memory."""

    __slots__ = (
        "_in_memory",
        "_path",
        "count",
        "data_bytes",
        "digest",
        "file",
        "is_gzipped",
        "location",
        "version",
    )

    def __init__(self, location: str, directory: str) -> None:
        self.location = location
        self.version = version_of(location)
        identity = json.dumps([endpoint_of(location), location, self.version])
        self._path = f"{hashed_path(directory, identity)}.index"
        is_known = content_name(location, self.version) is not None
        self._in_memory: bytes | None = None if is_known else self._scan()
        self.count, self.data_bytes, self.is_gzipped, self.digest = self._read(read_header)
        self.file = RandomAccess(location, self.version, _SCANNED_BLOCK * self.is_gzipped)

    def samples(self, first: int, end: int) -> list[tar.Sample]:
        return self._read(lambda file: read_samples(file, first, end))

    def _read(self, read: Any) -> Any:
        with contextlib.suppress(OSError, DamagedIndexError), self._open() as file:
            return read(file)
        with alone_with(self._path):
            # Another rank may have built it meanwhile.
            with contextlib.suppress(OSError, DamagedIndexError), self._open() as file:
                return read(file)
            index = self._scan()
            self._store(index)
        return read(io.BytesIO(index))

    def _open(self) -> IO[bytes]:
        return (
            open(self._path, "rb", buffering=0)
            if self._in_memory is None
            else io.BytesIO(self._in_memory)
        )

    def _store(self, index: bytes) -> None:
        try:
            write_atomically(self._path, lambda file: file.write(index))
        except OSError:
            self._in_memory = index

    def _scan(self) -> bytes:
        with open_file(self.location, self.version) as file:
            start = file.read(8)
            is_gzipped = start.startswith(b"\x1f\x8b")
            file.seek(0)
            try:
                for magic, name in _OTHER_COMPRESSIONS.items():
                    if start.startswith(magic):
                        raise tar.TarError(f"a shard is a tar or a gzipped tar, and this is {name}")
                archive: Any = gzip.GzipFile(fileobj=file) if is_gzipped else file
                samples = tar.scan(archive)
            except (tar.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
                cause = "the shard is truncated" if isinstance(error, EOFError) else error
                raise DecodeError(f"{source_name(self.location)}: {cause}") from None
        check_unchanged(self.location, self.version, version_of(self.location))
        return encode(samples, is_gzipped)
