"""`load_state_dict`: from one state or every rank's, to this rank's position."""

import collections
import json
import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from feedline.jobs.launcher import Ranks
from feedline.pipeline import state as states
from feedline.pipeline.chain import Chain
from feedline.pipeline.handover import Handover, obstacle
from feedline.pipeline.remainder import Remainder, share_out
from feedline.pipeline.stages.base import natural
from feedline.pipeline.state import Position
from feedline.pipeline.steps import Trait
from feedline.sources import remix
from feedline.sources.digest import digest_of
from feedline.sources.remix import MixHistory

type State = Mapping[str, Any]

# What all states of one checkpoint have in common, and what it means if they do not.
_COMMON = {
    "seed": "seeds",
    "shuffle": "runs",
    "source": "runs, on other data",
    "written": "runs, with other stages",
    "epoch": "steps",
    "steps": "steps",
    "handover": "runs, which resumed from different checkpoints",
}

_log = logging.getLogger("feedline")


class Resumed(NamedTuple):
    seed: int
    mixes: MixHistory | None
    position: Position


def load(chain: Chain, given: State | Sequence[State], may_remix: bool = False) -> Resumed:
    """Raises ValueError, with the reason, for states that are not this pipeline's."""
    is_list = isinstance(given, (list, tuple))
    saved: Any = given if is_list else [given]
    if not saved:
        raise ValueError("the list of states is empty")
    for state in saved:
        _check_version(state)
    try:
        return _load(chain, _gathered(chain, saved) if is_list else saved, may_remix)
    except (KeyError, TypeError, IndexError, AttributeError, OverflowError) as error:
        if any("feedline: stage" in note for note in getattr(error, "__notes__", ())):
            raise  # a function's own, on a sample that had to be read again
        raise ValueError(f"the state is damaged: {error!r}") from error


def _load(chain: Chain, saved: Sequence[State], may_remix: bool) -> Resumed:
    first, ranks = saved[0], chain.settings.ranks
    if type(seed := first["seed"]) is not int:
        raise TypeError(f"{seed!r} is not a seed")
    is_remix = _check_data(chain, first, may_remix)
    mixes = _mixes(chain, saved, is_remix)
    old = chain.with_settings(seed=seed, length=first["source"]["length"], mixes=mixes, processes=0)
    owner = _owner(first) if first["only_for"] or len(saved) > 1 else None
    has_all = owner is not None and owner.world_size == len(saved)
    if has_all and (is_remix or len(saved) != ranks.world_size or _splits_anew(chain, saved)):
        return _hand_over(old, chain, saved, is_remix)
    own = saved[ranks.rank] if has_all else first
    if any(name.startswith("flat_map") and done for name, done in own["stages"]):
        _check_batch_size(old, own)
    position = states.read(old, own)
    if is_remix and position.ranks is not None:
        raise ValueError(
            "the ranks are at different places in the mix, so remix=True needs the list of every "
            "rank's state_dict(per_rank=True)"
        )
    if is_remix:
        mixes = _remix_in_step(old, chain, position)
    if position.point is not None and position.ranks is None and not chain.is_regular:
        # At this world size the laps are uneven, so the ranks part from here on.
        position.ranks, position.handover = ranks, _name([first], chain)
        _check_can_hand_over(chain, position.epoch)
    states.check_ranks(chain, position)
    return Resumed(seed, mixes, position)


def _splits_batches(chain: Chain) -> bool:
    return any(node.takes_batches and node.step.has(Trait.SPLITS) for node in chain.plan.nodes)


def _batch_size(state: State) -> int | None:
    return (state["only_for"] or {}).get("batch_size")


def _check_batch_size(chain: Chain, state: State) -> None:
    if _splits_batches(chain) and (size := _batch_size(state)) != chain.plan.batch_size:
        raise ValueError(
            f"the state may be part of the way through a batch of {size}: keep that size"
        )


def _splits_anew(chain: Chain, saved: Sequence[State]) -> bool:
    """Whether a begun batch could form with other members, so that only its origin will do."""
    is_timed = any(step.has(Trait.TIMED) for step in chain.plan.written)
    may_differ = is_timed or _batch_size(saved[0]) != chain.plan.batch_size
    return _splits_batches(chain) and may_differ and all("remainder" in state for state in saved)


