"""Walks the tuples, lists, dicts and dataclasses of a sample."""

import copy
import dataclasses
import sys
import zlib
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from typing import Any

from feedline import _native

_SCALARS = frozenset({int, float, str, bool, bytes, type(None)})


def child_path(path: int, name: object) -> int:
    """Name a place in a sample by a number. It is part of the key of a request's draws."""
    part = name if type(name) is int and 0 <= name < 2**63 else zlib.crc32(repr(name).encode())
    return _native.derive_key(path, part)


def is_dataclass(value: Any) -> bool:
    return hasattr(type(value), "__dataclass_fields__")


def fields_of(record: Any) -> dict[str, Any]:
    names = (field.name for field in dataclasses.fields(record))
    return {name: getattr(record, name) for name in names if hasattr(record, name)}


def rebuild_dataclass(like: Any, fields: dict[str, Any]) -> Any:
    """Its constructor is not called: that may check for a sample's types, and not a batch's."""
    clone = copy.copy(like)
    for name, value in fields.items():
        object.__setattr__(clone, name, value)
    return clone


def rebuild_mapping(like: Mapping[Any, Any], items: dict[Any, Any]) -> Any:
    if type(like) is dict or not isinstance(like, MutableMapping):
        return items
    clone = copy.copy(like)
    clone.update(items)
    return clone


def rebuild_sequence(like: Any, items: Iterable[Any]) -> Any:
    if hasattr(like, "_fields"):
        return type(like)(*items)
    return tuple(items) if isinstance(like, tuple) else list(items)


def map_leaves(
    value: Any,
    change: Callable[[Any, int], Any],
    wanted: type | tuple[type, ...] = (),
    path: int = 0,
    within: tuple[int, ...] = (),
) -> Any:
    """Return a copy with `change(leaf, path)` for each leaf other than a number, text or None.

    A dataclass is itself a leaf, unless it holds something of a `wanted` type.
    """
    if type(value) in _SCALARS:
        return value
    if isinstance(value, (tuple, list)):
        if _SCALARS.issuperset(map(type, value)):
            return copy.copy(value)
        parts = [
            map_leaves(each, change, wanted, child_path(path, at), within)
            for at, each in enumerate(value)
        ]
        return rebuild_sequence(value, parts)
    rebuild: Callable[[Any, dict[Any, Any]], Any]
    if isinstance(value, Mapping):
        children, rebuild = value, rebuild_mapping
    elif is_dataclass(value) and wanted and leaves(value, wanted, set(within)):
        children, rebuild, within = fields_of(value), rebuild_dataclass, (*within, id(value))
    else:
        return change(value, path)
    return rebuild(
        value,
        {
            key: map_leaves(each, change, wanted, child_path(path, key), within)
            for key, each in children.items()
        },
    )


def leaves(value: Any, kind: type | tuple[type, ...], seen: set[int] | None = None) -> list[Any]:
    """Return the leaves that are a `kind`. Dataclasses may refer to each other in a circle."""
    if type(value) in _SCALARS:
        return []
    if isinstance(value, kind):
        return [value]
    if isinstance(value, (tuple, list)):
        children: Iterable[Any] = value
    elif isinstance(value, Mapping):
        children = value.values()
    elif is_dataclass(value) and id(value) not in (seen := set() if seen is None else seen):
        seen.add(id(value))
        children = fields_of(value).values()
    else:
        return []
    return [
        leaf
        for child in children
        if type(child) not in _SCALARS
        for leaf in leaves(child, kind, seen)
    ]


def size_of(value: Any, depth: int = 16) -> int:
    """Estimate the bytes that a sample or a batch takes."""
    if isinstance(value, dict) or is_dataclass(value):
        value = list((value if isinstance(value, dict) else fields_of(value)).values())
        depth -= 3  # these can refer to themselves
    if isinstance(value, (tuple, list)) and depth > 0:
        if _SCALARS.issuperset(map(type, value)):
            return sys.getsizeof(value) + sum(map(sys.getsizeof, value))
        return sys.getsizeof(value) + sum(size_of(each, depth - 1) for each in value)
    if hasattr(type(value), "getbands"):  # a Pillow image
        return 4 * value.width * value.height
    try:
        return int(value.nbytes)
    except Exception:  # no array, or a sparse one
        return sys.getsizeof(value)
