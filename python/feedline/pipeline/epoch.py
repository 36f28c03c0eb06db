"""The two ends of a running pipeline: the thread that makes epochs, and the loop's iterator."""

import os
import time
from collections.abc import Callable
from typing import Any

from feedline._native import derive_key
from feedline.decoding.jpeg import share_checkpoints
from feedline.jobs.job import Job
from feedline.pipeline.chain import Chain
from feedline.pipeline.failures import name_of
from feedline.pipeline.runtime import Closed, Item, Lap, Run
from feedline.pipeline.runtime.run import PATIENCE_SECONDS, live_runs, stop
from feedline.pipeline.stages.base import Sieve
from feedline.pipeline.state import Position
from feedline.printable import printable
from feedline.sources.order import lap_key
from feedline.storage.media import source_name

# A loop may be left because the script is ending, which nothing must hold up for long.
_LONGEST_DROP = 1.5
_IMPATIENT = (KeyboardInterrupt, SystemExit, TimeoutError)


class Producer:
    """A run that makes one epoch after another, at most one ahead. Dropping it stops the run."""

    def __init__(self, chain: Chain, position: Position, timeout: float | None) -> None:
        self.chain, self.epoch, self.is_warm = chain, position.epoch, False
        settings, last = chain.settings, chain.last
        key = derive_key(lap_key(settings.seed, position.epoch), position.steps)
        self.run = run = Run(settings.dataset, key, timeout)
        if settings.source is None:
            self._pause_earlier_loops()
        stride = chain.plan.first_lap(1)
        first = Lap(run, position.epoch * stride, position.to_replay)
        for stage in chain.stages:
            stage.begin(first)
        self.queue = queue = run.queue(last.limits, last.meter)
        # An entry here lets the run begin another epoch.
        self.permits = permits = run.queue(lambda: (1, 1))

        def work(lap: Lap, point: Any) -> None:
            while True:
                share_checkpoints()
                last.fill(lap, point, queue)
                queue.end()
                if not chain.reads_next_epoch:
                    return
                permits.get()
                lap, point = Lap(run, lap.number + stride), last.first_point()

        start = position.point or last.first_point()
        run.spawn(last.name, lambda: work(first, start), queue)

    def can_go_on(self, chain: Chain, epoch: int) -> bool:
        transfer = self.run.transfer
        is_same_device = transfer is None or transfer.is_still_meant()
        return self.chain is chain and self.epoch == epoch and is_same_device

    def _pause_earlier_loops(self) -> None:
        """An iterable may keep its place on itself. An iterator that was kept wakes on `next`."""
        for other in live_runs():
            is_rival = other is not self.run and other.source is self.run.source
            if is_rival and not other.is_closed and other.reading.acquire(blocking=False):
                other.pause(self.patience())
                other.reading.release()

    def patience(self) -> float:
        """Wait out a read of the source, unless it is far slower than those before it."""
        if all(stage.lanes is None for stage in self.chain.stages):  # none of it is the user's
            return 0
        meter = self.chain.stages[self.chain.settings.source is not None].meter
        slowest = max((seconds for _, seconds in meter.spans.copy()), default=0)
        return max(PATIENCE_SECONDS, 2 * slowest)

    def __del__(self) -> None:
        stop([self.run], min(self.patience(), _LONGEST_DROP))


class Epoch:
    """What `iter(pipeline)` returns. After a bad sample's error, `next` gives the next batch."""

    def __init__(
        self,
        producer: Producer,
        position: Position,
        keep: Callable[..., None],
    ) -> None:
        self._producer: Producer | None = producer
        self._run, self._chain = producer.run, producer.chain
        self._position, self._keep = position, keep
        self._to_replay, self._steps = position.to_replay, position.steps
        self._sieve = Sieve(producer.chain.last)
        self._left_at: float | None = None
        self._run.resume()
        producer.permits.end()

    def __iter__(self) -> Epoch:
        return self

    def __next__(self) -> Any:
        if self._producer is not None and self._run.process != os.getpid():
            raise RuntimeError(
                "this iterator was started before a fork, and its threads stayed in the parent; "
                "call iter() on the pipeline again in this process"
            )
        with self._run.reading:
            if (producer := self._producer) is None:
                raise StopIteration
            if self._run.is_paused:
                self._run.resume()
            meters, entered = self._chain.context.meters, time.perf_counter()
            meters.stepping += entered - (self._left_at or entered)
            self._position.begun = True
            try:
                value = self._receive(producer)
            except Closed:
                raise RuntimeError("the pipeline was closed") from None
            except StopIteration:
                raise
            except BaseException as error:  # which most often ends the loop
                self._run.pause(producer.patience() * (not isinstance(error, _IMPATIENT)))
                if producer.queue.has_failed():  # the error and the run now hold each other
                    self._run.stop_workers()
                raise
            finally:
                self._left_at = time.perf_counter()
                meters.consumer.busy += self._left_at - entered
            meters.consumer.add(entered, busy=0)
            if not producer.is_warm:
                meters.starting += self._left_at - entered
                producer.is_warm = True
            return value

    def _receive(self, producer: Producer) -> Any:
        position, chain, run = self._position, self._chain, self._run
        while isinstance(item := producer.queue.get(run.timeout), Item):
            if not self._sieve.passes(item):
                continue
            if self._to_replay:
                self._to_replay -= 1
                continue
            self._steps += 1
            if item.error is None:
                if run.transfer is not None:
                    item.value = run.transfer.receive(item.value)
                if chain.final is not None:
                    chain.final.compute(run, item)
                before = position.epoch, position.point, position.steps
                position.before_last_step = *before, position.ranks, position.handover
                position.point, position.steps = item.point, self._steps
                return item.value
            # The position stays before a batch that raised, so that a resumed run tries it again.
            if item.is_fatal:
                raise vars(item).pop("error")  # or its traceback would keep the run, by `item`
        if item is None:
            raise TimeoutError(f"nothing came in {run.timeout:g} s: {_stuck(chain, run)}")
        self._producer = None
        following = Position(position.epoch + 1, before_last_step=position.before_last_step)
        vars(position).update(vars(following))
        # Users' code is idle from here on. What was made of the next epoch waits for its loop.
        if chain.reads_next_epoch:
            run.pause(producer.patience())
            producer.epoch += 1
            self._keep(producer)
        else:
            stop([run], producer.patience())
        raise StopIteration


def _stuck(chain: Chain, run: Run) -> str:
    """Name the oldest work that is still under way."""
    under_way = [(*call, item.index) for item, call in run.calls.copy().items()]
    for since, number, index in run.workers.progress() if run.workers else ():
        under_way += [(since / 1e9, chain.plan.nodes[number], None, index)] if since else []
    if not under_way:
        return "the stages are busy, but let nothing through"
    since, stage, subject, index = min(under_way, key=lambda work: work[0])
    if isinstance(subject, Job):
        what = f"{source_name(subject.unfinished().source)}, at or after sample {index}"
    else:
        what = f"sample {index} ({name_of(subject) or chain.last.name_by_index(index)})"
    seconds = time.perf_counter() - since
    return printable(f"stage {stage.name} has been stuck for {seconds:.1f} s on {what}")
