"""What all transforms share, and those that combine others."""

import enum
import functools
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, NoReturn

from feedline import _native, checks


class Kind(enum.Enum):
    """What a transform needs of its input, which decides where in a chain it may stand."""

    PIXELS = enum.auto()  # 8-bit levels, so before ToTensor
    GEOMETRY = enum.auto()  # gives the same before and after scaling
    TO_TENSOR = enum.auto()
    NORMALIZE = enum.auto()
    ERASE = enum.auto()  # runs on the finished tensor
    CONVERSION = enum.auto()  # of the type or the layout, also of what is a tensor already
    NEUTRAL = enum.auto()  # touches no pixel


class Transform:
    """An immutable description of work that the decoder does. Its arguments read as attributes."""

    _kind = Kind.PIXELS
    _arguments: dict[str, Any]
    # Both need every transform, so their modules are the ones to import this.
    _apply: ClassVar[staticmethod[..., Any]]
    _translate: ClassVar[staticmethod[[tuple[Any, ...]], tuple[Transform, ...]]]

    def _describe(self, **arguments: Any) -> None:
        self.__dict__.update(arguments, _arguments=arguments)

    def _operation(self) -> _native.Operation:
        raise NotImplementedError

    def _operations(self) -> list[_native.Operation]:
        return [self._operation()]

    def _leaves(self) -> Iterator[Transform]:
        yield self

    def _variants(self) -> list[Transform]:
        """Return a transform for each view, if it makes several crops."""
        return []

    @functools.cached_property
    def _expanded(self) -> Transform:
        return Views(variants) if (variants := self._variants()) else self

    @functools.cached_property
    def _compiled(self) -> list[_native.Operation]:
        _check_order(self._leaves())
        return self._operations()

    @functools.cached_property
    def _is_random(self) -> bool:
        return any(operation.is_random for operation in self._operations())

    @functools.cached_property
    def _remarks(self) -> tuple[Remark, ...]:
        return tuple(leaf for leaf in self._leaves() if isinstance(leaf, Remark))

    def __call__(self, source: Any) -> Any:
        """Apply the transform at once to (H, W, C) pixels, a Pillow image or an image file."""
        return self._apply(source, self)

    def output_size(self, height: int, width: int) -> tuple[int, int]:
        """Return the (height, width) that it makes of an image of that size, without decoding."""
        sides = [checks.integer("a side", side, 1, _native.MAX_SIDE) for side in (height, width)]
        if isinstance(self._expanded, Views):
            raise ValueError("this transform makes several views; ask each for its size")
        if (size := _native.known_size(self._compiled, *sides)) is None:
            raise ValueError(f"the size that {self!r} gives depends on its random draws")
        return size

    def __getstate__(self) -> dict[str, Any]:
        return self._arguments

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        self._describe(**arguments)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._arguments == other._arguments

    def __hash__(self) -> int:
        return hash((type(self), *self._arguments.values()))

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self._arguments.items())
        return f"{type(self).__name__}({arguments})"

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable; make a new one")


class Remark(Transform):
    """What a translated transform asks of masks, of a clip's layout, or of its own place."""

    _kind = Kind.NEUTRAL
    topic: str
    value: Any

    def __init__(self, topic: str, value: Any) -> None:
        self._describe(topic=topic, value=value)

    def _operations(self) -> list[_native.Operation]:
        return [_native.mask_fill(self.value)] if self.topic == "mask fill" else []


class Sometimes(Transform):
    """A transform that acts with probability `p`."""

    p: float

    def _operations(self) -> list[_native.Operation]:
        return [_native.random_apply([self._operation()], self.p)]


class Compose(Transform):
    """Apply transforms in order, ours or torchvision's. Crops, flips and a resize are one pass."""

    transforms: tuple[Transform, ...]

    def __init__(self, transforms: Iterable[Any]) -> None:
        self._describe(transforms=_members(transforms))
        # A part that begins with Normalize is whole once it stands after a ToTensor.
        if any(leaf._kind is Kind.TO_TENSOR for leaf in self._leaves()):
            _check_order(self._leaves())

    def _operations(self) -> list[_native.Operation]:
        return [operation for each in self.transforms for operation in each._operations()]

    def _leaves(self) -> Iterator[Transform]:
        for each in self.transforms:
            yield from each._leaves()

    def _variants(self) -> list[Transform]:
        for at, each in enumerate(self.transforms):
            if variants := each._variants():
                before, after = self.transforms[:at], self.transforms[at + 1 :]
                if isinstance(self, RandomApply) or any(map(is_random, before)):
                    raise ValueError("ThreeCrop and TenCrop cannot follow a random choice")
                return [Compose([*before, variant, *after]) for variant in variants]
        return []


class RandomApply(Compose):
    """Apply all of `transforms` with probability `p`, or else none."""

    p: float

    def __init__(self, transforms: Iterable[Any], p: float = 0.5) -> None:
        self._describe(transforms=_members(transforms), p=checks.real("p", p, 0, 1))
        _check_keep_the_type(self._leaves())

    def _operations(self) -> list[_native.Operation]:
        return [_native.random_apply(super()._operations(), self.p)]


