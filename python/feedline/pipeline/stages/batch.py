"""`batch`: which samples go together. A group is a list of items, which `collate` makes one."""

import itertools
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from feedline import _native
from feedline.pipeline.runtime import Item, Lap, ResumePoint
from feedline.pipeline.stages.base import ENDLESS, Count, Stage
from feedline.pipeline.steps import Step, Trait

_BATCH = 1 << 60  # sets a batch's key apart from its first sample's


class Grouping(Stage):
    """A group's origin lists those of its members."""

    verb = "batch"
    own_traits = Trait.UNCOUNTABLE

    @classmethod
    def step(cls, size: int, drop_last: bool, max_wait: float = 0) -> Step:
        traits = cls.own_traits | Trait.TRACEABLE | Trait.REMAKES
        return Step(cls.verb, cls, (drop_last, max_wait), traits, group_size=size)

    def configure(self, drop_last: bool, max_wait: float) -> None:
        self.size, self.drop_last, self.max_wait = (
            self.node.step.group_size or 1,
            drop_last,
            max_wait,
        )

    def group(self, members: list[Item], point: ResumePoint | None) -> Item:
        if (bucket := members[0].bucket) is not None:
            for member in members:
                member.batch_bucket = bucket
        item = Item(members, _native.derive_key(members[0].key, _BATCH), members[0].index, point)
        item.piece, item.origin = members[0].piece, tuple([each.origin for each in members])
        return item

    def remake(self, lap: Lap, origins: Sequence[Any]) -> Iterator[Item]:
        inputs = self.remade_inputs(lap, [member for origin in origins for member in origin])
        for origin in origins:
            if members := list(filter(None, itertools.islice(inputs, len(origin)))):
                (item := self.group(members, None)).origin = origin
                yield item

    def parents(self, origin: Any) -> Sequence[Any]:
        return tuple(origin)

    def is_wanted(self, members: list[Item]) -> bool:
        """Say whether a last, short group is delivered. An error never goes unheard."""
        return bool(members) and (not self.drop_last or any(each.is_fatal for each in members))


class Batch(Grouping):
    """Consecutive samples, in the same number of steps on every rank."""

    own_traits = Trait.NONE

    def count(self, point: ResumePoint) -> Count | None:
        samples = self.upstream.count(point)
        if samples is None or samples == ENDLESS:
            return samples
        steps = samples.least // self.size if self.drop_last else -(-samples.most // self.size)
        if self._must_split(samples) and (self.size == 1 or samples.least == 0):
            raise ValueError(
                f"{self.settings.ranks.world_size} ranks cannot take the same number of steps "
                f"without repeating a sample: some have {samples.least} samples left and others "
                f"{samples.most}, in batches of {self.size}. Use drop_last=True, larger batches "
                "or fewer ranks"
            )
        return Count(steps, steps, steps)

    def stream(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        samples, items, taken = self.upstream.count(point), self.inputs(lap, point), 0
        for size in self._sizes(point, samples):
            members = list(itertools.islice(items, size))
            if len(members) < size and not self.is_wanted(members):
                return
            taken += len(members)
            after = members[-1].point
            if samples and not self.drop_last and taken == samples.mine < samples.most:
                after = self.upstream.advance(after)
            yield self.group(members, after)

    def _must_split(self, samples: Count) -> bool:
        is_uneven = not self.drop_last and samples.least < samples.most
        return is_uneven and samples.least % self.size == 0

    def _sizes(self, point: ResumePoint, samples: Count | None) -> Iterable[int]:
        steps = self.count(point)
        if samples is None or steps is None or math.isinf(steps.mine):
            return itertools.repeat(self.size)
        if not self._must_split(samples):
            return itertools.repeat(self.size, int(steps.mine))
        # Some ranks would have nothing for the last step, so all share their last full batch.
        full = itertools.repeat(self.size, int(steps.mine) - 2)
        return itertools.chain(full, [(self.size + 1) // 2, self.size])


class TimedBatch(Grouping):
    """Releases a short batch once its first sample has waited `max_wait` seconds."""

    verb = "batch(max_wait)"
    own_traits = Trait.UNCOUNTABLE | Trait.TIMED

    def stream(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        queue = self.queued_inputs(lap, point, self.size)
        try:
            while isinstance(entry := queue.get(), Item):
                members, deadline = [entry], time.monotonic() + self.max_wait
                while len(members) < self.size:
                    if not isinstance(entry := queue.get(deadline - time.monotonic()), Item):
                        break
                    members.append(entry)
                has_ended = entry is not None and not isinstance(entry, Item)
                if not has_ended or self.is_wanted(members):
                    yield self.group(members, members[-1].point)
                if has_ended:
                    return
        finally:
            queue.close()
