"""Runs a sampler so that it draws as under torch's loader, and can be run again to resume."""

import itertools
import logging
import zlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import IterableDataset, IterDataPipe

from feedline._native import derive_key
from feedline.torch.fetching import Loaded, Task
from feedline.torch.generators import from_text, set_state_bytes, state_bytes, to_text
from feedline.torch.state import Place, ranks_of, sampler_of

_OTHER_SAMPLES = (
    "the dataset gave other samples when it was read again to resume, so this epoch may repeat "
    "some and miss others. Give its shuffles a seed, as with `seed=` in WebDataset"
)
_BORROWED_STREAM = (
    "rank %d resumes an iterable with the seed of rank %d, whose state it was given. If the ranks "
    "were seeded differently and the order depends on that, this epoch repeats and misses samples"
)

_log = logging.getLogger("feedline")


def _generators(loader: Any) -> list[Any]:
    sampler = sampler_of(loader)
    return [torch.default_generator, loader.generator, getattr(sampler, "generator", None)]


def _states(generators: list[Any]) -> list[str | None]:
    return [
        to_text(state_bytes(each)) if isinstance(each, torch.Generator) else None
        for each in generators
    ]


def _set_states(generators: list[Any], states: list[str | None]) -> None:
    for generator, text in zip(generators, states, strict=True):
        if isinstance(generator, torch.Generator) and text is not None:
            set_state_bytes(generator, from_text(text))


def observe(loader: Any, before: Place | None) -> Place:
    """Return the place between epochs. Persistent workers go on from those of `before`."""
    sampler = sampler_of(loader)
    place = Place(
        _states(_generators(loader)),
        getattr(sampler, "epoch", None) if hasattr(sampler, "set_epoch") else None,
        sampler.state_dict() if hasattr(sampler, "load_state_dict") else None,
    )
    place.rank, place.world_size = ranks_of(loader)
    if before is not None and loader.persistent_workers:
        place.next_seed, place.worker_seed = before.next_seed, before.worker_seed
        place.worker_generators = list(before.worker_generators)
    return place


def restore(loader: Any, place: Place) -> None:
    """Put back all but the global generator, which is the trainer's."""
    _set_states(_generators(loader)[1:], place.generators[1:])
    sampler = sampler_of(loader)
    if place.sampler_epoch is not None and place.seed is not None:
        sampler.set_epoch(place.sampler_epoch)
    if place.ended_sampler_epoch is not None:
        sampler.set_epoch(place.ended_sampler_epoch + 1)
    if place.sampler_state is not None:
        sampler.load_state_dict(place.sampler_state)


