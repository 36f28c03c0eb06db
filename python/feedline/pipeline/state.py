"""Where a pipeline is in its data, and that position as JSON.

The format includes the shuffle order and the keys of all random draws. "stages" lists each named
state, whose trailing fields may be absent if they have defaults. "remainder" (see `remainder.py`)
is optional, and serves only a change of the world size or of the mix. "mix" (see
`sources/remix.py`) is null unless the source is a Mix. If "handover" is not null, it names the
handover in this epoch, and "remainder" replaces "cursor" and "stages".

Version 2 is written. Version 1 is still read: it has no "handover", may lack "written" and "mix",
and its mix has never changed.
"""

import contextlib
import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from feedline.jobs.launcher import Ranks
from feedline.pipeline.chain import Chain
from feedline.pipeline.handover import Handover, obstacle
from feedline.pipeline.packing import Origins, pack_origins
from feedline.pipeline.remainder import Remainder
from feedline.pipeline.runtime import ResumePoint
from feedline.pipeline.stages.base import natural
from feedline.pipeline.stages.holding import NotKnownError
from feedline.pipeline.steps import Trait
from feedline.sources import remix

VERSIONS = (1, 2)


@dataclass
class Position:
    """`steps` have been delivered this epoch. Without a `point`, they are replayed to get there."""

    epoch: int = 0
    point: ResumePoint | None = None
    steps: int = 0
    # Set when it holds only for this world size, or with a point, only for this rank.
    ranks: Ranks | None = None
    handover: str | None = None  # set once this epoch has gone on from other ranks' states
    begun: bool = False
    before_last_step: tuple[Any, ...] | None = None  # the first five fields
    loaded: tuple[ResumePoint, Any] | None = None  # a point, and the "remainder" that came with it

    @property
    def to_replay(self) -> int:
        return 0 if self.point else self.steps


def save(chain: Chain, position: Position, per_rank: bool) -> dict[str, Any]:
    settings, point, steps = chain.settings, position.point, position.steps
    rank, world_size, _ = settings.ranks
    is_elastic = (chain.is_regular or steps == 0) and not position.handover
    # Each rank is at its own point, and all that they have in common is the number of steps.
    replays = not is_elastic and (point is None or (world_size > 1 and not per_rank))
    if replays and position.handover:
        raise ValueError(
            "this epoch went on with other ranks, batches or another mix, so its steps cannot be "
            "replayed and no one state serves all ranks: save state_dict(per_rank=True) on each"
        )
    has_point = point is not None and not replays
    cursor, *points = _from_source(
        point if has_point and not position.handover else chain.last.first_point()
    )
    only_for = {
        "world_size": world_size,
        "rank": None if replays else rank,
        "batch_size": chain.plan.batch_size,
    }
    state = {
        "version": VERSIONS[-1],
        "seed": settings.seed,
        "shuffle": settings.shuffle,
        "epoch": position.epoch,
        "cursor": cursor.state,
        "steps": steps,
        "stages": [[each.stage, _as_json(each.state)] for each in points],
        "written": written_steps(chain),
        "source": fingerprint(chain),
        "only_for": None if is_elastic else only_for,
        "handover": position.handover,
        "mix": None,
    }
    is_own = not is_elastic or (per_rank and steps_can_differ(chain, world_size))
    if has_point and is_own and (remainder := _remainder(chain, position)):
        state["remainder"] = remainder | {"rank": rank, "world_size": world_size}
    if (mix := remix.mix_in(settings.source)) is not None:
        state["mix"] = _mixes_in_use(chain, state, settings.mixes or remix.unchanged(mix)).to_json()
    return state


def read(chain: Chain, state: Mapping[str, Any]) -> Position:
    """Return the position in one state, which is for this chain's data."""
    position = Position(natural(state["epoch"]), None, natural(state["steps"]))
    cursor, only_for = natural(state["cursor"]), state["only_for"]
    if cursor == position.steps == 0:
        return position
    check_stages(chain, state)
    replays = only_for is not None and only_for["rank"] is None
    if only_for is not None:
        position.ranks = Ranks(natural(only_for["rank"] or 0), natural(only_for["world_size"]))
    if handover := state.get("handover"):
        if not isinstance(handover, str) or only_for is None or replays or obstacle(chain):
            raise TypeError(f"{handover!r} is not a handover of this rank")
        position.handover = handover
        position.point = Handover(chain).point(read_remainder(chain, state))
        return position
    point = chain.last.read_point([cursor, *(saved for _, saved in state["stages"])])
    position.point = None if replays else point
    if "remainder" in state and only_for is not None:
        position.loaded = point, copy.deepcopy(state["remainder"])
    if replays and only_for["batch_size"] != chain.plan.batch_size:
        raise ValueError(
            f"the state counts steps of {only_for['batch_size']} samples, and this pipeline's have "
            f"{chain.plan.batch_size}; save state_dict(per_rank=True) to change the batch size"
        )
    if replays and any(step.has(Trait.TIMED) for step in chain.plan.written):
        raise ValueError("batches with max_wait resume only from state_dict(per_rank=True)")
    return position


