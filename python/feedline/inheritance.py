"""Passes process-wide settings to the children of `multiprocessing`, under every start method."""

import multiprocessing
from collections.abc import Callable
from typing import Any

type _Calls = dict[Callable[..., None], dict[str, Any]]


def get_inherited_config() -> dict[str, Any]:
    """Return the dict that multiprocessing gives each child, unpickled before its target."""
    return vars(multiprocessing.current_process()).setdefault("_config", {})


class _Settings:
    """The latest arguments of each setter. Unpickling calls the setters with them."""

    def __init__(self) -> None:
        self.calls: _Calls = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _apply_settings, (self.calls.copy(),)


_settings = _Settings()


def record_setting(setter: Callable[..., None], **arguments: Any) -> None:
    """Make each later child call `setter` with these arguments, and those recorded earlier."""
    _settings.calls[setter] = _settings.calls.get(setter, {}) | arguments
    get_inherited_config()["feedline.settings"] = _settings


def _apply_settings(calls: _Calls) -> _Settings:
    for setter, arguments in calls.items():
        setter(**arguments)
    return _settings
