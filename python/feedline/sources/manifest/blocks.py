"""A text file as UTF-8, in blocks of whole lines or line by line."""

import codecs
import copy
from collections.abc import Callable, Iterator

from feedline.storage.local import LocalFile

LONGEST_CELL = 1 << 26
_LONGEST_LINE = 4 * LONGEST_CELL
_BLOCK_BYTES = 2 << 20
_READ_BYTES = 64 << 10
_LONG_ROW = 4 << 20


class TableError(ValueError):
    """The file cannot be read as a table. `line` tells which of several attempts got furthest."""

    def __init__(self, cause: str, line: int = 0) -> None:
        super().__init__(f"line {line} {cause}" if line else cause)
        self.line = line


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name.startswith("utf-8")


class Blocks:
    """A position in the file. `line` is the number of the next line.

    `check_long_row` is called once, before a few megabytes are given as one line, or as lines
    since `row_bytes` was last set to 0.
    """

    def __init__(
        self, file: LocalFile, encoding: str, check_long_row: Callable[[], None] | None = None
    ) -> None:
        self.line, self.row_bytes, self._check_long_row = 1, 0, check_long_row
        self._file, self._encoding = file, encoding
        self._decoder = None if is_utf8(encoding) else codecs.getincrementaldecoder(encoding)()
        self._buffer, self._at, self._offset = b"", 0, 0
        self._fill(16)
        self._buffer = self._buffer.removeprefix(codecs.BOM_UTF8)

    def peek(self, size: int | None = None) -> bytes:
        """Return the next lines: about `size` bytes of them, and at least one until the end."""
        size = size or _BLOCK_BYTES
        while True:
            self._fill(size + 1)
            data, start, stop = self._buffer, self._at, self._at + size
            if len(data) <= stop:
                return data[start:]
            end = data.rfind(b"\n", start, stop + 1)
            if (end := max(end, data.rfind(b"\r", max(end, start), stop))) >= 0:
                return data[start : end + 1]
            if (length := self._measure_line()) > _LONG_ROW:
                self._note_long_row()
            size = max(length, size) + 1

    def peek_before_end(self) -> bytes:
        """Return the next block, short of the file's last lines."""
        self._fill(_BLOCK_BYTES + _READ_BYTES)
        size = min(_BLOCK_BYTES, len(self._buffer) - self._at - _READ_BYTES)
        return self.peek(size) if size > _READ_BYTES else b""

    def skip(self, size: int, lines: int) -> None:
        self._at += size
        self.line += lines

    def __iter__(self) -> Iterator[str]:
        """Yield lines with their ends. After a `skip`, make a new iterator."""
        while block := self.peek(_READ_BYTES):
            self.row_bytes += len(block)
            if self.row_bytes > _LONG_ROW:
                self._note_long_row()
            for line in block.splitlines(keepends=True):
                try:
                    text = line.decode()
                except UnicodeError:
                    name = self._encoding.removesuffix("-sig").upper()
                    cause = f"is not {name}; give the file's encoding, such as encoding='cp1252'"
                    raise TableError(cause, self.line) from None
                self._at += len(line)
                self.line += 1
                yield text

    def _note_long_row(self) -> None:
        check, self._check_long_row = self._check_long_row, None
        if check is not None:
            check()

    def _measure_line(self) -> int:
        """Return the next line's length without holding it, or raise if it is past the limit."""
        ahead, length = copy.copy(self), 0
        if self._decoder is not None:
            ahead._decoder = codecs.getincrementaldecoder(self._encoding)()
            ahead._decoder.setstate(self._decoder.getstate())
        while length <= _LONGEST_LINE:
            ahead._fill(_READ_BYTES)
            piece = ahead._buffer[ahead._at : ahead._at + _READ_BYTES]
            size = len(piece.partition(b"\n")[0].partition(b"\r")[0])
            length, ahead._at = length + size, ahead._at + size
            if size < _READ_BYTES and length <= _LONGEST_LINE:
                return length
        raise TableError(f"is longer than the limit of {_LONGEST_LINE:,} bytes", self.line)

    def _fill(self, size: int) -> None:
        while (missing := size - len(self._buffer) + self._at) > 0:
            if self._offset >= self._file.size:
                return
            data = self._file.read(self._offset, self._offset + max(missing, _READ_BYTES))
            self._offset += len(data)
            self._buffer, self._at = self._buffer[self._at :], 0
            self._buffer += self._as_utf8(data)

    def _as_utf8(self, data: bytes) -> bytes:
        """What cannot be decoded stays invalid, so that the error comes with its line."""
        if self._decoder is None:
            return data
        state = self._decoder.getstate()
        try:
            text = self._decoder.decode(data, self._offset >= self._file.size)
        except UnicodeError as error:
            self._offset = self._file.size
            self._decoder.setstate(state)
            good = getattr(error, "start", 0) - len(state[0])
            return (self._decoder.decode(data[:good]) if good > 0 else "").encode() + b"\xff"
        return text.encode(errors="surrogatepass")
