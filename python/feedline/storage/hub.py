"""Files on the Hugging Face Hub, named hf://datasets/owner/name[@revision]/path.

huggingface_hub gives the endpoint and the token. The requests go the way of all others, and so are
retried page by page, and time out.
"""

import collections
import contextlib
import json
import os
import re
import threading
import time
import urllib.parse
from collections.abc import Sequence
from typing import Any, NamedTuple

from feedline.printable import printable
from feedline.storage import pins, replies, spool
from feedline.storage.objects import Piece, Span, Version
from feedline.storage.retrying import (
    Fault,
    HiddenError,
    MissingError,
    RefusedError,
    RequestError,
    with_retries,
)
from feedline.storage.threads import SingleFlight
from feedline.storage.transport import Reply, origin_of
from feedline.storage.web import (
    WebObject,
    announced_size,
    follow,
    quote,
    redirect_of,
    request_parts,
)

try:
    from huggingface_hub import constants, get_token
except ImportError as error:
    raise ImportError("hf:// needs huggingface_hub: pip install 'feedline[cloud]'") from error

_URL = re.compile(
    r"(?i:hf)://datasets/([\w.-]+/[\w.-]+)"
    r"(?:@(refs/convert/[\w.-]+|refs/pr/\d+|[^/]+))?(?:/(.*))?",
    re.ASCII | re.DOTALL,
)
_COMMIT = re.compile(r"[0-9a-f]{40}")
_NEXT_PAGE = re.compile(r'<([^>]+)>\s*;\s*rel="?next')
_LOG_IN = "set HF_TOKEN or run `hf auth login`"
# Each redirect is a kilobyte or two.
_MOST_REDIRECTS = 20_000
# Once this many files of a folder have been asked about, one listing answers for the rest.
_WORTH_A_LISTING = 16

_flights = SingleFlight()


class Address(NamedTuple):
    repository: str
    revision: str
    path: str


def parse(url: str) -> Address:
    found = _URL.fullmatch(url)
    revision = urllib.parse.unquote(found[2] or "main") if found else ""
    if found is None or {".", ".."} & {*f"{found[1]}/{found[3]}".split("/"), revision}:
        raise ValueError(
            f"{printable(url)} is not of the form hf://datasets/owner/name[@revision]/path"
        )
    path = "/".join(filter(None, (found[3] or "").split("/")))
    return Address(found[1], "refs/convert/parquet" if revision == "~parquet" else revision, path)


def _authorization() -> list[str]:
    token = None if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else get_token()
    if token and not (token.isascii() and token.isprintable()):
        raise Fault("the Hugging Face token holds a character that is not valid")
    return [f"Authorization: Bearer {token}"] if token else []


def _fault(reply: Reply, address: Address) -> Fault:
    code, status, name = reply.headers.get("x-error-code"), reply.status, address.repository
    advice = "the token has no access to it" if _authorization() else _LOG_IN
    if code == "GatedRepo":
        cause = f"{name} is gated: accept its terms on its page; {advice}"
        return Fault(cause, kind=RefusedError, status=status)
    if code == "RevisionNotFound":
        cause = f"{name} has no revision {address.revision!r}"
        return Fault(cause, kind=MissingError, status=status)
    if code == "RepoNotFound" or status == 401:
        advice = "the token is not valid for it" if _authorization() else _LOG_IN
        cause = f"the dataset {name} was not found, or is private: {advice}"
        return Fault(cause, kind=HiddenError, status=status)
    return replies.status_fault(status, reply.headers, code if code and code.isalpha() else "")


def _ask_api(endpoint: str, url: str, address: Address) -> tuple[Any, str | None]:
    """Return the JSON, and the URL of the next page."""
    url = request_parts(url)[0]
    is_home = origin_of(url) == origin_of(endpoint)
    with follow("GET", url, (), _authorization() if is_home else ()) as reply:
        if reply.status != 200:
            raise _fault(reply, address)
        body, encoding = reply.read(), replies.encoding_of(reply.headers)
    link = _NEXT_PAGE.search(reply.headers.get("link", ""))
    try:
        body = replies.inflated_in_memory(body, encoding) if encoding else body
        return json.loads(body), link and urllib.parse.urljoin(reply.url, link[1])
    except ValueError, RecursionError:
        raise Fault("the Hub's answer is not JSON", is_transient=True) from None


class _Redirect(NamedTuple):
    url: str
    expiry: float


