"""Random pipelines, written as JSON. A new step goes into `random_chain`, `build` and the oracle.

Samples are integers. Steps that need images or text turn them into those, and back.
"""

import asyncio
import concurrent.futures
import functools
import random
import types

import numpy as np

import feedline as fl
from feedline import transforms as T
from support.media import write_shards

CROP = T.RandomCrop(2)
SHARD_SAMPLES = [9, 14, 8]
_executor = concurrent.futures.ThreadPoolExecutor(3)


class Records:
    """A user's dataset. Every `bad`-th record cannot be read."""

    def __init__(self, size, bad):
        self.size, self.bad = size, bad

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return checked(self.bad, index + 1)


class Stream:
    """An iterable that keeps its place on itself."""

    def __init__(self, size=25):
        self.size, self.start, self.at = size, 0, 0

    def __iter__(self):
        self.at, self.start = self.start, 0
        while self.at < self.size:
            self.at += 1
            yield self.at

    def state_dict(self):
        return {"at": self.at}

    def load_state_dict(self, state):
        self.start = state["at"]


class Digits:
    """A tokenizer whose tokens are a number's digits."""

    def encode_batch(self, texts, add_special_tokens):
        return [types.SimpleNamespace(ids=list(map(int, text))) for text in texts]


def checked(bad, x):
    if bad and x % bad == 0:
        raise ValueError(f"{x} is bad")
    return x


def change(bad, x):
    return (checked(bad, x) * 7 + 3) % 10007


async def change_later(bad, x):
    await asyncio.sleep(0)
    return change(bad, x)


def draw(x, rng):
    return (x + int(rng.integers(1000))) % 10007


def keep(every, x):
    return x % every != 1


def split(bad, x):
    return [x * 5 + piece for piece in range(checked(bad, x) % 4)]


def to_image(bad, x):
    pixels = ((np.arange(75) * 3 + x) % 256).astype(np.uint8).reshape(5, 5, 3)
    return fl.Image(b"damaged" if bad and x % bad == 0 else pixels, CROP), x


def from_image(sample):
    return int(sample[0].sum()) + sample[1]


def from_sequence(sequence):
    return int(sum(part.sum() * weight for weight, part in enumerate(sequence.values(), 1)))


def from_shard(sample):
    return int(sample["cls"])


def bucket_of(count, sample):
    return (sample[1] if isinstance(sample, tuple) else sample) % count


def cost_of(sample):
    return bucket_of(6, sample)


def stamp(batch, rng):
    return [batch, int(rng.integers(1000))]


def twice(batch):
    return [batch, batch]


def coin(batch, rng):
    return rng.random() < 0.7


def write_data(folder):
    return write_shards(folder, SHARD_SAMPLES)


def make_source(spec, folder):
    kind, size, bad = spec
    if kind == "shards":
        return fl.TarShards(folder, index_dir=folder / "indexes")
    if kind == "mix":
        return fl.Mix([Records(size, bad), range(100, 117)], [2, 3])
    return {
        "list": lambda: list(range(size)),
        "records": lambda: Records(size, bad),
        "stream": lambda: Stream(size),
        "function": lambda: lambda: iter(range(size)),
    }[kind]()


def build(chain, folder, **options):
    loader = fl.Pipeline(
        make_source(chain["source"], folder), max_failures=None, **(chain["options"] | options)
    )
    if chain["source"][0] == "shards":
        loader = loader.map(from_shard)
    for verb, *arguments in chain["steps"]:
        loader = _add(loader, verb, *arguments)
    return loader


def _add(loader, verb, *arguments):
    def bound(function):
        return functools.partial(function, arguments[0])

    match verb:
        case "map":
            return loader.map(bound(change), arguments[1])
        case "async":
            return loader.map(bound(change_later), arguments[1])
        case "executor":
            return loader.map(bound(change), arguments[1], executor=_executor)
        case "draw":
            return loader.map(draw, *arguments)
        case "filter":
            return loader.filter(bound(keep))
        case "flat_map":
            return loader.flat_map(bound(split))
        case "request":
            return loader.map(bound(to_image))
        case "decode":
            return loader.map(bound(to_image)).decode().map(from_image)
        case "pack":
            packed = loader.map(str).tokenize(Digits()).pack(arguments[0], **arguments[1])
            return packed.map(from_sequence)
        case "batch":
            size, drop_last, is_custom, buckets = arguments
            bucket = functools.partial(bucket_of, buckets) if buckets else None
            return loader.batch(size, drop_last, list if is_custom else None, bucket=bucket)
        case "budget":
            size, drop_last, is_custom, budget, window = arguments
            collate = list if is_custom else None
            return loader.batch(
                size, drop_last, collate, cost=cost_of, budget=budget, window=window
            )
        case "stamp":
            return loader.map(stamp)
        case "twice":
            return loader.flat_map(twice)
        case "coin":
            return loader.filter(coin)
    return getattr(loader, verb)(*arguments)


def random_chain(seed):
    rng = random.Random(seed)
    kind = rng.choice(["list", "records", "records", "mix", "shards", "stream", "function"])
    is_indexed = kind not in ("stream", "function")
    on_error = rng.choice(["raise", "skip", "replace", "replace"])

    def bad():
        return rng.choice([0, 0, 0, 0, 23] if on_error == "raise" else [0, 5, 7, 11])

    choices = {
        "map": lambda: [bad(), rng.randint(1, 3)],
        "async": lambda: [bad(), rng.randint(1, 3)],
        "executor": lambda: [bad(), rng.randint(1, 3)],
        "draw": lambda: [rng.randint(1, 2)],
        "filter": lambda: [rng.randint(3, 5)],
        "flat_map": lambda: [bad()],
        "decode": lambda: [bad()],
        "pack": lambda: [rng.randint(2, 7), {"separator": 10, "pad": rng.choice([None, 11])}],
        "cache": list,
        "take": lambda: [rng.randint(8, 40)],
        "prefetch": lambda: [rng.randint(1, 4)],
    }
    steps = []
    for verb in rng.choices([*choices, "map", "draw"], k=rng.randint(0, 4)):
        is_fixed = not {"draw", "flat_map", "decode", "pack", "cache"} & {s[0] for s in steps}
        if verb != "cache" or (is_indexed and is_fixed):
            steps.append([verb, *choices[verb]()])
    if rng.random() < 0.35:
        steps.append(["request", bad()])
    if rng.random() < 0.8:
        steps.append(
            [
                "batch",
                rng.randint(2, 5),
                rng.random() < 0.3,
                rng.random() < 0.3,
                rng.choice([0, 0, 3]),
            ]
        )
        if rng.random() < 0.3:
            steps[-1] = ["budget", *steps[-1][1:4], rng.randint(5, 14), rng.choice([6, 11, None])]
        after = [["stamp"], ["stamp"], ["twice"], ["coin"], ["prefetch", 1], ["take", 6]]
        steps += rng.sample(after, rng.choice([0, 0, 1, 2]))
    if (times := rng.choice([0, 0, 2, None, None])) != 0:
        steps.insert(rng.randint(0, len(steps)), ["repeat", times])
    if times is None:
        steps.append(["take", rng.randint(5, 18)])
    options = {"shuffle": is_indexed and rng.random() < 0.7, "seed": seed, "on_error": on_error}
    return {"source": [kind, rng.randint(18, 40), bad()], "options": options, "steps": steps}
