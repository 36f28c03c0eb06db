"""Finds the user's own object by `module:name`."""

import annotationlib
import functools
import importlib
import inspect
import os
import re
import sys
import traceback
from typing import Any

from feedline.cli.formats import format_of

_DOTTED = r"[^\W\d]\w*(\.[^\W\d]\w*)*"
_REFERENCE = re.compile(f"{_DOTTED}:{_DOTTED}")


def is_reference(text: str) -> bool:
    """A path wins: one that exists, and one that is named as data is."""
    return bool(_REFERENCE.fullmatch(text)) and not os.path.lexists(text) and not format_of(text)


def resolve(reference: str, advice: str = "Name one that needs none") -> Any:
    """Return the object, or what it returns if it is a function or a class.

    `advice` is for one that needs arguments.
    """
    if not _REFERENCE.fullmatch(reference):
        raise ValueError(f"{reference} is not of the form module:name")
    module, _, name = reference.partition(":")
    module = module.removesuffix(".py")
    if (here := os.getcwd()) not in sys.path:
        sys.path.insert(0, here)  # and it stays, for what the module imports later
    try:
        found: Any = functools.reduce(getattr, name.split("."), importlib.import_module(module))
        is_factory = inspect.isroutine(found) or isinstance(found, (type, functools.partial))
        if not (missing := is_factory and _missing_argument(found)):
            return found() if is_factory else found
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise ValueError(
                f"{reference} is not a path, and there is no module {module} here or installed"
            ) from None
        raise ValueError(f"{reference}: {type(error).__name__}: {error}{_place(error)}") from error
    raise ValueError(f"{reference} is called with no arguments, and is {missing}. {advice}")


def _missing_argument(factory: Any) -> str | None:
    try:
        signature = inspect.signature(
            factory,
            follow_wrapped=False,  # a wrapper may give them
            annotation_format=annotationlib.Format.FORWARDREF,  # for names under TYPE_CHECKING
        )
    except TypeError, ValueError:  # some built-ins have none
        return None
    try:
        signature.bind()
    except TypeError as error:
        return str(error)
    return None


def _place(error: BaseException) -> str:
    """Say where in the user's module it was raised."""
    machinery = (__file__, os.path.dirname(importlib.__file__), "<frozen")
    frames = traceback.extract_tb(error.__traceback__)
    own = next((each for each in frames if not each.filename.startswith(machinery)), None)
    return f" ({own.filename}, line {own.lineno})" if own else ""
