"""A pipeline's measurements as data, as a table with a verdict, and as a trace."""

import dataclasses
import json
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline.pipeline.failures import Failure
from feedline.pipeline.runtime import Meter, Meters

# A consumer that waits for less of its time than this is not held back by the loader.
_TOLERABLE_WAIT = 0.1
# In cores that one Python stage uses.
_MOSTLY_WAITS, _SLOWS_THE_STEP, _IN_PARALLEL = 0.15, 0.3, 1.3

_ADVICE = {
    "storage": "Set a disk cache for remote data, raise prefetch(), read tar shards instead of "
    "single files, or move the data to a faster disk.",
    "decoding": "Give this process more cores, store smaller files, or cache() resized samples.",
    "function": "Raise its concurrency if it waits or releases the GIL. Work that holds the GIL "
    "belongs in a map() before batch(), where workers can take it.",
    "GIL": "It computes on one core at most, as Python that holds the GIL does: give the Pipeline "
    "processes=n. If it releases the GIL, a map() with a higher concurrency will do.",
    "workers": "Raise processes if there are cores to spare, or cache() its results.",
    "source": "Move its work to a map(), where threads or workers can share it, or return "
    "Image, Video or Audio requests instead of decoding there.",
    "batching": "Return requests or smaller arrays, so that less is copied in Python.",
    "transfer": "Send uint8 and normalise on the device.",
}


@dataclass(frozen=True)
class StageStats:
    """The measurements of one stage, which are a row of the printed table.

    Attributes:
        name: The stage's name.
        kind: "storage", "source", "decoding", "function", "batching" or "transfer".
        items: How many items it has worked on.
        throughput: Items a second, over the whole time that was measured.
        load: The share of that time for which its threads or workers were busy.
        latency_p50: The median time of its recent calls, in seconds.
        latency_p90: Their 90th percentile, in seconds.
        latency_p99: Their 99th percentile, in seconds.
        queue_fill: How full its output queue has recently been on average, from 0 to 1.
    """

    name: str
    kind: str
    items: int
    throughput: float
    load: float
    latency_p50: float
    latency_p90: float
    latency_p99: float
    queue_fill: float


