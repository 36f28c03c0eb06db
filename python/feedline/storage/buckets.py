"""Objects that obstore reads: on Google Cloud Storage, on Azure, and on S3 with rare options."""

import datetime
import functools
import os
import threading
from collections.abc import Callable
from typing import Any

from feedline.storage import aws
from feedline.storage.objects import Piece, Span, Version
from feedline.storage.retrying import Fault, RefusedError, wrong_range
from feedline.storage.settings import settings
from feedline.storage.threads import interruptibly

try:
    import obstore.store
    from obstore import exceptions
except ImportError as error:
    raise ImportError("reading this URL needs obstore: pip install 'feedline[cloud]'") from error

# A store is made again when one of these changes.
_IDENTITIES = {
    "s3": ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE"),
    "gs": ("GOOGLE_APPLICATION_CREDENTIALS",),
    "az": ("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT_KEY"),
}
# botocore renews keys that have less than ten minutes left.
_KEY_LIFETIME = datetime.timedelta(minutes=9)

_lock = threading.Lock()


class BucketObject:
    def __init__(self, url: str, endpoint: str | None) -> None:
        self._endpoint = endpoint
        self._scheme = url[:2].lower()
        self._bucket, _, self._path = url.partition("://")[2].partition("/")

    def _call[Result](self, function: Callable[[Any], Result], retries: int = 0) -> Result:
        identity = tuple(map(os.environ.get, _IDENTITIES[self._scheme]))
        options = self._endpoint, identity, settings.timeout, retries
        try:
            with _lock:
                store = _store(self._scheme, self._bucket, *options)
        except exceptions.BaseError as error:
            raise Fault(_words(error)) from None
        try:
            return interruptibly(function, store)
        except FileNotFoundError:
            raise Fault("not found", kind=FileNotFoundError) from None
        except exceptions.UnauthenticatedError:
            raise Fault("HTTP 401 Unauthorized", kind=RefusedError, status=401) from None
        except exceptions.PermissionDeniedError:
            raise Fault("HTTP 403 Forbidden", kind=RefusedError, status=403) from None
        except exceptions.InvalidPathError, ValueError:
            raise Fault("a name has an empty or dot segment, or a control character") from None
        except (exceptions.BaseError, OSError) as error:
            raise Fault(_words(error), is_transient=True) from None

    def head(self) -> Version:
        return self._call(lambda store: _version(store.head(self._path)))

    def get(self, span: Span | None, version: Version | None) -> Piece:
        def request(store: Any, options: dict[str, Any] | None = None) -> Piece:
            result = store.get(self._path, options=options)
            (start, end), found = result.range, _version(result.meta)
            data = memoryview(result.bytes()).toreadonly()
            if len(data) != end - start:
                raise wrong_range()
            return Piece(start, data, found)

        def ranged_request(store: Any) -> Piece:
            try:
                return request(store, {"range": span})
            except exceptions.GenericError:
                if self._gives_ranges(store):
                    raise
                return request(store)

        return self._call(ranged_request if span else request)

    def _gives_ranges(self, store: Any) -> bool:
        """An empty object has none, and an emulator may ignore them. obstore's error hides why."""
        if store.head(self._path)["size"] == 0:
            return False
        try:
            if self._endpoint is not None:
                store.get(self._path, options={"range": (0, 1)})
        except exceptions.GenericError:
            return False
        return True

    def names_below(self, recursive: bool) -> list[str]:
        prefix = self._path.strip("/")
        skipped = len(prefix) + 1 if prefix else 0

        def request(store: Any) -> list[str]:
            pages = store.list(prefix or None, chunk_size=1000)
            return [meta["path"][skipped:] for page in pages for meta in page]

        # obstore repeats a page that fails, but not one that is cut: then we begin again, once.
        try:
            return self._call(request, settings.retries)
        except Fault as fault:
            if not (fault.is_transient and settings.retries):
                raise
        return self._call(request, settings.retries)


def _version(meta: dict[str, Any]) -> Version:
    return Version(meta["size"], meta.get("e_tag") or meta["last_modified"].isoformat())


def _words(error: Exception) -> str:
    """obstore's own account, to be read only by people, without what can hold a signature."""
    words = str(error).partition("\n")[0].partition("<")[0].partition('"')[0].split()
    return " ".join(word for word in words if not {"=", "/", "%"} & set(word))[:200]


@functools.lru_cache(maxsize=256)
def _store(
    scheme: str, bucket: str, endpoint: str | None, identity: Any, timeout: float, retries: int
) -> Any:
    config: dict[str, Any] = {}
    if scheme == "s3":
        account = aws.account()
        endpoint, config["region"] = endpoint or account.endpoint, account.region
        if not account.is_anonymous:
            config["credential_provider"] = functools.partial(_aws_keys, account)
    if endpoint and scheme == "gs":
        endpoint = endpoint if "://" in endpoint else f"http://{endpoint}"
        config = {"base_url": endpoint, "skip_signature": True}
    elif endpoint:
        config["endpoint"] = endpoint
    stall = datetime.timedelta(seconds=timeout)
    client = {
        "timeout": datetime.timedelta(days=1),  # it covers a whole body, however large
        "connect_timeout": stall,
        "read_timeout": stall,
        "allow_http": (endpoint or "").startswith("http://")
        or "AZURE_STORAGE_USE_EMULATOR" in os.environ,
    }
    kind = getattr(obstore.store, {"s3": "S3Store", "gs": "GCSStore", "az": "AzureStore"}[scheme])
    return kind(bucket, **config, client_options=client, retry_config={"max_retries": retries})


def _aws_keys(account: aws.Account) -> dict[str, Any]:
    keys = account.keys()
    return {
        "access_key_id": keys.access_key,
        "secret_access_key": keys.secret_key,
        "token": keys.token,
        "expires_at": datetime.datetime.now(datetime.UTC) + _KEY_LIFETIME,
    }
