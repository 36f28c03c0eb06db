"""Writes api.md from the docstrings.

A record that a public call returns is found through the call's annotation. Its table of fields
comes from the class, and a field that its docstring's "Attributes:" leave out is an error.
"""

import dataclasses
import inspect
import re
import sys
from annotationlib import Format, get_annotations
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import feedline

INTRODUCTION = """\
This page lists every public name: those of [`feedline`](#feedline),
[`feedline.transforms`](#feedlinetransforms) and [`feedline.torch`](#feedlinetorch), and then the
[results](#results) that the probes and `stats()` return. `python docs/make_reference.py` makes it
from the docstrings."""
TORCH_SECTION = """\
`feedline.torch.DataLoader` is [`feedline.DataLoader`](#dataloader), and
`feedline.torch.get_worker_info` is `torch.utils.data.get_worker_info`."""


def signature(thing: Any) -> str:
    try:
        found = inspect.signature(thing, annotation_format=Format.STRING)
    except TypeError, ValueError:
        return ""
    plain = [
        each.replace(annotation=each.empty)
        for name, each in found.parameters.items()
        if name != "self"
    ]
    return str(found.replace(parameters=plain, return_annotation=found.empty))


def get_annotation_texts(thing: Any) -> dict[str, str]:
    return get_annotations(thing, format=Format.STRING)


def records_in(annotation: str, module: str) -> list[type]:
    """Return the dataclasses and named tuples that an annotation in `module` names."""
    named = [getattr(sys.modules[module], word, None) for word in re.findall(r"\w+", annotation)]
    return [each for each in named if dataclasses.is_dataclass(each) or hasattr(each, "_fields")]


def returned_by(thing: Any) -> list[type]:
    function = thing.fget if isinstance(thing, property) else thing
    if not inspect.isfunction(function):
        return []
    return records_in(get_annotation_texts(function).get("return", ""), function.__module__)


def public_members(thing: Any) -> Iterator[tuple[str, Any]]:
    for name, value in vars(thing).items() if inspect.isclass(thing) else ():
        if not name.startswith("_") and (inspect.isfunction(value) or isinstance(value, property)):
            yield name, value


def entry(name: str, thing: Any, records: list[type]) -> list[str]:
    """Describe a name and its members, and add what they return to `records`."""
    # The constructors of these come from other packages, and differ between their versions.
    has_own = name.rpartition(".")[2] not in ("DataLoader", "InterpolationMode") and not isinstance(
        thing, property
    )
    lines = [
        f"### {name}",
        *([f"`{name}{signature(thing)}`"] if has_own and signature(thing) else []),
        inspect.getdoc(thing) or "",
    ]
    for record in returned_by(thing):
        lines.append(f"See [`{record.__name__}`](#{record.__name__.lower()}) for the fields.")
        records.append(record)
    for member, value in public_members(thing):
        if value.__doc__:
            lines += entry(f"{name}.{member}", value, records)
    return lines


def record_entry(record: type, records: list[type]) -> list[str]:
    """Describe a record's own fields and methods, and add the records in them to `records`."""
    summary, _, listed = (inspect.getdoc(record) or "").partition("\n\nAttributes:")
    parts = re.split(r"\n    (\w+): ", listed)
    meanings = dict(zip(parts[1::2], parts[2::2], strict=True))
    members = dict(public_members(record))
    types = {name: kind for name, kind in get_annotation_texts(record).items() if name[0] != "_"}
    for name, value in members.items():
        if isinstance(value, property):
            types[name] = get_annotation_texts(value.fget)["return"]
    if differing := sorted(types.keys() ^ meanings.keys()):
        raise ValueError(f"{record.__name__} and its docstring's Attributes differ in {differing}")

    table = ["| Field | Type | Meaning |", "|---|---|---|"]
    for name, kind in types.items():
        records += records_in(kind, record.__module__)
        shown = kind.replace("|", r"\|")
        table.append(f"| `{name}` | `{shown}` | {' '.join(meanings[name].split())} |")
    lines = [f"### {record.__name__}", summary, "\n".join(table)]
    for name in members:
        if name not in types:
            lines += entry(f"{record.__name__}.{name}", members[name], records)
    return lines


def reference() -> str:
    lines = ["# API reference", INTRODUCTION]
    records: list[type] = []
    for module in (feedline, feedline.transforms):
        lines.append(f"## {module.__name__}")
        for name in module.__all__ + ["DataLoader"] * (module is feedline):
            if not inspect.ismodule(thing := getattr(module, name)):
                lines += entry(name, thing, records)
    lines += ["## feedline.torch", TORCH_SECTION]
    described: dict[str, list[str]] = {}
    while records:
        if (record := records.pop()).__name__ not in described:
            described[record.__name__] = record_entry(record, records)
    lines += ["## Results", "These are read-only. An `Array` is a NumPy array."]
    lines += [line for name in sorted(described) for line in described[name]]
    return "\n\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference())
