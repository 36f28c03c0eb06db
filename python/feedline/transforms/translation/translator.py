"""Walks a transform from another library, and remembers what it became."""

import weakref
from collections.abc import Iterable
from typing import Any

from feedline.transforms.base import Compose, Kind, Transform
from feedline.transforms.translation import timm_rules, torchvision_rules
from feedline.transforms.translation.context import library_of, name_of

_RULES = {"v1": torchvision_rules.RULES, "v2": torchvision_rules.RULES, "timm": timm_rules.RULES}
_ADVICE = (
    "Use feedline.transforms, run your own code in Pipeline.decode().map(...), or give "
    "feedline.DataLoader a dataset that has this transform"
)


class UntranslatableError(TypeError):
    pass


class _NeedsTensorError(UntranslatableError):
    pass


class Translator:
    """Follows what the chain holds: a Pillow image, or a tensor of `dtype`."""

    def __init__(self, dtype: str | None = None) -> None:
        self.dtype = dtype
        self.seen: list[Any] = []

    def steps(self, transform: Any) -> list[Transform]:
        if isinstance(transform, Transform):
            self._follow(transform)
            return [transform]
        name = name_of(transform)
        if isinstance(made := getattr(transform, "func", transform), type):
            raise UntranslatableError(
                f"{made.__name__} is a class, and a transform is one made by calling it"
            )
        rule = _RULES[library].get(name) if (library := library_of(transform)) else None
        if rule is None:
            raise UntranslatableError(f"feedline cannot translate {name}")
        if getattr(transform, "_forward_hooks", None) or getattr(
            transform, "_forward_pre_hooks", None
        ):
            raise UntranslatableError(f"feedline cannot translate {name}, which has hooks")
        self.seen.append(transform)
        try:
            return rule(self, transform)
        except UntranslatableError:
            raise
        except (AttributeError, TypeError, ValueError) as error:
            raise UntranslatableError(f"feedline cannot translate this {name}: {error}") from None

    def options(self, transforms: Iterable[Any]) -> list[Transform]:
        return [_as_one(self.steps(each)) for each in transforms]

    def need_tensor(self) -> None:
        if self.dtype is None:
            raise _NeedsTensorError(f"{name_of(self.seen[-1])} stands before any tensor is made")

    def _follow(self, ours: Transform) -> None:
        for leaf in ours._leaves():
            if leaf._kind in (Kind.TO_TENSOR, Kind.CONVERSION):
                self.dtype = leaf._arguments.get("dtype", self.dtype or "uint8")


def _as_one(steps: list[Transform]) -> Transform:
    return steps[0] if len(steps) == 1 else Compose(steps)


class _Translation:
    """It knows when the original has changed, as it does under progressive resizing."""

    def __init__(self, transforms: tuple[Any, ...]) -> None:
        try:
            self.results = (translator := Translator()).options(transforms)
        except _NeedsTensorError:  # written for the tensors of torchvision's own decoders
            self.results = (translator := Translator("uint8")).options(transforms)
        self._live = [vars(each) for each in translator.seen]
        self._then = [{key: _copy(value) for key, value in each.items()} for each in self._live]

    def is_current(self) -> bool:
        try:
            return self._live == self._then
        except RuntimeError, ValueError:  # an array has been replaced
            return False


def _copy(value: Any) -> Any:
    return value.copy() if isinstance(value, (list, dict)) else value


_known: weakref.WeakKeyDictionary[Any, _Translation] = weakref.WeakKeyDictionary()


def translate(transforms: tuple[Any, ...]) -> tuple[Transform, ...]:
    """Return one of ours for each of these, which are applied in this order."""
    try:
        if len(transforms) > 1 or library_of(transforms[0]) is None:
            return tuple(_Translation(transforms).results)
        known = _known.get(transforms[0])
        if known is None or not known.is_current():
            known = _known[transforms[0]] = _Translation(transforms)
        return tuple(known.results)
    except UntranslatableError as error:
        raise TypeError(f"{error}. {_ADVICE}") from None


Transform._translate = staticmethod(translate)
