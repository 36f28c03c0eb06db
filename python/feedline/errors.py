"""The exceptions that feedline adds to Python's own. Their `args` keep names as they are."""

from feedline.printable import printable


class DecodeError(ValueError):
    """The data is damaged, of no supported format, or past a limit.

    The message names the source and the cause.
    """

    def __str__(self) -> str:
        return printable(super().__str__())


class StorageError(OSError):
    """Storage failed to answer, also after retries. It says nothing about the data."""

    def __str__(self) -> str:
        return printable(super().__str__())
