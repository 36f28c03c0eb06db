"""`to`: batches as torch tensors, on the host or on a GPU."""

from collections.abc import Iterator
from typing import Any

from feedline.arrays import cuda
from feedline.arrays.tensors import as_tensors, import_torch
from feedline.pipeline.runtime import Item, Lap, ResumePoint, Run
from feedline.pipeline.stages.operation import Operation
from feedline.pipeline.steps import Step, Trait


def to_step(device: Any) -> Step:
    device = import_torch("Pipeline.to").device(device)
    traits = Trait.OPERATION | Trait.NEEDS_ARRAYS | Trait.FINISHES
    if device.type == "cpu":
        return Step("to(cpu)", ToHost, (), traits | Trait.INSTANT)
    if device.type != "cuda":
        raise ValueError(f"to() takes 'cpu' or a CUDA device, not {str(device)!r}")
    cuda.check_available(device)
    traits |= Trait.THREADED | Trait.TO_DEVICE
    return Step("to(cuda)", ToCuda, (device,), traits)


class ToHost(Operation):
    kind = None
    blames_samples = False

    def compute(self, run: Run, item: Item) -> None:
        item.value = as_tensors(item.value)


class ToCuda(Operation):
    kind = "transfer"
    blames_samples = False

    def configure(self, device: Any) -> None:
        self._device = device
        self._copy_streams: dict[Any, Any] = {}

    def default_limits(self) -> tuple[int, int]:
        return 2, 2

    def begin(self, lap: Lap) -> None:
        lap.run.transfer = lap.run.transfer or cuda.Transfer(self._device, self._copy_streams)

    def compute(self, run: Run, item: Item) -> None:
        item.value = run.transfer.send(item.value)

    def outputs(self, lap: Lap, point: ResumePoint) -> Iterator[Item]:
        for item in super().outputs(lap, point):
            item.value = lap.run.transfer.receive_early(item.value)
            yield item
            del item
