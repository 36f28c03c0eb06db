"""Reads some samples of a run in one shard, in as few reads as their places allow."""

import itertools
from collections.abc import Iterable
from typing import Any

from feedline.sources.folder import AUDIO_SUFFIXES, COMMON_IMAGE_SUFFIXES, VIDEO_SUFFIXES
from feedline.sources.shards import tar
from feedline.sources.shards.index import Shard
from feedline.sources.shards.inflating import Inflater
from feedline.sources.spans import LONGEST_GAP, Pieces, merged
from feedline.storage.local import LocalFile
from feedline.storage.objects import Span
from feedline.storage.settings import disk_cache

# These stay views of the block that was read. Labels and captions become bytes, which can decode().
# So do the rarer image formats, which programs open with other libraries too.
_LARGE_FIELDS = COMMON_IMAGE_SUFFIXES | VIDEO_SUFFIXES | AUDIO_SUFFIXES | {"npy"}
_HEADERS = 4 * tar.BLOCK  # with padding and an extended header, the most between two members


def size_of(sample: tar.Sample) -> int:
    return sum(size for _, size in sample[1].values())


def read_members(
    shard: Shard, run: list[tar.Sample], wanted: list[int], unpacked: Inflater | LocalFile | None
) -> list[dict[str, Any]]:
    """`wanted` has places in the run. A gzipped shard is read through `unpacked`."""
    samples = [run[at] for at in wanted]
    if len(wanted) == len(run):
        spans = merged(_spans(run), LONGEST_GAP)
    elif shard.file.is_remote and unpacked is None and disk_cache() is not None:
        # The cache knows a range by its ends, and another epoch has other neighbours.
        return [read_members(shard, [sample], [0], None)[0] for sample in samples]
    else:
        # Neighbours are joined, and no sample between two others is read for nothing.
        neighbours = itertools.groupby(enumerate(wanted), lambda pair: pair[1] - pair[0])
        spans = merged(
            span
            for _, pairs in neighbours
            for span in merged(_spans(run[at] for _, at in pairs), _HEADERS)
        )
    if isinstance(unpacked, Inflater):
        starts, ends = zip(*_spans(run), strict=True)
        block, is_part = (min(starts), max(ends)), len(wanted) < len(run)
        pieces = Pieces(spans, unpacked.read(shard, spans, block, is_part))
    else:
        pieces = Pieces(spans, itertools.starmap((unpacked or shard.file).read, spans))

    def member(field: str, offset: int, size: int) -> Any:
        view = pieces.get(offset, offset + size)
        assert view is not None
        return view if field.rpartition(".")[2] in _LARGE_FIELDS else bytes(view)

    return [
        {"__key__": key} | {field: member(field, *place) for field, place in fields.items()}
        for key, fields in samples
    ]


def _spans(samples: Iterable[tar.Sample]) -> list[Span]:
    return [(start, start + size) for _, fields in samples for start, size in fields.values()]
