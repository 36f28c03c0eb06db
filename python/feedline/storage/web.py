"""Objects that are read over HTTP: plain URLs, and the base of those on S3 and the Hub."""

import base64
import contextlib
import re
import urllib.parse
from collections.abc import Iterable, Sequence

from feedline.storage import replies, spool
from feedline.storage.media import printable_name
from feedline.storage.objects import NO_TAG, Piece, Span, Version
from feedline.storage.retrying import Fault, wrong_range
from feedline.storage.threads import SingleFlight
from feedline.storage.transport import Reply, origin_of

_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_REDIRECTS = 10
_URL = re.compile(r"(\w+://)(?:([^/?#]*)@)?([^/?#]*)([^?#]*)([^#]*)")
_UNSAFE_IN_PATH = re.compile(r"""[^!-~]|["<>\\`{}]|%(?![0-9a-fA-F]{2})""")
_UNSAFE_IN_QUERY = re.compile(r"""[^!-~]|["<>]""")
_PLAIN_URL = re.compile(r"https?://[\w.:-]+/[\w./~+,=-]*(\?[\w./~+,=&%:-]*)?", re.ASCII)
_OWN_SUFFIXES = {"gzip": (".gz", ".tgz"), "x-gzip": (".gz", ".tgz"), "zstd": (".zst", ".zstd")}
_GZIP_MAGIC = b"\x1f\x8b"
_MOST_SERVERS = 10_000

_downloads = SingleFlight()
# Those whose last answer to a range was that range.
_ranging_servers: set[str] = set()


def quote(text: str, safe: str = "") -> str:
    return urllib.parse.quote(text, safe, errors="surrogateescape")


def _escape(found: re.Match[str]) -> str:
    return quote(found[0])


def request_parts(url: str) -> tuple[str, list[str]]:
    """Return what to ask for, and the header for the URL's password. Escapes stay as written."""
    if _PLAIN_URL.fullmatch(url) and "/." not in url:
        return url, []
    if (parts := _URL.match(url)) is None or parts[1].lower() not in ("http://", "https://"):
        raise Fault("the URL is not valid")
    scheme, user, host, path, query = parts.groups()
    try:
        host = host if host.isascii() else host.encode("idna").decode()
        path, query = _UNSAFE_IN_PATH.sub(_escape, path), _UNSAFE_IN_QUERY.sub(_escape, query)
        login = user and urllib.parse.unquote_to_bytes(user if ":" in user else f"{user}:")
    except UnicodeError:
        raise Fault("the URL is not valid") from None
    headers = [f"Authorization: Basic {base64.b64encode(login).decode()}"] if login else []
    return f"{scheme.lower()}{host.lower()}{_without_dots(path)}{query}", headers


def _without_dots(path: str) -> str:
    """As RFC 3986 has it. Those of the standard library also join doubled slashes."""
    kept: list[str] = []
    for segment in (segments := path.split("/")[1:]):
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    return "/" + "/".join(kept + [""] * (segments[-1:] in (["."], [".."])))


def redirect_of(reply: Reply) -> str | None:
    if reply.status not in _REDIRECTS or "location" not in reply.headers:
        return None
    location = reply.headers["location"].encode("latin-1").decode(errors="surrogateescape")
    try:
        is_absolute = _URL.match(location) is not None
        return request_parts(
            location if is_absolute else urllib.parse.urljoin(reply.url, location)
        )[0]
    except ValueError, Fault:
        raise Fault("the server redirects to a URL that is not valid") from None


def follow(
    method: str,
    url: str,
    headers: Sequence[str],
    secrets: Sequence[str] = (),
    *,
    stays: bool = False,
) -> Reply:
    """Follow redirects, with `stays` only on this server. No other is sent the `secrets`."""
    home = origin_of(url)
    for _ in range(_MOST_REDIRECTS + 1):
        reply = Reply(method, url, [*headers, *secrets] if origin_of(url) == home else headers)
        if reply.status not in _REDIRECTS:
            return reply
        with contextlib.ExitStack() as stack:
            stack.push(reply)
            target = redirect_of(reply)
            if target is None or (stays and origin_of(target) != home):
                stack.pop_all()
                return reply
            reply.start(4096)  # a reply that is read to its end leaves its connection open
        url = target
    raise Fault("the server redirects too often")


