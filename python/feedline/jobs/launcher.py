"""Which of how many processes this is, in the whole job and on this machine."""

import functools
import glob
import logging
import os
import sys
from typing import NamedTuple

from feedline import checks

_log = logging.getLogger("feedline")

# Slurm's SLURM_NTASKS is left out: a batch script sees it even when it starts a single process.
_RANK_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
# Each with whether its launcher may bind a rank to cores of its own.
_LOCAL_COUNT_VARIABLES = (
    ("LOCAL_WORLD_SIZE", False),  # torchrun and Ray
    ("LOCAL_SIZE", False),  # DeepSpeed
    ("OMPI_COMM_WORLD_LOCAL_SIZE", True),
    ("MPI_LOCALNRANKS", True),  # MPICH and Intel MPI
    ("MV2_COMM_WORLD_LOCAL_SIZE", True),
    ("PMI_LOCAL_SIZE", True),
    ("SLURM_STEP_TASKS_PER_NODE", True),
)
_DISTRIBUTED = "torch.distributed"


class Ranks(NamedTuple):
    """`found_in` says where the numbers come from, unless the user gave them."""

    rank: int
    world_size: int
    found_in: str | None = None


def resolve_ranks(rank: int | None, world_size: int | None) -> Ranks:
    """Fill in what is missing from torch.distributed, or else from the launcher's variables."""
    if world_size == 1 and rank is None:
        return Ranks(0, 1)
    found_in = None
    if rank is None or world_size is None:
        found = _detect()
        if found is None and (rank or world_size):
            raise ValueError("give both rank and world_size: no launcher says what the other is")
        found = found or Ranks(0, 1)
        rank = found.rank if rank is None else rank
        world_size = found.world_size if world_size is None else world_size
        found_in = found.found_in
    checks.integer("world_size", world_size, 1)
    return Ranks(checks.integer("rank", rank, 0, world_size - 1), world_size, found_in)


@functools.cache
def log_once(ranks: Ranks) -> None:
    """Variables can be left over from something else, so what rests on them alone is a warning."""
    if ranks.found_in and ranks.world_size > 1:
        _log.log(
            logging.INFO if ranks.found_in == _DISTRIBUTED else logging.WARNING,
            "this process reads the share of rank %d of %d, going by %s; "
            "world_size=1 gives a pipeline all the data",
            *ranks,
        )


def local_ranks() -> tuple[int, bool]:
    """Return how many ranks share this machine, and whether each may have been given its cores."""
    for name, binds in _LOCAL_COUNT_VARIABLES:
        # Slurm writes "4(x2),3". Its one task may be a launcher that starts many.
        if (count := _number(_variable(name).split("(")[0].split(",")[0])) > binds:
            return count, binds
    # Lightning gives only the size of the whole job, and starts a rank for each GPU.
    world_size = (_from_torch() or Ranks(0, _number(_variable("WORLD_SIZE")))).world_size
    if "LOCAL_RANK" not in os.environ or world_size <= _number(_variable("SLURM_STEP_NUM_TASKS")):
        return 1, False
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").count(",") + 1
    gpus = visible if visible > 1 else len(glob.glob("/proc/driver/nvidia/gpus/*"))
    return max(min(world_size, gpus or world_size), _number(_variable("LOCAL_RANK")) + 1), False


def _detect() -> Ranks | None:
    if found := _from_torch():
        return found
    for names in _RANK_VARIABLES:
        rank, size = map(_variable, names)
        if rank and size:
            if not (rank.isdecimal() and size.isdecimal()):
                raise ValueError(f"{' and '.join(names)} must be numbers, not {[rank, size]}")
            return Ranks(int(rank), int(size), " and ".join(names))
    return None


def _from_torch() -> Ranks | None:
    distributed = sys.modules.get(_DISTRIBUTED)
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return Ranks(distributed.get_rank(), distributed.get_world_size(), _DISTRIBUTED)
    return None


def _variable(name: str) -> str:
    is_from_srun = name.startswith(("SLURM_", "PMI_")) and "MPI_LOCALNRANKS" not in os.environ
    return "" if is_from_srun and _is_in_srun_shell() else os.environ.get(name, "")


def _is_in_srun_shell() -> bool:
    """`srun --pty` gives task 0 a terminal, and what is typed there runs in no other task.

    An `srun` typed there passes the terminal's variables on, to a later step with no terminal.
    """
    if "SLURM_PTY_PORT" not in os.environ or _number(os.environ.get("SLURM_PROCID", "")):
        return False
    step = _number(os.environ.get("SLURM_STEP_ID") or os.environ.get("SLURM_STEPID", ""))
    if not 0 < step < 1 << 31:  # above that are Slurm's own steps, such as salloc's shell
        return True
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


def _number(text: str) -> int:
    return int(text) if text.isdecimal() else 0
