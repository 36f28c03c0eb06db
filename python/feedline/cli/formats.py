"""Tells by a file's name what it holds."""

import os
import re

from feedline.sources.folder import AUDIO_SUFFIXES, IMAGE_SUFFIXES, VIDEO_SUFFIXES
from feedline.storage.media import source_name

_KINDS = {
    suffix: kind
    for kind, suffixes in [
        ("video", VIDEO_SUFFIXES),
        ("image", IMAGE_SUFFIXES),  # a GIF counts as one
        ("audio", AUDIO_SUFFIXES),
    ]
    for suffix in suffixes
}
_CONTAINERS = {
    "tar": r"tar|tar\.gz|tgz",
    "parquet": r"parquet|parq|pq",
    "tokens": r"bin|npy",
    "table": r"(csv|tsv)(\.gz|\.zstd?)?",
    "json": r"(jsonl|ndjson)(\.gz|\.zstd?)?|json\.(gz|zst)",
    "lines": r"txt(\.gz|\.zstd?)?",
}
# Of files in several formats, those in the first are the data, and the others go with it.
FORMATS = ("media", *_CONTAINERS)
_CONTAINER = re.compile(
    r"\.({})(\?.*)?$".format("|".join(f"(?P<{n}>{ends})" for n, ends in _CONTAINERS.items())),
    re.IGNORECASE,
)


def kind_of(name: str) -> str | None:
    """Return "image", "video" or "audio", for a file's name or a bare suffix."""
    return _KINDS.get(source_name(name).rpartition(".")[2].lower())


def format_of(name: str) -> str | None:
    if kind_of(name) and "." in os.path.basename(source_name(name)):
        return "media"
    found = _CONTAINER.search(name)
    return found and next(each for each in _CONTAINERS if found[each])


def ending_of(name: str) -> str:
    suffix = os.path.splitext(source_name(name))[1].lower()
    return f"ending in {suffix}" if suffix else "without a suffix"
