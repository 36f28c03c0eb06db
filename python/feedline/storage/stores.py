"""From a URL to the code that reads it, which is imported only then."""

import functools
import importlib
import os
import sys
from typing import Any

from feedline.errors import StorageError
from feedline.storage import pins  # noqa: F401 (workers inherit its record, so it must exist early)
from feedline.storage.objects import RemoteObject

_ENDPOINTS = {
    "s3": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
    "gs": ("STORAGE_EMULATOR_HOST",),
    "az": ("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"),
    "hf": ("HF_ENDPOINT",),
}
# With one of these, S3 is left to obstore, which alone knows them.
_OBSTORE_OPTIONS = (
    "AWS_S3_EXPRESS",
    "AWS_SSE_CUSTOMER_KEY_BASE64",
    "AWS_ALLOW_INVALID_CERTIFICATES",
    "AWS_PROXY_URL",
)

_is_used = False
_obstore_process: int | None = None


def locate(url: str) -> RemoteObject:
    global _is_used, _obstore_process
    _is_used = True
    scheme = url[:2].lower()
    if scheme == "ht":
        return _module("web").WebObject(url)
    if scheme == "hf":
        return _module("hub").HubFile(url, endpoint_of(url))
    if scheme == "s3" and not any(map(os.environ.get, _OBSTORE_OPTIONS)):
        return _module("s3").S3Object(url, endpoint_of(url))
    _obstore_process = _obstore_process or os.getpid()
    if _obstore_process != os.getpid():
        raise StorageError(
            f"{scheme}:// cannot be used in a forked child once the parent has used it; "
            "start processes with the 'spawn' method"
        )
    return _module("buckets").BucketObject(url, endpoint_of(url))


@functools.cache
def _module(name: str) -> Any:
    return importlib.import_module(f"feedline.storage.{name}")


def is_in_use() -> bool:
    """Say whether a child that is forked now had better leave its URLs to this process."""
    return _is_used or "obstore" in sys.modules


def endpoint_of(url: str) -> str | None:
    names = _ENDPOINTS.get(url[:2].lower(), ())
    return next(filter(None, map(os.environ.get, names)), None)
