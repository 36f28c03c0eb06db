"""The one form in which the commands see every source."""

import contextlib
import copy
import dataclasses
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

from feedline.cli.contents import Content
from feedline.errors import DecodeError
from feedline.pipeline.failures import Failure, is_outage
from feedline.pipeline.pipeline import Pipeline
from feedline.sources.mix import Mix
from feedline.sources.protocol import Adapter, is_indexed

PROBED_SAMPLES = 100


@dataclasses.dataclass(frozen=True)
class Data:
    """`contents` says what one sample of `source` holds. A mix has `parts`.

    `loader` is the user's Pipeline or DataLoader, and of those only a DataLoader with indices has
    a `source`. `unread` lists the files beside the data, which can take as long as opening it.
    """

    source: Any
    contents: Callable[[Any], list[Content]]
    parts: Sequence[Data] = ()
    loader: Any = None
    classes: list[str] = dataclasses.field(default_factory=list)
    unread: Callable[[], Iterator[Content]] = lambda: iter(())

    def unmixed(self) -> list[Data]:
        return [each for part in self.parts for each in part.unmixed()] or [self]

    def first_of(self, kind: str, sample: Any) -> Content | None:
        return next((each for each in self.contents(sample) if each.kind == kind), None)

    def first(self) -> Content:
        """Return the first thing that can be read, whose kind then stands for the data's.

        A text may be a caption whose image is missing, so the samples after it have a say.
        """
        count, reason, text = len(self.source), "", None
        spread = range(PROBED_SAMPLES, count, count // PROBED_SAMPLES + 1)
        for index in [*range(min(count, PROBED_SAMPLES)), *spread]:
            if text and index >= PROBED_SAMPLES:
                break
            try:
                found = self.contents(self.source[index])
            except Exception as error:
                if is_outage(error):
                    raise
                found, reason = [], f": {type(error).__name__}: {error}"
            if first := next((each for each in found if each.kind not in ("unread", "text")), None):
                return first
            text = text or next((each for each in found if each.kind == "text"), None)
        if text:
            return text
        raise ValueError(f"there is no sample to read in the data{reason}")

    def named(self) -> _Viewed:
        """Return a source whose samples are their contents, each with a name."""

        def placed(index: int, content: Content) -> Content:
            # The name of a member or a cell does not say where it is, and others may share it.
            if content.place or (content.name and isinstance(content.source, (str, os.PathLike))):
                return content
            place = viewed.describe(index)
            return content._replace(name=content.name or place, place=place)

        def view(index: int, sample: Any) -> list[Content]:
            return [placed(index, each) for each in self.contents(sample)]

        return (viewed := _Viewed(self.source, view))

    def visit[Result](
        self,
        fn: Callable[[list[Content]], Result],
        threads: int,
        bad: list[dict[str, str]],
        count: int | None = None,
    ) -> Generator[Result]:
        """Call `fn` for the first `count` samples. Those that cannot be loaded go to `bad`."""
        count = len(self.source) if count is None else count
        samples = Pipeline(self.named(), on_error="skip", max_failures=None, world_size=1)
        with samples.map(fn, threads).take(count) as loader, listing_failures(loader, bad):
            yield from loader


@contextlib.contextmanager
def listing_failures(pipeline: Pipeline, bad: list[dict[str, str]]) -> Iterator[None]:
    """A pipeline gives up if every sample is bad, which to a command is a finding."""
    try:
        yield
    except RuntimeError:
        failed = {failure.index for failure in pipeline.failures if not failure.piece}
        if not (failed and is_indexed(pipeline.source) and len(failed) == len(pipeline.source)):
            raise
    finally:
        bad += bad_files(pipeline.failures)


class _Viewed(Adapter):
    """A source with its own order and reading ahead, whose samples go through `view`."""

    def __init__(self, dataset: Any, view: Callable[[int, Any], Any]) -> None:
        super().__init__(dataset)
        self._view = view

    def __getitem__(self, index: int) -> Any:
        return self._view(index, self.dataset[index])


def mixed(parts: Sequence[Data], like: Mix | None = None) -> Data:
    """Join them, by the weights of `like`."""
    if like is None and len(parts) == 1:
        return parts[0]
    sources = [part.named() for part in parts]
    mix = Mix(sources) if like is None else copy.copy(like)
    mix.sources = list(sources)
    return Data(mix, list, parts)


def bad_files(failures: list[Failure]) -> list[dict[str, str]]:
    return [{"file": failure.source, "cause": failure.error} for failure in failures]


def bad_file(content: Content, error: Exception) -> dict[str, str]:
    """The cause does not repeat the name, but does give that of another file, such as a mask."""
    if isinstance(error, OSError) and error.strerror:
        is_own = error.filename in (None, content.name)
        cause = error.strerror if is_own else f"{error.filename}: {error.strerror}"
    elif isinstance(error, DecodeError):
        message = str(error.args[0]).removeprefix(f"{content.name}: ")
        cause = message.partition(">: ")[2] or message if message[:1] == "<" else message
    else:
        cause = f"{type(error).__name__}: {error}"
    place = {"place": content.place} if content.place else {}
    return {"file": content.name, **place, "cause": cause}


def bad_lines(report: dict[str, Any]) -> list[str]:
    def title(bad: dict[str, str]) -> str:
        name, place = bad["file"], bad.get("place")
        return name if place in (None, name) else f"{place} ({name})"

    return [
        f"BAD {title(each)}: " + each["cause"].removeprefix(f"DecodeError: {each['file']}: ")
        for each in report["bad"]
    ]