def _expiry(url: str) -> float:
    """Return when to stop using a signed URL. A refusal also ends it, so this may be late."""
    query = dict(urllib.parse.parse_qsl(url.partition("?")[2]))
    now, end = time.time(), replies.number(query.get("Expires"))
    lifetime = replies.number(query.get("X-Amz-Expires")) if end is None else end - now
    if lifetime is None or lifetime < -60:  # then our clock is wrong
        return float("inf")
    return now + lifetime - min(lifetime / 10, 60)


class _Snapshot:
    """A repository at one commit, so that all that is learnt of it stays true."""

    def __init__(self, endpoint: str, repository: str, commit: str) -> None:
        self.endpoint, self.repository, self.commit = endpoint, repository, commit
        self.versions: dict[str, Version] = {}
        self.redirects: collections.OrderedDict[str, _Redirect] = collections.OrderedDict()
        self.asked: dict[str, set[str]] = collections.defaultdict(set)  # paths, by folder
        self.listed: set[str] = set()
        self.lock = threading.Lock()

    def list(self, url: str, address: Address, recursive: bool) -> list[str]:
        folder = address.path and f"/{quote(address.path)}"
        page: str | None = (
            f"{self.endpoint}/api/datasets/{self.repository}/tree/{self.commit}{folder}"
            f"?recursive={str(recursive).lower()}&expand=false"
        )
        paths, seen = [], set()
        while page is not None:
            seen.add(page)
            entries, page = with_retries(url, _ask_api, self.endpoint, page, address)
            try:
                for entry in (each for each in entries if each["type"] == "file"):
                    stored = entry.get("lfs") or entry
                    version = Version(int(stored["size"]), str(stored["oid"]))
                    self.versions.setdefault(entry["path"], version)
                    paths.append(str(entry["path"]))
            except LookupError, TypeError, ValueError:
                raise Fault("the Hub's answer is not a listing") from None
            if page in seen:
                raise Fault("the listing goes round in a circle")
        return paths

    def remember(self, path: str, url: str) -> None:
        with self.lock:
            self.redirects[path] = _Redirect(url, _expiry(url))
            if len(self.redirects) > _MOST_REDIRECTS:
                self.redirects.popitem(last=False)

    def forget(self, path: str, redirect: _Redirect) -> None:
        with self.lock:
            if self.redirects.get(path) is redirect:  # or another thread has a new one already
                del self.redirects[path]


_snapshots: dict[tuple[str, str, str], _Snapshot] = {}
os.register_at_fork(after_in_child=_snapshots.clear)  # for their locks; the pins stay


def _pin(endpoint: str, address: Address) -> _Snapshot:
    def look_up() -> str:
        path = f"{address.repository}/revision/{quote(address.revision)}"
        try:
            info, _ = _ask_api(endpoint, f"{endpoint}/api/datasets/{path}?expand=sha", address)
        except Fault as fault:
            if fault.kind is FileNotFoundError:
                cause = f"{address.repository} or its revision {address.revision!r} was not found"
                raise Fault(cause, kind=MissingError, status=fault.status) from None
            raise
        if not (isinstance(info, dict) and str(info.get("sha")).isalnum() and info.get("sha")):
            raise Fault("the Hub's answer names no commit")
        return info["sha"]

    name = endpoint, address.repository, address.revision
    endpoint = request_parts(endpoint)[0].rstrip("/")
    is_commit = _COMMIT.fullmatch(address.revision)
    commit = address.revision if is_commit else pins.pinned(" ".join(name), look_up)
    pinned_name = endpoint, address.repository, commit
    snapshot = _snapshots.setdefault(pinned_name, _Snapshot(*pinned_name))
    return _snapshots.setdefault(name, snapshot)


