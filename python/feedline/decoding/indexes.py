"""The indexes of video and audio files that are kept between requests."""

from feedline import _native, checks
from feedline.inheritance import record_setting
from feedline.storage.settings import disk_cache


def set_index_memory(size: int | str) -> None:
    """Bound the indexes of video and audio files that this process keeps: "256MB" by default.

    With 0 it keeps none. Setting it forgets those kept so far, and never changes a result.
    """
    _native.reset_indexes(size := min(checks.byte_count("size", size), 1 << 62))
    record_setting(set_index_memory, size=size)


def index_cache() -> _native.DiskCache | None:
    if (cache := disk_cache()) is None:
        return None
    cache.warn_if_unwritable()
    return cache.native
