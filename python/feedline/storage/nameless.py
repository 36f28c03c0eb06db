"""A temporary file without a name, which nothing can change and no exit can leave behind."""

import os
import tempfile
import weakref
from collections.abc import Iterable


class NamelessFile:
    """It is closed once every holder has let go of it."""

    def __init__(self) -> None:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close).atexit = False
        self._descriptor, self.size = file.fileno(), 0

    def reserve(self, count: int) -> int:
        """Return the offset of room for so many bytes, which any thread may then `write`."""
        self.size += count
        return self.size - count

    def write(self, offset: int, data: bytes) -> None:
        done = 0
        while done < len(data):
            done += os.pwrite(self._descriptor, memoryview(data)[done:], offset + done)

    def append(self, chunks: Iterable[bytes]) -> None:
        """If it fails, the size stays as it was."""
        end = self.size
        for chunk in chunks:
            self.write(end, chunk)
            end += len(chunk)
        self.size = end

    def read(self, start: int, end: int) -> bytes:
        data = b""
        while (at := start + len(data)) < end and (
            more := os.pread(self._descriptor, end - at, at)
        ):
            data += more
        return data