def _hand_over(old: Chain, chain: Chain, saved: Sequence[State], is_remix: bool) -> Resumed:
    epoch, mixes, ranks = natural(saved[0]["epoch"]), old.settings.mixes, chain.settings.ranks
    _check_can_hand_over(chain, epoch)
    states.check_stages(chain, saved[0])
    handover = Handover(chain)
    olds = [_remainder(old, state, Ranks(rank, len(saved))) for rank, state in enumerate(saved)]
    remainder = share_out(olds, old.plan.total, handover.fresh, ranks)
    if is_remix:
        mixes, cursor = _remix(old, chain, epoch, *remainder.frontier)
        new = chain.with_settings(seed=old.settings.seed, mixes=mixes)
        _check_leftovers_are_whole(new, epoch, olds)
        passes = (p if p.cursor is None else p._replace(cursor=cursor) for p in remainder.passes)
        remainder = remainder._replace(passes=tuple(passes))
    steps = max(natural(state["steps"]) for state in saved)
    position = Position(epoch, handover.point(remainder), steps, ranks, _name(saved, chain))
    return Resumed(old.settings.seed, mixes, position)


def _remainder(old: Chain, state: State, ranks: Ranks) -> Remainder:
    if "remainder" in state:
        return states.read_remainder(old, state)
    mixes, mix = old.settings.mixes, remix.mix_in(old.settings.source)
    if mixes is not None and mix is not None and remix.has_left(mixes, mix):
        raise ValueError(
            "the state does not say which samples were under way, and they cannot be read again "
            "without a source that has left the mix: keep it for now, with a weight of 0"
        )
    _check_batch_size(old, state)
    old = old.with_settings(ranks=ranks)
    point = states.read(old, state).point or old.last.first_point()
    return Handover(old).remainder_by_reading(point, state["epoch"])


def _remix_in_step(old: Chain, chain: Chain, position: Position) -> MixHistory:
    """All ranks are at one cursor, where the new mix takes over."""
    laps = {stage.name for stage in chain.stages if stage.node.step.laps}
    lap, point = 0, position.point or old.last.first_point()
    while point.upstream is not None:
        lap, point = point.state if point.stage in laps else lap, point.upstream
    mixes, point.state = _remix(old, chain, position.epoch, lap, point.state)
    return mixes


def _remix(old: Chain, chain: Chain, epoch: int, lap: int, cursor: int) -> tuple[MixHistory, int]:
    """Return the history with the new mix, and the cursor in an epoch of the new length."""
    mixes, mix, settings = old.settings.mixes, remix.mix_in(chain.settings.source), old.settings
    assert mixes is not None and mix is not None
    if epoch and lap == cursor == 0 and old.plan.source_laps > 1:
        _log.warning(
            "the state is from after the end of an epoch with repeat, and the next starts each "
            "source at another place. To go on where they were, save inside the loop"
        )
    lap += chain.plan.first_lap(epoch)
    start = max((lap, cursor), mixes.start)
    mixes = remix.changed(mixes, mix, settings.seed, settings.shuffle, *start)
    if start[1] > chain.plan.total and chain.plan.source_laps == 1:  # the lap is already over
        mixes = mixes.put_off()
    return mixes, int(
        min(start[1], chain.plan.total) if mixes.start[0] == lap else chain.plan.total
    )


def _check_leftovers_are_whole(chain: Chain, epoch: int, olds: Sequence[Remainder]) -> None:
    """A sample whose source has left is dropped, but a sequence or a batch cannot lose a part."""
    order: Any = chain.stages[0]
    mixes, mix = chain.settings.mixes, remix.mix_in(chain.settings.source)
    if mixes is None or mix is None or not remix.has_left(mixes, mix):
        return
    for positions in (each for old in olds for each in Handover(chain).leftovers(old)):
        gone = set()
        for lap, position in positions:
            stretch = order.stretch(chain.plan.first_lap(epoch) + lap, position)
            gone.add(stretch.index_at(position - stretch.zero) is None)
        if len(gone) > 1:
            raise ValueError(
                "a sequence or a batch that was under way has samples of a source that has left "
                "the mix: keep the source for now, with a weight of 0"
            )
    _log.warning(
        "a source has left the mix, and what the ranks had begun of it or not yet reached is "
        "dropped, even if it comes back. With a weight of 0, that would be delivered"
    )


def _check_can_hand_over(chain: Chain, epoch: int) -> None:
    if reason := obstacle(chain):
        raise ValueError(
            f"this pipeline cannot go on mid-epoch at another world size or with another mix: "
            f"{reason}. set_epoch({epoch + 1}) starts the next epoch"
        )


def _name(saved: Sequence[State], chain: Chain) -> str:
    """The same on all the new ranks, and another for any other handover."""
    now = chain.settings.ranks.world_size, states.fingerprint(chain)
    return digest_of([json.dumps([saved, now], sort_keys=True, default=dict)])


