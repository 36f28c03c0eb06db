import concurrent.futures
import itertools
import json
import random

import pytest

import feedline as fl
from support.chains import Stream
from support.loaders import epoch, stored
from support.media import FORMATS
from support.sources import Unforeseen

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def numbers():
    return fl.Pipeline(range(24), shuffle=True).batch(4)


def test_a_step_added_later_keeps_the_chosen_epoch():
    loader, expected = numbers(), numbers()
    for number in range(3):
        loader.set_epoch(number)
        assert epoch(loader.to("cpu").take(9)) == epoch(expected)


def test_a_step_added_later_keeps_a_loaded_state_and_its_seed():
    whole = epoch(fl.Pipeline(range(24), shuffle=True, seed=5))
    epoch(saved := fl.Pipeline(range(24), shuffle=True, seed=5), 8)
    (loader := fl.Pipeline(range(24), shuffle=True)).load_state_dict(saved.state_dict())
    loader.set_epoch(0)
    derived = loader.batch(4).prefetch(2).to("cpu")
    assert derived.state_dict()["cursor"] == 8
    assert list(itertools.chain(*epoch(derived))) == whole[8:]
    assert len(epoch(derived)) == 6


@pytest.mark.parametrize(
    "add", [lambda p: p.take(3), lambda p: p.repeat(2), lambda p: p.filter(len)]
)
def test_a_loaded_state_that_cannot_be_carried_is_refused(add):
    epoch(loader := numbers(), 2)
    loader.load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="added after load_state_dict"):
        iter(derived := add(loader))
    derived.set_epoch(1)
    assert epoch(derived)


def test_deriving_anew_each_epoch_warns_only_if_it_repeats_a_shuffle():
    loader, unshuffled = numbers(), fl.Pipeline(range(9)).batch(2)
    first = epoch(loader.to("cpu"))
    with pytest.warns(UserWarning, match="repeats the shuffle"):
        assert epoch(loader.to("cpu")) == first
    with pytest.warns(UserWarning, match="the pipeline that you loop over"):
        loader.state_dict()
    assert epoch(unshuffled.to("cpu")) == epoch(unshuffled.to("cpu"))


@pytest.mark.parametrize(("saved", "loaded"), list(itertools.permutations([0, 2, 3, None], 2)))
@pytest.mark.parametrize("is_last", [False, True])
def test_a_state_for_another_repeat_is_refused(saved, loaded, is_last):
    def make(times):
        source = fl.Pipeline(range(24), shuffle=True)
        if times == 0:
            return source.batch(4)
        return source.batch(4).repeat(times) if is_last else source.repeat(times).batch(4)

    epoch(loader := make(saved), 2)
    with pytest.raises(ValueError, match="repeat"):
        make(loaded).load_state_dict(loader.state_dict())


def rare_label(x):
    return x % 3 if x % 997 != 5 and x != 2 else -x


def with_rare_buckets(source, load=int, **options):
    return fl.Pipeline(source, **options).map(load).batch(4, bucket=rare_label)


def test_a_rare_bucket_does_not_make_a_resume_replay_the_run():
    source, calls = Unforeseen(range(20_000)), []
    whole = epoch(with_rare_buckets(source))
    epoch(loader := with_rare_buckets(source), 4900)
    resumed = with_rare_buckets(source, lambda x: calls.append(x) or x).take(9999)
    state = stored(loader.state_dict())
    resumed.load_state_dict(state | {"stages": [*state["stages"], ["take", 0]]})
    assert epoch(resumed) == whole[4900:]
    assert len(calls) < 600


@pytest.mark.parametrize("processes", [0, 2])
@pytest.mark.parametrize("kind", ["shuffled", "stream", "pieces"])
def test_stragglers_resume_with_the_states_of_an_unbroken_run(kind, processes):
    def make():
        if kind == "pieces":
            pieces = fl.Pipeline(range(1000), processes=processes).flat_map(
                lambda x: range(4 * x, 4 * x + 4)
            )
            return pieces.filter(lambda x: x % 10).batch(4, bucket=rare_label)
        source = Stream(4000) if kind == "stream" else range(4000)
        return with_rare_buckets(source, shuffle=kind == "shuffled", processes=processes)

    loader = make()
    whole = [(batch.tolist(), stored(loader.state_dict())) for batch in loader]
    for step in [*random.Random(0).sample(range(len(whole)), 3), len(whole) - 4]:
        (loader := make()).load_state_dict(whole[step][1])
        rest = [(batch.tolist(), stored(loader.state_dict())) for batch in loader]
        assert [batch for batch, _ in rest] == [batch for batch, _ in whole[step + 1 :]]
        assert kind == "stream" or rest == whole[step + 1 :]


def lapping():
    return fl.Pipeline(Stream(700)).repeat(3).batch(4, bucket=rare_label)


def test_a_stored_state_with_stragglers_and_a_later_lap_still_resumes():
    record = json.loads((FORMATS / "state-1-stragglers.json").read_text())
    (loader := lapping()).load_state_dict(record["state"])
    assert epoch(loader) == record["rest"] == epoch(lapping())[record["state"]["steps"] :]


@pytest.mark.parametrize("seed", range(5))
def test_threads_that_share_an_iterator_get_one_epoch(seed):
    loader = fl.Pipeline(range(300), shuffle=True, seed=seed, timeout=30).batch(3)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for number in range(5):
            parts = pool.map(epoch, [iter(loader)] * 4)
            assert sorted(x for part in parts for batch in part for x in batch) == list(range(300))
            assert loader.state_dict()["epoch"] == number + 1


def test_stragglers_from_the_first_batch_of_a_stream_that_does_not_rewind_itself():
    class Cursor(Stream):
        def __iter__(self):
            while self.at < self.size:
                self.at += 1
                yield self.at

        def load_state_dict(self, state):
            self.at = state["at"]

    def make():
        return fl.Pipeline(Cursor(1500)).batch(8, bucket=lambda x: x in (3, 6))

    epoch(loader := make(), 150)
    (resumed := make()).load_state_dict(stored(loader.state_dict()))
    assert epoch(resumed) == epoch(make())[150:]


def test_deriving_anew_from_a_loaded_state_warns_also_without_shuffle():
    epoch(loader := fl.Pipeline(range(9)), 3)
    loader.load_state_dict(loader.state_dict())
    list(loader.map(abs))
    with pytest.warns(UserWarning, match="derived anew"):
        list(loader.map(abs))
