"""Samples that lie in a row of files."""

import bisect
import os
import random
from collections.abc import Callable, Sequence

from feedline import checks
from feedline.sources.protocol import Source
from feedline.storage.listing import Location
from feedline.storage.media import is_url
from feedline.storage.settings import disk_cache
from feedline.storage.threads import DaemonPool

# Each holds two blocks of a remote file while it builds an index.
_indexers = DaemonPool("feedline-index", 16)


class InFiles(Source):
    """`_starts` has each file's first index, and then the length."""

    _starts: Sequence[int]

    def __len__(self) -> int:
        return self._starts[-1]

    def _find(self, index: int) -> tuple[int, int]:
        if type(index) is not int or not 0 <= index < self._starts[-1]:
            index = checks.position(index, self._starts[-1])
        number = bisect.bisect_right(self._starts, index) - 1
        return number, index - self._starts[number]


def index_directory(given: Location | None) -> str:
    if given:
        return os.path.abspath(os.path.expanduser(given))
    if (cache := disk_cache()) is not None:
        return f"{cache.directory}/indexes"
    return f"{os.environ.get('XDG_CACHE_HOME') or os.path.expanduser('~/.cache')}/feedline/indexes"


def open_all[Opened](locations: list[str], open_one: Callable[[str], Opened]) -> list[Opened]:
    # Ranks start at different files, so they share the scanning instead of queueing for it.
    turn = random.SystemRandom().randrange(len(locations))
    order = dict.fromkeys(locations[turn:] + locations[:turn])
    pending = {each: _indexers.submit(open_one, each) for each in order if is_url(each)}
    try:
        opened = {
            each: pending[each].result() if each in pending else open_one(each) for each in order
        }
    finally:
        for future in pending.values():
            future.cancel()
    return [opened[each] for each in locations]
