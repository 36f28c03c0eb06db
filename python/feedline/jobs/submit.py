"""`submit`: requests in, a future out."""

from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

import numpy as np

from feedline.arrays.dtypes import Array
from feedline.arrays.tensors import is_tensor, numpy_view
from feedline.jobs.decoded import Decoded
from feedline.jobs.job import Job
from feedline.jobs.request import Request


def submit(requests: Request | Iterable[Request], out: Any = None) -> Future[Any]:
    """Decode on the thread pool, and return a `concurrent.futures.Future`.

    One request gives its array, and several give one stacked batch. The first bad sample fails the
    future. `out` is a writable, contiguous NumPy array or CPU tensor, pinned or not, that receives
    the result and is the future's value. Leave it alone until the future is done or cancelled.
    """
    single = isinstance(requests, Request)
    batch = [requests] if isinstance(requests, Request) else _checked(requests)
    job = Job([batch], stack=out is not None or not single)
    if out is None:
        return job.start(lambda decoded: decoded.sample(0, 0) if single else decoded.batch(0))

    array = _destination(out)[None] if single else _destination(out)
    _check_fits(job, array, len(batch))
    job.write_into(0, array)

    def finish(decoded: Decoded) -> Any:
        decoded.batch(0)  # raises for a sample that is bad or does not fit
        return out

    return job.start(finish)


def _checked(requests: Iterable[Request]) -> list[Request]:
    is_many = isinstance(requests, Iterable) and not isinstance(requests, (str, bytes))
    batch = list(requests) if is_many else [requests]
    for request in batch:
        if not isinstance(request, Request):
            raise TypeError(
                f"submit takes requests such as Image(path), not {type(request).__name__}"
            )
    if not batch:
        raise ValueError("submit needs at least one request")
    return batch  # type: ignore[return-value]


def _destination(out: Any) -> Array:
    if is_tensor(out) and out.device.type != "cpu":
        raise ValueError(
            "`out` must be in host memory: decode into a pinned tensor, "
            "then copy that to the device with non_blocking=True"
        )
    array = numpy_view(out) if is_tensor(out) else out
    if not isinstance(array, np.ndarray):
        array = np.asarray(memoryview(out))
    if not (array.flags.writeable and array.flags.c_contiguous and array.flags.aligned):
        raise ValueError("`out` must be writable, aligned and C-contiguous")
    return array


def _check_fits(job: Job, array: Array, rows: int) -> None:
    known = job.known_arrays()
    if not job.fields[0][0]._leader_of(job.fields[0])._gives_one_array():
        raise ValueError("`out` is for requests whose batch is one array, of a fixed shape")
    if known[0] is not None and known[0] != (array.shape, array.dtype):
        shape, dtype = known[0]
        raise ValueError(f"`out` is {array.dtype} {array.shape}, but the batch is {dtype} {shape}")
    if array.shape[:1] != (rows,):
        raise ValueError(f"`out` has shape {array.shape}, but there are {rows} requests")
