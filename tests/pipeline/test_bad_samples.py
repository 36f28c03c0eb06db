import dataclasses
import errno
import shutil
import threading

import numpy as np
import pytest
import torch
from PIL import Image

import feedline as fl
from feedline import transforms as T
from support.chains import Stream
from support.loaders import AUGMENT, epoch, in_global_order, labelled_rows, run_ranks, stored
from support.media import CASES, encode
from support.processes import run_python

BAD = {4: "class0/012.jpg", 9: "class1/004.jpg"}


@pytest.fixture
def damaged(image_folder, tmp_path):
    root = shutil.copytree(image_folder, tmp_path / "root")
    for name in BAD.values():
        (root / name).write_bytes((root / name).read_bytes()[:900])
    return root


def fail_on(*bad, error=KeyError):
    def check(x):
        if x in bad:
            raise error(x)
        return x

    return check


def test_raises_the_original_error_in_its_turn_with_source_index_and_stage(damaged):
    batches = iter(fl.Pipeline(fl.ImageFolder(damaged, AUGMENT)).batch(3))
    next(batches)
    with pytest.raises(fl.DecodeError, match=r"stage decode failed on sample 4 \(.*012\.jpg"):
        next(batches)
    assert next(batches)[1].tolist() == [0, 0, 1]
    with pytest.raises(KeyError, match=r"stage map\(check\) failed on sample 1 \(b\)"):
        list(fl.Pipeline(["a", "b"]).map(fail_on("b"), 2))


def test_a_stray_stop_iteration_is_an_error():
    class Source:
        def __len__(self):
            return 3

        def __getitem__(self, index):
            raise StopIteration

    async def stop(_):
        raise StopAsyncIteration

    for loader in (
        fl.Pipeline(Source()),
        fl.Pipeline([1]).map(fail_on(1, error=StopIteration)),
        fl.Pipeline([1]).map(stop),
        fl.Pipeline([1]).batch(1, collate=lambda _: next(iter([]))),
    ):
        with pytest.raises(RuntimeError, match="Stop"):
            list(loader)


@pytest.mark.parametrize("collate", [None, lambda rows: list(zip(*rows, strict=True))])
@pytest.mark.parametrize("policy", ["skip", "replace"])
def test_labels_stay_with_their_images(image_folder, damaged, policy, collate, caplog):
    resize = T.Resize((6, 6))
    good = labelled_rows(epoch(fl.Pipeline(fl.ImageFolder(image_folder, resize)).batch(23))[0])
    loader = fl.Pipeline(fl.ImageFolder(damaged, resize), on_error=policy).batch(5, collate=collate)
    batches = epoch(loader)
    rows = [row for batch in batches for row in labelled_rows(batch)]
    kept = [row for index, row in enumerate(good) if index not in BAD]
    if policy == "skip":
        assert [len(labels) for _, labels in batches] == [4, 4, 5, 5, 3]
        assert rows == kept
    else:
        assert [row for index, row in enumerate(rows) if index not in BAD] == kept
        assert all(rows[index] in kept for index in BAD)
    epoch(loader)
    assert sorted((f.index, f.source, f.stage) for f in loader.failures) == [
        (i, str(damaged / n), "decode") for i, n in BAD.items()
    ]
    assert len(caplog.records) == 2


@pytest.mark.parametrize("policy", ["skip", "replace"])
def test_ranks_stay_in_step_and_resume_exactly(damaged, policy):
    def maker(size):
        source = fl.ImageFolder(damaged, AUGMENT)
        return lambda **ranks: fl.Pipeline(source, shuffle=True, on_error=policy, **ranks).batch(
            size
        )

    whole, _ = run_ranks(maker(4), 1)
    before, state = run_ranks(maker(2), 3, 2)
    after, _ = run_ranks(maker(3), 2, state=state)
    assert sorted(in_global_order(before + after, labelled_rows)) == sorted(
        in_global_order(whole, labelled_rows)
    )


