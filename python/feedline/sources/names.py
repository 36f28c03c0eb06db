"""Many strings in little memory."""

from array import array


class Names:
    """One block of bytes and its offsets. A list of `str` would take three times as much."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self.data = bytearray()
        self._ends = array("q", [0])

    def append(self, name: str) -> None:
        self.data += name.encode(self._encoding, "surrogateescape") + b"\0"
        self._ends.append(len(self.data))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> str:
        return self.data[self._ends[index] : self._ends[index + 1] - 1].decode(
            self._encoding, "surrogateescape"
        )
