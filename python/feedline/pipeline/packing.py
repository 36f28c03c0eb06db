"""Long lists in a state, as short text: flags as bits, and origins as deflated differences."""

import base64
import binascii
import json
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

_MOST_JSON_BYTES = 1 << 28


class Origins(tuple[Any, ...]):
    """In a stage's state, these are packed only when it is saved."""


def pack_flags(flags: bytes) -> str:
    """Take a byte for each flag."""
    return base64.b64encode(np.packbits(np.frombuffer(flags, np.uint8)).tobytes()).decode()


def unpack_flags(text: str, count: int) -> bytes:
    if len(data := _decoded(text)) != -(-count // 8):
        raise TypeError(f"it does not have {count} flags")
    return np.unpackbits(np.frombuffer(data, np.uint8), count=count).tobytes()


def pack_origins(origins: Sequence[Any]) -> str:
    steps = [
        _offset(each, before, -1) for before, each in zip([0, *origins], origins, strict=False)
    ]
    text = json.dumps(steps, separators=(",", ":"))
    return base64.b64encode(zlib.compress(text.encode())).decode()


def unpack_origins(text: str) -> Origins:
    try:
        inflater = zlib.decompressobj()
        steps = json.loads(inflater.decompress(_decoded(text), _MOST_JSON_BYTES))
    except (zlib.error, ValueError, RecursionError) as error:
        raise TypeError(f"its origins cannot be unpacked: {error}") from None
    if not inflater.eof or type(steps) is not list:
        raise TypeError("its origins are no whole list")
    origins: list[Any] = [0]
    for step in steps:
        origins.append(_offset(step, origins[-1], 1))
    return Origins(origins[1:])


def _offset(origin: Any, other: Any, sign: int) -> Any:
    """Add or subtract the numbers that `other` has in the same places."""
    if not isinstance(origin, (list, tuple)):
        return origin + sign * other if type(other) is int else origin
    others = other if isinstance(other, (list, tuple)) else ()
    return tuple(
        _offset(x, others[at] if at < len(others) else 0, sign) for at, x in enumerate(origin)
    )


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except binascii.Error, ValueError:
        raise TypeError(f"{text[:20]!r} is not base64") from None
