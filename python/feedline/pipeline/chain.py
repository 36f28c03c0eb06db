"""The stages that run a plan."""

import dataclasses
import itertools
import math
import warnings
from collections.abc import Sequence
from typing import Any

from feedline.pipeline.failures import FailureLog
from feedline.pipeline.plan import Plan, Settings, make_plan
from feedline.pipeline.runtime import Meters, ResumePoint
from feedline.pipeline.stages.base import Context, Stage
from feedline.pipeline.stages.decode import DECODE
from feedline.pipeline.stages.indexed import indexed_steps
from feedline.pipeline.stages.iterable import iterable_steps
from feedline.pipeline.stages.processes import Processes
from feedline.pipeline.steps import Step, Trait
from feedline.sources.locks import lock_of


def plan_for(settings: Settings, steps: Sequence[Step]) -> Plan:
    dataset, source = settings.dataset, settings.source
    first = iterable_steps(dataset) if source is None else indexed_steps(dataset, source)
    return make_plan(settings, [*first, *steps], DECODE)


class Chain:
    """One pipeline's stages, for one rank."""

    def __init__(self, plan: Plan, failures: FailureLog, meters: Meters) -> None:
        self.plan, self.settings = plan, plan.settings
        source, size = plan.settings.source, plan.settings.length
        lock = lock_of(plan.settings.dataset)
        self.context = Context(plan, failures, meters, lock, math.inf if size is None else size)
        self.stages: list[Stage] = []
        for in_processes, nodes in itertools.groupby(plan.nodes, lambda node: node.in_processes):
            built: list[Any] = self.stages[-1:] or [None]
            for node in nodes:
                assert node.step.stage is not None
                built.append(node.step.stage(node, built[-1], self.context))
            self.stages += [Processes(built[1:])] if in_processes else built[1:]
        is_instant = Trait.INSTANT | Trait.OPERATION in self.stages[-1].traits
        # The consumer applies this itself.
        self.final: Any = self.stages.pop() if is_instant else None
        self.last = self.stages[-1]
        self.is_regular = all(stage.is_regular for stage in self.stages)
        # Workers are forked for each epoch, so that they see what the trainer has changed.
        self.reads_next_epoch = (
            source is not None and source.is_static and not plan.settings.processes
        )

    def with_settings(self, **changes: Any) -> Chain:
        """Return the chain as another rank or an earlier run had it, with accounts of its own."""
        settings = dataclasses.replace(self.settings, **changes)
        return Chain(make_plan(settings, self.plan.written, DECODE), FailureLog(None), Meters())

    def check_ranks_stay_in_step(self, point: ResumePoint) -> None:
        count, ranks = self.last.count(point), self.settings.ranks.world_size
        if ranks > 1 and count is None:
            raise ValueError(
                f"the {ranks} ranks could run out of batches at different steps and hang, because "
                "this pipeline's length depends on the data. End it with .repeat().take(steps), "
                "or pass world_size=1 if each process has its own data"
            )
        may_differ = count and (count.least < count.most or self.settings.on_error == "skip")
        if ranks > 1 and may_differ and not self.plan.batch_size:
            warnings.warn(
                f"without batch(), the {ranks} ranks may get unequal numbers of samples",
                stacklevel=3,
            )
