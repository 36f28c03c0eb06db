import json
import sys
import time

import feedline as fl
from feedline import transforms as T
from feedline.pipeline.runtime import Meters
from feedline.pipeline.stats import summarize
from support.media import encode, picture


def quick(x):
    return x


def augment(x):
    time.sleep(0.02)
    return x


def verdict_of(loader, step=0):
    for _ in loader:
        time.sleep(step)
    stats = loader.stats()
    assert stats.bottleneck in str(stats).splitlines()[-1]
    return stats.bottleneck


def test_a_slow_function():
    assert (
        verdict_of(fl.Pipeline(range(40)).map(quick).map(augment, 2).map(quick).batch(4))
        == "map(augment)"
    )


def test_a_slow_training_step():
    assert verdict_of(fl.Pipeline(range(80)).map(augment, 8).batch(4), step=0.08) == "training step"


def test_slow_decoding():
    image = fl.Image(encode(picture(700, 700), progressive=True), T.Resize((8, 8)))
    assert verdict_of(fl.Pipeline([image] * 60).map(quick).batch(6)) == "decoding"


def test_figures_and_trace(tmp_path):
    loader = fl.Pipeline(range(12)).map(augment, 3).batch(4).take(3)
    assert loader.stats().bottleneck is None
    list(loader)
    data = json.loads(json.dumps(loader.stats().to_dict()))
    (stage,) = (stage for stage in data["stages"] if stage["name"] == "map(augment)")
    assert data["steps"] == 3
    assert stage["items"] >= 12
    assert 0.02 <= stage["latency_p50"] <= stage["latency_p99"]
    loader.stats().write_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["name"] == "map(augment)" and event["dur"] >= 20_000 for event in events) >= 12


HAS_GIL = sys._is_gil_enabled()  # without one, threads compute in parallel


def compute(x):
    return sum(range(100_000))


def advises_processes(loader):
    list(loader)
    return "processes=n" in loader.stats().verdict


def test_processes_are_advised_only_for_a_stage_that_computes_in_python():
    assert advises_processes(fl.Pipeline(range(400)).map(compute, 2).batch(8)) == HAS_GIL
    assert not advises_processes(fl.Pipeline(range(20)).map(augment).batch(4))
    assert not advises_processes(fl.Pipeline(range(200), processes=2).map(compute).batch(4))
    assert not advises_processes(fl.Pipeline(range(400)).batch(4).map(compute))


def test_processes_are_advised_if_a_stage_takes_the_gil_from_the_training_step():
    def verdict(cpu):
        meters = Meters()
        meters.consumer.items, meters.stepping = 100, 10
        meter = meters.get("map(f)", "function")
        meter.items, meter.busy, meter.cpu = 100, 8, cpu
        return summarize(meters, []).verdict

    assert ("map(f) may be slowing it" in verdict(7)) == ("processes=n" in verdict(7)) == HAS_GIL
    assert "would not help" in verdict(0.1)
