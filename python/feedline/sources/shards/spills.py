"""Inflated blocks that wait on disk, in files without a name, which no exit can leave behind."""

import collections
import threading
from collections.abc import Iterable
from dataclasses import dataclass

from feedline.storage.nameless import NamelessFile
from feedline.storage.objects import Span

_MOST_BYTES = 192 << 20  # three blocks for each lane
_FILE_BYTES = _MOST_BYTES // 4  # blocks share files, to spare descriptors


@dataclass(slots=True)
class Spill:
    """Byte n of the shard lies at n + `shift` in the file."""

    shard: str
    block: Span
    file: NamelessFile
    shift: int
    was_needed: bool = False

    def read(self, start: int, end: int) -> bytes:
        return self.file.read(start + self.shift, end + self.shift)


class Spills:
    """`pay` says whether the last one to go had been read again."""

    def __init__(self) -> None:
        self.pay = True
        self._kept: collections.deque[Spill] = collections.deque()
        self._file: NamelessFile | None = None
        self._lock = threading.Lock()

    def find(self, shard: str, span: Span) -> Spill | None:
        with self._lock:
            for spill in self._kept:
                if spill.shard == shard and spill.block[0] <= span[0] <= span[1] <= spill.block[1]:
                    spill.was_needed = True
                    return spill
        return None

    def add(self, shard: str, block: Span, chunks: Iterable[bytes]) -> Spill | None:
        """Return None if it is too large, or the temporary folder has no room."""
        if (size := block[1] - block[0]) > _MOST_BYTES:
            return None
        with self._lock:
            if self._file is None or self._file.size >= _FILE_BYTES:
                try:
                    self._file = NamelessFile()
                except OSError:
                    return None
            file, offset = self._file, self._file.reserve(size)
        spill = Spill(shard, block, file, offset - block[0])
        for chunk in chunks:
            try:
                file.write(offset, chunk)
            except OSError:
                return None
            offset += len(chunk)
        with self._lock:
            self._kept.append(spill)
            while sum(each.block[1] - each.block[0] for each in self._kept) > _MOST_BYTES:
                self.pay = self._kept.popleft().was_needed
        return spill
