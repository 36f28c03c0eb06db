"""Process-wide settings for remote storage and the disk cache."""

import functools
import os
from dataclasses import dataclass

from feedline import checks
from feedline.inheritance import record_setting
from feedline.storage.disk_cache import DiskCache

_DEFAULT_CACHE_SIZE = "20GB"


@dataclass
class _Settings:
    timeout: float = 10
    retries: int = 7
    cache: tuple[str | None, int] | None = None  # None until set in code


settings = _Settings()


def set_storage_options(*, timeout: float | None = None, retries: int | None = None) -> None:
    """Set how many seconds a remote read may stall (10), and how often it is tried again (7)."""
    if timeout is not None:
        settings.timeout = checks.positive("timeout", timeout)
        record_setting(set_storage_options, timeout=settings.timeout)
    if retries is not None:
        settings.retries = checks.integer("retries", retries, 0)
        record_setting(set_storage_options, retries=settings.retries)


def set_cache(
    directory: str | os.PathLike[str] | None, size: int | str = _DEFAULT_CACHE_SIZE
) -> None:
    """Keep remote data and media indexes in `directory`, up to `size` bytes, or with None nothing.

    It overrides FEEDLINE_CACHE_DIR and FEEDLINE_CACHE_SIZE. Processes may share the directory.
    """
    directory = None if directory is None else os.fsdecode(directory)
    settings.cache = directory, (size := checks.byte_count("size", size))
    record_setting(set_cache, directory=directory, size=size)


def disk_cache() -> DiskCache | None:
    if settings.cache is not None:
        return _cache_at(*settings.cache)
    directory = os.environ.get("FEEDLINE_CACHE_DIR")
    return (
        _cache_at(directory, os.environ.get("FEEDLINE_CACHE_SIZE") or _DEFAULT_CACHE_SIZE)
        if directory
        else None
    )


@functools.lru_cache(maxsize=4)
def _cache_at(directory: str | None, size: int | str) -> DiskCache | None:
    if directory is None:
        return None
    return DiskCache(directory, checks.byte_count("FEEDLINE_CACHE_SIZE", size))
