"""Says what one sample holds, whichever source it is from."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from feedline import _native
from feedline.arrays.structure import leaves
from feedline.cli.formats import ending_of, kind_of
from feedline.decoding.annotated import Annotated
from feedline.decoding.audio import Audio
from feedline.decoding.video import Video
from feedline.jobs.request import Request
from feedline.storage.media import source_name
from feedline.storage.reading import read_range, version_of

MEDIA = ("image", "video", "audio")
CLASS_FIELDS = ("label", "cls", "class")
TEXT_FIELDS = ("text", "txt", "content")
_LABEL_FIELDS = (*CLASS_FIELDS, "caption", "txt", "text")
_SIGNATURE_BYTES = 256


class Content(NamedTuple):
    """`kind` is one of `MEDIA`, "text", "tokens", or "sample" for what a user's code has decoded.

    It is "unread" for what is passed over, and `source` then says why. `name` is empty if only the
    sample's place can name it. `request` is the user's own, if the sample held one. `place` is the
    shard or the row, for what has no file of its own.
    """

    name: str
    kind: str
    source: Any
    label: str = ""
    request: Request | None = None
    place: str = ""


def unread(name: str, why: str) -> Content:
    return Content(name, "unread", why)


def label_in(sample: Mapping[str, Any], fields: Iterable[str] = _LABEL_FIELDS) -> str:
    value = next((sample[name] for name in fields if name in sample), "")
    return value.decode(errors="replace").strip() if isinstance(value, bytes) else str(value)


def of_path(path: str, label: str, usual_kind: str = "image") -> Content:
    """A file whose suffix says nothing is of the usual kind, unless it begins as an image does."""
    if (kind := kind_of(path)) is None:
        kind = "image" if usual_kind == "image" or _begins_as_image(path) else usual_kind
    return Content(source_name(path), kind, path, label)


def _begins_as_image(path: str) -> bool:
    try:
        start = read_range(path, version_of(path), 0, _SIGNATURE_BYTES)
    except OSError, ValueError:  # decoding it will tell the cause
        return False
    return _native.has_image_signature(start)


def of_file(path: str) -> list[Content]:
    return [of_path(path, os.path.basename(os.path.dirname(source_name(path))))]


def of_members(sample: dict[str, Any]) -> list[Content]:
    """Where there are no media, a sample's text is its content and not its label."""
    found, label = [], label_in(sample)
    has_media = any(map(kind_of, sample))
    for field, value in sample.items():
        name = f"{sample['__key__']}.{field}"
        if kind := kind_of(field):
            found.append(Content(name, kind, value, label))
        elif field in TEXT_FIELDS and not has_media:
            found.append(Content(name, "text", value, label_in(sample, CLASS_FIELDS)))
        elif field not in ("__key__", *_LABEL_FIELDS):
            found.append(unread(name, f"members {ending_of(name)}"))
    return found or [unread(sample["__key__"], "samples that have only a label")]


def media_columns(rows: Iterable[dict[str, Any]], column: str | None) -> dict[str, str]:
    """Return the kind of each column that holds files, going by some of the rows."""
    kinds: dict[str, str] = {}
    for row in rows:
        for name, value in row.items():
            for cell in _cells(value):
                if column in (None, name) and (kind := _kind_of_cell(name, cell, bool(column))):
                    kinds.setdefault(name, kind)
    return kinds


def _kind_of_cell(column: str, cell: dict[str, Any], is_chosen: bool) -> str | None:
    if not isinstance(data := cell.get("bytes"), bytes):
        return None
    named = next((kind for kind in ("video", "audio", "image") if kind in column.lower()), None)
    is_image = is_chosen or _native.has_image_signature(data[:_SIGNATURE_BYTES])
    by_name = kind_of(str(cell.get("path") or "")) or kind_of(column) or named
    return by_name or ("image" if is_image else None)


def _cells(value: Any) -> list[dict[str, Any]]:
    cells = value if isinstance(value, list) else [value]
    return [cell if isinstance(cell, dict) else {"bytes": cell} for cell in cells]


def of_cells(kinds: dict[str, str], column: str | None, row: dict[str, Any]) -> list[Content]:
    """`kinds` is from `media_columns`. Other columns may have been null in the rows that it saw."""
    found, label = [], label_in(row)
    for name in filter(lambda name: column in (None, name), row):
        for cell in _cells(row[name]):
            path, data = str(cell.get("path") or ""), cell.get("bytes")
            if isinstance(data, bytes):
                if kind := kinds.get(name) or _kind_of_cell(name, cell, False):
                    found.append(Content(path, kind_of(path) or kind, data, label))
            elif name in kinds or (data is None and re.search(f"({'|'.join(MEDIA)})s?$", name)):
                why = "cells with a path and no bytes" if path else "null cells"
                found.append(unread("", f"{why} in the column {name}"))
    return found


def of_text_row(row: dict[str, Any]) -> list[Content]:
    field = next((name for name in TEXT_FIELDS if name in row), None)
    if field and row[field] is None:
        return [unread("", f"null cells in the column {field}")]
    return [Content("", "text", str(row[field] if field else row), label_in(row, CLASS_FIELDS))]


def of_own_sample(classes: list[str], sample: Any) -> list[Content]:
    """The user's sample has requests, is a path or a text, or else is decoded already."""
    if isinstance(sample, (str, os.PathLike)):
        text = os.fsdecode(sample)
        return of_file(text) if "." in text and kind_of(text) else [Content("", "text", text)]
    label = label_of(sample, classes)
    return [
        Content(_name_of(request), _kind_of_request(request), request.source, label, request)
        for request in leaves(sample, Request)
    ] or [Content("", "sample", sample, label)]


def subject_of(request: Request) -> Request:
    return request._subject() if isinstance(request, Annotated) else request


def _kind_of_request(request: Request) -> str:
    subject = subject_of(request)
    return "audio" if isinstance(subject, Audio) else MEDIA[isinstance(subject, Video)]


def _name_of(request: Request) -> str:
    name = source_name(request.source)
    return "" if name.startswith("<") else name


def label_of(sample: Any, classes: list[str]) -> str:
    """Find a number or a text beside a sample's picture."""
    parts = sample[1:] if isinstance(sample, (tuple, list)) else [sample]
    for part in parts:
        if isinstance(part, Mapping):
            part = next((part[name] for name in _LABEL_FIELDS if name in part), None)
        if getattr(part, "ndim", None) == 0:
            part = part.item()
        if isinstance(part, (int, float, str)):
            return class_name(part, classes)
    return ""


def class_name(label: Any, classes: list[str]) -> str:
    return str(classes[label] if isinstance(label, int) and 0 <= label < len(classes) else label)
