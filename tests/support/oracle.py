"""What a random chain must give, worked out with plain generators on one thread."""

import collections
import dataclasses
import fractions
import functools
import itertools
import math

import numpy as np

import feedline as fl
from feedline._native import derive_key
from feedline.sources.protocol import Adapter, is_indexed
from support import chains
from support.loaders import plain

ERROR = "error"
REJECTED = object()
Waiting = collections.namedtuple("Waiting", "age cost room item")
UNCOUNTABLE = {"filter", "flat_map", "pack", "bucket", "budget"}


@dataclasses.dataclass
class Sample:
    value: object
    key: int
    index: int
    is_bad: bool = False
    piece: tuple = ()
    lap: int = 0


def decoded(sample, key):
    image, label = sample
    return fl.decode_image(
        image.source, image.transform, seed=derive_key(key, derive_key(0, 0))
    ), label


def primitives(chain):
    """Spell the steps out as (kind, argument). Functions take a value and a key."""
    steps, generators, holds_requests = [], itertools.count(), False

    def call(function, *arguments):
        return lambda value, _: function(*arguments, value)

    def seeded(function):
        salt = (1 << 61) + next(generators)
        return lambda value, key: function(value, np.random.default_rng(derive_key(key, salt)))

    if chain["source"][0] == "shards":
        steps.append(("map", call(chains.from_shard)))
    for verb, *given in chain["steps"]:
        match verb:
            case "map" | "async" | "executor":
                steps.append(("map", call(chains.change, given[0])))
            case "draw" | "stamp":
                steps.append(("map", seeded(getattr(chains, verb))))
            case "filter":
                steps.append(("filter", call(chains.keep, *given)))
            case "coin":
                steps.append(("filter", seeded(chains.coin)))
            case "flat_map":
                steps.append(("flat_map", call(chains.split, *given)))
            case "twice":
                steps.append(("flat_map", call(chains.twice)))
            case "request":
                steps.append(("map", call(chains.to_image, *given)))
                holds_requests = True
            case "decode":
                functions = call(chains.to_image, *given), decoded, call(chains.from_image)
                steps += [("map", function) for function in functions]
            case "pack":
                steps += [("pack", given), ("map", call(chains.from_sequence))]
            case "batch":
                size, drop_last, is_custom, buckets = given
                steps += [("map", decoded)] * (holds_requests and is_custom)
                steps.append(("bucket" if buckets else "batch", (size, drop_last, buckets)))
                steps.append(("collate", (holds_requests and not is_custom, False, buckets)))
                holds_requests = False
            case "budget":
                steps += [
                    ("budget", given),
                    ("collate", (holds_requests, given[2], {"budget": given[3]})),
                ]
                holds_requests = False
            case "take" | "repeat":
                steps.append((verb, math.inf if given[0] is None else given[0]))
            case _:
                assert verb in ("cache", "prefetch")
    return steps + [("map", decoded)] * holds_requests