@dataclass(frozen=True, repr=False)
class Stats:
    """What `Pipeline.stats()` returns. Print it for a table that ends in the verdict.

    Attributes:
        steps: How many batches, or other items, your loop has taken.
        seconds: The time that was measured: your loop's own work and its waits.
        consumer_wait: The seconds for which your loop waited for the loader.
        stages: The measurements of each stage that has done any work.
        failures: The samples that were skipped or replaced.
        bottleneck: "storage", "decoding", "training step" or the name of a stage. It is None if
            there were too few steps to tell.
        verdict: The bottleneck and what to change, in words.
    """

    steps: int
    seconds: float
    consumer_wait: float
    stages: list[StageStats]
    failures: list[Failure]
    bottleneck: str | None
    verdict: str
    _spans: dict[str, list[tuple[float, float]]] = field(compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as plain data, ready for JSON."""
        data = dataclasses.asdict(dataclasses.replace(self, _spans={}))
        del data["_spans"]
        return data

    def write_trace(self, path: str | os.PathLike[str]) -> None:
        """Write each stage's most recent work as JSON that ui.perfetto.dev opens."""
        events: list[dict[str, Any]] = []
        tracks: dict[tuple[str, int], int] = {}
        for name, spans in self._spans.items():
            busy_until: list[float] = []  # spans on one track must not overlap
            for start, seconds in sorted(spans):
                lane = next((i for i, t in enumerate(busy_until) if t <= start), len(busy_until))
                busy_until[lane : lane + 1] = [start + seconds]
                track = tracks.setdefault((name, lane), len(tracks) + 1)
                events.append(
                    {"ph": "X", "name": name, "tid": track, "ts": start * 1e6, "dur": seconds * 1e6}
                )
        for (name, _), track in tracks.items():
            events.append({"ph": "M", "name": "thread_name", "tid": track, "args": {"name": name}})
        with open(path, "w") as file:
            json.dump({"traceEvents": [event | {"pid": os.getpid()} for event in events]}, file)

    def __repr__(self) -> str:
        width = max(len("stage"), *(len(stage.name) for stage in self.stages), 0)
        titles = ("items", "items/s", "load", "p50 ms", "p90 ms", "p99 ms", "queue")
        lines = ["stage".ljust(width) + "".join(f"{title:>10}" for title in titles)]
        lines += [
            f"{s.name:{width}}{s.items:10}{s.throughput:10.0f}{s.load:10.0%}"
            f"{s.latency_p50 * 1e3:10.2f}"
            f"{s.latency_p90 * 1e3:10.2f}{s.latency_p99 * 1e3:10.2f}{s.queue_fill:10.0%}"
            for s in self.stages
        ]
        lines.append(
            f"{self.steps} steps in {self.seconds:.2f} s, of which the consumer waited "
            f"{self.consumer_wait:.2f} s. Bad samples: {len(self.failures)}."
        )
        return "\n".join([*lines, self.verdict])


def summarize(
    meters: Meters, failures: list[Failure], advice_by_kind: Mapping[str, str] = _ADVICE
) -> Stats:
    waited = meters.consumer.busy
    seconds = waited + meters.stepping
    used = [meter for meter in meters.stages.copy().values() if meter.items]
    stages = [_summarize_stage(meter, seconds) for meter in used]
    steady_wait = waited - meters.starting
    share = steady_wait / ((steady_wait + meters.stepping) or 1)
    slowest = max(stages, key=lambda stage: stage.load, default=None)
    if slowest is None or meters.consumer.items < 2:
        bottleneck, verdict = None, "Verdict: too few steps to tell."
    elif share < _TOLERABLE_WAIT:
        bottleneck, advice = "training step", "A faster loader would not help."
        rival = max(used, key=lambda meter: meter.cpu)
        if _holds_gil(rival, seconds, _SLOWS_THE_STEP):
            advice = f"But {rival.name} may be slowing it. {_ADVICE['GIL']}"
        verdict = (
            "Verdict: the bottleneck is the training step, which once started waits "
            f"{share:.0%} of its time. {advice}"
        )
    else:
        bottleneck = slowest.kind if slowest.kind in ("storage", "decoding") else slowest.name
        advice = advice_by_kind[_cause(meters.stages[slowest.name], seconds)]
        verdict = (
            f"Verdict: the bottleneck is {bottleneck}, and once started the consumer waits "
            f"{share:.0%} of its time. {advice}"
        )
    spans = {meter.name: list(meter.spans.copy()) for meter in [*used, meters.consumer]}
    return Stats(
        meters.consumer.items, seconds, waited, stages, failures, bottleneck, verdict, spans
    )


def _holds_gil(meter: Meter, seconds: float, least_cores: float) -> bool:
    return sys._is_gil_enabled() and least_cores < meter.cpu / seconds < _IN_PARALLEL


def _cause(meter: Meter, seconds: float) -> str:
    if _holds_gil(meter, seconds, _MOSTLY_WAITS):
        return "GIL"
    return "workers" if meter.in_processes and meter.kind != "storage" else meter.kind


def _summarize_stage(meter: Meter, seconds: float) -> StageStats:
    latencies = [span[1] for span in meter.spans.copy()] or [0]
    p50, p90, p99 = np.percentile(latencies, [50, 90, 99]).tolist()
    seconds = seconds or float("inf")
    return StageStats(
        meter.name,
        meter.kind,
        meter.items,
        throughput=meter.items / seconds,
        load=meter.busy / meter.lanes / seconds,
        latency_p50=p50,
        latency_p90=p90,
        latency_p99=p99,
        queue_fill=float(np.mean(meter.fills.copy() or [0])),
    )
