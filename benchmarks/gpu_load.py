"""Samples how busy one GPU is: the share of the time in which a kernel ran, by its driver."""

from __future__ import annotations

import ctypes
import statistics
import subprocess
import threading
import time
from collections.abc import Callable


def _from_library(uuid: str) -> Callable[[], float]:
    nvml, device = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()

    def check(status: int) -> None:
        if status:
            raise OSError(f"NVML gives error {status}")

    def read() -> float:
        kernels_and_memory = (ctypes.c_uint * 2)()
        check(nvml.nvmlDeviceGetUtilizationRates(device, kernels_and_memory))
        return kernels_and_memory[0]

    check(nvml.nvmlInit_v2())
    check(nvml.nvmlDeviceGetHandleByUUID(uuid.encode(), ctypes.byref(device)))
    return read


def _from_command(uuid: str) -> Callable[[], float]:
    query = [
        "nvidia-smi",
        "-i",
        uuid,
        "--query-gpu=utilization.gpu",
        "--format=csv,noheader,nounits",
    ]
    return lambda: float(subprocess.check_output(query, text=True, timeout=5))


_FAILURES = OSError, ValueError, AttributeError, subprocess.SubprocessError
# With the seconds between samples. Starting a command takes CPU time from the loader.
_SOURCES = ("NVML", _from_library, 0.05), ("nvidia-smi", _from_command, 0.5)


class GpuLoad:
    """It goes by UUID, since the driver's numbers ignore CUDA_VISIBLE_DEVICES."""

    def __init__(self, uuid: str) -> None:
        uuid = uuid if uuid.startswith(("GPU-", "MIG-")) else f"GPU-{uuid}"
        self._samples: list[tuple[float, float]] = []
        refusals = []
        for name, connect, interval in _SOURCES:
            try:
                (read := connect(uuid))()
            except _FAILURES as error:
                refusals.append(str(error))
            else:
                self.source = name
                threading.Thread(target=self._sample, args=(read, interval), daemon=True).start()
                return
        self.source = f"nothing ({'; '.join(refusals)})"

    def percent_between(self, start: float, end: float) -> float | None:
        """The times are `perf_counter`'s."""
        within = [percent for at, percent in self._samples.copy() if start <= at <= end]
        return statistics.mean(within) if within else None

    def _sample(self, read: Callable[[], float], interval: float) -> None:
        while True:
            time.sleep(interval)
            try:
                percent = read()
            except _FAILURES:
                continue
            self._samples.append((time.perf_counter(), percent))