def test_a_wholly_bad_batch_is_empty_among_ranks(damaged):
    source = fl.ImageFolder(damaged, AUGMENT)
    (images, labels), *_ = fl.Pipeline(
        [source[i] for i in (4, 0, 9, 1)], on_error="skip", rank=0, world_size=2
    ).batch(2)
    assert (images.shape, labels.shape, labels.dtype) == ((0, 12, 12, 3), (0,), np.int64)


def test_a_replacement_goes_through_every_stage_and_stays_in_its_bucket(damaged):
    loader = (
        fl.Pipeline(fl.ImageFolder(damaged, AUGMENT), on_error="replace")
        .filter(lambda sample: sample[1] != 2)
        .map(lambda sample: (sample[0], sample[1] + 10))
        .batch(8, bucket=lambda sample: sample[1])
    )
    assert [labels for _, labels in epoch(loader)] == [[10] * 8, [11] * 8]


def test_an_iterable_replaces_from_the_same_batch():
    (batch,) = epoch(fl.Pipeline(iter(range(4)), on_error="replace").map(fail_on(2)).batch(4))
    assert batch[:2] + batch[3:] == [0, 1, 3]
    assert batch[2] in (0, 1, 3)


@pytest.mark.parametrize("policy", ["skip", "replace"])
def test_the_budget(policy):
    def make(count, bad):
        return (
            fl.Pipeline(range(count), on_error=policy, max_failures=3)
            .map(fail_on(*range(bad)))
            .batch(4)
        )

    assert len(epoch(make(20, 3))) == 5
    with pytest.raises(RuntimeError, match="max_failures=3"):
        epoch(make(20, 4))
    with pytest.raises(RuntimeError, match="every sample is bad"):
        epoch(make(2, 2))


@pytest.mark.parametrize(
    "error",
    [fl.StorageError, ConnectionResetError, MemoryError, lambda _: OSError(errno.EIO, "I/O error")],
)
def test_an_outage_is_never_taken_for_bad_data(error):
    loader = fl.Pipeline(range(5), on_error="skip").map(fail_on(2, error=error))
    with pytest.raises(type(error(2))):
        list(loader)
    assert not loader.failures


def test_a_timeout_names_the_stuck_stage_and_sample():
    release = threading.Event()

    def download(name):
        return release.wait() if name == "c.jpg" else name

    samples = iter(fl.Pipeline(["a.jpg", "b.jpg", "c.jpg"], timeout=1).map(download))
    assert [next(samples), next(samples)] == ["a.jpg", "b.jpg"]
    with pytest.raises(TimeoutError, match=r"map\(download\).*sample 2 \(c\.jpg\)"):
        next(samples)
    release.set()
    assert list(samples) == [True]


def pieces(bad, count=20, **options):
    loader = fl.Pipeline(range(count), on_error="skip", **options)
    return loader.flat_map(lambda x: [(x, at) for at in range(100)]).map(
        lambda piece: fail_on(True)(bad(*piece))
    )


@pytest.mark.parametrize("processes", [0, 2])
def test_each_piece_of_a_flat_map_is_a_sample_of_its_own(processes):
    loader = pieces(lambda _, at: at == 50, processes=processes)
    assert len(list(loader)) == len(list(loader)) == 1980
    assert [(f.index, f.piece) for f in loader.failures] == [(x, (50,)) for x in range(20)]
    with pytest.raises(RuntimeError, match="max_failures=99"):
        list(pieces(lambda x, _: x == 3, max_failures=99, processes=processes))


def test_samples_that_each_fail_now_and_then_are_not_all_bad():
    loader = fl.Pipeline(range(8), on_error="skip").map(
        lambda x, rng: fail_on(True)(rng.random() < 0.2)
    )
    assert all(list(loader) for _ in range(40))
    assert len(loader.failures) == 8


