"""The shuffle of Parquet rows. Saved states depend on it, so it never changes.

The row groups are shuffled, laid end to end and cut into equal lanes. Position p belongs to lane
p mod L, which goes forward through its rows, so a row group is open in one or two lanes at a time.
If the world size divides L, each lane is read by one rank.
"""

import bisect
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from feedline._native import derive_key, permute
from feedline.arrays.dtypes import Array

MOST_LANES = 512
HELD_BYTES = 72 << 20  # by the lanes together
# A larger row group is read as a stream, a block at a time.
WHOLE_BYTES = 16 << 20
BLOCK_BYTES = 2 << 20
_STREAM_BYTES = 6 << 20
_FEWEST_STREAMS = 8
_LONG_LANE = 4  # in row groups


class Costs(NamedTuple):
    """What it takes to read a file, in bytes."""

    arrow: float  # for each row, of what pyarrow reads
    cells: float  # for each row, of what is read by offset
    dictionaries: int  # that a stream through a row group holds
    pages: int  # what a lane's pages count as, if its cells lie in some that are unpacked whole


def page_charge(size: int) -> int:
    """Return what an unpacked page counts as. A large one is on disk, but they must be few too."""
    return min(max(size // 16, 1 << 20), 4 << 20)


def block_rows(rows: int, row_bytes: float) -> int:
    """Return how many of a row group's rows pyarrow reads at a time."""
    return rows if rows * row_bytes <= WHOLE_BYTES else max(int(BLOCK_BYTES / row_bytes), 1)


class Lanes:
    """`rows` has, for each file, the counts of its row groups. There must be a row."""

    def __init__(self, rows: Sequence[Array], costs: Sequence[Costs]) -> None:
        counts = np.concatenate(rows)
        by_group = np.repeat(np.array(costs, float), list(map(len, rows)), axis=0)[counts > 0]
        arrow, cells, dictionaries, pages = by_group.T
        self._rows, self._arrow = counts[counts > 0], arrow.copy()
        self._starts = np.cumsum(self._rows) - self._rows
        self.size, self._has_cells = int(counts.sum()), (has_cells := bool(cells.any()))
        sizes = self._rows * arrow
        self.fits_in_memory = sizes.sum() <= HELD_BYTES and not has_cells
        is_streamed = sizes > WHOLE_BYTES
        streams = np.maximum(_STREAM_BYTES, 2 * dictionaries)
        held = np.average(np.where(is_streamed, streams, sizes) + pages, weights=self._rows)
        is_small = sizes.sum() <= HELD_BYTES and not pages.any()
        most = MOST_LANES if is_small else HELD_BYTES / max(held, 1)
        if is_streamed.any():  # a lane that starts in the middle of one first reads up to there
            most = min(most, max(len(sizes), _FEWEST_STREAMS))
        self.lanes = 1 << int(max(min(most, MOST_LANES, self.size), 1)).bit_length() - 1

    def shuffled(self, key: int) -> Callable[[int], int]:
        size, lanes, has_cells = self.size, self.lanes, self._has_cells
        groups = np.argsort(_hashes(derive_key(key, 0), len(self._rows)), kind="stable")
        places = np.concatenate([[0], np.cumsum(self._rows[groups])]).data
        starts, arrow = self._starts[groups].data, self._arrow[groups].data
        # Or with one row group, the same rows would begin every epoch.
        turn = derive_key(key, 1) % places[1]
        each, extra = divmod(size, lanes)
        # Neighbouring positions get lanes that are far apart. The first `extra` are the longer.
        firsts, rotations, place = [0] * lanes, [0] * lanes, turn
        for lane in (permute(derive_key(key, 2), lanes, at) for at in range(lanes)):
            firsts[lane], length = place, each + (lane < extra)
            if length * len(groups) >= _LONG_LANE * size:
                # It begins with a whole row group, and so need not skip forward.
                rotations[lane] = places[bisect.bisect_left(places, place % size)] - place % size
            elif has_cells:  # or a row would come at much the same time in every epoch
                rotations[lane] = derive_key(key, 4 + lane) % length
            place += length
        inner_key = derive_key(key, 3)

        def index_at(position: int) -> int:
            step, lane = divmod(position, lanes)
            place = (firsts[lane] + (step + rotations[lane]) % (each + (lane < extra))) % size
            at = bisect.bisect_right(places, place) - 1
            row, rows = place - places[at], places[at + 1] - places[at]
            if has_cells:  # whose places are found by going forward
                return starts[at] + row
            block = block_rows(rows, arrow[at])
            first = row - row % block
            start, count = starts[at] + first, min(block, rows - first)
            return start + permute(derive_key(inner_key, start), count, row - first)

        return index_at


def _hashes(key: int, count: int) -> Array:
    """SplitMix64, since NumPy's own shuffles may change."""
    x = np.arange(count, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ x >> np.uint64(shift)) * np.uint64(factor)
    return x ^ x >> np.uint64(31)
