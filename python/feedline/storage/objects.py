"""What every kind of remote storage gives."""

from typing import NamedTuple, Protocol

type Span = tuple[int, int]  # bytes [start, end)
# The tag of an object whose server gives neither an ETag nor a date. It is part of stored keys.
NO_TAG = "1970-01-01T00:00:00+00:00"


class Version(NamedTuple):
    """What tells one content of a URL or path from the next."""

    size: int
    tag: str

    def matches(self, other: Version) -> bool:
        """A server weakens or marks its ETag when it compresses a reply."""
        return self == other or (self.size == other.size and _bare(self.tag) == _bare(other.tag))


def _bare(tag: str) -> str:
    return tag.removeprefix("W/").strip('"').removesuffix("-gzip")


class Piece(NamedTuple):
    offset: int
    data: memoryview
    version: Version


class RemoteObject(Protocol):
    """`get` and `head` try once. All three raise `Fault`."""

    def get(self, span: Span | None, version: Version | None) -> Piece:
        """Return the span or more. A `version` says that other spans of it will follow."""

    def head(self) -> Version: ...

    def names_below(self, recursive: bool) -> list[str]:
        """Return the objects under it as a folder. Without `recursive`, deeper ones may lack."""
