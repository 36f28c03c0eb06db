"""Fill a proxy with the frames of every video, so that the first epoch is as fast as the rest."""

import argparse
import contextlib
import itertools
import os
from typing import Any

from feedline import _native
from feedline.cli.arguments import add_data_arguments, positive_integer
from feedline.cli.contents import Content
from feedline.cli.data import bad_file, bad_lines
from feedline.cli.examining import SPECK
from feedline.cli.opening import open_data
from feedline.cli.progress import Progress
from feedline.decoding.proxy import Proxy, store_of
from feedline.decoding.video import decode_video, probe_video
from feedline.errors import DecodeError
from feedline.jobs.threads import get_num_threads
from feedline.pipeline.failures import is_outage
from feedline.sources.folder import VIDEO_SUFFIXES, has_suffix
from feedline.storage.media import is_url
from feedline.storage.reading import is_versioned, version_of

_CHUNKS_AT_ONCE = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    parser.add_argument("--directory", required=True, help="the proxy's folder")
    parser.add_argument("--short-side", type=positive_integer, default=256, help="256 by default")
    parser.add_argument("--size", default="100GB", help="the most to store; 100GB by default")


def _may_be_video(content: Content) -> bool:
    is_gif = content.kind == "image" and has_suffix(content.name, VIDEO_SUFFIXES)
    return content.kind == "video" or is_gif


class _Filler:
    """Its progress counts samples, and the parts of those under way."""

    def __init__(self, proxy: Proxy, progress: Progress) -> None:
        self._proxy, self._progress = proxy, progress
        self._store = store_of(proxy).native
        self._done = 0.0

    def fill_sample(self, contents: list[Content]) -> list[dict[str, Any]]:
        videos = list(filter(_may_be_video, contents))
        if not videos:
            self._advance(1)
        return [self._fill(video, 1 / len(videos)) for video in videos]

    def _fill(self, video: Content, share: float) -> dict[str, Any]:
        try:
            if is_url(video.source) and not is_versioned(video.source, version_of(video.source)):
                return {"file": video.name, "cause": "the server sends neither an ETag nor a date"}
            count = probe_video(video.source).frames
            # Asking for one frame of a chunk stores all of it. The last shows damage in any.
            step = _native.PROXY_CHUNK_FRAMES
            ends = [*range(step - 1, count - 1, step), count - 1]
            for frames in itertools.batched(ends, _CHUNKS_AT_ONCE):
                if self._store.was_full() or self._store.write_error():
                    break
                decode_video(video.source, SPECK, indices=frames, proxy=self._proxy)
                self._advance(share * len(frames) / len(ends))
        except (DecodeError, OSError) as error:
            if is_outage(error):
                raise
            return bad_file(video, error)
        return {"frames": count}

    def _advance(self, samples: float) -> None:
        self._done += samples
        self._progress.update(self._done)

    def check_stored(self) -> None:
        if number := self._store.write_error():
            raise OSError(number, os.strerror(number), self._proxy.directory)
        if self._store.was_full():
            raise ValueError(f"{self._proxy.directory} is full: give a larger --size")


def run(options: argparse.Namespace) -> dict[str, Any]:
    data, proxy = open_data(options), Proxy(options.directory, options.short_side, options.size)
    if data.source is None:
        raise ValueError("a proxy is filled from a source, and not from a Pipeline or an iterable")
    findings: list[dict[str, Any]] = []
    unloaded: list[dict[str, str]] = []
    total = sum(len(part.source) for part in data.unmixed())
    with Progress("filling", total) as progress:
        filler = _Filler(proxy, progress)
        for part in data.unmixed():
            samples = part.visit(filler.fill_sample, get_num_threads(), unloaded)
            with contextlib.closing(samples):
                for found in samples:
                    findings += found
                    filler.check_stored()
        progress.update(total)
    bad = [each for each in findings if "cause" in each] + unloaded
    if not findings and not bad:
        raise ValueError("there is no video in the data")
    counts = [each["frames"] for each in findings if "frames" in each]
    stored = sum(
        os.path.getsize(f"{folder}/{name}")
        for folder, _, names in os.walk(proxy.directory)
        for name in names
        if not name.endswith(".partial")
    )
    return {"videos": len(counts), "frames": sum(counts), "bytes": stored, "bad": bad}


def describe(report: dict[str, Any]) -> list[str]:
    return [
        *bad_lines(report),
        f"{report['videos']} videos with {report['frames']} frames, {len(report['bad'])} bad",
        f"the proxy's folder holds {report['bytes'] / 1e6:,.1f} MB",
    ]