class Sampling:
    """One epoch's tasks, and the account of which have been delivered. It keeps no loader.

    `shared_seeds` is a generator from which torch draws a DataPipe's seed as it would have.
    `new_stream` is 0, or reseeds workers whose own generators were not saved. Those must draw
    neither what the epoch began with, nor what another rank does.
    """

    def __init__(self, loader: Any, place: Place) -> None:
        """Make the draws with which torch begins an epoch, in its order."""
        self.place = place
        self._is_iterable = isinstance(loader.dataset, IterableDataset)
        self._pending: dict[int, bytes] = {}
        self._received = self._traces = self.new_stream = 0
        self._expected_traces: int | None = None
        self.shared_seeds = torch.Generator(torch.empty(0).device)
        if (source := loader.generator or torch.default_generator).device.type == "cpu":
            self.shared_seeds = torch.Generator().set_state(source.get_state())
        if is_pipe := isinstance(loader.dataset, IterDataPipe):
            _draw_seed(loader)
        self._indices: Iterator[Any] = iter(loader._index_sampler)
        if place.draws_seed:
            place.seed = _draw_seed(loader)
        place.next_seed = derive_key(place.seed or 0, 0) >> 2
        if place.sampler_starts == 2:
            self._indices = iter(loader._index_sampler)
            if is_pipe:
                _draw_seed(loader)
        self._generators = _generators(loader)

    @classmethod
    def begin(cls, loader: Any, before: Place | None) -> Sampling:
        place = observe(loader, before)
        place.seed, place.draws_seed = place.next_seed, place.next_seed is None
        # torch begins the epoch once more when it starts worker processes.
        place.sampler_starts += bool(place.draws_seed and loader.num_workers)
        self = cls(loader, place)
        if before is not None and before.rank not in (None, place.rank):
            place.worker_generators, self.new_stream = [], _stream(place)
        if place.draws_seed:
            place.worker_seed = place.seed
        if not loader.num_workers:
            self._indices = _noting_first_draw(place, self._generators, self._indices)
        else:
            self._draw_first()
        return self

    @classmethod
    def resume(cls, loader: Any, saved: Place) -> Sampling:
        """Run the sampler up to the saved place. The global generator is left as it was."""
        with torch.random.fork_rng(devices=[]):
            restore(loader, saved)
            _set_states(_generators(loader), saved.generators)
            self = cls(loader, place := saved.copy())
            if place.generators_at_first_index is not None:
                _set_states(self._generators, place.generators_at_first_index)
            self._draw_first()
            if not self._is_iterable:
                self._skip(loader, saved)
        if place.worker_seed is None:
            place.worker_seed = place.seed
        place.rank, place.world_size = ranks_of(loader)
        if is_borrowed := saved.rank not in (None, place.rank):
            place.worker_generators = []
        if not self._is_iterable:
            self.new_stream = _stream(place) if place.steps or is_borrowed else 0
        elif is_borrowed:
            _log.warning(_BORROWED_STREAM, place.rank, saved.rank)
        elif saved.rank is not None:
            self._expected_traces = saved.checksum
        return self

    def tasks(self, workers: int) -> Iterator[Task]:
        """As in torch, task n is for worker n mod `workers`, also when resuming."""
        place, seed = self.place, self.place.seed or 0
        done, early = place.steps, set(place.early)
        if self._is_iterable:
            return (Task(n, seed, each, n < done) for n, each in enumerate(self._indices))
        pending = self._pending

        def task(number: int, indices: Any) -> Task:
            pending[number] = _text(indices)
            return Task(number, seed, indices, number in early)

        padding = [Task(-1, seed, None, True)] * (done % max(workers, 1))
        return itertools.chain(padding, map(task, itertools.count(done), self._indices))

    def deliver(self, loaded: Loaded) -> bool:
        """Count a batch, or return False if it was delivered before the state was saved."""
        place = self.place
        if self._is_iterable:
            self._received += 1
            self._traces = zlib.crc32(b"%d" % loaded.trace, self._traces)
            if self._received == place.steps and self._expected_traces not in (None, self._traces):
                _log.warning(_OTHER_SAMPLES)
            if self._received >= place.steps:
                place.checksum = self._traces
            is_new = self._received > place.steps
            place.steps += is_new
            return is_new
        if loaded.is_void:
            return False
        if loaded.generators is not None:
            place.worker_generators[loaded.worker] = loaded.generators
        place.early.append(loaded.number)
        while place.steps in place.early and place.steps in self._pending:
            place.early.remove(place.steps)
            place.checksum = zlib.crc32(self._pending.pop(place.steps), place.checksum)
            place.steps += 1
        return True

    def _draw_first(self) -> None:
        self._indices = itertools.chain(list(itertools.islice(self._indices, 1)), self._indices)

    def _skip(self, loader: Any, saved: Place) -> None:
        checksum = released_checksum = 0
        for indices in itertools.islice(self._indices, saved.steps):
            checksum = zlib.crc32(_text(indices), checksum)
            if saved.rank is None:  # version 1
                released_checksum = zlib.crc32(repr(_plain(indices)).encode(), released_checksum)
        self.place.checksum = checksum
        rank, world_size = ranks_of(loader)
        is_same = saved.checksum == (checksum if saved.rank is not None else released_checksum)
        # Lightning gives rank 0's state to all. That rank checks it, and the others cannot.
        is_borrowed = rank != (saved.rank or 0) and saved.world_size in (None, world_size)
        if not (is_same or is_borrowed):
            raise ValueError(
                "cannot resume: the sampler gives other indices than before. Its batch size or "
                "world size changed, or it draws from a generator that is not torch's"
            )
        if is_same and is_borrowed and saved.steps and saved.rank is not None:
            _log.warning(
                "rank %d resumes with the very indices of rank %d, whose state it was given. If "
                "they should differ, use a DistributedSampler, or save each rank's state",
                rank,
                saved.rank,
            )


def _noting_first_draw(place: Place, generators: list[Any], indices: Any) -> Iterator[Any]:
    """Without workers, torch first runs the sampler at `next`, perhaps after other draws."""
    place.generators_at_first_index = _states(generators)
    yield from indices


def _stream(place: Place) -> int:
    return derive_key(place.steps, place.rank or 0) % 2**31 + 1


def _draw_seed(loader: Any) -> int:
    return int(torch.empty((), dtype=torch.int64).random_(generator=loader.generator))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _text(indices: Any) -> bytes:
    """The `repr` of a list of tensors would take longer than loading their samples."""
    if type(indices) is list and indices and hasattr(indices[0], "tolist"):
        indices = list(map(_plain, indices))
    return repr(_plain(indices)).encode()
