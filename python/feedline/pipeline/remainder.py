"""What a rank has still to do of an epoch, in terms that any rank can take over.

Ranks drift apart when the data decides how much each reads. The furthest cursor is the frontier.
What lies unread before it is a few arithmetic runs of positions, and what the stages hold is a few
leftovers. The new ranks share those out, and then go on from the frontier together.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from feedline.jobs.launcher import Ranks
from feedline.pipeline.packing import pack_origins, unpack_origins
from feedline.pipeline.stages.base import natural
from feedline.pipeline.stages.holding import Leftover

# For each stage that keeps a state: how many items it has taken, or its leftovers.
type States = tuple[int | tuple[Leftover, ...], ...]


class Pass(NamedTuple):
    """The rest of a lap, or the same part of several `laps` in a row.

    It has `runs` of positions, and then the rank's own from `cursor` on, if that is not None.
    `runs` is None in a lap that the ranks have shared evenly from its start.
    """

    lap: int
    laps: int
    runs: tuple[range, ...] | None
    cursor: int | None
    states: States  # of the stages before `repeat`


class Remainder(NamedTuple):
    """If the source repeats by itself, or nothing does, all of an epoch is lap 0."""

    passes: tuple[Pass, ...]
    next_lap: int  # from which on the rank has whole laps of its own
    states: States  # of the other stages

    @property
    def frontier(self) -> tuple[int, int]:
        """The lap and the position at which the rank's own share begins."""
        cursors = ((each.lap, each.cursor) for each in self.passes if each.cursor is not None)
        return next(cursors, (self.next_lap, 0))

    def to_json(self, packs: bool = False) -> dict[str, Any]:
        passes = [
            each._asdict()
            | {
                "runs": None
                if each.runs is None
                else [[r.start, r.step, len(r)] for r in each.runs],
                "states": _write_states(each.states, packs),
            }
            for each in self.passes
        ]
        return {
            "passes": passes,
            "next_lap": self.next_lap,
            "states": _write_states(self.states, packs),
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Remainder:
        passes, next_lap = tuple(map(_read_pass, saved["passes"])), natural(saved["next_lap"])
        if not all(each.lap < each.lap + each.laps <= next_lap for each in passes):
            raise TypeError("its laps are out of order")
        return cls(passes, next_lap, _read_states(saved["states"]))


def share_out(olds: Sequence[Remainder], total: float, fresh: States, ranks: Ranks) -> Remainder:
    """Return a new rank's part of what the old ranks had left, given in the order of their ranks.

    A lap had `total` positions, and `fresh` is the states at its start.
    """
    next_lap = max(old.next_lap for old in olds)
    passes = [
        (rank, each) for rank, old in enumerate(olds) for each in _until(old, next_lap, fresh)
    ]
    newest = [
        (r, each) for r, each in passes if each.lap == next_lap - 1 and each.cursor is not None
    ]
    shared = []
    # A `take` within the lap counts one rank's items, so that rank's pass must stay in one piece.
    if len(newest) == len(olds) and not any(isinstance(state, int) for state in fresh):
        frontier = max(each.cursor or 0 for _, each in newest)
        backlog = _joined(
            [run for r, each in newest for run in _runs(each, r, len(olds), frontier)]
        )
        runs = tuple(backlog[at][low:high] for at, low, high in _cut([*map(len, backlog)], ranks))
        states = _share_states([each.states for _, each in newest], ranks)
        shared = [Pass(next_lap - 1, 1, runs, frontier, states)]
        passes = [(r, each) for r, each in passes if each.lap < next_lap - 1]
    whole = [
        each._replace(runs=_runs(each, rank, len(olds), total), cursor=None)
        for rank, each in passes
    ]
    states = _share_states([old.states for old in olds], ranks)
    return Remainder((*_share_laps(whole, ranks), *shared), next_lap, states)


def _until(old: Remainder, next_lap: int, fresh: States) -> Iterator[Pass]:
    """Yield a rank's passes, with the whole laps by which it is behind. The newest stands alone."""
    yield from old.passes
    if old.next_lap < next_lap - 1:
        yield Pass(old.next_lap, next_lap - 1 - old.next_lap, None, 0, fresh)
    if old.next_lap < next_lap:
        yield Pass(next_lap - 1, 1, None, 0, fresh)


def _runs(each: Pass, rank: int, world_size: int, end: Any) -> tuple[range, ...]:
    own = range(0) if each.cursor is None else range(each.cursor + rank, end, world_size)
    return tuple(filter(None, [*(each.runs or ()), own]))


def _joined(runs: Sequence[range]) -> list[range]:
    """Join again what an earlier handover cut apart, so that runs do not pile up."""
    joined: list[range] = []
    for run in sorted(runs, key=lambda run: (run.step, run.start % run.step, run.start)):
        if joined and (joined[-1].step, joined[-1][-1] + run.step) == (run.step, run.start):
            joined[-1] = range(joined[-1].start, run.stop, run.step)
        else:
            joined.append(run)
    return joined


def _cut(sizes: Sequence[int], ranks: Ranks) -> Iterator[tuple[int, int, int]]:
    """Lay things end to end, and yield the number of each, and its part, in this rank's share."""
    low, high = (-(-sum(sizes) * r // ranks.world_size) for r in (ranks.rank, ranks.rank + 1))
    for at, (start, end) in enumerate(itertools.pairwise([0, *itertools.accumulate(sizes)])):
        if max(start, low) < min(end, high):
            yield at, max(start, low) - start, min(end, high) - start


def _share_laps(passes: Sequence[Pass], ranks: Ranks) -> list[Pass]:
    """Each old rank's part of a lap goes to one new rank, which ends it as the old would have."""
    left: list[Pass] = []
    for each in sorted(passes, key=lambda p: ([(r.step, r.start) for r in p.runs or ()], p.lap)):
        if left and left[-1]._replace(lap=left[-1].lap + left[-1].laps, laps=each.laps) == each:
            left[-1] = left[-1]._replace(laps=left[-1].laps + each.laps)
        elif each.runs or any(each.states):
            left.append(each)
    mine = [
        left[at]._replace(lap=left[at].lap + low, laps=high - low)
        for at, low, high in _cut([each.laps for each in left], ranks)
    ]
    return sorted(mine, key=lambda each: each.lap)


def _share_states(olds: Sequence[Any], ranks: Ranks) -> States:
    states: list[Any] = []
    for column in zip(*olds, strict=True):
        if isinstance(column[0], int):
            states.append(max(column))
        else:
            parts = _cut([*map(len, column)], ranks)
            states.append(tuple(each for at, low, high in parts for each in column[at][low:high]))
    return tuple(states)


def _write_states(states: States, packs: bool) -> list[Any]:
    """Leftovers are their origins, listed or packed, and if any is begun, how much each is done."""
    written: list[Any] = []
    for state in states:
        if isinstance(state, int):
            written.append(state)
        else:
            origins, done = _nested(list, [each for each, _ in state]), [each for _, each in state]
            written.append(
                [pack_origins(origins) if packs and state else origins, done if any(done) else []]
            )
    return written


def _read_states(saved: Sequence[Any]) -> States:
    states: list[Any] = []
    for state in saved:
        if isinstance(state, int):
            states.append(natural(state))
            continue
        listed = unpack_origins(state[0]) if isinstance(state[0], str) else state[0]
        origins, done = _nested(tuple, listed), _nested(tuple, state[1])
        if len(done) not in (0, len(origins)):
            raise TypeError("its leftovers do not match their counts")
        states.append(tuple(zip(origins, map(natural, done or [0] * len(origins)), strict=True)))
    return tuple(states)


def _read_pass(saved: Mapping[str, Any]) -> Pass:
    runs = saved["runs"] if saved["runs"] is None else tuple(map(_read_run, saved["runs"]))
    cursor = None if saved["cursor"] is None and runs is not None else natural(saved["cursor"])
    states = _read_states(saved["states"])
    return Pass(natural(saved["lap"]), natural(saved["laps"]), runs, cursor, states)


def _read_run(saved: Sequence[int]) -> range:
    start, step, count = (natural(saved[at]) for at in range(3))
    if not step * count:
        raise TypeError("a run of positions is empty")
    return range(start, natural(start + step * count), step)


def _nested(kind: type, origin: Any) -> Any:
    if isinstance(origin, (list, tuple)):
        return kind([_nested(kind, part) for part in origin])
    return natural(origin)
