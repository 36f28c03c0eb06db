"""The operation: a stage that works on each item alone, inline, on threads or through futures."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

from feedline.pipeline.failures import Failure, is_outage, name_of
from feedline.pipeline.runtime import Closed, Item, Lap, OrderedQueue, ResumePoint, Run
from feedline.pipeline.sample import replace_sample
from feedline.pipeline.stages.base import Stage

# Work under way, and what takes its result into the item.
type Submitted = tuple[Future[Any], Callable[[Any], None]]
_CPU_PERIOD = 17  # reading a thread's CPU clock is a system call


class Operation(Stage):
    """A subclass overrides `compute`, and also `submit` if its work needs no thread to wait."""

    kind: str | None = "function"
    submits = False

    @property
    def blames_samples(self) -> bool:
        """No one sample is to blame for the failure of a whole batch."""
        return not self.node.takes_batches

    def compute(self, run: Run, item: Item) -> None:
        """Change the item's value, reject it with `item.stop(self.number)`, or raise."""
        raise NotImplementedError

    def submit(self, run: Run, item: Item, queue: OrderedQueue) -> Submitted | None:
        raise NotImplementedError

    def program(self) -> tuple[Any, ...]:
        return (*self.earlier, self)

    def attempt(self, item: Item, work: Callable[..., Any], *arguments: Any) -> Any:
        """Never raises, or the reader would wait for the item for ever."""
        try:
            return work(*arguments)
        except BaseException as error:
            subject = item.value
            item.stop(self.number, error, True)  # in case even naming the sample fails
            with contextlib.suppress(Exception):
                self.fail(item, error, subject, fatal=work in (self.process, self.recover))

    def apply(self, run: Run, item: Item) -> None:
        start, meter = run.enter(item, self, item.value), self.meter
        cpu = meter.items % _CPU_PERIOD == 1 and self.node.is_portable and time.thread_time()
        try:
            self.compute(run, item)
        except Closed:
            raise
        except BaseException as error:
            self.fail(item, error, item.value)
        finally:
            run.leave(item, self, start)
        if cpu:
            meter.cpu += _CPU_PERIOD * (time.thread_time() - cpu)

    def fail(self, item: Item, error: BaseException, subject: Any, fatal: bool = False) -> None:
        error = self.blame(error, item, subject)
        fatal |= self.settings.on_error == "raise" or not self.blames_samples or is_outage(error)
        if not fatal:
            origin = name_of(subject) or self.origin(item.index)
            message = f"{type(error).__name__}: {error}"
            item.failures += ((Failure(item.index, origin, self.name, message, item.piece), error),)
        item.stop(self.number, error, fatal)

    def needs_recovery(self, item: Item) -> bool:
        is_replaced = self.settings.on_error == "replace" and self.node.can_replace
        return item.error is not None and not item.is_fatal and is_replaced

    def recover(self, lap: Lap, item: Item) -> None:
        replace_sample(self.program(), lap, item, self.context.plan, self.context.failures)

    def process(self, lap: Lap, item: Item) -> Item:
        if item.next <= self.number:
            self.apply(lap.run, item)
            if item.error is not None and self.needs_recovery(item):
                self.recover(lap, item)
        return item

    def stream(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        run, number, apply = lap.run, self.number, self.apply
        for item in self.inputs(lap, point):  # as `process`, with one call less for each sample
            if item.next <= number:
                apply(run, item)
                if item.error is not None and self.needs_recovery(item):
                    self.recover(lap, item)
            yield item
            del item

    def fill(self, lap: Lap, point: ResumePoint, queue: OrderedQueue) -> None:
        if self.submits:
            return self._submit_all(lap, self.inputs(lap, point), queue)
        if self.node.step.concurrency == 1:
            return super().fill(lap, point, queue)
        errors: list[BaseException] = []
        inputs, taking = self.inputs(lap, point), threading.Lock()
        work = functools.partial(self._work, lap, inputs, queue, taking, errors)
        for _ in range(self.node.step.concurrency - 1):
            lap.run.spawn(self.name, work, queue)
        work()
        if errors:
            raise errors[0]

    def _work(
        self, lap: Lap, inputs: Iterator[Item], queue: OrderedQueue, taking: Any, errors: list[Any]
    ) -> None:
        while True:
            with taking:
                queue.wait_for_room()
                try:
                    item = None if errors else next(inputs, None)
                except BaseException as error:
                    return errors.append(error)
                if item is None:
                    return
                item.pending = True
                queue.put(item)
            self.attempt(item, self.process, lap, item)
            queue.finish(item)
            del item

    def _submit_all(self, lap: Lap, inputs: Iterator[Item], queue: OrderedQueue) -> None:
        while True:
            queue.wait_for_room()
            if (item := next(inputs, None)) is None:
                return
            if item.next <= self.number:
                if submitted := self.attempt(item, self.submit, lap.run, item, queue):
                    item.pending, take = submitted
                    item.pending.add_done_callback(
                        functools.partial(self._collect, lap, item, queue, take)
                    )
                elif self.needs_recovery(item):
                    self.recover(lap, item)
            queue.put(item)
            item = submitted = take = None  # or a batch would outlive its use

    def _collect(
        self, lap: Lap, item: Item, queue: OrderedQueue, take: Any, future: Future[Any]
    ) -> None:
        """Runs on whichever thread completed the future, which is never the consumer's."""

        def recover() -> None:
            self.attempt(item, self.recover, lap, item)
            queue.finish(item)

        item.pending = True
        if not queue.is_closed:
            self.attempt(item, lambda: take(future.result()))
            if self.needs_recovery(item):
                return lap.run.help(recover)
        queue.finish(item)
