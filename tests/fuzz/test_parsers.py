import random
from pathlib import Path

import pytest

from fuzz.parsers import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_findings_and_seeded_mutations(name):
    target, make_seed = TARGETS[name]
    for path in (Path(__file__).parent / "findings").iterdir():
        target(path.read_bytes())
    rng, seed = random.Random(0), make_seed()
    for _ in range(1500):
        data = bytearray(seed)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            data[at : at + rng.choice([0, 1, 1, 1, 4])] = [
                rng.choice([rng.randrange(256), *b'0179-"\n ,'])
            ]
        target(bytes(data))
