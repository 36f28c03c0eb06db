"""`processes=n`: a run of operations, applied to chunks of samples in worker processes."""

import functools
import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from typing import Any

from feedline._native import derive_key
from feedline.pipeline.runtime import Item, Lap, ResumePoint, Run
from feedline.pipeline.runtime.run import PATIENCE_SECONDS, pause_other_runs
from feedline.pipeline.sample import Program, run_program
from feedline.pipeline.stages.operation import Operation
from feedline.printable import printable
from feedline.processes.pool import TASKS_PER_WORKER, ProcessPool, WorkerDiedError
from feedline.sources.locks import while_idle

# A chunk is long enough that the parent's threads rarely need the GIL.
_CHUNK_SECONDS = 0.025
_CHUNK_BYTES = 4_000_000
_CHUNK_ITEMS = 512


class Processes(Operation):
    """Failures come back with their samples, and are counted and replaced here as any others."""

    kind = None

    def __init__(self, operations: Sequence[Operation]) -> None:
        super().__init__(operations[-1].node, operations[0].upstream, operations[0].context)
        self.operations = tuple(operations)
        for operation in operations:
            self.traits |= operation.traits
        self._chunk_items = 1

    def begin(self, lap: Lap) -> None:
        """The last of these stages forks the workers, which serve them all."""
        if not any(node.in_processes for node in self.context.plan.nodes[self.number + 1 :]):
            key = derive_key(lap.run.key, self.settings.ranks.rank)
            seeds = [derive_key(key, worker) >> 1 for worker in range(self.settings.processes)]
            programs = {s.number: s.operations for s in self.program() if isinstance(s, Processes)}
            handler = functools.partial(_work, programs)
            with (
                pause_other_runs(lap.run),
                while_idle(self.context.source_lock, PATIENCE_SECONDS),
            ):
                lap.run.workers = ProcessPool(handler, seeds, lap.run.timeout)

    def apply(self, run: Run, item: Item) -> None:
        self._receive(run, self._send(run, [item]))

    def stream(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        if lap.is_inline:
            yield from super().stream(lap, point)
            return
        most = (TASKS_PER_WORKER + 1) * self.settings.processes
        for chunk in lap.run.buffer(self.name, self._chunks(lap, point), most):
            for item in self._receive(lap.run, chunk):
                if self.needs_recovery(item) and item in chunk.value[1]:
                    self.recover(lap, item)
                yield item

    def _chunks(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        if self.upstream.number == 0 and self.settings.source is not None:
            items = self.inputs(lap, point)
            while chunk := list(itertools.islice(items, self._chunk_items)):
                yield self._send(lap.run, chunk)
            return
        # A slow input, such as a live stream, must not hold back what has come.
        queue = self.queued_inputs(lap, point, _CHUNK_ITEMS)
        for first in queue:
            yield self._send(lap.run, [first, *queue.take_ready(self._chunk_items - 1)])

    def _send(self, run: Run, items: list[Item]) -> Item:
        sent = dict.fromkeys(item for item in items if item.next <= self.number)
        samples = [(item.value, item.key, item.index, item.piece) for item in sent]
        future = run.workers.submit((self.number, samples))
        return Item((items, sent, future), 0, items[0].index, None)

    def _receive(self, run: Run, chunk: Item) -> list[Item]:
        items, sent, future = chunk.value
        try:
            (outcomes, costs), size = future.result()
        except WorkerDiedError as error:
            since, number, index = error.progress
            stage, name = self.context.plan.nodes[number].name, printable(self.name_by_index(index))
            doing = f"in stage {stage}, on sample {index} ({name})" if since else "between samples"
            raise RuntimeError(f"{error} {doing}") from None
        except BrokenExecutor:
            raise
        except Exception as error:
            for item in sent:  # one by one, to find the sample at fault
                if len(sent) > 1:
                    self.apply(run, item)
                else:
                    message = f"a sample cannot go to or from a worker process: {error}"
                    self.fail(item, TypeError(message), item.value, fatal=True)
            return items
        for item, outcome in zip(sent, outcomes, strict=True):
            failures = item.failures
            vars(item).update(outcome)
            item.failures = failures + outcome.get("failures", ())
        for operation, (count, seconds) in zip(self.operations, costs, strict=True):
            operation.meter.items += count
            operation.meter.busy += seconds
            operation.meter.spans.append((time.perf_counter() - seconds, seconds / (count or 1)))
        if sent:
            share = min(_CHUNK_SECONDS / (sum(s for _, s in costs) or 1), _CHUNK_BYTES / size, 4)
            self._chunk_items = max(1, min(int(len(sent) * share), _CHUNK_ITEMS))
        return items


class _WorkerRun:
    """Stands for the run in a worker, and tells the parent which stage has had which sample."""

    def __init__(self, progress: memoryview) -> None:
        self._progress = progress

    def enter(self, item: Item, stage: Operation, subject: Any) -> float:
        progress, start = self._progress, time.perf_counter_ns()
        progress[1], progress[2], progress[0] = stage.number, item.index, start
        return start / 1e9

    def leave(self, item: Item, stage: Operation, start: float) -> None:
        self._progress[0] = 0
        stage.meter.add(start)


def _work(programs: Mapping[int, Program], task: Any, progress: memoryview) -> Any:
    program, run, outcomes = programs[task[0]], _WorkerRun(progress), []
    for operation in program:
        operation.meter.items = operation.meter.busy = 0
    for value, key, index, piece in task[1]:
        (item := Item(value, key, index, None)).piece = piece
        outcomes.append(vars(run_program(program, run, item)))
        del item.point, item.key, item.index, item.piece
    return outcomes, [(operation.meter.items, operation.meter.busy) for operation in program]
