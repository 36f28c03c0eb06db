"""What release 3dcd746 gave for 400 random pipelines: order, draws, replacements and states."""

import json

import pytest

from support.chains import build
from support.history import digest, history, steps_of
from support.media import FORMATS

RECORDS = [json.loads(line) for line in (FORMATS / "pipelines-1.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record["chain"]["options"]["seed"])
def test_gives_what_the_release_gave(record, chain_data):
    chain, ranks = record["chain"], record["ranks"]
    now = history(chain, chain_data, **ranks)
    assert (now["batches"], now["states"]) == (record["batches"], record["states"])
    for state in record["saved"] if chain["source"][0] != "function" else ():
        with build(chain, chain_data, **ranks) as loader:
            loader.load_state_dict(state)
            assert digest(list(steps_of(loader))) == record["rest"]