class RandomChoice(Transform):
    """Apply one of `transforms`. `p` has their weights, which are equal by default."""

    transforms: tuple[Transform, ...]
    p: tuple[float, ...]

    def __init__(self, transforms: Iterable[Any], p: Iterable[float] | None = None) -> None:
        options = tuple(_members([each])[0] for each in transforms)
        weights = [1.0] * len(options) if p is None else [checks.real("p", each, 0) for each in p]
        if len(weights) != len(options) or not any(weights):
            raise ValueError("RandomChoice needs transforms, and a weight for each, not all zero")
        self._describe(transforms=options, p=tuple(weights))
        _check_keep_the_type(self._leaves())

    def _operation(self) -> _native.Operation:
        return _native.random_choice([each._operations() for each in self.transforms], self.p, 1)

    def _leaves(self) -> Iterator[Transform]:
        for each in self.transforms:
            yield from each._leaves()


class Views(Transform):
    """Make several views from one decode, each with draws of its own. The result is a list."""

    transforms: tuple[Transform, ...]

    def __init__(self, transforms: Iterable[Any]) -> None:
        self._describe(transforms=tuple(_members([each])[0] for each in transforms))
        if not self.transforms:
            raise ValueError("Views needs at least one transform")
        if any(remarks_on("clip layout", each) for each in self.transforms):
            raise ValueError("VideoClassification cannot be one of several views")


def checked_transform(transform: Any, *, of_clip: bool = False) -> Transform | None:
    """Return one of ours, translating it if need be."""
    if transform is None:
        return None
    if not isinstance(transform, Transform):
        (transform,) = _members([transform])
    if transform._remarks and not of_clip and remarks_on("clip layout", transform):
        raise ValueError("VideoClassification reorders a whole clip, so it needs a feedline.Video")
    return transform._expanded


def remarks_on(topic: str, transform: Transform | None) -> set[Any]:
    return (
        {each.value for each in transform._remarks if each.topic == topic} if transform else set()
    )


def compile_views(transform: Transform | None) -> list[list[_native.Operation]]:
    """Return the operations of each view."""
    if isinstance(transform, Views):
        return [each._compiled for each in transform.transforms]
    return [[] if transform is None else transform._compiled]


def is_random(transform: Transform | None) -> bool:
    if isinstance(transform, Views):
        return any(map(is_random, transform.transforms))
    return transform is not None and transform._is_random


def first_to_change_values(transform: Transform | None) -> Transform | None:
    """Return the first part that does more than move pixels, if there is one."""
    views = transform.transforms if isinstance(transform, Views) else [transform]
    leaves = (leaf for view in views if view is not None for leaf in view._leaves())
    changes = (
        leaf
        for leaf in leaves
        if leaf._kind not in (Kind.GEOMETRY, Kind.NEUTRAL) or any(leaf._arguments.get("fill", ()))
    )
    return next(changes, None)


def _members(transforms: Iterable[Any]) -> tuple[Transform, ...]:
    members = tuple(transforms)
    for each in members:
        if each is None:
            raise TypeError("None is not a transform")
        if isinstance(each, (list, tuple)):
            raise TypeError(f"{each!r} is not one transform: put it in feedline.transforms.Compose")
        if isinstance(each, Views):
            raise ValueError("Views must be the whole transform: give each view its own Compose")
    if not all(isinstance(each, Transform) for each in members):
        members = Transform._translate(members)
    for each in members:
        each._expanded  # noqa: B018  (it refuses crops that follow a random choice)
    return members


def _check_keep_the_type(leaves: Iterable[Transform]) -> None:
    for leaf in leaves:
        if leaf._kind in (Kind.TO_TENSOR, Kind.CONVERSION):
            raise ValueError(f"{type(leaf).__name__} cannot be applied at random")


def _check_order(leaves: Iterable[Transform]) -> None:
    """Refuse an order that the fused passes would give another meaning."""
    is_tensor = scaled = normalized = erased = False
    dtype: str | None = None
    for leaf in leaves:
        name, kind = type(leaf).__name__, leaf._kind
        if isinstance(leaf, Remark) and leaf.topic == "Pillow only" and is_tensor:
            raise ValueError(
                f"this {leaf.value} gives other pixels on a tensor, and was translated without "
                "knowing of one: use torchvision's own Compose, RandomApply or RandomChoice"
            )
        if kind is Kind.NORMALIZE and not scaled:
            raise ValueError("Normalize needs floats: put ToTensor() before it")
        if kind is Kind.TO_TENSOR and dtype is not None:
            raise ValueError("a chain has one ToTensor")
        if kind is Kind.PIXELS and scaled:
            raise ValueError(f"{name} works on 8-bit pixels: put it before ToTensor")
        pads = any(leaf._arguments.get("padding", ()))
        if (pads and normalized) or (scaled and any(leaf._arguments.get("fill", ()))):
            raise ValueError(f"{name} pads with 8-bit levels: put it before ToTensor")
        if kind in (Kind.PIXELS, Kind.GEOMETRY) and erased:
            raise ValueError(f"{name} must come before RandomErasing")
        if kind in (Kind.TO_TENSOR, Kind.CONVERSION) and "dtype" in leaf._arguments:
            dtype = leaf._arguments["dtype"]
            scaled = dtype != "uint8"
        is_tensor |= kind in (Kind.TO_TENSOR, Kind.CONVERSION)
        normalized |= kind is Kind.NORMALIZE
        erased |= kind is Kind.ERASE
