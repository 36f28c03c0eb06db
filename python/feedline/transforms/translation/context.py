"""What a rule of translation knows, and how rules are found."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from feedline.transforms.base import Transform

_LIBRARIES = {
    "torchvision.transforms.v2.": "v2",
    "torchvision.transforms.": "v1",
    "timm.data.": "timm",
    "open_clip.transform.": "timm",  # whose classes are copies of timm's
}


class Context(Protocol):
    # What the chain holds at this place: a tensor of this type, or with None, a Pillow image.
    dtype: str | None

    def steps(self, transform: Any) -> list[Transform]: ...

    def options(self, transforms: Iterable[Any]) -> list[Transform]:
        """Translate each of some transforms that may or may not be applied."""

    def need_tensor(self) -> None: ...


type Rule = Callable[[Context, Any], list[Transform]]


class Rules(dict[str, Rule]):
    """By the name of the class."""

    def of(self, *names: str) -> Callable[[Rule], Rule]:
        def enter(rule: Rule) -> Rule:
            self.update(dict.fromkeys(names, rule))
            return rule

        return enter


def name_of(transform: Any) -> str:
    """Return the name of a function, or of anything else's class."""
    return getattr(transform, "__name__", type(transform).__name__)


def library_of(transform: Any) -> str | None:
    """A user's subclass is from none, since it may do anything."""
    module = f"{getattr(transform, '__module__', '')}."
    return next((name for start, name in _LIBRARIES.items() if module.startswith(start)), None)
