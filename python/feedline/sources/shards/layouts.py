"""Shuffles that read shards in runs. Saved states depend on them, so they never change.

Position p belongs to lane p mod L, and a lane goes through one block of neighbouring samples at a
time. If the world size divides L, each lane, and so each block, is read by one rank.
"""

import bisect
from collections.abc import Callable, Sequence

from feedline._native import derive_key, permute
from feedline.sources.order import ShuffledFiles

LANES = 64
_BLOCK_BYTES = 1 << 20
_MOST_STREAMS = 16


class Scattered:
    """For shards that can be read anywhere: each lane takes blocks from all over the data.

    Blocks differ by at most one sample, and a lane gets as many of the longer as its length needs.
    """

    lanes = LANES

    def __init__(self, size: int, data_bytes: int) -> None:
        self.size = size
        self._rounds = max(min(-(-data_bytes // (_BLOCK_BYTES * LANES)), size // LANES), 1)
        self._blocks = self._rounds * LANES
        self.block_samples = -(-size // self._blocks)

    def block_of(self, index: int) -> range:
        block = ((index + 1) * self._blocks - 1) // self.size
        return range(block * self.size // self._blocks, (block + 1) * self.size // self._blocks)

    def shuffled(self, key: int) -> Callable[[int], int]:
        size, blocks, rounds = self.size, self._blocks, self._rounds
        base, longer = divmod(size, blocks)
        long_key, short_key, inner_key = (derive_key(key, part) for part in range(3))

        def index_at(position: int) -> int:
            step, lane = divmod(position, LANES)
            own_longer = (longer - lane + LANES - 1) // LANES
            length = rounds * base + own_longer
            turn = ((step + 1) * rounds - 1) // length
            start, end = turn * length // rounds, (turn + 1) * length // rounds
            longer_before = start - turn * base
            if end - start > base:
                nth = permute(long_key, longer, longer_before * LANES + lane)
                block = ((nth + 1) * blocks - 1) // longer
            else:
                slot = (own_longer + turn - longer_before) * LANES + lane
                block = (
                    permute(short_key, blocks - longer, slot - longer) * blocks // (blocks - longer)
                )
            return block * size // blocks + permute(
                derive_key(inner_key, block), end - start, step - start
            )

        return index_at


class Streamed:
    """For gzipped shards: each lane goes forward through its part of the shuffled shards."""

    def __init__(self, starts: Sequence[int], data_bytes: int) -> None:
        self._starts = starts
        self.size = starts[-1]
        self.lanes = min(1 << (len(starts) - 1).bit_length() - 1, _MOST_STREAMS)
        self.block_samples = max(
            self.size * _BLOCK_BYTES * LANES // self.lanes // max(data_bytes, 1), 1
        )

    def block_of(self, index: int) -> range:
        shard = bisect.bisect_right(self._starts, index) - 1
        first = index - (index - self._starts[shard]) % self.block_samples
        return range(first, min(first + self.block_samples, self._starts[shard + 1]))

    def shuffled(self, key: int) -> Callable[[int], int]:
        shards = ShuffledFiles(derive_key(key, 0), self._starts)
        each, extra = divmod(self.size, self.lanes)
        inner_key = derive_key(key, 1)

        def index_at(position: int) -> int:
            step, lane = divmod(position, self.lanes)
            index = shards.index_at(lane * each + min(lane, extra) + step)
            block = self.block_of(index)
            return block[
                permute(derive_key(inner_key, block.start), len(block), index - block.start)
            ]

        return index_at
