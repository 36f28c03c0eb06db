"""`Pipeline`: the public verbs, and the position."""

import copy
import dataclasses
import math
import os
import warnings
import weakref
from collections.abc import AsyncIterable, Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, Self

from feedline import checks
from feedline.jobs.launcher import log_once, resolve_ranks
from feedline.jobs.lightning import Progress, progress_at_checkpoint
from feedline.jobs.padding import checked_pad
from feedline.pipeline import resume
from feedline.pipeline import state as states
from feedline.pipeline.chain import Chain, plan_for
from feedline.pipeline.epoch import Epoch, Producer
from feedline.pipeline.failures import Failure, FailureLog
from feedline.pipeline.plan import Settings
from feedline.pipeline.runtime import Meters, Run
from feedline.pipeline.runtime.run import PATIENCE_SECONDS, stop
from feedline.pipeline.stages.batch import Batch, TimedBatch
from feedline.pipeline.stages.bucket import BucketLabel, Buckets
from feedline.pipeline.stages.budget import budget_steps
from feedline.pipeline.stages.cache import cache_step
from feedline.pipeline.stages.collate import CustomCollate, collate_step
from feedline.pipeline.stages.decode import DECODE
from feedline.pipeline.stages.decode_group import DECODE_GROUP
from feedline.pipeline.stages.filter import Filter
from feedline.pipeline.stages.flat_map import flat_map_steps
from feedline.pipeline.stages.map import Map
from feedline.pipeline.stages.pack import pack_step
from feedline.pipeline.stages.repeat import repeat_step
from feedline.pipeline.stages.take import take_step
from feedline.pipeline.stages.to import to_step
from feedline.pipeline.stages.tokenize import tokenize_step
from feedline.pipeline.state import Position
from feedline.pipeline.stats import Stats, summarize
from feedline.pipeline.steps import Step, Trait
from feedline.sources.locks import lock_of, while_idle
from feedline.sources.protocol import Adapter, is_indexed
from feedline.sources.remix import MixHistory

MOST_PROCESSES = 256


