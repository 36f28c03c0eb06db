"""Enables lazy images in a worker, for each library that passes its self-check."""

import contextlib
import importlib.util
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from feedline.lazy import lifetimes, tensors
from feedline.lazy.parcel import Parcel


class _Integration(NamedTuple):
    """`install` runs once `module` is imported, and registers its inverse with the stack."""

    module: str
    install: Callable[[contextlib.ExitStack], None]
    verify: Callable[[], None]


_INTEGRATIONS: tuple[_Integration, ...] = ()
if importlib.util.find_spec("PIL") is not None:
    from feedline.lazy import images, self_check, vision

    _INTEGRATIONS = (
        _Integration("PIL.Image", images.install, self_check.verify_pillow),
        _Integration(vision.V1_MODULE, vision.install_v1, self_check.verify_v1_transforms),
        _Integration(vision.V2_MODULE, vision.install_v2, self_check.verify_v2_transforms),
    )

_pending: list[_Integration] = []
_patches = contextlib.ExitStack()
self_check_failure: str | None = None


def why_not(is_wanted: bool) -> str:
    """Explain the samples of a worker process in which no image was seen."""
    if not is_wanted:
        return "lazy_images is False"
    return (
        "no image was decoded through Pillow for these samples. If another library decodes theirs, "
        "use PIL.Image.open instead, or return feedline.Image requests"
    )


def enable_lazy_images() -> None:
    """The patches are applied by `refresh`, which runs after torch has set up the worker."""
    _pending[:] = _INTEGRATIONS


def refresh() -> None:
    """A dataset may import torchvision at any time, so call this before each batch."""
    global self_check_failure
    for integration in [each for each in _pending if each.module in sys.modules]:
        _pending.remove(integration)
        try:
            integration.install(_patches)
            integration.verify()
        except Exception as error:
            self_check_failure = _describe_failure(integration.module, error)
            _pending.clear()
            _patches.close()
            return


def _describe_failure(module: str, error: Exception) -> str:
    package = module.partition(".")[0]
    name = "Pillow" if package == "PIL" else package
    return (
        f"lazy images failed their self-check with {name} {sys.modules[package].__version__} "
        f"({type(error).__name__}: {error}), so Pillow decodes every image, at the speed of "
        f"torch's DataLoader. Upgrade feedline, or install an earlier {name}"
    )


def pack(batch: Any) -> Parcel | None:
    """Return None for a batch that cannot hold a recording."""
    may_be_lazy = _INTEGRATIONS and (tensors.is_in_use or images.is_in_use)
    return Parcel(batch) if may_be_lazy and batch is not None else None


end_batch = lifetimes.end_batch


def explain(error: Exception) -> None:
    if tensors.is_in_use and type(error) is RuntimeError:
        error.add_note("feedline: if torch's DataLoader has no such error, pass lazy_images=False")
