"""Single requests to remote storage, with retries and without the cache."""

from feedline.storage.objects import Piece, RemoteObject, Span, Version
from feedline.storage.relay import relayed
from feedline.storage.retrying import with_retries, wrong_range
from feedline.storage.stores import locate
from feedline.storage.threads import DaemonPool

# Enough requests at once for 5,000 objects a second at 50 ms each.
readers = DaemonPool("feedline-read", 256)


@relayed
def get(url: str, span: Span | None = None, version: Version | None = None) -> Piece:
    """Return all, or at least bytes [start, end) as far as they exist.

    Give the `version` if other spans will follow. An object whose server ignores ranges is then
    kept for them, and otherwise returned whole.
    """
    return with_retries(url, _checked_get, locate(url), span, version)


def _checked_get(remote: RemoteObject, span: Span | None, version: Version | None) -> Piece:
    piece = offset, data, (size, _) = remote.get(span, version)
    start, end = span or (0, size)
    if not (offset <= start and min(end, size) <= offset + len(data) <= size):
        raise wrong_range()
    return piece


@relayed
def head(url: str) -> Version:
    return with_retries(url, locate(url).head)