class Pipeline:
    """A loader, built by chaining steps; each step returns a new pipeline. One `for` is one epoch.

    `source` has `__len__` and `__getitem__`, or is an iterable, an async iterable, or a function
    that returns one. `seed` fixes the order and every random draw.

    `on_error` is "raise", "replace" (by another sample) or "skip". The last two stop with an error
    after more than `max_failures` different bad samples. `timeout` is the longest wait for a
    batch, in seconds. `rank` and `world_size` default to torch.distributed's, or else to the
    launcher's variables; `world_size=1` gives this process all the data.

    `processes` forks that many workers for the source and the per-sample functions, for Python
    that holds the GIL. Each has a copy of them, made at each `for`. Print a pipeline to see
    what runs where.
    """

    _spare: Producer | None

    def __init__(
        self,
        source: Any,
        *,
        shuffle: bool = False,
        seed: int = 0,
        on_error: str = "raise",
        max_failures: int | None = 100,
        timeout: float | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        processes: int = 0,
    ) -> None:
        if isinstance(source, (str, bytes, os.PathLike)):
            raise TypeError(
                "a path is not a source: wrap it in ImageFolder, TarShards, ParquetShards, "
                "TextLines or Manifest"
            )
        if not is_indexed(source):
            if not (isinstance(source, (Iterable, AsyncIterable)) or callable(source)):
                raise TypeError(f"{type(source).__name__} is neither indexed nor iterable")
            if shuffle:
                raise ValueError("shuffle needs a source with __len__ and __getitem__")
        if rank is not None and world_size is not None:
            resolve_ranks(rank, world_size)
        self.source = source
        self._shuffle = bool(shuffle)
        self._seed = checks.integer("seed", seed)
        self._on_error = checks.choice("on_error", on_error, ("raise", "replace", "skip"))
        self._budget = (
            None if max_failures is None else checks.integer("max_failures", max_failures, 0)
        )
        self._timeout = None if timeout is None else checks.positive("timeout", timeout)
        self._ranks = rank, world_size
        self._steps: tuple[Step, ...] = ()
        self._processes = checks.integer("processes", processes, 0, MOST_PROCESSES)
        self._mixes: MixHistory | None = None
        self._move_to(Position(), is_chosen=False)
        self._reset()

    def map(
        self, fn: Callable[..., Any], concurrency: int = 1, *, executor: Executor | None = None
    ) -> Self:
        """Apply a plain or `async` function to each sample, or after `batch`, to each batch.

        At most `concurrency` calls run at once, on threads or on `executor`, and the order is kept.
        A function with a parameter named `rng` gets a NumPy generator seeded for its sample.
        """
        return self._then(Map.step(fn, concurrency, executor))

    def filter(
        self, fn: Callable[..., Any], concurrency: int = 1, *, executor: Executor | None = None
    ) -> Self:
        """Keep the items for which `fn` is true. It is called as in `map`."""
        return self._then(Filter.step(fn, concurrency, executor))

    def flat_map(
        self, fn: Callable[..., Any], concurrency: int = 1, *, executor: Executor | None = None
    ) -> Self:
        """Replace each item by all that `fn` returns or yields; those are in memory together."""
        return self._then(*flat_map_steps(fn, concurrency, executor))

    def decode(self) -> Self:
        """Decode each sample's requests here, so that the steps after it see arrays."""
        return self._then(DECODE)

    def cache(
        self,
        size: int | str = "4GB",
        *,
        directory: str | os.PathLike[str] | None = None,
        key: str | None = None,
    ) -> Self:
        """Keep each sample as it is here, decoded, so that later epochs skip the steps before.

        It keeps up to `size` bytes, in memory or under `directory`; samples past that are made
        each time. Files under `directory` outlive the process only with a `key`, your name for the
        steps before: change it when they, or the files' contents, change. Arrays are read-only.
        """
        self._before_batch("cache")
        if not is_indexed(self.source):
            raise ValueError("cache needs a source with __len__ and __getitem__")
        for step in self._steps:
            if step.has(Trait.SPLITS | Trait.CACHES | Trait.RANDOM):
                raise ValueError(
                    f"cache cannot follow {step.name}, which does not give "
                    "one fixed result for each sample"
                )
        return self._then(cache_step(size, directory, key))

    def tokenize(
        self, tokenizer: Any, *, field: str | None = None, add_special_tokens: bool = True
    ) -> Self:
        """Turn each text, or each sample's `field`, into an int64 array of token ids, in batches.

        `tokenizer` is from Hugging Face: a `tokenizers.Tokenizer`, or a fast one of `transformers`.
        With a `field`, the sample stays a dict. For `pack`, map it to its text first instead.
        """
        self._before_batch("tokenize")
        return self._then(tokenize_step(tokenizer, field, add_special_tokens))

    def pack(self, length: int, *, separator: int | None = None, pad: int | None = None) -> Self:
        """Join documents of token ids end to end, and cut them into sequences of `length`.

        Each is a dict of "tokens", "positions" (from 0 at the start of each document's part) and
        "documents" (from 0 in each sequence, and -1 in padding). `separator` is put after every
        document. The last, short sequence is dropped, or filled with `pad` if that is given.
        """
        self._before_batch("pack")
        return self._then(pack_step(length, separator, pad))

    def repeat(self, times: int | None = None) -> Self:
        """Go through the data `times` times in an epoch, or for ever, newly shuffled each time."""
        if any(step.laps for step in self._steps):
            raise ValueError("a pipeline repeats once")
        return self._then(repeat_step(times))

    def take(self, n: int) -> Self:
        """End each epoch after `n` items on each rank: samples before `batch`, batches after it."""
        return self._then(take_step(n))

    def batch(
        self,
        size: int,
        drop_last: bool = False,
        collate: Callable[[list[Any]], Any] | None = None,
        *,
        bucket: Callable[..., Hashable] | None = None,
        max_wait: float | None = None,
        pad: Any = None,
        sizes: bool = False,
        cost: Callable[..., float] | None = None,
        budget: float | None = None,
        window: int | None = None,
    ) -> Self:
        """Group samples. Requests anywhere in them are decoded; the rest is collated as in torch.

        `collate` instead gets the list of decoded samples. With `bucket`, a batch holds samples for
        which that function gives the same value. With `max_wait`, a short batch is released once
        its first sample has waited that many seconds.

        `pad` is the number that fills arrays, lists of numbers and decoded requests up to the
        batch's largest, at the end of each axis, or a dict or tuple with one for each part. With
        `sizes`, each padded part becomes a pair with its rows' sizes, or in a dict, gains the key
        "<name>_sizes".

        With `cost`, a function of a sample that is not yet decoded, a batch holds samples of like
        cost: at most `size`, whose count times their largest cost is within `budget`. They are
        chosen from a `window` of that many samples, by default enough for 128 batches. A sample
        that costs more than the budget is a bad sample. With `bucket` too, they share a bucket.
        """
        self._before_batch("batch")
        size, pad = checks.integer("size", size, 1), checked_pad(pad)
        if max_wait is not None and (bucket is not None or cost is not None):
            raise ValueError("max_wait cannot go with bucket or cost")
        if drop_last and bucket is not None and cost is not None:
            raise ValueError("with both bucket and cost, batches cannot all be full: no drop_last")
        if (cost is None) != (budget is None) or (window is not None and cost is None):
            raise ValueError("cost and budget go together, and window needs them")
        if sizes and pad is None:
            raise ValueError("sizes needs a value for pad")
        if pad is not None and collate is not None:
            raise ValueError("collate gets the samples as they are, so it cannot go with pad")
        label, group = [], Batch.step(size, drop_last)
        if bucket is not None:
            label, group = [BucketLabel.step(bucket)], Buckets.step(size, drop_last)
        if max_wait is not None:
            group = TimedBatch.step(size, drop_last, checks.real("max_wait", max_wait, 0))
        if cost is not None:
            costing, group = budget_steps(size, drop_last, cost, budget, window)
            label.append(costing)
        if collate is None:
            return self._then(*label, group, collate_step(pad, bool(sizes)))
        decoded = (DECODE, group) if cost is None else (group, DECODE_GROUP)
        return self._then(*label, *decoded, CustomCollate.step(collate))

    def prefetch(self, n: int) -> Self:
        """Let the step before this keep `n` results, at least one, ready or in the making."""
        return self._then(Step("prefetch", None, capacity=max(checks.integer("n", n, 0), 1)))

    def to(self, device: Any) -> Self:
        """Give torch tensors on "cpu" or on a CUDA device. Copies to a GPU run ahead of you."""
        return self._then(to_step(device))

    def __iter__(self) -> Iterator[Any]:
        position = self._settled_position()
        position = Position(position.epoch + 1) if position.begun else dataclasses.replace(position)
        if is_indexed(self.source):
            with while_idle(lock_of(self.source), PATIENCE_SECONDS):
                pass  # not held across set_epoch, which may itself run a pipeline over the data
            Adapter(self.source).set_epoch(position.epoch)
        chain = self._chain()
        states.check_ranks(chain, position)
        chain.check_ranks_stay_in_step(position.point or chain.last.first_point())
        log_once(chain.settings.ranks)
        self._warn_if_started_before()
        producer, self._spare = self._spare, None
        is_at_start = position.point is None and position.steps == 0
        if not (producer and is_at_start and producer.can_go_on(chain, position.epoch)):
            producer = None  # stops the old run before the new one competes with it
            producer = Producer(chain, position, self._timeout)
            self._runs.add(producer.run)
        self._position = position
        return Epoch(producer, position, self._keep)

    def __len__(self) -> int:
        """Return the number of steps that this rank takes in a whole epoch."""
        last = self._chain().last
        count = last.count(last.first_point())
        if count is None or math.isinf(count.mine):
            why = "its length depends on the data" if count is None else "it never ends"
            raise TypeError(
                f"this pipeline has no len(): {why}. Use .repeat().take(n) to give it one"
            )
        return int(count.mine)

    def __str__(self) -> str:
        return str(plan_for(self._settings(), self._steps))

    def __bool__(self) -> bool:
        return True

    def set_epoch(self, n: int) -> None:
        """Choose the epoch of the next `for`. A loaded state for that same epoch is kept."""
        n = checks.integer("epoch", n, 0)
        if self._position.begun or self._position.epoch != n:
            self._move_to(Position(n))
        self._move_to(self._position, self._carried)

    def state_dict(self, *, per_rank: bool = False) -> dict[str, Any]:
        """Return the position after the last delivered batch, as JSON data, the same on every rank.

        With several ranks, a pipeline whose length depends on the data resumes by running its
        Python steps again up to there, and only at the same world size. `per_rank=True` gives this
        rank's own state instead: the list of all of those resumes at once, at any world size.
        """
        derived = f"{self._outline()}."
        if not self._has_run and any(steps.startswith(derived) for _, steps in self._starts):
            warnings.warn(
                "this pipeline has not moved, though one made from it has: take state_dict() of "
                "the pipeline that you loop over",
                stacklevel=2,
            )
        position, progress = self._settled_position(), progress_at_checkpoint()
        if progress is Progress.EPOCH_ENDED and position.steps:
            position = Position(position.epoch + 1)
        elif progress is Progress.ONE_BEHIND and position.before_last_step is not None:
            position = Position(*position.before_last_step)
        return states.save(self._chain(), position, per_rank)

    def load_state_dict(
        self, state: Mapping[str, Any] | Sequence[Mapping[str, Any]], *, remix: bool = False
    ) -> None:
        """Make the next `for` finish the saved epoch, with the saved seed.

        `state` is one state, or the list of every rank's `state_dict(per_rank=True)`, in any order
        and from any world size. With `remix=True`, a `Mix` may have other weights or sources than
        it had, and each source goes on from its own place. Raises ValueError, with the reason, if
        the state does not fit this pipeline.
        """
        self._seed, self._mixes, position = resume.load(self._chain(), state, remix)
        self._move_to(position)

    def stats(self) -> Stats:
        """Return measurements since the first epoch. Print them for the bottleneck and its cure."""
        return summarize(self._meters, self.failures)

    @property
    def failures(self) -> list[Failure]:
        """The samples that were skipped or replaced, with index, source, stage and error."""
        return self._failures.listed()

    def close(self) -> None:
        """Stop the threads and free what was prefetched. A later `for` starts them again."""
        self._spare = None
        stop(list(self._runs), PATIENCE_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        running = ("_spare", "_runs", "_meters", "_failures", "_compiled", "_process")
        return {name: value for name, value in vars(self).items() if name not in running}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _position=dataclasses.replace(state["_position"]))
        self._reset()

    def _reset(self) -> None:
        self._process = os.getpid()
        self._spare = None
        self._runs: weakref.WeakSet[Run] = weakref.WeakSet()
        self._meters = Meters()
        self._failures = FailureLog(self._budget)
        self._compiled: Chain | None = None

    def _then(self, *steps: Step) -> Self:
        """The new pipeline starts where this one's next `for` would, if the user chose that."""
        following = copy.copy(self)
        following._steps += steps
        position = self._position
        epoch = position.epoch + position.begun if self._is_chosen else 0
        following._position, following._has_run = Position(epoch), False
        if self._is_chosen and (position.point or position.steps) and not position.begun:
            following._carried = states.save(self._chain(), position, per_rank=True)
        return following

    def _move_to(self, position: Position, carried: Any = None, *, is_chosen: bool = True) -> None:
        self._position, self._is_chosen, self._has_run = position, is_chosen, False
        self._carried = carried  # a state that was loaded before the last steps were added
        # The epoch and the steps of all that has run from here, shared with derived pipelines.
        self._starts: set[tuple[int, str]] = set()

    def _settled_position(self) -> Position:
        if self._carried is not None:
            try:
                self._position = resume.load(self._chain(), self._carried).position
            except ValueError as error:
                raise ValueError(
                    f"steps were added after load_state_dict, and {error}. Build the whole "
                    "pipeline first"
                ) from None
            self._carried = None
        position, mixes = self._position, self._mixes
        if mixes is not None and not (position.point or position.steps):
            # An epoch from before the change of the mix starts over with the mix as it is now.
            is_later = (self._chain().plan.first_lap(position.epoch), 0) >= mixes.start
            self._mixes = mixes if is_later else None
        return position

    def _warn_if_started_before(self) -> None:
        start = self._position.epoch, self._outline()
        is_random = self._shuffle or any(step.has(Trait.RANDOM) for step in self._steps)
        if (is_random or self._position.steps) and not self._has_run and start in self._starts:
            warnings.warn(
                "this pipeline was derived anew, and so repeats the shuffle, draws and start of "
                f"epoch {start[0]}: build it once, outside the loop, or call set_epoch",
                stacklevel=3,
            )
        self._starts.add(start)
        self._has_run = True

    def _outline(self) -> str:
        return "".join(f".{step}" for step in self._steps)

    def _before_batch(self, name: str) -> None:
        if any(step.group_size or step.has(Trait.TO_DEVICE) for step in self._steps):
            raise ValueError(f"{name} works on single samples: put it before batch and to('cuda')")

    def _keep(self, producer: Producer) -> None:
        self._spare = producer

    def _settings(self) -> Settings:
        """Ranks are looked up late, because torch.distributed may start after this is made."""
        source = Adapter(self.source) if is_indexed(self.source) else None
        length, ranks = None if source is None else len(source), resolve_ranks(*self._ranks)
        return Settings(
            self.source,
            source,
            length,
            self._seed,
            self._shuffle,
            ranks,
            self._on_error,
            self._processes,
            self._mixes,
        )

    def _chain(self) -> Chain:
        if self._process != os.getpid():
            self._reset()
        settings = self._settings()
        if self._compiled is None or self._compiled.settings != settings:
            self._compiled = Chain(plan_for(settings, self._steps), self._failures, self._meters)
        return self._compiled
