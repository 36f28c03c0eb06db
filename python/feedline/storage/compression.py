"""Gzip and Zstandard files, told by their content."""

import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any

from feedline.errors import DecodeError
from feedline.storage.media import source_name
from feedline.storage.objects import Version
from feedline.storage.reading import check_unchanged, open_file, read_range, version_of

_GZIP = b"\x1f\x8b"
_ZSTANDARD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # or a skippable frame


def is_compressed(location: str, version: Version | None = None) -> bool:
    start = bytes(read_range(location, version or version_of(location), 0, 4))
    return start.startswith(_GZIP) or _ZSTANDARD.match(start) is not None


@contextlib.contextmanager
def open_unpacked(location: str, version: Version | None = None) -> Iterator[IO[bytes]]:
    """Give the plain bytes of a path or URL, in order."""
    version = version or version_of(location)
    with open_file(location, version) as file:
        start = file.read(4)
        file.seek(0)
        if start.startswith(_GZIP):
            stream: Any = gzip.GzipFile(fileobj=file)
            yield io.BufferedReader(_Unpacked(stream, gzip.BadGzipFile, location, version))
        elif _ZSTANDARD.match(start):
            from compression import zstd  # a Python that was built without libzstd lacks it

            # The default limit of 27 rejects frames that were written with `zstd --long=31`.
            stream = zstd.ZstdFile(file, options={zstd.DecompressionParameter.window_log_max: 31})
            yield io.BufferedReader(_Unpacked(stream, zstd.ZstdError, location, version))
        else:
            yield file
    check_unchanged(location, version, version_of(location))


class _Unpacked(io.RawIOBase):
    """Tells damage from a failure of the storage."""

    def __init__(
        self, plain: Any, format_error: type[Exception], location: str, version: Version
    ) -> None:
        self._format_error = format_error
        self._plain, self._location, self._version = plain, location, version

    def readable(self) -> bool:
        return True

    def readinto(self, into: Any) -> int:
        try:
            return self._plain.readinto(into)
        except (EOFError, zlib.error, self._format_error) as error:
            check_unchanged(self._location, self._version, version_of(self._location))
            name = source_name(self._location)
            raise DecodeError(f"{name}: it is truncated or damaged: {error}") from None
