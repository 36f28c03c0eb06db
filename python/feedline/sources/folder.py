"""Datasets with a folder for each class."""

import bisect
import functools
import logging
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from feedline import checks
from feedline.decoding.image import Image
from feedline.decoding.video import Video
from feedline.jobs.request import Request
from feedline.sources.digest import digest_of
from feedline.sources.names import Names
from feedline.sources.protocol import Source
from feedline.storage.listing import list_below
from feedline.storage.media import is_url, printable_name, source_name
from feedline.transforms.base import Transform

COMMON_IMAGE_SUFFIXES = frozenset(
    {"jpg", "jpeg", "jpe", "jfif", "png", "webp", "gif", "bmp", "tif", "tiff", "avif"}
)
IMAGE_SUFFIXES = (
    COMMON_IMAGE_SUFFIXES
    | {"pbm", "pgm", "ppm", "pnm", "pam", "pfm"}
    | {"heic", "heif", "hif"}
    | {"jp2", "j2k", "j2c", "jpc", "jpx", "jpf"}
)
VIDEO_SUFFIXES = frozenset(
    {"mp4", "m4v", "mov", "3gp", "mkv", "webm", "avi", "flv", "wmv", "ogv"}
    | {"ts", "mts", "m2ts", "mpg", "mpeg", "gif", "y4m", "mxf"}
)
AUDIO_SUFFIXES = frozenset(
    {"wav", "flac", "mp3", "m4a", "aac", "ogg", "oga", "opus", "aif", "aiff"}
    | {"sph", "amr", "awb", "wv"}
)
# Media that we cannot decode. Leaving them out without a word would lose samples unnoticed.
_UNSUPPORTED_SUFFIXES = frozenset({"jxl", "tga", "exr", "dcm"})

_log = logging.getLogger("feedline")


def has_suffix(name: str, suffixes: Collection[str]) -> bool:
    return "." in name and name.rpartition(".")[2].lower() in suffixes


def list_files(root: str) -> Iterator[str]:
    """Yield the paths below a folder or URL, relative to it, in torchvision's order.

    Hidden files and folders are left out, and with them macOS's "._" companions.
    """
    if is_url(root):
        names = [name for name in list_below(root) if "/." not in f"/{name}"]
        yield from sorted(names, key=lambda name: (name.partition("/")[0], name.rpartition("/")))
        return
    folders, files = _entries(root)
    yield from files
    for folder in folders:
        found = _walk(root, folder, frozenset([os.path.realpath(root)]))
        for parent, names in sorted(found):
            yield from (f"{parent}/{name}" for name in names)


def _entries(folder: str) -> tuple[list[str], list[str]]:
    with os.scandir(folder) as scan:
        entries = sorted((e.name, e.is_dir()) for e in scan if not e.name.startswith("."))
    return [n for n, is_dir in entries if is_dir], [n for n, is_dir in entries if not is_dir]


def _walk(root: str, folder: str, above: frozenset[str]) -> Iterator[tuple[str, list[str]]]:
    real = os.path.realpath(f"{root}/{folder}")
    if real in above:  # a link back up
        return
    folders, files = _entries(f"{root}/{folder}")
    yield folder, files
    for each in folders:
        yield from _walk(root, f"{folder}/{each}", above | {real})


class ClassFolder(Source):
    """Items are (request, label). The public attributes are as in torchvision."""

    def __init__(
        self, root: str | os.PathLike[str], template: Request, suffixes: Collection[str]
    ) -> None:
        root = os.fsdecode(root)
        self.root = root.rstrip("/") if is_url(root) else os.path.abspath(os.path.expanduser(root))
        self._template = template
        # Saved states hold a digest of the names in UTF-8. ASCII gives the same bytes, and gives
        # them back as the escapes that such a file system needs.
        is_ascii = not is_url(root) and sys.getfilesystemencoding() == "ascii"
        self._names = Names("ascii" if is_ascii else "utf-8")
        # A class with no file keeps its number, so that train and validation folders agree.
        counts = {} if is_url(root) else dict.fromkeys(_entries(self.root)[0], 0)
        unsupported = []
        for name in list_files(self.root):
            folder, slash, _ = name.partition("/")
            if slash:
                counts.setdefault(folder, 0)
                if has_suffix(name, suffixes):
                    counts[folder] += 1
                    self._names.append(name)
                elif has_suffix(name, _UNSUPPORTED_SUFFIXES):
                    unsupported.append(name)
        if unsupported:
            _log.warning(
                "%s: left out %d files in formats that feedline does not decode, such as %s",
                source_name(self.root),
                len(unsupported),
                unsupported[0],
            )
        if not self._names:
            raise FileNotFoundError(
                f"{printable_name(self.root)} has no class folder with a file that ends in one "
                f"of: {', '.join(sorted(suffixes))}. The layout is root/class/file"
            )
        self.classes = list(counts)
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}
        self._ends = np.cumsum(list(counts.values())).tolist()

    @property
    def transform(self) -> Transform | None:
        return self._template.transform

    @property
    def samples(self) -> list[tuple[str, int]]:
        return self._samples

    @property
    def targets(self) -> list[int]:
        return self._targets

    @functools.cached_property
    def _samples(self) -> list[tuple[str, int]]:
        return [(self._path(at), label) for at, label in enumerate(self.targets)]

    @functools.cached_property
    def _targets(self) -> list[int]:
        return np.repeat(np.arange(len(self._ends)), np.diff(self._ends, prepend=0)).tolist()

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        index = checks.position(index, len(self._names))
        request = self._template._with_path(self._path(index))
        return request, bisect.bisect_right(self._ends, index)

    def __repr__(self) -> str:
        contents = f"{len(self)} files in {len(self.classes)} classes"
        return f"{type(self).__name__}({self.root!r}: {contents})"

    def describe(self, index: int) -> str:
        return source_name(self._path(index))

    def _path(self, index: int) -> str:
        return f"{self.root}/{self._names[index]}"

    def fingerprint(self) -> str:
        return self._digest

    @functools.cached_property
    def _digest(self) -> str:
        return digest_of([self._names.data, self.classes])


class ImageFolder(ClassFolder):
    """The images under `root`, a path or a URL, as (Image, label), with a folder for each class.

    `options` go to `Image`. Hidden files are left out, and suffixes match in any letter case.
    `suffixes`, such as `["jpg", "png"]`, takes only those files, and not every format's.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        transform: Any = None,
        *,
        suffixes: str | Iterable[str] | None = None,
        **options: Any,
    ) -> None:
        names = [suffixes] if isinstance(suffixes, str) else suffixes
        wanted = IMAGE_SUFFIXES if names is None else {name.lstrip(".").lower() for name in names}
        super().__init__(root, Image("", transform, **options), wanted)


class VideoFolder(ClassFolder):
    """The videos under `root`, as (Video, label), laid out as for `ImageFolder`.

    `clip_options` go to `Video`, such as `frames=8, stride=4, start="random"`.
    """

    def __init__(
        self, root: str | os.PathLike[str], transform: Any = None, **clip_options: Any
    ) -> None:
        super().__init__(root, Video("", transform, **clip_options), VIDEO_SUFFIXES)