class HubFile(WebObject):
    def __init__(self, url: str, endpoint: str | None) -> None:
        if constants.HF_HUB_OFFLINE:
            raise RequestError(url, "HF_HUB_OFFLINE is set")
        self._name, self._address = url, parse(url)
        endpoint = (endpoint or constants.ENDPOINT).rstrip("/")
        name = endpoint, *self._address[:2]
        self._snapshot = snapshot = _snapshots.get(name) or with_retries(
            url, _flights.run, name, _pin, endpoint, self._address
        )
        path = quote(self._address.path, "/")
        super().__init__(
            f"{snapshot.endpoint}/datasets/{snapshot.repository}/resolve/{snapshot.commit}/{path}"
        )
        self._is_hubs_reply = True

    def head(self) -> Version:
        snapshot, path = self._snapshot, self._address.path
        if not path:
            raise Fault("it is a folder", kind=FileNotFoundError)
        if path not in snapshot.versions:
            self._list_busy_folder()
        if path not in snapshot.versions:
            _flights.run((self.url, "head"), self._learn_version)
        return snapshot.versions[path]

    def _list_busy_folder(self) -> None:
        snapshot, folder = self._snapshot, self._address.path.rpartition("/")[0]

        def list_once() -> None:
            if folder not in snapshot.listed:
                with contextlib.suppress(OSError, Fault):  # each file can still be asked for
                    snapshot.list(self._name, self._address._replace(path=folder), False)
                snapshot.listed.add(folder)

        with snapshot.lock:
            if len(asked := snapshot.asked[folder]) < _WORTH_A_LISTING:
                asked.add(self._address.path)
        if len(asked) >= _WORTH_A_LISTING:
            _flights.run((snapshot, folder), list_once)

    def _learn_version(self) -> None:
        versions, path = self._snapshot.versions, self._address.path
        if path not in versions and path not in self._snapshot.redirects:
            reply = self._resolve_once("HEAD", ())
            if reply is not None:
                with reply:
                    if size := announced_size(reply):
                        versions.setdefault(path, Version(size, self.tag(reply)))
                    elif reply.status not in (200, 405):
                        raise self.fault(reply)
        if path not in versions:
            versions.setdefault(path, super().head())

    def get(self, span: Span | None, version: Version | None) -> Piece:
        piece = super().get(span, version)
        known = self._snapshot.versions.setdefault(self._address.path, piece.version)
        if piece.version.size != known.size:
            cause = f"the server sent a file of {piece.version.size} bytes for one of {known.size}"
            spool.forget(self.key)
            raise Fault(cause, is_transient=True)
        return piece._replace(version=known)

    def tag(self, reply: Reply) -> str:
        """The file's hash. A redirect's host has tags of its own."""
        if (known := self._snapshot.versions.get(self._address.path)) is not None:
            return known.tag
        return (_hash_in(reply) if self._is_hubs_reply else "") or self._snapshot.commit

    def fault(self, reply: Reply) -> Fault:
        return _fault(reply, self._address) if self._is_hubs_reply else super().fault(reply)

    def open(self, method: str, headers: Sequence[str]) -> Reply:
        snapshot, path = self._snapshot, self._address.path
        resolves = 0
        while True:
            redirect = snapshot.redirects.get(path)
            if redirect is not None and not resolves and redirect.expiry < time.time():
                snapshot.forget(path, redirect)
            elif redirect is not None:
                self._is_hubs_reply = origin_of(redirect.url) == origin_of(self.url)
                secrets = _authorization() if self._is_hubs_reply else ()
                reply = follow(method, redirect.url, headers, secrets)
                if reply.status not in (400, 401, 403, 404, 410):
                    return reply
                snapshot.forget(path, redirect)
                if resolves > 1:  # the first may have expired while we waited for a connection
                    return reply
                reply.close()
            elif (direct := self._resolve_once(method, headers)) is not None:
                return direct
            else:
                resolves += 1

    def _resolve_once(self, method: str, headers: Sequence[str]) -> Reply | None:
        """Learn where the file is. Return the Hub's reply to this thread, if it is no redirect."""
        snapshot, path = self._snapshot, self._address.path
        own: list[Reply] = []

        def resolve() -> None:
            if path in snapshot.redirects:
                return
            reply = follow(method, self.url, headers, _authorization(), stays=True)
            self._is_hubs_reply = True
            if reply.status in (200, 206):
                snapshot.remember(path, reply.url)
                return own.append(reply)
            if reply.status in (405, 416):
                return own.append(reply)
            with reply:
                if (target := redirect_of(reply)) is None:
                    raise self.fault(reply)
                if (size := replies.number(reply.headers.get("x-linked-size"))) is not None:
                    snapshot.versions.setdefault(path, Version(size, self.tag(reply)))
                snapshot.remember(path, target)
                reply.start(4096)  # a reply that is read to its end leaves its connection open

        _flights.run(self.url, resolve)
        return own[0] if own else None

    def names_below(self, recursive: bool) -> list[str]:
        prefix = self._address.path and f"{self._address.path}/"
        try:
            paths = self._snapshot.list(self._name, self._address, recursive)
        except MissingError:
            raise
        except FileNotFoundError:
            return []
        return [path[len(prefix) :] for path in paths if path.startswith(prefix)]


def _hash_in(reply: Reply) -> str:
    tag = reply.headers.get("x-linked-etag") or reply.headers.get("etag", "")
    return tag.removeprefix("W/").strip('"')
