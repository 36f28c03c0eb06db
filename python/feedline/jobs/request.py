"""The base of `Image`, `Video` and `Audio`: a decode that has not happened yet."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NoReturn, Self

from feedline import _native, checks
from feedline.arrays.dtypes import Array
from feedline.jobs.padding import Sized
from feedline.storage.media import Media, normalize_source, picklable_source, source_name

KEY_MASK = (1 << 64) - 1
_set = object.__setattr__


class Request:
    """An immutable, picklable description of one decode.

    A subclass passes its checked arguments to `_describe`, and names them in `_OPTIONS`. They read
    as attributes. Samples with equal options share one native request, which `_compile` makes.
    A new option must also be added to the cache digest, in `sources/digest.py`.
    """

    __slots__ = ("_options", "seed", "source")
    _OPTIONS: ClassVar[tuple[str, ...]]
    # Samples to keep in flight, to hide a network's latency.
    _REMOTE_AHEAD: ClassVar[int] = 384
    _UNEQUAL_ADVICE: ClassVar[str] = (
        "add a resize or a crop to the transform, such as Resize((224, 224)), or give batch() a pad"
    )
    # Until the first is made, no sample need be searched for one.
    is_in_use: ClassVar[bool] = False

    source: Any
    seed: int | None
    _options: tuple[Any, ...]

    def _describe(self, source: Media, seed: int | None, options: tuple[Any, ...]) -> None:
        if not Request.is_in_use:
            Request.is_in_use = True
        _set(self, "source", source if type(source) is str else normalize_source(source))
        _set(self, "seed", None if seed is None else checks.integer("seed", seed))
        _set(self, "_options", options)

    def _compile(self) -> _native.Request:
        raise NotImplementedError

    def _is_random(self) -> bool:
        """Say whether two decodes may differ."""
        raise NotImplementedError

    def _reads_ranges(self) -> bool:
        """Say whether the decoder seeks, so that fetching parts of a remote source can pay."""
        return False

    def _attachments(self) -> Sequence[Media]:
        """Return the other sources that it reads whole, such as masks."""
        return ()

    def _parts_needed(self, key: int) -> list[int]:
        """Return the places in a list of sources that this draw reads."""
        raise NotImplementedError

    def _sample_rates(self, arrays: Sequence[Any]) -> Array | None:
        """Return the native output that has the sample rates of a batch, if it has audio."""
        return None

    def _hides_sample_rate(self) -> bool:
        """Say whether one sample is audio at its file's own rate, which nothing in it tells."""
        return False

    @classmethod
    def _leader_of(cls, rows: Sequence[Self]) -> Self:
        """Return the row that gives a batch its form."""
        return rows[0]

    def _gives_one_array(self) -> bool:
        """Say whether a batch is the first native output and nothing else."""
        return False

    def _assemble(self, arrays: Sequence[Any], lengths: Sequence[Array | None] | None) -> Any:
        """Shape the native outputs into what the user gets.

        `lengths` is None for one sample. For a batch it has an entry for each output: the rows'
        lengths if that output is padded, else None.
        """
        return arrays[0]

    def _with_sizes(self, batch: Any, arrays: Sequence[Any], sizes: Callable[[int], Array]) -> Any:
        """Add the sizes to what `_assemble` made: those of its image or clip, or of each view."""
        if isinstance(batch, dict):
            key = next(iter(batch))
            return batch | {key: self._with_sizes(batch[key], arrays, sizes)}
        if isinstance(batch, list):
            return Sized(batch, [sizes(view) for view in range(len(batch))])
        return Sized(batch, sizes(0))

    def _check_fills(self, shapes: Callable[[int], Sequence[Any]], outputs: int) -> None:
        """Refuse a batch that was padded with one row's value, if others ask for another."""

    def _with_path(self, path: str) -> Self:
        copy = object.__new__(type(self))
        copy._describe(path, self.seed, self._options)
        return copy

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), picklable_source(self.source), self.seed, self._options)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Request) or type(other) is not type(self):
            return NotImplemented
        return (
            (self.seed, self._options) == (other.seed, other._options)
            and picklable_source(self.source) == picklable_source(other.source)  # compares bytes
        )

    def __hash__(self) -> int:
        return hash((type(self), source_name(self.source), self.seed))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({source_name(self.source)!r})"

    def __getattr__(self, name: str) -> Any:
        if name in self._OPTIONS:
            return self._options[self._OPTIONS.index(name)]
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable")


def key_of(seed: int | None) -> int:
    """Return the key of a user's seed, which may be any integer, or else a fresh one."""
    return _native.fresh_key() if seed is None else checks.integer("seed", seed) & KEY_MASK


def _rebuild(
    kind: type[Request], source: Media, seed: int | None, options: tuple[Any, ...]
) -> Request:
    request = object.__new__(kind)
    request._describe(source, seed, options)
    return request
