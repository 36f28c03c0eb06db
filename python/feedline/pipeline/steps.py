"""Frozen records of what the user wrote. Planning reads their traits, and never their classes."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


class Trait(enum.Flag):
    NONE = 0
    OPERATION = enum.auto()  # works on each item alone, and so is part of the sample program
    PORTABLE = enum.auto()  # an operation that can run in a worker process
    THREADED = enum.auto()  # always has threads and a queue of its own
    RANDOM = enum.auto()  # draws from a generator
    REJECTS = enum.auto()  # an operation that can leave an item out
    UNCOUNTABLE = enum.auto()  # how many items it gives depends on the data
    TIMED = enum.auto()  # what it gives depends on the clock
    SPLITS = enum.auto()  # can give many items for one
    TRACEABLE = enum.auto()  # a stream stage through which a sample can be made from its index
    REMAKES = enum.auto()  # a stream stage that can make an item again from its origin
    YIELDS_REQUESTS = enum.auto()  # its results come from users' code, and may hold requests
    YIELDS_ARRAYS = enum.auto()  # leaves no request undecoded
    NEEDS_ARRAYS = enum.auto()  # requests are decoded before it
    CACHES = enum.auto()  # so nothing before it may be random
    COLLATES = enum.auto()  # makes a batch of a group, and takes `Deferred` samples
    FINISHES = enum.auto()  # one to one, and not worth doing for an item that is not delivered
    INSTANT = enum.auto()  # too cheap to deserve a thread or a queue
    TO_DEVICE = enum.auto()  # its results are on a GPU
    HOLDS_MANY = enum.auto()  # thousands of inputs wait in it, so a state packs their origins


@dataclass(frozen=True)
class Step:
    """`stage` runs it, and is configured with `arguments`. The numbers are traits too."""

    name: str
    stage: Callable[..., Any] | None
    arguments: tuple[Any, ...] = ()
    traits: Trait = Trait.NONE
    concurrency: int = 1
    group_size: int | None = None
    limit: int | None = None
    laps: float | None = None
    capacity: int | None = None
    terms: str = ""  # what else decides its items, so that a state is not replayed with another

    def has(self, traits: Trait) -> bool:
        """Say whether it has any of them."""
        return bool(self.traits & traits)

    def __str__(self) -> str:
        amounts = (n for n in (self.group_size, self.limit, self.laps) if isinstance(n, int))
        return self.name + "".join(f"({amount})" for amount in amounts)
