"""Small copies of videos' frames, which decode many times as fast."""

import functools
import logging
import os
from dataclasses import dataclass

from feedline import checks
from feedline.storage.disk_cache import DiskCache
from feedline.storage.media import is_url

_LARGEST_SIDE = 16384

_log = logging.getLogger("feedline")


@dataclass(frozen=True, init=False)
class Proxy:
    """Where and how large to keep lossy copies of frames, for `Video(..., proxy=...)`.

    Frames are scaled down to `short_side` and stored in `directory` as they are first needed, up to
    `size` bytes. The transform then sees frames of that size, whether or not they were stored.
    """

    directory: str
    short_side: int
    size: int

    def __init__(
        self, directory: str | os.PathLike[str], short_side: int = 256, size: int | str = "100GB"
    ) -> None:
        if is_url(directory := os.fsdecode(directory)):
            raise ValueError("a proxy is kept in a folder, not at a URL")
        vars(self).update(
            directory=os.path.abspath(os.path.expanduser(directory)),
            short_side=checks.integer("short_side", short_side, 1, _LARGEST_SIDE),
            size=checks.byte_count("size", size),
        )


class ProxyStore(DiskCache):
    """Nothing is evicted: every epoch reads every video, so the least recent would never hit."""

    def __init__(self, directory: str, size: int) -> None:
        super().__init__(directory, size, evicts=False)
        self._has_told = False

    def warn_of_trouble(self) -> None:
        self.warn_if_unwritable()
        if not self._has_told and self.native.was_full():
            self._has_told = True
            _log.warning(
                "the proxy in %s has reached its size; other frames are made anew at each read",
                self.directory,
            )


@functools.lru_cache(maxsize=64)
def store_of(proxy: Proxy) -> ProxyStore:
    return ProxyStore(proxy.directory, proxy.size)