def _check_version(state: Any) -> None:
    if not isinstance(state, Mapping) or "version" not in state:
        found = f"has the keys {list(state)[:8]}" if isinstance(state, Mapping) else "is no dict"
        raise ValueError(
            f"this is not a feedline state: it has no version. The {type(state).__name__} {found}"
        )
    if state["version"] not in states.VERSIONS:
        raise ValueError(
            f"the state has version {state['version']!r}, and this feedline reads versions up to "
            f"{states.VERSIONS[-1]}"
        )
    if state["version"] > 1 and not ("handover" in state and "mix" in state):
        raise ValueError("the state is damaged: it lacks the fields of version 2")


def _owner(state: State) -> Ranks | None:
    """Return whose own state it is, or None for one that serves all ranks."""
    own = state["only_for"] or state.get("remainder")
    if own is None or own["rank"] is None:
        return None
    return Ranks(natural(own["rank"]), natural(own["world_size"]))


def _gathered(chain: Chain, saved: Sequence[State]) -> list[State]:
    """Return every rank's own state in the order of the ranks, or the one that serves all."""
    owners = [_owner(state) for state in saved]
    is_own = all(owners)
    for key, meaning in _COMMON.items():
        may_differ = key == "steps" and is_own and states.steps_can_differ(chain, len(saved))
        _check_same(meaning, key, [] if may_differ else [state.get(key) for state in saved])
    if not any(owners):
        for key in ("cursor", "only_for", "mix"):
            _check_same("runs", key, [state.get(key) for state in saved])
        return [saved[0]]
    if not is_own:
        raise ValueError("some states of the list were saved with per_rank=True, and some without")
    sizes = [owner.world_size for owner in owners if owner]
    _check_same("runs", "world size", sizes)
    _check_same(
        "runs", "batch size", [s["only_for"] and s["only_for"]["batch_size"] for s in saved]
    )
    counts = collections.Counter(owner.rank for owner in owners if owner)
    if twice := [rank for rank, count in counts.items() if count > 1]:
        raise ValueError(
            f"the list has the state of rank {twice[0]} twice or more: gather one from each "
            "data-parallel rank"
        )
    if max(counts) >= sizes[0]:
        raise TypeError(f"there is no rank {max(counts)} of {sizes[0]}")
    if len(counts) < sizes[0]:
        missing = next(rank for rank in range(sizes[0]) if rank not in counts)
        raise ValueError(
            f"the list has the states of {len(counts)} of {sizes[0]} ranks: that of rank {missing} "
            "is missing"
        )
    return sorted(saved, key=lambda state: _owner(state) or ())


def _check_same(meaning: str, name: str, values: Sequence[Any]) -> None:
    for value in values:
        if value != values[0]:
            raise ValueError(
                f"the states of the list are from different {meaning}: {name} is "
                f"{values[0]!r:.200} in one, and {value!r:.200} in another"
            )


def _check_data(chain: Chain, state: State, may_remix: bool) -> bool:
    """Say whether the state is for another mix."""
    saved, now = state["source"], states.fingerprint(chain)
    if state["shuffle"] != chain.settings.shuffle:
        raise ValueError(f"the state was saved with shuffle={state['shuffle']}")
    if (saved["length"], saved["digest"]) == (now["length"], now["digest"]):
        return False
    advice = ""
    if remix.mix_in(chain.settings.source) is not None:
        if may_remix and state.get("mix"):
            return True
        if not may_remix:
            advice = ". To go on with other weights or sources, pass remix=True to load_state_dict"
        if not state.get("mix"):
            advice += (
                ". remix=True needs a state that describes its Mix, and this does not. If it is "
                "for a Mix, load it with that and save it again. A lone source must start as a "
                "Mix of one"
            )
    elif may_remix:
        advice = ". remix=True is for a pipeline whose source is a Mix"
    reason = f"its source had length {saved['length']}, and this one has {now['length']}"
    if saved["length"] == now["length"]:
        reason = "the source has the same length but other samples, or options for another order"
    raise ValueError(f"the state is for other data: {reason}{advice}")


def _mixes(chain: Chain, saved: Sequence[State], is_remix: bool) -> MixHistory | None:
    """Return the history of a mix that has changed or is about to, as far as any rank needs it."""
    mix = remix.mix_in(chain.settings.source)
    if mix is None or not saved[0].get("mix") or not (is_remix or saved[0]["version"] > 1):
        return None
    histories = [MixHistory.from_json(state["mix"]) for state in saved]
    _check_same("runs", "the mix", [each.since(*each.start) for each in histories])
    mixes = max(histories, key=lambda each: len(each.periods))
    if mixes.periods[-1].length != saved[0]["source"]["length"]:
        raise TypeError("its mix has another length than its source")
    if not is_remix:
        remix.check_fits(mixes, mix)
    return mixes if is_remix or mixes != remix.unchanged(mix) else None
