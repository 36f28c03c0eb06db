"""What the headers of an HTTP reply mean."""

import datetime
import email.utils
import http
import io
import re
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping

from feedline.storage.objects import NO_TAG
from feedline.storage.retrying import Fault, RefusedError, RequestError

_TRANSIENT_STATUSES = (408, 425, 429)
_PHRASES = {each.value: each.phrase for each in http.HTTPStatus}
_CONTENT_RANGE = re.compile(r"bytes[ =]*([0-9]{1,19})-([0-9]{1,19})/([0-9]{1,19}|\*)", re.I)
# The Hub says when its limit ends in this header, in place of Retry-After.
_RATE_LIMIT = re.compile(r"\br=0\s*;\s*t=([0-9]{1,9})")
_ENCODINGS = {"gzip", "x-gzip", "deflate", "br", "zstd"}
_MOST_INFLATED, _MOST_RATIO = 256 << 20, 50  # it may reach either
_INFLATED_AT_ONCE = 1 << 20


def status_fault(status: int, headers: Mapping[str, str], detail: str = "") -> Fault:
    kind: type[OSError] = RequestError
    if status in (401, 403, 404, 410):
        kind = RefusedError if status < 404 else FileNotFoundError
    return Fault(
        f"HTTP {status} {_PHRASES.get(status, '')}".rstrip() + (detail and f" ({detail})"),
        is_transient=status >= 500 or status in _TRANSIENT_STATUSES,
        kind=kind,
        status=status,
        wait=_asked_wait(headers),
    )


def _asked_wait(headers: Mapping[str, str]) -> float:
    text = headers.get("retry-after", "")
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?", text):
        return float(text)
    if (until := parse_date(text)) is not None:
        now = parse_date(headers.get("date", ""))  # the server's clock may differ from ours
        return max(until.timestamp() - (now.timestamp() if now else time.time()), 0)
    return int(found[1]) if (found := _RATE_LIMIT.search(headers.get("ratelimit", ""))) else 0


def parse_date(text: str) -> datetime.datetime | None:
    try:
        date = email.utils.parsedate_to_datetime(text)
        return date.replace(tzinfo=date.tzinfo or datetime.UTC).astimezone(datetime.UTC)
    except ValueError, OverflowError, IndexError:
        return None


def tag_of(headers: Mapping[str, str]) -> str:
    if tag := headers.get("etag"):
        return tag
    date = parse_date(text := headers.get("last-modified", ""))
    return date.isoformat() if date else text or NO_TAG


def number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) < 20 else None


def length_of(headers: Mapping[str, str]) -> int | None:
    return None if "transfer-encoding" in headers else number(headers.get("content-length"))


def range_of(headers: Mapping[str, str]) -> tuple[int, int, int | None]:
    """Return the start and the end of the body, and the object's size if the server knows it."""
    if found := _CONTENT_RANGE.fullmatch(headers.get("content-range", "")):
        start, end, size = int(found[1]), int(found[2]) + 1, number(found[3])
        # Some servers repeat the range that was asked for, even where it passes the end.
        if start < (end := end if size is None else min(end, size)):
            return start, end, size
    raise Fault("the server sent a part without saying which", is_transient=True)


def encoding_of(headers: Mapping[str, str]) -> str | None:
    """Other words in this header, such as "UTF-8" or "aws-chunked", are no compression."""
    if "content-encoding" not in headers:
        return None
    words = [word.strip() for word in headers["content-encoding"].lower().split(",")]
    return ", ".join(word for word in words if word in _ENCODINGS) or None


def inflated_in_memory(data: bytes, encoding: str) -> bytes:
    most, whole = max(_MOST_INFLATED, _MOST_RATIO * len(data)), io.BytesIO()
    for chunk in inflated([data], encoding):
        if whole.tell() + len(chunk) > most:
            raise Fault(f"the compressed reply inflates to over {most >> 20} MiB, the limit")
        whole.write(chunk)
    return whole.getvalue()


def inflated(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise Fault(f"the server compresses with {encoding}, which was not asked for")
    stream = None
    try:
        for chunk in chunks:
            while chunk:
                if stream is None or stream.eof:
                    stream = zlib.decompressobj(32 + zlib.MAX_WBITS)  # either header
                yield stream.decompress(chunk, _INFLATED_AT_ONCE)
                chunk = stream.unused_data if stream.eof else stream.unconsumed_tail
        if stream is not None:
            yield stream.flush()
        if stream is None or stream.eof:
            return
    except zlib.error:
        pass
    raise Fault("the compressed reply is damaged or cut", is_transient=True)
