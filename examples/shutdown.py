"""Stops gloo's threads. One that frees a tensor while Python exits aborts its rank."""

import gc

import torch.distributed as dist
import torch.distributed.nn  # noqa: F401 - imported after the group is made, it would hold on to it


def end_process_group() -> None:
    """Drop the DDP model first: the threads run for as long as anything refers to the group."""
    if dist.is_initialized():
        dist.barrier()
        gc.collect()
        dist.destroy_process_group()