class Oracle:
    """One rank's epoch. `resumed` is the steps taken so far, and the world size that took them."""

    def __init__(self, chain, folder, rank=0, world_size=1, resumed=(0, 1)):
        self.options, self.steps = chain["options"], primitives(chain)
        self.rank, self.world_size, self.resumed = rank, world_size, resumed
        self.dataset = chains.make_source(chain["source"], folder)
        self.source = Adapter(self.dataset) if is_indexed(self.dataset) else None
        self.kinds = [kind for kind, _ in self.steps]
        self.repeats, self.laps = "repeat" in self.kinds, 1
        at = self.kinds.index("repeat") if self.repeats else 0
        if self.repeats and not {"take", "batch", "bucket", "budget"} & set(self.kinds[:at]):
            self.kinds.pop(at)
            _, self.laps = self.steps.pop(at)
        self.batch_size = next((a[0] for kind, a in self.steps if kind == "batch"), 1)

    def epoch(self, number):
        """Return its steps. With on_error="raise", ERROR stands for the first, and ends it."""
        steps = []
        try:
            for item in self.stream(len(self.steps), number << 32 * self.repeats, self.rank):
                if item.is_bad and self.options["on_error"] == "raise":
                    raise ValueError
                steps += [] if item.is_bad else [plain(item.value)]
        except ValueError:
            steps.append(ERROR)
        return steps

    def stream(self, count, lap, rank):
        """Yield what comes out of the first `count` steps."""
        if count == 0:
            return self.read(lap, rank)
        kind, argument = self.steps[count - 1]
        inputs = functools.partial(self.stream, count - 1)
        return getattr(self, kind)(inputs, lap, rank, count, argument)

    def read(self, lap, rank):
        seed, shuffle = self.options["seed"], self.options["shuffle"]
        dataset = self.dataset() if callable(self.dataset) else self.dataset
        values = None if self.source else list(dataset)
        size = len(values or dataset)
        start = self.resumed[0] * self.resumed[1] * self.batch_size
        for position in itertools.count(start + rank, self.world_size):
            if position >= size * self.laps:
                return
            laps, place = divmod(position, size)
            if values:
                key = derive_key(derive_key(seed, lap), position)
                yield Sample(values[place], key, place, lap=lap + laps)
            else:
                index = self.source.order(seed, lap + laps, shuffle)(place)
                item = Sample(None, derive_key(derive_key(seed, lap + laps), place), index)
                item.lap = lap + laps
                yield self.attempt(item, 0, lambda _, key, index=index: self.dataset[index])

    def attempt(self, item, count, function, accepts=lambda value: True):
        """Apply step `count`. On failure, make it from other samples until one gets this far."""
        try:
            item.value = item.value if item.is_bad else function(item.value, item.key)
            return item
        except ValueError:
            item.is_bad = True
        replaces = self.options["on_error"] == "replace" and self.source is not None
        for _ in range(1000 if replaces and "pack" not in self.kinds[:count] else 0):
            if not item.is_bad:
                break
            size = self.source.index_count
            item.key = derive_key(item.key, 1 << 62)
            item.index = (item.index + 1 + item.key % (size - 1)) % size
            try:
                value = self.make(item, max(count - 1, 0))
                if value is not REJECTED and accepts(value):
                    value = function(value, item.key) if count else value
                    if value is not REJECTED and not (isinstance(value, list) and not value):
                        item.value, item.is_bad = value, False
            except ValueError:
                pass
        return item

    def make(self, item, count):
        value = self.dataset[item.index]
        for kind, function in self.steps[:count]:
            if kind == "map":
                value = function(value, item.key)
            elif kind == "filter" and not function(value, item.key):
                return REJECTED
            elif kind == "flat_map":
                if not (pieces := function(value, item.key)):
                    return REJECTED
                value = pieces[item.key % len(pieces)]
        return value

    def map(self, inputs, lap, rank, count, function):
        return (self.attempt(item, count, function) for item in inputs(lap, rank))

    def filter(self, inputs, lap, rank, count, function):
        return (i for i in inputs(lap, rank) if i.is_bad or function(i.value, i.key))

    def flat_map(self, inputs, lap, rank, count, function):
        for item in self.map(inputs, lap, rank, count, function):
            for at, value in enumerate([None] if item.is_bad else item.value):
                yield Sample(
                    value,
                    derive_key(item.key, at),
                    item.index,
                    item.is_bad,
                    (*item.piece, at),
                    item.lap,
                )

    def take(self, inputs, lap, rank, count, limit):
        taken = self.resumed[0] * (1 if "batch" in self.kinds[:count] else self.batch_size)
        return itertools.islice(inputs(lap, rank), max(limit - taken, 0))

    def repeat(self, inputs, lap, rank, count, laps):
        for number in itertools.takewhile(lambda n: n < laps, itertools.count()):
            items = inputs(lap + number, rank)
            if (first := next(items, None)) is None:
                raise ValueError("nothing to repeat")
            yield from itertools.chain([first], items)

    def pack(self, inputs, lap, rank, count, arguments):
        length, options = arguments
        rows, item = [], None  # (token, position, document)

        def sequence(key, done=0):
            columns = dict(zip("tpd", map(np.array, zip(*rows, strict=True)), strict=True))
            rows.clear()
            return Sample(columns, key, item.index, piece=(*item.piece, done))

        for item in inputs(lap, rank):
            if item.is_bad and self.options["on_error"] == "raise":
                raise ValueError
            tokens = [] if item.is_bad else [*map(int, str(item.value)), options["separator"]]
            for at, token in enumerate(tokens):
                _, position, document = rows[-1] if rows else (0, -1, -(at == 0))
                rows.append((token, position + 1, document) if at else (token, 0, document + 1))
                if len(rows) == length:
                    yield sequence(derive_key(item.key, at + 1), (at + 1) % len(tokens))
        if rows and options["pad"] is not None:
            rows += [(options["pad"], 0, -1)] * (length - len(rows))
            yield sequence(item.key)

    def batch(self, inputs, lap, rank, count, arguments):
        size, drop_last, _ = arguments
        sizes, kinds = itertools.repeat(size), self.kinds[:count]
        is_endless = "take" not in kinds and math.isinf(self.laps)
        is_endless |= ("repeat", math.inf) in self.steps[:count]
        if self.source and not UNCOUNTABLE & set(kinds) and not is_endless:
            counts = [len(list(inputs(lap, each))) for each in range(self.world_size)]
            least, most = min(counts), max(counts)
            sizes = [size] * (least // size if drop_last else math.ceil(most / size))
            if not drop_last and least < most and least % size == 0:
                sizes[-2] = math.ceil(size / 2)
        items = inputs(lap, rank)
        for wanted in sizes:
            members = list(itertools.islice(items, wanted))
            raises = self.options["on_error"] == "raise" and any(m.is_bad for m in members)
            if not members or (drop_last and len(members) < size and not raises):
                return
            yield group(members)

    def bucket(self, inputs, lap, rank, count, arguments):
        size, drop_last, buckets = arguments
        waiting = {}
        for item in inputs(lap, rank):
            if item.is_bad:
                yield from [group([item])] * (self.options["on_error"] == "raise")
                continue
            waiting.setdefault(label := chains.bucket_of(buckets, item.value), []).append(item)
            if len(waiting[label]) == size:
                yield group(waiting.pop(label))
        yield from () if drop_last else map(group, waiting.values())

    def budget(self, inputs, lap, rank, count, arguments):
        size, drop_last, _, budget, length = arguments
        window, previous = PlainWindow(size, budget, length, drop_last), None
        for item in inputs(lap, rank):
            if item.is_bad:
                yield from [group([item])] * (self.options["on_error"] == "raise")
                continue
            if item.lap != previous:
                yield from map(group, window.batches(has_ended=True))
            previous = item.lap
            window.add(item, chains.cost_of(item.value))
            yield from map(group, window.batches(has_ended=False))
        window.drop_remainder()
        yield from map(group, window.batches(has_ended=True))

    def collate(self, inputs, lap, rank, count, arguments):
        decodes, is_custom, buckets = arguments

        def fits(values, value):
            if isinstance(buckets, dict):
                cost, largest = chains.cost_of(value), max(map(chains.cost_of, values))
                return cost <= largest or cost * len(values) < buckets["budget"]
            return chains.bucket_of(buckets or 1, value) == chains.bucket_of(
                buckets or 1, values[0]
            )

        for item in inputs(lap, rank):
            members = item.value
            accepts = functools.partial(fits, [m.value for m in members if not m.is_bad])
            for member in members if decodes else ():
                self.attempt(member, count, decoded, accepts)
            rows = good = [member.value for member in members if not member.is_bad]
            if self.options["on_error"] == "replace" and good:
                rows = [good[m.key % len(good)] if m.is_bad else m.value for m in members]
            raises = self.options["on_error"] == "raise" and len(good) < len(members)
            item.is_bad = raises or (not good and self.world_size == 1)
            is_stacked = decodes and not is_custom
            item.value = (
                [[row[0] for row in rows], [row[1] for row in rows]] if is_stacked else rows
            )
            yield item


class PlainWindow:
    """Batching by cost, with everything worked out afresh for each batch."""

    def __init__(self, size, budget, length, drop_last):
        self.size, self.budget, self.length, self.drop_last = size, budget, length, drop_last
        self.waiting, self.ages, self.weight = [], itertools.count(), 0

    def add(self, item, cost):
        room = max(n for n in range(1, self.size + 1) if n * cost <= self.budget)
        self.waiting.append(Waiting(next(self.ages), cost, room, item))
        self.weight += fractions.Fraction(1, room)

    def batches(self, has_ended):
        while has_ended or (
            len(self.waiting) >= self.length if self.length else self.weight >= 128
        ):
            if not (batch := sorted(self.choose(has_ended))):
                return
            self.waiting = [each for each in self.waiting if each not in batch]
            self.weight -= sum(fractions.Fraction(1, each.room) for each in batch)
            yield [each.item for each in batch]

    @staticmethod
    def cut(waiting):
        rest, batches = sorted(waiting, key=lambda each: (-each.cost, each.age)), []
        while rest:
            batches.append(rest[: rest[0].room])
            rest = rest[rest[0].room :]
        return batches

    def drop_remainder(self):
        def full(waiting):
            return sum(len(each) == each[0].room for each in self.cut(waiting))

        for last in self.waiting[::-1] if self.drop_last else ():
            others = [each for each in self.waiting if each is not last]
            if full(others) == full(self.waiting) < len(self.cut(self.waiting)):
                self.waiting = others

    def choose(self, has_ended):
        batches = self.cut(self.waiting)
        ranked = [each for batch in batches for each in batch]
        if has_ended:
            due = [each for each in batches if not self.drop_last or len(each) == each[0].room]
            return min(due, key=lambda batch: batch[0].age, default=[])
        draw = derive_key(self.waiting[-1].item.index, len(self.waiting))
        chosen = batches[draw // 4 % len(batches)][0] if draw % 4 else self.waiting[0]
        batch = next(each for each in batches if chosen in each)
        if batch is batches[-1]:
            tails = (ranked[at:] for at in range(len(ranked)))
            batch = next(tail for tail in tails if len(tail) <= tail[0].room)
        if self.drop_last or len(batches) < 64:
            return batch
        rest = ranked[ranked.index(batch[0]) :]
        while True:
            batch = rest[: rest[0].room]
            while sum(each.cost for each in batch) < 0.9 * len(batch) * batch[0].cost:
                batch.pop()
            if chosen in batch:
                return batch
            rest = rest[len(batch) :]


def group(members):
    return Sample(members, derive_key(members[0].key, 1 << 60), members[0].index)