def test_a_bad_sample_of_a_repeated_iterable_counts_once_also_after_a_resume():
    def make():
        loader = fl.Pipeline(Stream(10), on_error="skip", max_failures=1)
        return loader.repeat().map(fail_on(8)).batch(4).take(50)

    epoch(loader := make(), 8)
    (resumed := make()).load_state_dict(stored(loader.state_dict()))
    assert len(epoch(resumed)) == 42
    assert [f.index for f in loader.failures] == [f.index for f in resumed.failures] == [7]


@pytest.mark.parametrize("weight", [0, 0.01])
@pytest.mark.parametrize("is_nested", [False, True])
def test_replacements_keep_to_the_weights_of_a_mix(weight, is_nested):
    mix = fl.Mix([range(1000), range(1000, 10_000)], [1, weight], length=1000)
    loader = fl.Pipeline(fl.Mix([mix]) if is_nested else mix, on_error="replace", max_failures=None)
    values = list(loader.map(fail_on(*range(0, 1000, 4))))
    assert len(values) == 1000 and sum(x >= 1000 for x in values) <= 2500 * weight


@pytest.mark.parametrize(
    "shape",
    [
        lambda p, f: p.take(12).map(f),
        lambda p, f: p.map(f).take(12).repeat(3),
        lambda p, f: p.repeat().map(f).batch(4).take(3),
        lambda p, f: p.filter(lambda x: x != 1).map(f).take(11),
        lambda p, f: p.flat_map(lambda x: [x] * 3).map(f).take(36),
    ],
)
def test_a_replacement_never_comes_from_past_take(shape):
    loader = shape(fl.Pipeline(range(10**6), on_error="replace"), fail_on(2, 3, 7))
    assert {x for _ in range(5) for step in loader for x in np.ravel(step)} <= set(range(12))


@pytest.mark.parametrize("shape", ["batch", "decode", "async"])
def test_a_replacement_is_made_off_the_trainers_thread_and_within_the_timeout(shape):
    release, calls = threading.Event(), []

    def load(index):
        calls.append(index)
        if calls.count(index) > 1:
            release.wait(30)
        return fl.Image(b"bad" if index == 0 else np.zeros((2, 2, 3), np.uint8))

    async def check(request):
        return fail_on(True)(isinstance(request.source, bytes))

    loader = fl.Pipeline(range(2), on_error="replace", timeout=0.5).map(load)
    loader = {"batch": loader.batch(2), "decode": loader, "async": loader.map(check, 2)}[shape]
    with pytest.raises(TimeoutError, match=r"map\(load\)"):
        next(batches := iter(loader))
    release.set()
    assert len(list(batches)) == (1 if shape == "batch" else 2)


def test_a_frozen_exception_comes_through():
    @dataclasses.dataclass(frozen=True)
    class Frozen(Exception):
        code: int

    with pytest.raises(Frozen, match="sample 1"):
        list(fl.Pipeline(range(3)).map(fail_on(1, error=Frozen)).batch(2))
    assert list(fl.Pipeline(range(3), on_error="skip").map(fail_on(1, error=Frozen))) == [0, 2]


@pytest.mark.parametrize("format", ["JPEG", "WEBP", "TIFF"])
def test_running_out_of_memory_is_not_blamed_on_the_file(format, tmp_path):
    code = """
    import resource, sys, psutil, feedline as fl
    from feedline import transforms as T
    fl.set_num_threads(1)
    request = fl.Image(sys.argv[1], T.CenterCrop(8), mode="L")
    fl.submit(fl.Image(sys.argv[2])).result()
    used, outcomes = psutil.Process().memory_info().vms, set()
    for spare in range(0, 500, 20):
        resource.setrlimit(resource.RLIMIT_AS, (used + (spare << 20), -1))
        try:
            outcomes.add(fl.submit(request).result().shape)
        except MemoryError:
            outcomes.add("no memory")
    assert outcomes == {"no memory", (8, 8, 1)}, outcomes
    """
    options = {"JPEG": {"progressive": True}, "TIFF": {"compression": "jpeg", "strip_size": 2**30}}
    large = encode(Image.new("RGB", (5000, 5000)), format, **options.get(format, {}))
    (tmp_path / "large").write_bytes(large)
    run_python(code, tmp_path / "large", CASES / "image/tiny.png")


