"""One HTTP request and its reply, by libcurl, on connections that are kept open."""

import atexit
import contextlib
import functools
import glob
import os
import re
import resource
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from feedline import _native
from feedline.storage.retrying import Fault
from feedline.storage.settings import settings

try:
    import pycurl
except ImportError as error:
    raise ImportError("reading URLs needs pycurl: pip install 'feedline[cloud]'") from error

_MOST_CONNECTIONS = 256
_DESCRIPTORS_EACH = 3  # the socket, and two with which libcurl wakes itself
_CHUNK_BYTES = 256 << 10
_EXTENSION = pycurl._pycurl.__file__  # which is linked with libcurl
_SYSTEM_CERTIFICATES = ("/etc/ssl/certs", "/etc/pki/ca-trust/extracted/pem/directory-hash")
# libcurl's own default is that of the machine on which pycurl's wheel was built.
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_LOWER_CASE_ESCAPE = re.compile(r"%.?[a-f]")
# pycurl has no names for these.
_SUPPRESS_CONNECT_HEADERS, _QUICK_EXIT = 265, 322
_FIXED_OPTIONS = {
    pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
    pycurl.USERAGENT: "feedline",
    pycurl.BUFFERSIZE: 128 << 10,
    pycurl.NOSIGNAL: 1,
    _SUPPRESS_CONNECT_HEADERS: 1,
    _QUICK_EXIT: 1,
}
# By libcurl's code: what to say, and whether another try can help.
_CAUSES = {
    pycurl.E_UNSUPPORTED_PROTOCOL: ("the server does not speak HTTP", False),
    pycurl.E_URL_MALFORMAT: ("the URL is not valid", False),
    pycurl.E_COULDNT_RESOLVE_PROXY: ("the proxy's name is unknown", True),
    pycurl.E_COULDNT_RESOLVE_HOST: ("the host name is unknown", True),
    pycurl.E_OPERATION_TIMEDOUT: ("the server stalled", True),
    pycurl.E_SSL_CONNECT_ERROR: ("the TLS handshake failed", True),
    pycurl.E_SSL_CACERT_BADFILE: ("the trusted certificates cannot be read", False),
}

_servers_that_need_the_bundle: set[str] = set()


class Signer(NamedTuple):
    """The keys with which libcurl signs a request to S3."""

    region: str
    key: str
    secret: str

    def __repr__(self) -> str:
        return f"Signer({self.region!r})"


@functools.lru_cache(maxsize=4)
def _certificates(file: str | None, folder: str | None) -> list[dict[int, str | None]]:
    """Return the options for the trusted certificates: the quickest first, and all of them last.

    Each connection parses a whole bundle, but reads from a folder only the one that it needs.
    """
    bundle = file if file or folder else next(filter(os.path.isfile, _SYSTEM_BUNDLES), None)
    complete = {pycurl.CAINFO: bundle or None, pycurl.CAPATH: folder or None}
    if not folder and (not file or file.startswith(("/etc/ssl/certs/", "/etc/pki/"))):
        folder = next((each for each in _SYSTEM_CERTIFICATES if glob.glob(f"{each}/*.0")), None)
    return [{pycurl.CAINFO: None, pycurl.CAPATH: folder}, complete] if folder else [complete]


class _UntrustedError(Fault):
    pass


class _Connection:
    def __init__(self) -> None:
        self.transfer = _native.Transfer(_EXTENSION)
        self._options: dict[int, Any] = {}
        self._clear_options()

    def _clear_options(self) -> None:
        self.transfer.clear_options()
        self._options.clear()
        for option, value in _FIXED_OPTIONS.items():
            self.transfer.set(option, value)  # an older libcurl does without the last

    def send(self, method: str, url: str, headers: Sequence[str], signer: Signer | None) -> None:
        """Return once the body has begun, or the reply has ended."""
        options: dict[int, Any] = {
            pycurl.URL: url,
            pycurl.NOBODY: int(method == "HEAD"),
            pycurl.PATH_AS_IS: int(signer is None),  # libcurl signs nothing with it
            pycurl.HTTPHEADER: ["Accept-Encoding: identity", *headers],
        }
        if signer is not None:
            options[pycurl.AWS_SIGV4] = f"aws:amz:{signer.region}:s3"
            options[pycurl.USERNAME], options[pycurl.PASSWORD] = signer.key, signer.secret
        if "%" in url and (target := _exact_target(url)) is not None:
            options[pycurl.REQUEST_TARGET] = target
        if url[4] not in "sS":
            # libcurl reads every such variable but this one.
            if (proxy := os.environ.get("HTTP_PROXY")) and "http_proxy" not in os.environ:
                options[pycurl.PROXY] = proxy
            return self._send(options)
        choices = _certificates(*map(os.environ.get, ("SSL_CERT_FILE", "SSL_CERT_DIR")))
        if len(choices) > 1 and origin_of(url) not in _servers_that_need_the_bundle:
            with contextlib.suppress(_UntrustedError):
                return self._send(options | choices[0])
        self._send(options | choices[-1])
        _servers_that_need_the_bundle.add(origin_of(url))

    def _send(self, options: dict[int, Any]) -> None:
        if not self._options.keys() <= options.keys():
            self._clear_options()
        for option, value in options.items():
            if self._options.get(option, self) != value:
                try:
                    is_refused = self.transfer.set(option, value) != 0
                except TypeError:
                    is_refused = True
                if is_refused:
                    self._clear_options()
                    raise Fault("the URL or the credentials hold a character that is not valid")
                self._options[option] = value
        if code := self.transfer.start():
            raise self._fault(code)
        self.wait(1)

    def wait(self, size: int) -> None:
        """Return once so much of the body is in hand, or the reply has ended."""
        if code := self.transfer.wait(size, settings.timeout):
            raise self._fault(code)

    def _fault(self, code: int) -> Fault:
        if code == pycurl.E_COULDNT_CONNECT and (number := self.transfer.os_error()):
            return Fault(f"cannot connect: {os.strerror(number).lower()}", is_transient=True)
        if code == pycurl.E_SSL_CACERT:
            return _UntrustedError("the server's certificate is not trusted")
        cause, is_transient = _CAUSES.get(code, ("the connection failed or was cut", True))
        return Fault(cause, is_transient=is_transient)


