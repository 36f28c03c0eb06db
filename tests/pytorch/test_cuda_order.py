"""The order of CUDA calls, checked on the CPU against a torch that records them."""

import asyncio
import contextlib
import threading
import types

import numpy as np
import pytest
import torch

import feedline as fl
from feedline import transforms as T
from support.loaders import AUGMENT


class Recorder:
    def __init__(self):
        self.calls, self.pinned, self.local = [], set(), threading.local()

    def note(self, *call):
        self.calls.append((*call, threading.current_thread() is threading.main_thread()))

    @contextlib.contextmanager
    def use_stream(self, stream):
        self.local.stream = stream.name
        yield
        del self.local.stream

    @contextlib.contextmanager
    def use_device(self, device):
        self.local.device = str(device)
        yield
        del self.local.device

    def current_stream(self, _):
        is_main = threading.current_thread() is threading.main_thread()
        return self.stream(getattr(self.local, "stream", "consumer" if is_main else "default"))

    def stream(self, name):
        def record_event():
            self.note("record", name, event := object())
            return event

        return types.SimpleNamespace(
            name=name,
            record_event=record_event,
            wait_event=lambda event: self.note("wait", name, event),
        )

    def pin(self, tensor):
        self.pinned.add(id(tensor))
        self.note("pin", tensor)
        return tensor

    def copy(self, tensor, device, non_blocking):
        self.note(
            "copy", self.local.stream, tensor, str(device), non_blocking, id(tensor) in self.pinned
        )
        return tensor.clone()


@pytest.fixture
def recorder(monkeypatch):
    record, empty = Recorder(), torch.empty
    for name, value in {
        "is_available": lambda: True,
        "device_count": lambda: 4,
        "current_device": lambda: 0,
        "device": record.use_device,
        "Stream": lambda _: record.stream("side"),
        "current_stream": record.current_stream,
        "stream": record.use_stream,
    }.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(
        torch,
        "empty",
        lambda shape, dtype, device, pin_memory: record.pin(empty(shape, dtype=dtype)),
    )
    monkeypatch.setattr(torch.Tensor, "is_pinned", lambda self: id(self) in record.pinned)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda self: record.pin(self.clone()))
    monkeypatch.setattr(torch.Tensor, "to", lambda self, *a, **k: record.copy(self, *a, **k))
    monkeypatch.setattr(
        torch.Tensor,
        "record_stream",
        lambda self, stream: record.note("record_stream", stream.name, self),
    )
    return record


def test_order_of_operations(recorder, image_folder, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "2")
    source = fl.ImageFolder(image_folder, AUGMENT)
    samples = (
        fl.Pipeline(source)
        .map(lambda sample: {"image": sample[0], "rest": (sample[1], "name")})
        .batch(23)
    )
    with samples.to("cuda") as loader:
        batch = next(iter(loader))
    calls = recorder.calls
    image_copy, label_copy, *_ = (call for call in calls if call[0] == "copy")
    recorded = next(call for call in calls if call[0] == "record")
    # The decoder wrote to torch's own pinned tensor, and that very tensor was copied from.
    assert image_copy[2] is calls[0][1]
    for call in (image_copy, label_copy):
        assert (call[1], *call[3:]) == ("side", "cuda:2", True, True, False)
    kinds = [call[0] for call in calls]
    assert kinds[: kinds.index("record")].count("copy") == 2
    wait, *kept = (call for call in calls if call[-1])
    assert wait == ("wait", "consumer", recorded[2], True)
    assert [(name, id(tensor)) for _, name, tensor, _ in kept] == [
        ("consumer", id(batch["image"])),
        ("consumer", id(batch["rest"][0])),
    ]
    assert (batch["image"].numpy() == next(iter(samples))["image"]).all()


@pytest.mark.parametrize("kind", ["plain", "generator", "async", "async generator"])
def test_a_step_after_the_copy_has_the_consumers_device_and_stream(recorder, monkeypatch, kind):
    def plain(batch):
        recorder.note("step", recorder.local.device, recorder.local.stream)
        return [batch]

    def generator(batch):
        yield from plain(batch)

    async def coroutine(batch):
        await asyncio.sleep(0)
        return plain(batch)

    async def async_generator(batch):
        yield (await coroutine(batch))[0]

    step = {"plain": plain, "generator": generator, "async": coroutine}.get(kind, async_generator)
    loader = fl.Pipeline(range(2)).batch(2).take(1).to("cuda").flat_map(step)
    assert str(loader) and loader.state_dict()
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 3)
    with loader:
        batches = iter(loader)
        with recorder.use_stream(recorder.stream("later")):
            assert next(batches).tolist() == [0, 1]
    calls = [call for call in recorder.calls if call[0] in ("record", "wait", "step")]
    copied = calls[0][2]
    assert calls[1:3] == [
        ("wait", "consumer", copied, False),
        ("step", "cuda:3", "consumer", False),
    ]
    made = next(call for call in calls if call[:2] == ("record", "consumer"))
    assert ("wait", "later", made[2], True) in calls


def test_the_device_is_the_one_current_as_each_loop_begins(recorder, monkeypatch):
    loader = fl.Pipeline(range(2)).batch(2).to("cuda")
    assert len(loader) == 1
    for device in (1, 2):
        monkeypatch.setattr(torch.cuda, "current_device", lambda device=device: device)
        list(loader)
        assert [call for call in recorder.calls if call[0] == "copy"][-1][3] == f"cuda:{device}"
    loader.close()


@pytest.mark.parametrize("mix", [T.MixUp(num_classes=4), T.CutMix(num_classes=4)])
def test_mixing_works_on_tensors_that_numpy_cannot_view(mix):
    class Elsewhere(torch.Tensor):
        device = torch.device("meta")
        numpy = None

    batch = torch.rand(4, 3, 8, 8), torch.arange(4)
    images, labels = mix((batch[0].as_subclass(Elsewhere), batch[1]), np.random.default_rng(0))
    expected, soft = mix(batch, np.random.default_rng(0))
    torch.testing.assert_close(images.as_subclass(torch.Tensor), expected)
    assert labels.is_meta and labels.shape == soft.shape


def test_without_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(RuntimeError, match="no CUDA GPU"):
        fl.Pipeline([1]).to("cuda")