def test_torchs_lack_of_memory_is_an_outage():
    with pytest.raises(RuntimeError, match="allocate memory"):
        list(fl.Pipeline([2**50], on_error="skip").map(torch.empty))


@pytest.mark.parametrize("collate", [None, list])
@pytest.mark.parametrize("policy", ["raise", "skip", "replace"])
def test_a_missing_remote_mask_is_one_bad_sample(web, policy, collate):
    for name in "acd":
        (web.root / name).write_bytes(encode(np.full((4, 4, 1), ord(name), np.uint8), "PNG"))
    image = fl.Image(np.zeros((4, 4, 3), np.uint8))
    samples = [(fl.Annotated(image, mask=f"{web.url}/{name}"), ord(name)) for name in "abcd"]
    loader = fl.Pipeline(samples, on_error=policy).batch(4, collate=collate)
    if policy == "raise":
        with pytest.raises(FileNotFoundError, match="sample 1"):
            list(loader)
        return
    (batch,) = loader
    masks, labels = (
        zip(*((s["mask"], label) for s, label in batch), strict=True)
        if collate
        else (batch[0]["mask"], batch[1])
    )
    assert [mask.max() for mask in masks] == list(labels)
    assert len(labels) == (3 if policy == "skip" else 4) and ord("b") not in labels
    assert [failure.index for failure in loader.failures] == [1]


def test_a_first_batch_that_is_wholly_bad_is_empty_among_ranks_also_from_an_iterable():
    loader = fl.Pipeline(Stream(), on_error="skip", rank=0, world_size=2).repeat()
    batches = list(loader.map(fail_on(1, 3, 5, 7)).map(lambda x: np.full(3, x)).batch(2).take(3))
    assert [batch.shape for batch in batches] == [(0, 3), (0, 3), (2, 3)]


@pytest.mark.parametrize(
    "source", [range(50), lambda: iter(range(50))], ids=["indexed", "iterable"]
)
@pytest.mark.parametrize(
    "nothing",
    [
        lambda p: p.filter(lambda _: False).repeat().batch(2).take(1),
        lambda p: p.map(fail_on(0)).filter(lambda _: False).repeat().batch(2),
        lambda p: p.repeat().flat_map(lambda _: []),
        lambda p: p.repeat().map(lambda _: []).pack(8),
        lambda p: p.take(5).map(fail_on(*range(5))).repeat(),
        lambda p: p.take(5).map(fail_on(*range(5))).batch(2).repeat(),
        lambda p: p.repeat().batch(2, bucket=lambda _: object()),
        lambda p: p.batch(2).repeat().filter(lambda _: False),
    ],
)
def test_an_endless_pipeline_that_yields_nothing_is_an_error(nothing, source, monkeypatch):
    monkeypatch.setattr("feedline.pipeline.stages.base._FEWEST_BARREN", 200)
    with pytest.raises(RuntimeError, match="lets no sample"):
        next(iter(nothing(fl.Pipeline(source, on_error="skip"))))


def test_a_rare_sample_of_a_long_repeated_iterable_is_waited_for(monkeypatch):
    monkeypatch.setattr("feedline.pipeline.stages.base._FEWEST_BARREN", 200)
    loader = fl.Pipeline(lambda: iter(range(2000))).repeat().filter(lambda x: x == 1999)
    assert list(loader.take(3)) == [1999] * 3


def test_a_sample_that_speaks_of_memory_is_only_bad():
    check = fail_on("out of memory", error=AssertionError)
    assert list(fl.Pipeline(["a", "out of memory"], on_error="skip").map(check)) == ["a"]


def test_a_replacement_is_found_if_all_before_it_are_bad_and_take_reaches_further():
    loader = fl.Pipeline(range(9), on_error="replace").map(fail_on(0, 1))
    assert list(loader.flat_map(lambda x: [x]).take(4)) == [2, 2, 2, 3]