def _exact_target(url: str) -> str | None:
    """libcurl puts a path's escapes in upper case, which a signature may not survive."""
    target = url[len(origin_of(url)) :]
    if not _LOWER_CASE_ESCAPE.search(target.partition("?")[0]):
        return None
    # A proxy needs the whole URL, and any server must accept that.
    has_proxy = any(map(os.environ.get, ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY")))
    return url if has_proxy and url.startswith("http:") else target


class _Connections:
    """Lends each server's own connections first, and leaves half of the descriptors to others."""

    def __init__(self) -> None:
        self._inherited = self.made = 0
        self.reset()

    def reset(self) -> None:
        """In a forked child, the parent's connections stay open, and are never used."""
        self._inherited += self.made
        allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // (2 * _DESCRIPTORS_EACH)
        left = max(allowed - self._inherited, allowed // 8)
        self._most = min(_MOST_CONNECTIONS, left) if left > 0 else _MOST_CONNECTIONS
        self._idle: dict[str, list[_Connection]] = {}
        self._lock = threading.Lock()
        self._returned = threading.Condition(self._lock)
        self.made = self._lent = 0

    def borrow(self, origin: str) -> _Connection:
        with self._lock:
            while self._lent >= self._most:
                self._returned.wait()
            if origin not in self._idle and self.made < self._most:
                try:
                    connection = _Connection()
                except OSError:
                    raise Fault("no file descriptor is free", is_transient=True) from None
                self.made += 1
            else:
                origin = origin if origin in self._idle else next(iter(self._idle))
                connection = self._idle[origin].pop()
                if not self._idle[origin]:
                    del self._idle[origin]
            self._lent += 1
            return connection

    def give_back(self, origin: str, connection: _Connection) -> None:
        connection.transfer.stop()
        with self._lock:
            self._idle.setdefault(origin, []).append(connection)
            self._lent -= 1
            self._returned.notify()


_connections = _Connections()
os.register_at_fork(after_in_child=_connections.reset)


@atexit.register
def _leave_threads_alone() -> None:
    """OpenSSL would free its tables under a thread that is reading, or is about to."""
    if _connections.made and threading.active_count() > 1:
        _native.abandon_threads()


def origin_of(url: str) -> str:
    end = url.find("/", len("https://"))
    return url if end < 0 else url[:end]


class Reply:
    """Sends a request and waits for the headers, whose names it puts in lower case.

    Close it, and before the next request: connections are counted.
    """

    def __init__(
        self, method: str, url: str, headers: Sequence[str] = (), signer: Signer | None = None
    ) -> None:
        self.url, self._origin = url, origin_of(url)
        self._connection = connection = _connections.borrow(self._origin)
        self._is_open = True
        try:
            connection.send(method, url, headers, signer)
            self.status, self.headers = parse_head(connection.transfer.head())
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Reply:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            _connections.give_back(self._origin, self._connection)
            del self._connection  # another thread may have it now

    def read(self) -> bytes:
        self._connection.wait(sys.maxsize)
        return self._connection.transfer.take()

    def chunks(self) -> Iterator[bytes]:
        while True:
            self._connection.wait(_CHUNK_BYTES)
            if not (chunk := self._connection.transfer.take()):
                return
            yield chunk

    def start(self, size: int) -> bytes:
        """Return the first `size` bytes of the body, and leave them to be read."""
        self._connection.wait(size)
        return self._connection.transfer.peek(size)


def parse_head(head: bytes) -> tuple[int, dict[str, str]]:
    """libcurl has checked the lines. Those of interim replies come first, and trailers last."""
    status = 0
    headers: dict[str, str] = {}
    for line in head.decode("latin-1").split("\n")[:-1]:
        name, colon, value = line.partition(":")
        if line.startswith("HTTP/") and (code := line.partition(" ")[2][:3]).isdecimal():
            status, headers = int(code), {}
        elif colon:
            headers[name.lower()] = value.strip(" \t\r")
        elif status >= 200 and line in ("", "\r"):
            return status, headers
    raise Fault("the connection failed or was cut", is_transient=True)
