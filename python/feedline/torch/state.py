"""The drop-in loader's saved state. Version 1 lacks the fields of `Place` from `early` on."""

import logging
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils.data import IterableDataset

from feedline.sources.protocol import Adapter
from feedline.torch.generators import Snapshot, from_text, to_text

VERSION = 2
_ON_ALL_RANKS = ("batch_size", "workers")

_log = logging.getLogger("feedline")


@dataclass
class Place:
    """How an epoch began, and how far it has come.

    `generators` are torch's global one, the loader's and the sampler's. The first `steps` batches
    were delivered or raised, and `checksum` is of their indices, or an iterable's traces.
    """

    generators: list[str | None]
    sampler_epoch: int | None
    sampler_state: Any
    seed: int | None = None  # None between epochs
    draws_seed: bool = True
    steps: int = 0
    checksum: int = 0
    early: list[int] = field(default_factory=list)  # later batches, which `in_order=False` let by
    sampler_starts: int = 1
    generators_at_first_index: list[str | None] | None = None  # if that was not drawn at once
    next_seed: int | None = None  # persistent workers draw a seed only once
    ended_sampler_epoch: int | None = None  # if the loop will not call `set_epoch` in time
    worker_seed: int | None = None
    # After each worker's last delivered batch. For an iterable, at the start of the epoch.
    worker_generators: list[Snapshot] = field(default_factory=list)
    rank: int | None = None
    world_size: int | None = None

    def copy(self) -> Place:
        clone = Place(**vars(self))
        clone.early, clone.worker_generators = list(self.early), list(self.worker_generators)
        return clone


def sampler_of(loader: Any) -> Any:
    return getattr(loader.batch_sampler, "sampler", loader._index_sampler)


def ranks_of(loader: Any) -> tuple[int, int]:
    if isinstance(sampler := sampler_of(loader), torch.utils.data.DistributedSampler):
        return sampler.rank, sampler.num_replicas
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1


def _fingerprint(loader: Any) -> dict[str, Any]:
    dataset = loader.dataset
    if hasattr(dataset, "__len__") and not isinstance(dataset, IterableDataset):
        return {
            "length": len(dataset),
            "digest": Adapter(dataset).fingerprint(),
            "batch_size": loader.batch_size,
        }
    return {"batch_size": loader.batch_size, "workers": loader.num_workers}


def _recoded(snapshots: Any, recode: Callable[[Any], Any], kind: type) -> list[Any]:
    return [
        {name: kind((recode(data), *numbers)) for name, (data, *numbers) in snapshot.items()}
        for snapshot in snapshots
    ]


def save(loader: Any, place: Place) -> dict[str, Any]:
    fields = vars(place) | {
        "early": list(place.early),
        "worker_generators": _recoded(place.worker_generators, to_text, list),
    }
    return {"version": VERSION, "data": _fingerprint(loader), "place": fields}


def _check_data(loader: Any, state: Any) -> None:
    if (then := state["data"]) == (now := _fingerprint(loader)):
        return
    rank, saved_rank = ranks_of(loader)[0], state.get("place", {}).get("rank")
    if saved_rank in (None, rank) or any(then.get(key) != now.get(key) for key in _ON_ALL_RANKS):
        raise ValueError(f"the state is for other data: it has {then}, and this loader {now}")
    _log.warning(
        "rank %d has other data than rank %d, whose state it was given. It goes on from the same "
        "step, which is exact only if the ranks were seeded alike, or do not shuffle",
        rank,
        saved_rank,
    )


def load(loader: Any, state: Any) -> Place:
    try:
        if state["version"] not in range(1, VERSION + 1):
            raise ValueError(
                f"the state has version {state['version']!r}, and this feedline reads up to "
                f"version {VERSION}"
            )
        _check_data(loader, state)
        place = Place(**state["place"])
        place.worker_generators = _recoded(place.worker_generators, from_text, tuple)
    except (AttributeError, KeyError, TypeError, zlib.error) as error:
        raise ValueError(f"this is not a state of feedline's DataLoader: {error!r}") from error
    return place