class WebObject:
    """Subclasses say how to ask for it, and how to name its version."""

    def __init__(self, url: str) -> None:
        self.url = self.key = url

    def open(self, method: str, headers: Sequence[str]) -> Reply:
        url, secrets = request_parts(self.url)
        return follow(method, url, headers, secrets)

    def fault(self, reply: Reply) -> Fault:
        return replies.status_fault(reply.status, reply.headers)

    def tag(self, reply: Reply) -> str:
        return replies.tag_of(reply.headers)

    def names_below(self, recursive: bool) -> list[str]:
        raise ValueError(
            f"{printable_name(self.url)}: HTTP cannot list a folder; name the files in a list, a "
            "brace pattern or a Manifest"
        )

    def head(self) -> Version:
        kept = spool.find(self.key)
        if kept is not None and kept.version.tag == NO_TAG:
            spool.forget(self.key)  # nothing would show that it has changed
        with self.open("HEAD", ()) as reply:
            if size := announced_size(reply):
                return Version(size, self.tag(reply))
            if reply.status in (408, 425, 429, 502, 503, 504):
                raise self.fault(reply)
        # Many servers refuse HEAD, as any does for a signed URL, and each with its own status.
        return _downloads.run((self.key, None), self._version_by_get)

    def _version_by_get(self) -> Version:
        for headers in (["Range: bytes=0-0"], []):
            with self.open("GET", headers) as reply:
                if headers and reply.status == 416:
                    continue
                self._check_status(reply)
                size = replies.length_of(reply.headers)
                if _is_part(reply):
                    size = replies.range_of(reply.headers)[2]
                elif size == 1 and headers:  # this may be the range, unannounced
                    continue
                if size is not None and not self._encoding(reply):
                    return Version(size, self.tag(reply))
                if not _is_part(reply):
                    return self._keep(reply).version
        raise wrong_range()

    def get(self, span: Span | None, version: Version | None) -> Piece:
        if span is None:
            return self._whole()
        if version is None:
            piece = self._span(span, None, False)
            assert piece is not None
            return piece
        while True:
            if (kept := spool.find(self.key)) is not None and kept.version.matches(version):
                return kept.piece(span)
            if origin_of(self.url) in _ranging_servers:
                piece = self._span(span, version, False)
            else:
                # The answer may be the whole object, so one thread asks while the others wait.
                asked, piece = _downloads.run(self.key, self._first_span, span, version)
                piece = piece if asked == (span, version) else None
            if piece is not None:
                return piece

    def _first_span(self, span: Span, version: Version) -> tuple[object, Piece | None]:
        if (kept := spool.find(self.key)) is not None and kept.version.matches(version):
            return (span, version), kept.piece(span)
        return (span, version), self._span(span, version, True)

    def _span(self, span: Span, version: Version | None, may_keep: bool) -> Piece | None:
        """Return None if it must be kept whole, and this thread is not the one to do that."""
        start, end = span
        with self.open("GET", [f"Range: bytes={start}-{end - 1}"]) as reply:
            if reply.status != 416:
                self._check_status(reply)
                if _is_part(reply) and (piece := self._part(reply, span, version)) is not None:
                    if len(_ranging_servers) > _MOST_SERVERS:
                        _ranging_servers.clear()
                    _ranging_servers.add(origin_of(self.url))
                    return piece
            _ranging_servers.discard(origin_of(self.url))
            if version is not None and not may_keep:
                return None
            # A body of just the span's length may be the span, unannounced.
            size = replies.length_of(reply.headers)
            is_whole = size != end - start or (version is not None and version.size == size)
            if reply.status == 200 and not _is_part(reply) and is_whole:
                if version is None:
                    return self._in_memory(reply)
                return self._keep(reply, version).piece(span)
        if version is None:
            return self._whole()
        with self.open("GET", ()) as reply:
            self._check_whole(reply)
            return self._keep(reply, version).piece(span)

    def _part(self, reply: Reply, span: Span, version: Version | None) -> Piece | None:
        """Return None if a part is of no use: it is compressed, or of an unknown size."""
        start, end, size = replies.range_of(reply.headers)
        if size is None and version is not None:
            size = version.size
        if size is None or self._encoding(reply):
            return None
        # It may hold more than was asked for, but never less.
        if start > span[0] or end < min(span[1], size) or len(data := reply.read()) != end - start:
            raise wrong_range()
        return Piece(start, memoryview(data), Version(size, self.tag(reply)))

    def _whole(self) -> Piece:
        with self.open("GET", ()) as reply:
            self._check_whole(reply)
            return self._in_memory(reply)

    def _in_memory(self, reply: Reply) -> Piece:
        encoding, data = self._encoding(reply), reply.read()
        self._check_length(reply, len(data))
        if encoding:
            data = replies.inflated_in_memory(data, encoding)
        return Piece(0, memoryview(data), Version(len(data), self.tag(reply)))

    def _keep(self, reply: Reply, version: Version | None = None) -> spool.Spooled:
        tag, encoding = self.tag(reply), self._encoding(reply)
        kept = spool.find(self.key)
        if version is None and kept is not None and kept.version.tag == tag != NO_TAG:
            return kept
        chunks = self._checked_chunks(reply)
        return spool.keep(self.key, tag, replies.inflated(chunks, encoding) if encoding else chunks)

    def _checked_chunks(self, reply: Reply) -> Iterable[bytes]:
        size = 0
        for chunk in reply.chunks():
            size += len(chunk)
            yield chunk
        self._check_length(reply, size)

    def _check_status(self, reply: Reply) -> None:
        if reply.status not in (200, 203, 206):
            raise self.fault(reply)

    def _check_whole(self, reply: Reply) -> None:
        self._check_status(reply)
        if _is_part(reply):
            start, end, size = replies.range_of(reply.headers)
            if start or end != size:
                raise wrong_range()

    def _check_length(self, reply: Reply, size: int) -> None:
        """libcurl checks a Content-Length and chunks. With neither, a cut looks like the end."""
        if _is_part(reply):
            if size != replies.range_of(reply.headers)[1]:
                raise wrong_range()
        elif "content-length" not in reply.headers and "transfer-encoding" not in reply.headers:
            reply.close()
            if replies.encoding_of(reply.headers):
                return
            with self.open("HEAD", ()) as head:
                if announced_size(head) > size:
                    raise Fault("the connection failed or was cut", is_transient=True)

    def _encoding(self, reply: Reply) -> str | None:
        """Return the compression to undo. Servers also announce a file's own, which stays."""
        encoding = replies.encoding_of(reply.headers)
        if encoding not in _OWN_SUFFIXES:
            return encoding
        if not self.url.partition("?")[0].lower().endswith(_OWN_SUFFIXES[encoding]):
            return encoding
        if _is_part(reply) or encoding == "zstd":
            return None
        inside = next(replies.inflated([reply.start(4096)], encoding))
        return encoding if inside.startswith(_GZIP_MAGIC) else None


def announced_size(head: Reply) -> int:
    """Return 0 if it gives none. A length of 0 is often that of the reply to HEAD itself."""
    is_plain = head.status == 200 and not replies.encoding_of(head.headers)
    return (replies.length_of(head.headers) or 0) if is_plain else 0


def _is_part(reply: Reply) -> bool:
    return reply.status == 206 or "content-range" in reply.headers
