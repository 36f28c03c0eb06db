"""The second stage for an indexed source: loading the samples, and announcing them early."""

import collections
from collections.abc import Iterator

from feedline.pipeline.runtime import Item, Lap, ResumePoint, Run
from feedline.pipeline.stages.operation import Operation
from feedline.sources.protocol import Source
from feedline.sources.read_ahead import ReadAhead, Ticket, current


class Load(Operation):
    kind = "source"

    def configure(self, source: Source) -> None:
        if type(self.settings.dataset).__module__.startswith("feedline.sources"):
            self.meter.kind = "storage"
        self._source, self._dataset = source, self.settings.dataset
        self.lanes = None if source.is_static else self.context.source_lock

    def compute(self, run: Run, item: Item) -> None:
        item.value = self._dataset[item.index]

    def stream(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        if self._source.lookahead > 0 and not lap.is_inline:
            return self._reading_ahead(lap, point)
        return super().stream(lap, point)

    def _reading_ahead(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        ahead, lookahead = ReadAhead(), self._source.lookahead
        waiting: collections.deque[tuple[Item, list[Ticket]]] = collections.deque()
        try:
            for item in self.inputs(lap, point):
                waiting.append((item, self._announce(lap.run, ahead, item)))
                while len(waiting) > lookahead or (len(waiting) > 2 and ahead.is_full()):
                    yield self._load(lap, ahead, *waiting.popleft())
            while waiting:
                yield self._load(lap, ahead, *waiting.popleft())
        finally:
            ahead.close()

    def _announce(self, run: Run, ahead: ReadAhead, item: Item) -> list[Ticket]:
        ahead.tickets = []
        if item.next <= self.number:
            run.enter(item, self, None)
            current.ahead = ahead
            try:
                self._source.read_ahead(item.index)
            finally:
                current.ahead = None
                run.leave(item, self)
        return ahead.tickets

    def _load(self, lap: Lap, ahead: ReadAhead, item: Item, tickets: list[Ticket]) -> Item:
        ahead.hand_over(tickets)
        current.ahead, current.tickets = ahead, tickets
        try:
            return self.process(lap, item)
        finally:
            current.ahead, current.tickets = None, ()