def read_remainder(chain: Chain, state: Mapping[str, Any]) -> Remainder:
    Handover(chain).check(remainder := Remainder.from_json(state["remainder"]))
    return remainder


def check_stages(chain: Chain, state: Mapping[str, Any]) -> None:
    only_for, now = state["only_for"], written_steps(chain)
    written = state.get("written", now)
    repeats = [[step for step in each if step.startswith("repeat")] for each in (written, now)]
    names = [point.stage for point in _from_source(chain.last.first_point())[1:]]
    is_uncountable = any(step.has(Trait.UNCOUNTABLE) for step in chain.plan.written)
    # Without such a step, ranks can still drift apart, as laps or bad samples fall unevenly.
    may_drift = "repeat" in names or state.get("handover")
    if (
        [name for name, _ in state["stages"]] != names
        or (only_for is None and is_uncountable)
        or (only_for is not None and not is_uncountable and not may_drift)
        or repeats[0] != repeats[1]
        or _is_uncountable(written) != _is_uncountable(now)
        or (only_for is not None and only_for["rank"] is None and written != now)
    ):
        had = state.get("written") or [name for name, _ in state["stages"]]
        raise ValueError(
            "the state is for a pipeline with other stages: take, repeat, filter, flat_map, "
            f"buckets, budgets and pack must match. It has {had}, and this pipeline {now}"
        )


def check_ranks(chain: Chain, position: Position) -> None:
    saved, now = position.ranks, chain.settings.ranks
    if saved is not None and saved.world_size != now.world_size:
        cure = obstacle(chain) or "it needs the list of every rank's state_dict(per_rank=True)"
        raise ValueError(
            f"the state was saved mid-epoch at world size {saved.world_size}, and a pipeline that "
            f"filters, buckets, packs or multiplies samples cannot go on from it at "
            f"{now.world_size}: {cure}. set_epoch({position.epoch + 1}) starts the next epoch"
        )
    if saved is not None and position.point is not None and saved.rank != now.rank:
        raise ValueError(f"the state is rank {saved.rank}'s own, and this is rank {now.rank}")


def steps_can_differ(chain: Chain, world_size: int) -> bool:
    """Outside a batch, a bad sample counts as a step, though the loop never sees it."""
    return world_size > 1 and chain.settings.on_error != "raise" and not chain.plan.batch_size


def _remainder(chain: Chain, position: Position) -> dict[str, Any] | None:
    if position.loaded is not None and position.loaded[0] is position.point:
        return copy.deepcopy(position.loaded[1])
    with contextlib.suppress(NotKnownError):
        if position.point is not None and not obstacle(chain):
            packs = any(step.has(Trait.HOLDS_MANY) for step in chain.plan.written)
            return Handover(chain).remainder(position.point).to_json(packs)
    return None


def _mixes_in_use(chain: Chain, state: Any, mixes: remix.MixHistory) -> remix.MixHistory:
    """Only what a handover gave a rank can be older than the present mix."""
    if len(mixes.periods) == 1 or not state["handover"]:
        return mixes.since(*mixes.start)
    lap, position = Handover(chain).oldest(Remainder.from_json(state["remainder"]))
    return mixes.since(chain.plan.first_lap(state["epoch"]) + lap, position)


def _is_uncountable(written: list[str]) -> bool:
    return not all(step.startswith(("repeat", "take")) for step in written)


def fingerprint(chain: Chain) -> dict[str, Any]:
    source = chain.settings.source
    return {
        "length": chain.settings.length,
        "digest": None if source is None else source.fingerprint(),
    }


def written_steps(chain: Chain) -> list[str]:
    """The steps that decide what a count of steps means. `take` may grow, to train for longer."""
    return [
        str(step) if step.laps else step.name.partition("(")[0] + step.terms
        for step in chain.plan.written
        if step.laps or step.limit is not None or step.has(Trait.UNCOUNTABLE)
    ]


def _from_source(point: ResumePoint | None) -> list[ResumePoint]:
    return [] if point is None else [*_from_source(point.upstream), point]


def _as_json(state: Any) -> Any:
    if isinstance(state, ResumePoint):
        return [_as_json(point.state) for point in _from_source(state)]
    if isinstance(state, Origins):
        return pack_origins(state)
    if type(state) is not tuple and not type(state).__module__.startswith("feedline."):
        return state  # a count, or an iterable's own state
    parts, defaults = list(state), list(getattr(state, "_field_defaults", {}).values())
    while defaults and parts[-1] == defaults.pop():
        parts.pop()
    return list(map(_as_json, parts))
