"""Pickles for a forked process and its parent, which know the same classes."""

import contextlib
import functools
import io
import pickle
import sys
import traceback
import types
from collections.abc import Callable
from typing import Any

from feedline.arrays.tensors import is_tensor, numpy_view, tensor_view

_HEAP_TYPE = 1 << 9
_LONGEST_CHAIN = 32


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type):
            if not value.__flags__ & _HEAP_TYPE or _is_importable(value):
                return NotImplemented
            return _find_class, (value.__bases__[0], id(value), value.__qualname__)
        if type(value) is memoryview:
            data = value if value.c_contiguous else value.tobytes()
            return _view, (pickle.PickleBuffer(data), value.format, value.shape)
        if isinstance(value, BaseException):
            return _reduce_error(value)
        if is_tensor(value) and type(value).__name__ == "Tensor" and not value.requires_grad:
            # torch would copy the whole storage of which this may be one row.
            with contextlib.suppress(TypeError, RuntimeError):
                return tensor_view, (numpy_view(value),)
        return NotImplemented


def dumps(value: Any, is_inline: Callable[[pickle.PickleBuffer], bool] | None = None) -> bytes:
    _Pickler(file := io.BytesIO(), 5, buffer_callback=is_inline).dump(value)
    return file.getvalue()


def _is_importable(kind: type) -> bool:
    module: Any = sys.modules.get(kind.__module__)
    try:
        return functools.reduce(getattr, kind.__qualname__.split("."), module) is kind
    except AttributeError:
        return False


def _find_class(base: type, address: int, name: str) -> type:
    """A class that was made in a function has no importable name, but a fork keeps its address."""
    subclasses: list[type] = type.__subclasses__(base)
    for kind in subclasses:
        if id(kind) == address and kind.__qualname__ == name:
            return kind
    if issubclass(base, BaseException):  # its name and text are what matter
        return type(name, (base,), {})
    raise pickle.UnpicklingError(f"the class {name} was made after the worker processes started")


def _view(data: Any, format: Any, shape: tuple[int, ...]) -> memoryview:
    view = memoryview(data)
    return (
        view if (view.format, view.shape) == (format, shape) else view.cast("B").cast(format, shape)
    )


def _reduce_error(error: BaseException) -> tuple[Any, ...]:
    """Pickle calls a constructor with `args`, which users' own often do not take.

    So an error without a `__reduce__` of its own is made as its nearest built-in base would be.
    """
    base: Any = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
    slots = [name for name in getattr(type(error), "__slots__", ()) if hasattr(error, name)]
    attributes = vars(error) | {name: getattr(error, name) for name in slots}
    state = {name: value for name, value in attributes.items() if _can_cross(value)}
    # A chain that leads back to an error is cut there.
    for link in ("__context__", "__cause__"):
        if (linked := getattr(error, link)) is not None and not _leads_to(linked, error):
            state[link] = linked
    state["__suppress_context__"] = error.__suppress_context__
    frames = [(f.filename, f.lineno, f.name) for f in traceback.extract_tb(error.__traceback__)]
    arguments = [
        each if _can_cross(each) else _Text(repr(each)) for each in base.__reduce__(error)[1]
    ]
    recipes: list[Any] = [(_as_base, (type(error), base, *arguments))]
    if type(error).__reduce__ is not base.__reduce__:
        with contextlib.suppress(Exception):
            recipes.insert(0, error.__reduce__()[:2])
    for recipe in recipes:
        with contextlib.suppress(Exception):
            recipe[0](*recipe[1])
            if _can_cross(recipe):
                return _rebuild_error, (recipe, state, frames)
    return _rebuild_error, ((RuntimeError, (f"{type(error).__name__}: {error}",)), state, frames)


def _leads_to(start: BaseException | None, error: BaseException) -> bool:
    for _ in range(_LONGEST_CHAIN):
        if start is None or start is error:
            return start is error
        start = start.__cause__ or start.__context__
    return True


def _can_cross(value: Any) -> bool:
    if isinstance(value, BaseException):  # it may hold the error that holds it
        return False
    try:
        pickle.loads(dumps(value))
    except Exception:
        return False
    return True


class _Text(str):
    def __repr__(self) -> str:
        return str(self)


def _as_base(kind: Any, base: Any, *arguments: Any) -> Any:
    error = base.__new__(kind, *arguments)
    base.__init__(error, *arguments)
    return error


def _rebuild_error(recipe: Any, state: dict[str, Any], frames: list[Any]) -> BaseException:
    error, trace = recipe[0](*recipe[1]), None
    for name, value in state.items():
        object.__setattr__(error, name, value)
    # A traceback needs frames, so each comes from a line that is run under the right names.
    for file, line, function in reversed(frames):
        code = compile("frame()", file, "eval").replace(co_name=function, co_firstlineno=line or 1)
        trace = types.TracebackType(trace, eval(code, {"frame": sys._getframe}), -1, line or 1)
    return error.with_traceback(trace)
