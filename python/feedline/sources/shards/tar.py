"""Finds the samples in a tar file. Unlike `tarfile`, it never takes damage for the end."""

import posixpath
import re
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

BLOCK = 512
LONGEST_HEADER = 1 << 20
_REGULAR, _LINKS = (b"0", b"\0", b"7"), (b"1", b"2")
_METADATA = re.compile(r"__[^/]*__(/|$)")

# The key, and each field's offset and size.
type Sample = tuple[str, dict[str, tuple[int, int]]]


class TarError(ValueError):
    pass


class _Member(NamedTuple):
    name: str
    kind: bytes
    target: str
    offset: int
    size: int


def scan(file: IO[bytes]) -> list[Sample]:
    """Members with one key make one sample, even if they lie apart."""
    samples: list[Sample] = []
    by_key: dict[str, Sample] = {}
    places: dict[str, tuple[int, int]] = {}
    for name, kind, target, offset, size in _members(file):
        name = _tidy(name)
        if kind in _REGULAR:
            places[name] = offset, size
        folder, slash, base = name.rpartition("/")
        stem, dot, field = base.partition(".")
        if not (stem and dot) or _METADATA.match(name) or kind not in (*_REGULAR, *_LINKS, b"S"):
            continue
        if kind == b"S":
            raise TarError(f"{name} is a sparse file, which is not supported")
        if kind in _LINKS:
            target = _tidy(
                target if kind == b"1" else posixpath.normpath(posixpath.join(folder, target))
            )
            if target not in places:
                raise TarError(
                    f"{name} links to {target}, which does not come before it in the shard"
                )
            places[name] = places[target]
        key, field = folder + slash + stem, field.lower()
        sample = by_key.get(key)
        if sample is not None and field in sample[1] and sample is samples[-1]:
            raise TarError(f"{name} is in the shard twice")
        if sample is None or field in sample[1]:
            samples.append(sample := (key, {}))
            by_key[key] = sample
        sample[1][field] = places[name]
    return samples


def _tidy(name: str) -> str:
    while name.startswith("./"):
        name = name[2:]
    return name


def _members(file: IO[bytes]) -> Iterator[_Member]:
    position = 0
    extended: dict[str, str] = {}
    has_ended = False
    while True:
        file.seek(position)
        header = file.read(BLOCK)
        if header.count(0) == len(header):
            # Archives may be joined end to end, so zeros end one only if nothing else follows.
            has_ended = has_ended or len(header) == BLOCK
            if len(header) == BLOCK:
                position += BLOCK
                continue
            if has_ended:
                return
        if len(header) < BLOCK:
            raise TarError(
                "the shard is truncated" if position else "not a tar file: it is too short"
            )
        if not _is_sound(header):
            raise TarError(
                f"the header at byte {position} is damaged" if position else "not a tar file"
            )
        has_ended = False
        kind, size = header[156:157], _number(header[124:136])
        position += BLOCK
        if kind in b"xXgLK":
            if size > LONGEST_HEADER:
                raise TarError(f"an extended header is over {LONGEST_HEADER} bytes")
            extended |= _extension(kind, file.read(size))
        else:
            if any(key.startswith("GNU.sparse") for key in extended):
                kind = b"S"
            size = (
                0
                if kind in b"123456"
                else _number(extended["size"].encode(errors="replace"), 10)
                if "size" in extended
                else size
            )
            name = _text(header[:100])
            if header[257:263] == b"ustar\0" and header[345]:
                name = f"{_text(header[345:500])}/{name}"
            target = extended.get("linkpath") or _text(header[157:257])
            yield _Member(extended.get("path") or name, kind, target, position, size)
            extended = {}
        position += -(-size // BLOCK) * BLOCK


def _is_sound(header: bytes) -> bool:
    # The low half of an Adler checksum is one more than the sum of the bytes, and far quicker.
    total = sum((zlib.adler32(header[at : at + 256]) & 0xFFFF) - 1 for at in (0, 256))
    stated = header[148:156].strip(b" \0").lstrip(b"0")
    return stated == b"%o" % (total - sum(header[148:156]) + 8 * ord(" "))


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="surrogateescape")


def _number(field: bytes, base: int = 8) -> int:
    digits = field.partition(b"\0")[0].strip() or b"0"
    try:
        value = int.from_bytes(field[1:]) if field[:1] == b"\x80" else int(digits, base)
    except ValueError:
        value = -1
    if value < 0:
        raise TarError("a header has a damaged size")
    if value >= 1 << 42:
        raise TarError("a header has a damaged size, or one past the limit of 4 TiB")
    return value


def _extension(kind: bytes, data: bytes) -> dict[str, str]:
    if kind in b"LK":
        return {"path" if kind == b"L" else "linkpath": _text(data)}
    records, at = {}, 0
    while kind != b"g" and at < len(data) and data[at]:
        digits = data[at : at + 20].partition(b" ")[0]
        length = _number(digits, 10)
        if length <= len(digits) + 1 or at + length > len(data):
            raise TarError("an extended header is truncated or damaged")
        key, _, value = data[at + len(digits) + 1 : at + length - 1].partition(b"=")
        records[_text(key)] = _text(value)
        at += length
    return records
