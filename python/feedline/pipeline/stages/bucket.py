"""`batch(bucket=...)`: an operation that labels each sample, and groups of those with one label."""

import collections
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from feedline.pipeline.runtime import Item, Lap, ResumePoint
from feedline.pipeline.stages.base import natural
from feedline.pipeline.stages.batch import Grouping
from feedline.pipeline.stages.holding import Holding, HoldingPoint
from feedline.pipeline.stages.map import Map
from feedline.pipeline.steps import Trait

# The window is at most this long, or this many times the samples that wait in it.
_SHORT_WINDOW = 512
_SPARSEST = 8


class BucketLabel(Map):
    verb = "bucket"
    own_traits = Trait.NONE

    def take(self, item: Item, result: Any) -> None:
        hash(result)
        item.bucket = result


class BucketState(NamedTuple):
    """The samples that still wait are found by reading a window of recent ones again."""

    window: int
    first_offsets: tuple[int, ...]  # of each waiting group's first sample in the window
    stragglers: tuple[Any, ...] = ()  # the point before each waiting sample that is older


class Buckets(Holding, Grouping):
    verb = "bucket"
    initial = BucketState(0, ())

    def read_state(self, saved: Any) -> BucketState:
        window, offsets, stragglers = BucketState(*saved)
        points = tuple(self.upstream.read_point(list(each)) for each in stragglers)
        return BucketState(natural(window), tuple(map(natural, offsets)), points)

    def find_held(self, lap: Lap, point: ResumePoint) -> HoldingPoint:
        (window, first_offsets, points), after = point.state, point.upstream
        waiting = [item for _, item in self._stragglers(lap, points)]
        labels = {item.bucket for item in waiting}
        for offset, item in enumerate(itertools.islice(self.inputs(lap, point), window)):
            if item.is_fatal and item.error is not None:
                raise item.error
            if item.error is None and (item.bucket in labels or offset in first_offsets):
                waiting.append(item)
                labels.add(item.bucket)
            after = item.point
        held = tuple(item.origin for item in waiting)
        return HoldingPoint(self.name, point.state, point.upstream, held, 0, after)

    def _stragglers(self, lap: Lap, points: Any) -> Iterator[tuple[ResumePoint, Item]]:
        for own in points:
            inputs = self.inputs(lap._replace(is_inline=True), self.point(None, own))
            for item in itertools.islice(inputs, 1):
                if item.is_fatal and item.error is not None:
                    raise item.error
                if item.error is None:
                    yield own, item

    def stream(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        (window, first_offsets, points), before = point.state, point.upstream
        groups: dict[Any, list[Item]] = collections.defaultdict(list)
        # The point before each waiting sample, oldest first: with its label, or with its offset.
        stragglers: list[tuple[Any, ResumePoint]] = []
        recent: dict[Any, list[tuple[int, ResumePoint]]] = collections.defaultdict(list)
        origins: dict[Item, Any] = {}  # of all the waiting samples, oldest first
        read, released_at = 0, window

        def release(label: Any, members: list[Item]) -> Item:
            for member in members:
                origins.pop(member, None)
            recent.pop(label, None)
            stragglers[:] = [each for each in stragglers if each[0] != label]
            while firsts := sorted((*each[0], own) for own, each in recent.items() if each):
                start, earlier, oldest = firsts[0]
                if read - start <= max(_SHORT_WINDOW, _SPARSEST * sum(map(len, recent.values()))):
                    break
                stragglers.append((oldest, recent[oldest].pop(0)[1]))
            else:
                start, earlier = read, before
            offsets = tuple([first[0] - start for first in firsts])
            state = BucketState(read - start, offsets, tuple([each for _, each in stragglers]))
            held = tuple(origins.values())
            return self.group(members, HoldingPoint(self.name, state, earlier, held, 0, before))

        for own, item in self._stragglers(lap, points):
            groups[item.bucket].append(item)
            stragglers.append((item.bucket, own))
            origins[item] = item.origin
        for item in self.inputs(lap, point):
            offset, previous, read, before, label = read, before, read + 1, item.point, item.bucket
            if item.is_fatal:
                yield release(object(), [item])
            was_delivered = offset < window and label not in groups and offset not in first_offsets
            if item.error is not None or was_delivered:
                continue
            groups[label].append(item)
            recent[label].append((offset, previous))
            origins[item] = item.origin
            if len(groups[label]) >= self.size and read >= window:
                released_at = read
                yield release(label, groups.pop(label))
            elif read - released_at > _SHORT_WINDOW:
                self.check_progress(read - released_at, self.name, self.size)
        for label in [] if self.drop_last else list(groups):
            yield release(label, groups.pop(label))
