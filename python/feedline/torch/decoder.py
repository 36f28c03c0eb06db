"""Decodes, on the trainer's pool, what the workers have put off."""

import functools
import time
from concurrent.futures import Future

import torch

from feedline.arrays.cuda import pinned_tensor
from feedline.jobs.decoded import Decoded
from feedline.jobs.job import Job
from feedline.jobs.threads import get_num_threads
from feedline.pipeline.stages.decode import remote_samples
from feedline.torch.fetching import Loaded
from feedline.torch.stats import Report
from feedline.waiting import wait_for_future

_LEAST_AHEAD = 2


class Decoder:
    """Make it on the trainer's thread, whose device is the one to pin memory for.

    `batches_ahead` is how many must be under way to keep the pool busy, and 0 until it has work.
    """

    def __init__(self, report: Report, pins: bool, workers: int) -> None:
        self._report, self._workers = report, workers
        self.device: int | None = None
        if pins and torch.cuda.is_available():  # CUDA must not be started before workers fork
            self.device = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
        self.batches_ahead = 0

    def start(self, loaded: Loaded) -> None:
        """Call it on any thread."""
        if loaded.undecoded is None:
            return
        allocate = None if self.device is None else functools.partial(pinned_tensor, self.device)
        try:
            job = loaded.undecoded.job(allocate)
            loaded.decoding = job and self._start(job, loaded.tally.samples or 1)
        except Exception as error:
            loaded.undecoded, loaded.error = None, error

    def finish(self, loaded: Loaded, timeout: float | None) -> None:
        """Set its `batch` or its `error`. After a TimeoutError it can be called again."""
        if loaded.decoding is not None:
            wait_for_future(loaded.decoding, timeout)
        if loaded.undecoded is not None:
            try:
                decoded = loaded.decoding and loaded.decoding.result()
                loaded.batch = loaded.undecoded.open(decoded, loaded.tally)
            except Exception as error:
                loaded.error = error
        loaded.undecoded = loaded.decoding = None
        if not loaded.is_void:
            self._report.add(loaded, self._workers)

    def _start(self, job: Job, samples: int) -> Future[Decoded]:
        threads, meters, start = get_num_threads(), self._report.meters, time.perf_counter()
        wanted = max(4 * threads, remote_samples(job))
        self.batches_ahead = slots = max(self.batches_ahead, _LEAST_AHEAD, -(-wanted // samples))
        account = functools.partial(meters.add_decode, start, samples, threads, slots)
        job.future.add_done_callback(account)
        return job.start()
