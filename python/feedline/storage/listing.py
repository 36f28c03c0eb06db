"""Lists buckets, and expands patterns of paths and URLs."""

import errno
import fnmatch
import glob
import os
import re
from collections.abc import Iterable

from feedline.storage import remote
from feedline.storage.braces import expand_braces
from feedline.storage.media import is_url, source_name
from feedline.storage.relay import relayed
from feedline.storage.retrying import Fault
from feedline.storage.stores import locate

type Location = str | os.PathLike[str]


@relayed
def list_below(url: str, *, recursive: bool = True) -> list[str]:
    """Return the objects under a folder, relative to it, sorted."""
    folder = locate(url.rstrip("/"))
    try:
        names = folder.names_below(recursive)  # which tries each page again by itself
    except Fault as fault:
        error = fault.error(url)
    else:
        return sorted({name for name in names if recursive or "/" not in name})
    raise error


def expand(patterns: Location | Iterable[Location], suffixes: tuple[str, ...] = ()) -> list[str]:
    """Expand braces and wildcards. A folder stands for its files that end in one of `suffixes`."""
    given = [patterns] if isinstance(patterns, (str, os.PathLike)) else list(patterns)
    locations = []
    # All are counted before any is expanded.
    for names in [_names_in(os.fsdecode(pattern)) for pattern in given]:
        for each in names:
            if not (matches := _expand_wildcards(each, suffixes)):
                cause = "No file matches"
                if each.endswith("/") or os.path.isdir(each):
                    cause += f" {', '.join(f'*{suffix}' for suffix in suffixes)} in the folder"
                raise FileNotFoundError(errno.ENOENT, cause, source_name(each))
            locations += matches
    if not locations:
        raise ValueError("the list of files is empty")
    return locations


def _names_in(pattern: str) -> Iterable[str]:
    if not is_url(pattern):
        pattern = os.path.abspath(os.path.expanduser(pattern))
    if "{" not in pattern or os.path.isfile(pattern):
        return [pattern]
    return expand_braces(pattern)


def _expand_wildcards(pattern: str, suffixes: tuple[str, ...]) -> list[str]:
    def wanted(names: Iterable[str]) -> list[str]:
        visible = sorted(name for name in names if not os.path.basename(name).startswith("."))
        return [
            f"{pattern.rstrip('/')}/{name}" for name in visible if name.lower().endswith(suffixes)
        ]

    if not is_url(pattern):
        if os.path.isdir(pattern):
            return wanted(os.listdir(pattern))
        return [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))
    if pattern[:4].lower() == "http":
        return [pattern]
    if pattern.endswith("/"):
        return wanted(list_below(pattern))
    is_on_hub = pattern[:2].lower() == "hf"
    if (wildcard := re.search(r"[*?\[]", pattern)) is None:
        may_be_folder = is_on_hub and suffixes and not pattern.lower().endswith(suffixes)
        return wanted(list_below(pattern)) if may_be_folder and _is_absent(pattern) else [pattern]
    folder = pattern[: pattern.rindex("/", 0, wildcard.start())]
    rest = pattern[len(folder) + 1 :]
    names = list_below(folder, recursive="/" in rest or "**" in rest)
    matches = _matches_on_hub if is_on_hub else _matches_in_bucket
    return [f"{folder}/{name}" for name in names if matches(name, rest)]


def _is_absent(url: str) -> bool:
    try:
        remote.head(url)
    except FileNotFoundError:
        return True
    return False


def _matches_in_bucket(name: str, pattern: str) -> bool:
    """Here "**/" is at least one folder. Saved states count on the files that it finds."""
    is_as_deep = "**" in pattern or name.count("/") == pattern.count("/")
    return is_as_deep and fnmatch.fnmatchcase(name, pattern)


def _matches_on_hub(name: str, pattern: str) -> bool:
    """As on a disk: "**/" is any number of folders, and a wildcard passes over hidden names."""
    parts = name.split("/")
    reached = {0}
    for wanted in pattern.split("/"):
        shown = {at for at, part in enumerate(parts) if wanted[:1] == "." or part[:1] != "."}
        if "**" in wanted:  # "**.tar" is short for "**/*.tar"
            for at in sorted(shown):
                reached |= {at + 1} if at in reached else set()
        if wanted != "**":
            reached = {at + 1 for at in reached & shown if fnmatch.fnmatchcase(parts[at], wanted)}
    return len(parts) in reached
