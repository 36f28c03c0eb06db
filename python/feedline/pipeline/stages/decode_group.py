"""Decodes the samples of a group, each apart, for a user's `collate`."""

import functools
from collections.abc import Sequence
from typing import Any

from feedline._native import derive_key
from feedline.arrays.structure import leaves
from feedline.jobs.collate import take_requests
from feedline.jobs.decoded import Decoded
from feedline.jobs.job import Job
from feedline.jobs.request import Request
from feedline.pipeline.runtime import Item, Lap, OrderedQueue, Run
from feedline.pipeline.stages.collate import Unfinished
from feedline.pipeline.stages.decode import DECODES, Decode
from feedline.pipeline.stages.operation import Submitted
from feedline.pipeline.steps import Step, Trait


class DecodeGroup(Decode):
    """A group is one job, with a field for each request, since its samples may differ in form."""

    blames_samples = True

    def describe_item(self) -> str:
        return "sample"

    def compute(self, run: Run, item: Item) -> None:
        """Decode one sample."""
        if not item.fits_batch:
            return item.stop(self.number)
        super().compute(run, item)

    def submit(self, run: Run, item: Item, queue: OrderedQueue) -> Submitted | None:
        fields: list[Sequence[Request]] = []
        keys, plans = [], []
        for member in item.value if Request.is_in_use else ():
            if member.error is None and leaves(member.value, Request):
                columns: dict[int, Sequence[Request]] = {}
                template = take_requests(member.value, columns)
                plans.append((member, template, dict(enumerate(columns, len(fields)))))
                fields += columns.values()
                keys += [[derive_key(member.key, path)] for path in columns]
        if not plans:
            return None
        item.value = Unfinished(item.value)
        try:
            job = Job(fields, keys, stack=False)
        except Exception:  # decoding the samples one by one finds whose fault it is
            return None
        take = functools.partial(self._take_all, item, plans)
        return self.start(job, run, item, queue, len(plans)), take

    def _take_all(self, item: Item, plans: list[Any], decoded: Decoded) -> None:
        for member, template, paths in plans:
            if (bad := next((f for f in paths if (f, 0) in decoded.errors), None)) is None:
                member.value = self.filled(template, paths, decoded)
            else:
                self.fail(member, decoded.errors[bad, 0], decoded.request(bad, 0))
        if not decoded.errors:
            item.value = list(item.value)

    def needs_recovery(self, item: Item) -> bool:
        return type(item.value) is Unfinished

    def recover(self, lap: Lap, item: Item) -> None:
        item.value = list(item.value)
        self.recover_members(lap, item.value, lambda value: not leaves(value, Request))


DECODE_GROUP = Step("decode", DecodeGroup, (), DECODES | Trait.FINISHES)
