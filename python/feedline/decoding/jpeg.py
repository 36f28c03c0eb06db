"""Settings of the JPEG fast path, and the sharing of its checkpoints through the disk cache."""

import atexit
import os
import resource
import threading
from pathlib import Path

from feedline import _native, checks
from feedline.inheritance import record_setting
from feedline.jobs.cgroups import memory_limits
from feedline.storage.settings import disk_cache

_GROUP = "jpeg-checkpoints-1"
_MOST_BY_DEFAULT = 4_000_000_000  # ImageNet's training set takes 2.6 GB

_lock = threading.Lock()
_packs_seen: set[str] = set()


def set_jpeg_options(
    *, own_huffman: bool | None = None, checkpoint_memory: int | str | None = None
) -> None:
    """Change how JPEGs are decoded. Neither option ever changes a pixel or an error.

    `own_huffman=False`, like FEEDLINE_JPEG_HUFFMAN=0, leaves everything to libjpeg-turbo.
    `checkpoint_memory` bounds the checkpoints that let later epochs jump to a crop: by default
    "4GB" or a quarter of the memory, whichever is less, and 0 for none. A user's processes with the
    same bound share one copy. Setting it forgets those taken so far, unless another process keeps
    them.
    """
    if own_huffman is not None:
        _native.use_own_huffman(bool(own_huffman))
        record_setting(set_jpeg_options, own_huffman=bool(own_huffman))
    if checkpoint_memory is not None:
        _native.reset_checkpoints(size := checks.byte_count("checkpoint_memory", checkpoint_memory))
        _packs_seen.clear()
        record_setting(set_jpeg_options, checkpoint_memory=size)


def default_checkpoint_memory(root: Path = Path("/")) -> int:
    """Only limits count, and not what is free, so that all ranks come to the same size."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *memory_limits(root)]
    if (addresses := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        limits.append(addresses // 8)  # the whole bound counts against it from the start
    return min(_MOST_BY_DEFAULT, min(limits) // 4)


def checkpoint_memory_for_workers() -> int:
    """Return this process's bound, or 0 if each worker would need a copy of its own.

    This process holds the copy from then on, so it outlasts the workers of one epoch.
    """
    shared = _native.shared_checkpoints()
    return 0 if shared is None else shared[0]


def share_checkpoints(*, load: bool = True) -> None:
    """Write new checkpoints to the disk cache, if there is one, and take in other processes'."""
    if (cache := disk_cache()) is None or not _lock.acquire(blocking=False):
        return
    try:
        while pack := _native.export_checkpoints(cache.directory):
            _packs_seen.add(key := f"@{_GROUP}/{os.urandom(12).hex()}")
            cache.put(key, pack)
        for key in set(cache.listed(_GROUP) if load else ()) - _packs_seen:
            _packs_seen.add(key)
            if not _native.import_checkpoints(cache.get(key) or b"", cache.directory):
                break
    finally:
        _lock.release()


_native.reset_checkpoints(default_checkpoint_memory())
if os.environ.get("FEEDLINE_JPEG_HUFFMAN") == "0":
    _native.use_own_huffman(False)
atexit.register(share_checkpoints, load=False)
