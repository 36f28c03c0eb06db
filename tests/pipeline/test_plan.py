import pickle

import feedline as fl


def rows(loader):
    return [" ".join(line.split()) for line in str(loader).splitlines()[1:]]


def test_the_plan_prints_each_step_where_it_runs():
    loader = fl.Pipeline(range(9), processes=2).map(abs).repeat().batch(4).prefetch(3).to("cpu")
    assert rows(loader.take(5)) == [
        "order inline, 9 samples, repeat()",
        "source(range) in 2 worker processes",
        "map(abs) in 2 worker processes",
        "batch(4) inline",
        "take(5) inline",
        "collate on the decode threads, prefetch(3)",
        "to(cpu) inline",
    ]


def test_a_decode_is_planned_only_where_requests_may_be():
    loader = fl.Pipeline(iter([])).decode().decode().filter(bool).map(abs, 3).map(abs)
    assert [row.partition(" on ")[0] for row in rows(loader)[1:]] == [
        *("decode", "filter(bool)", "map(abs)", "map(abs) #3", "decode")
    ]


def test_planning_changes_no_step_and_reads_no_sample():
    class Untouchable:
        __len__, __getitem__ = lambda _: 8, None

    start = fl.Pipeline(Untouchable()).map(abs)
    before = pickle.dumps(start._steps)
    derived = start.prefetch(7).cache().batch(2).repeat(2)
    assert len(derived) == 8 and str(derived) and derived.state_dict()
    assert pickle.dumps(start._steps) == before
