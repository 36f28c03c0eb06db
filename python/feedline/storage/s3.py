"""Objects in S3, and in stores that speak its protocol."""

import contextlib
import logging
import re
import urllib.parse
from collections.abc import Sequence
from xml.etree import ElementTree

from feedline.storage import aws, replies
from feedline.storage.retrying import Fault, with_retries
from feedline.storage.transport import Reply, Signer, origin_of
from feedline.storage.web import WebObject, follow, quote, redirect_of

_ERROR_BYTES = 4096
_REGION = re.compile(r"[a-z0-9-]{1,40}")
_TRANSIENT_CODES = ("RequestTimeout", "ExpiredToken", "TokenRefreshRequired")
# XML forbids these, and a server that ignores encoding-type sends them all the same.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]|&#x0*(1?[0-9a-fA-F]);|&#0*([12]?\d|3[01]);")
_AMAZON = re.compile(r"https://([\w.-]+\.)?s3([.-][a-z0-9-]+)?\.amazonaws\.com(\.cn)?")
_STAND_INS = 0x10FF00

_log = logging.getLogger("feedline")


class S3Object(WebObject):
    def __init__(self, url: str, endpoint: str | None) -> None:
        self.url, self.key = url, f"{endpoint} {url}"
        self._bucket, _, path = url.partition("://")[2].partition("/")
        self._path = path.removeprefix("/").removesuffix("/")
        self._endpoint = endpoint

    def open(self, method: str, headers: Sequence[str]) -> Reply:
        if "." in self._path and not {".", ".."}.isdisjoint(self._path.split("/")):
            raise Fault("a key cannot have . or .. between its slashes")  # it would name another
        return self._ask(method, quote(self._path, "/"), headers)

    def _ask(self, method: str, target: str, headers: Sequence[str]) -> Reply:
        account = aws.account()
        place = self._endpoint, self._bucket
        region = account.regions.get(place, account.region)
        reply = self._send(account, region, method, self._url(account, region, target), headers)
        if reply.status not in (301, 302, 307, 400, 403):
            return reply
        with contextlib.ExitStack() as stack:
            stack.push(reply)
            named = reply.headers.get("x-amz-bucket-region") or _error_field(reply, "Region")
            named, elsewhere = named if _REGION.fullmatch(named) else "", redirect_of(reply)
            if elsewhere is None and named in ("", region):
                stack.pop_all()
                return reply
        if elsewhere is not None and not (named and _may_see_keys(elsewhere, reply.url)):
            return follow(method, elsewhere, headers)  # as from a gateway to a signed URL
        account.regions[place] = named
        url = elsewhere or self._url(account, named, target)
        return self._send(account, named, method, url, headers)

    def _url(self, account: aws.Account, region: str, target: str) -> str:
        domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
        endpoint = (self._endpoint or account.endpoint or "").rstrip("/")
        if account.is_virtual_hosted:
            return f"{endpoint or f'https://{self._bucket}.s3.{region}.{domain}'}/{target}"
        bucket = f"{endpoint or f'https://s3.{region}.{domain}'}/{quote(self._bucket)}"
        return bucket + target if target.startswith("?") else f"{bucket}/{target}"

    def _send(
        self, account: aws.Account, region: str, method: str, url: str, headers: Sequence[str]
    ) -> Reply:
        if account.is_anonymous:
            return Reply(method, url, headers)
        keys = account.keys()
        headers = [*headers, "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        if keys.token:
            headers.append(f"x-amz-security-token: {keys.token.strip()}")
        if account.pays:
            headers.append("x-amz-request-payer: requester")
        return Reply(method, url, headers, Signer(region, keys.access_key, keys.secret_key))

    def fault(self, reply: Reply) -> Fault:
        code = _error_field(reply, "Code")
        if reply.status == 301:
            return Fault("the bucket is in another region; set AWS_REGION", status=301)
        if code == "ExpiredToken":
            aws.account().forget_keys()
        fault = replies.status_fault(reply.status, reply.headers, code)
        fault.is_transient |= code in _TRANSIENT_CODES
        return fault

    def names_below(self, recursive: bool) -> list[str]:
        prefix = self._path and f"{self._path}/"
        query = {"encoding-type": "url", "list-type": "2", "prefix": prefix}
        query |= {} if recursive else {"delimiter": "/"}
        names: list[str] = []
        tokens = set()
        while True:
            keys, token = with_retries(self.url, self._page, query)
            for key in keys:
                if key.startswith("/"):
                    _log.warning("%s: left out %r, which starts with a slash", self.url, key)
                elif key.startswith(prefix) and (name := key[len(prefix) :].removesuffix("/")):
                    names.append(name)
            if token is None:
                return names
            if token in tokens:
                raise Fault("the listing goes round in a circle")
            tokens.add(token)
            query["continuation-token"] = token

    def _page(self, query: dict[str, str]) -> tuple[list[str], str | None]:
        # Older versions of libcurl sign a query as it stands, so it is in canonical form.
        text = "&".join(f"{name}={quote(query[name])}" for name in sorted(query))
        with self._ask("GET", f"?{text}", ()) as reply:
            if reply.status != 200:
                raise self.fault(reply)
            return parse_page(bytes(self._in_memory(reply).data))


def _may_see_keys(url: str, asked: str) -> bool:
    return origin_of(url) == origin_of(asked) or _AMAZON.fullmatch(origin_of(url)) is not None


def _error_field(reply: Reply, name: str) -> str:
    """Only one plain word is taken, since the rest of an error can quote the keys."""
    found = re.search(rf"<{name}>([\w-]{{1,60}})<".encode(), reply.start(_ERROR_BYTES))
    return found[1].decode() if found else ""


def parse_page(body: bytes) -> tuple[list[str], str | None]:
    """Return the keys on a page of ListObjectsV2, and the token for the next."""

    def stand_in(found: re.Match[str]) -> str:
        code = int(found[1], 16) if found[1] else int(found[2]) if found[2] else ord(found[0])
        return chr(_STAND_INS + code)

    try:
        page = ElementTree.fromstring(_CONTROL.sub(stand_in, body.decode(errors="replace")))
    except ElementTree.ParseError, ValueError:
        raise Fault("a page of the listing is damaged or cut", is_transient=True) from None
    if page.tag.rpartition("}")[2] != "ListBucketResult":
        raise Fault("the reply is not a listing", is_transient=True)
    keys = [key.text or "" for key in page.iterfind("{*}Contents/{*}Key")]
    if page.findtext("{*}EncodingType") == "url":
        keys = [urllib.parse.unquote_plus(key, errors="surrogateescape") for key in keys]
    originals = {_STAND_INS + code: code for code in range(32)}
    keys = [key if key.isascii() else key.translate(originals) for key in keys]
    token = page.findtext("{*}NextContinuationToken") or None
    is_truncated = page.findtext("{*}IsTruncated")
    if is_truncated == "true" and token is None:
        raise Fault("the listing is cut short, with no token for the rest")
    return keys, None if is_truncated == "false" else token
