"""`batch(pad=...)`, against padding each decoded sample in NumPy."""

import collections
import dataclasses
import random
import wave

import numpy as np
import pytest
import torch

import feedline as fl
from feedline import transforms as T
from feedline.arrays.tensors import tensor_view
from feedline.jobs.decoded import Decoded
from feedline.jobs.job import Job
from support.ffmpeg import ffmpeg
from support.loaders import plain
from support.media import CASES, encode, picture

SIZES = [(20, 31), (33, 17), (9, 40), (33, 40), (16, 16), (25, 8), (12, 29)]
FILES = [
    encode(picture(*size, seed=at), "PNG" if at % 2 else "JPEG") for at, size in enumerate(SIZES)
]


def padded(arrays, value):
    room = np.max([each.shape for each in arrays], axis=0)
    return np.stack(
        [np.pad(x, [(0, n) for n in room - x.shape], constant_values=value) for x in arrays]
    )


def only_batch(samples, **options):
    (batch,) = fl.Pipeline(samples).batch(len(samples), **options)
    return batch


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def floats(array):
    return tensor_view(array).float().numpy()


@pytest.mark.parametrize("seed", range(40))
def test_images_are_padded_alike_by_every_route(seed, tmp_path, web):
    rng = random.Random(seed)
    dtype, is_last = (
        rng.choice([None, "float32", "float16", "bfloat16", "uint8"]),
        rng.random() < 0.3,
    )
    steps = rng.choice([[], [T.Resize(13)], [T.RandomRotation(40, expand=True)]])
    transform = T.Compose([*steps, *([T.ToTensor(dtype, is_last)] if dtype else [])])
    value = rng.choice([0, 7, 255] if dtype in (None, "uint8") else [0, -1.5, -np.inf])
    on_error, mode = rng.choice(["raise", "skip", "replace"]), rng.choice(["RGB", "L"])
    damaged = [] if on_error == "raise" else [b"no image", encode(picture(60, 60), "PNG")[:900]]
    sources = rng.sample(files := FILES + damaged, len(files))
    if rng.random() < 0.3:
        for at, data in enumerate(sources):
            (web.root / f"{at}").write_bytes(data)
        sources = [f"{web.url}/{at}" for at in range(len(sources))]
    requests = [fl.Image(each, transform, mode=mode, seed=at) for at, each in enumerate(sources)]
    options = {"shuffle": True, "seed": seed, "on_error": on_error, "processes": seed % 8 == 0}
    loader = fl.Pipeline(range(len(requests)), **options).map(lambda at: (requests[at], at))
    route = rng.choice(["direct", "direct", "direct", "decode", "cache"])
    loader = {"direct": loader, "decode": loader.decode().map(tuple), "cache": loader.cache()}[
        route
    ]
    grouping = rng.choice(
        [{}, {"bucket": lambda s: s[1] % 2}, {"cost": lambda s: s[1], "budget": 20}]
    )
    loader, rows = loader.batch(4, pad=value, sizes=True, **grouping), 0
    for (images, sizes), numbers in [*loader, *loader]:
        singles = [fl.submit(requests[at]).result() for at in numbers]
        assert images.dtype == singles[0].dtype
        assert_same(floats(images), padded([floats(each) for each in singles], value))
        axes = slice(1, 3) if dtype and not is_last else slice(2)
        axes = axes if route == "direct" else slice(3)
        assert sizes.tolist() == [list(each.shape[axes]) for each in singles]
        rows += len(numbers)
    assert rows == 2 * len(FILES) or (on_error == "replace" and rows > 2 * len(FILES))


def test_padding_changes_no_draw():
    samples = [fl.Image(data, T.RandomRotation(80, expand=True)) for data in FILES]
    assert_same(only_batch(samples, pad=3), padded(list(fl.Pipeline(samples)), 3))


@pytest.mark.parametrize("order", [1, -1])
def test_each_view_has_its_own_size(order):
    views = T.Views([T.CenterCrop(6), T.Resize(10)][::order])
    batch = only_batch([{"crops": fl.Image(data, views)} for data in FILES], pad=1, sizes=True)
    for view in range(2):
        singles = [fl.decode_image(data, views)[view] for data in FILES]
        assert_same(batch["crops"][view], padded(singles, 1))
        assert batch["crops_sizes"][view].tolist() == [list(each.shape[:2]) for each in singles]


def test_clips_are_padded_in_time_and_space():
    video = CASES / "video/plain.mp4"
    of_files = [fl.Video(FILES[at:], frames=count) for at, count in [(0, 2), (1, 3), (2, 1)]]
    of_videos = [fl.Video(video, T.Resize(side), frames=n) for side, n in [(8, 4), (12, 2)]]
    for requests in of_files, of_videos:
        singles = [fl.submit(each).result() for each in requests]
        clips, sizes = only_batch(requests, pad=9, sizes=True)
        assert_same(clips, padded(singles, 9))
        assert sizes.tolist() == [list(each.shape[:3]) for each in singles]


def test_annotations_keep_their_counts_and_get_the_images_sizes():
    requests = [
        fl.Annotated(fl.Image(data), boxes=np.ones((at % 3, 4)), mask=np.full(size, at, np.uint8))
        for at, (data, size) in enumerate(zip(FILES, SIZES, strict=True))
    ]
    batch = only_batch(requests, pad=0, sizes=True)
    singles = [fl.submit(each).result() for each in requests]
    for key in ("image", "boxes"):
        assert_same(batch[key], padded([each[key] for each in singles], 0))
    for at, (height, width) in enumerate(SIZES):
        assert_same(batch["mask"][at, :height, :width], singles[at]["mask"])
    assert batch["image_sizes"].tolist() == list(map(list, SIZES))
    assert batch["boxes_count"].tolist() == [at % 3 for at in range(len(FILES))]


def write_wav(path, count, channels=1):
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.arange(count * channels, dtype=np.int16).tobytes())
    return path


@pytest.mark.parametrize("route", ["direct", "decode"])
def test_audio_is_padded_with_the_value(route, tmp_path):
    paths = [write_wav(tmp_path / f"{count}.wav", count) for count in (901, 4000, 1777)]
    paths += [CASES / "audio/cbr.mp3", *sorted((CASES / "audio").glob("*.flac"))[:1]]
    form = {"sample_rate": 11025, "channels": 2, "start": 0.01}
    singles = [fl.decode_audio(path, **form) for path in paths]
    loader = fl.Pipeline([(fl.Audio(path, lengths=True, **form), "text") for path in paths])
    loader = loader.decode() if route == "decode" else loader
    (((audio, lengths), _),) = loader.batch(9, pad=-2, sizes=True)
    assert_same(audio, padded(singles, -2))
    assert lengths.tolist() == [each.shape[1] for each in singles]


def test_audio_of_a_fixed_duration_gets_its_real_lengths(tmp_path):
    paths = [write_wav(tmp_path / f"{count}.wav", count) for count in (100, 900)]
    audio, lengths = only_batch([fl.Audio(path, duration=0.1) for path in paths], pad=0, sizes=True)
    assert (audio.shape, lengths.tolist()) == ((2, 1, 800), [100, 800])


@pytest.mark.parametrize("kind", [np.array, torch.tensor, list])
def test_each_part_of_a_language_models_sample_has_its_value(kind):
    rows = [[5, 6, 7], [8], [], [1, 2]]
    samples = [{"input_ids": kind(row), "labels": kind(row), "id": 1, "text": "a"} for row in rows]
    batch = only_batch(samples, pad={"input_ids": 50256, "labels": -100}, sizes=True)
    arrays = [np.array(row, np.int64) for row in rows]
    assert_same(batch.pop("input_ids"), padded(arrays, 50256))
    assert_same(batch.pop("labels"), padded(arrays, -100))
    rest = {"input_ids_sizes": [3, 1, 0, 2], "labels_sizes": [3, 1, 0, 2], "id": [1] * 4}
    assert plain(batch) == rest | {"text": ["a"] * 4}


@pytest.mark.parametrize("seed", range(30))
def test_arrays_of_any_type_and_layout(seed):
    rng = np.random.default_rng(seed)
    dtype = rng.choice(
        ["bool", "int8", "uint16", ">i4", "int64", "float16", "float64", "complex64"]
    )
    shapes = np.where(
        rng.random(rank := rng.integers(1, 5)) < 0.6, rng.integers(5, 9, (4, rank)), 6
    )
    shapes[:, 0] *= rng.integers(0, 2, 4) if seed % 3 else 10_000 // 6 ** (rank - 1)
    arrays = [rng.integers(0, 99, shape[::-1]).astype(dtype).T for shape in shapes]
    np.testing.assert_array_equal(batch := only_batch(arrays, pad=1), padded(arrays, 1))
    assert batch.dtype == dtype and batch.flags.writeable and batch.flags.aligned


def test_bfloat16_tensors_stay_bfloat16():
    rows = [torch.ones(n, dtype=torch.bfloat16) for n in (1, 2)]
    (batch,) = fl.Pipeline(rows).batch(2, pad=-0.1).to("cpu")
    assert torch.equal(batch, torch.tensor([[1, -0.1], [1, 1]], dtype=torch.bfloat16))


Pair = collections.namedtuple("Pair", "tokens weight")


@dataclasses.dataclass
class Captioned:
    image: object
    tokens: object


def test_the_form_of_a_batch_does_not_depend_on_its_lengths():
    assert plain(only_batch([[1, 2], [3, 4]], pad=0, sizes=True)) == [[[1, 2], [3, 4]], [2, 2]]
    samples = [([1], [[0.5, 1]], (2, 3)), ([2.5, 3], [], (4, 5))]
    expected = [[[1, -1], [2.5, 3]], [[[0.5, 1]], [[9, 9]]], [[2, 4], [3, 5]]]
    assert plain(only_batch(samples, pad=(-1, 9, None))) == expected
    named = only_batch([Pair([1], 2), Pair([3, 4], 5)], pad=0, sizes=True)
    assert plain(named.tokens) == [[[1, 0], [3, 4]], [1, 2]] and named.weight.tolist() == [2, 5]
    records = [Captioned(fl.Image(FILES[at]), [1] * at) for at in (1, 2)]
    batch = only_batch(records, pad={"image": 0, "tokens": -1}, sizes=True)
    assert batch.image[1].tolist() == [[33, 17], [9, 40]]
    assert batch.tokens[0].tolist() == [[1, -1], [1, 1]]
    (packed,) = fl.Pipeline([[1, 2, 3, 4]]).pack(2).batch(2, pad=0, sizes=True)
    assert packed["tokens_sizes"].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("uint8", -1),
        ("uint8", 256),
        ("uint8", 0.5),
        ("uint8", np.nan),
        ("float16", 1e5),
        ("float32", 1e39),
        ("bfloat16", 3.4e38),
    ],
)
def test_a_value_that_the_type_cannot_hold_is_refused(dtype, value):
    loader = fl.Pipeline([fl.Image(data, T.ToTensor(dtype)) for data in FILES])
    for each in loader, loader.decode():
        with pytest.raises(ValueError, match="cannot hold the padding"):
            next(iter(each.batch(3, pad=value)))
    same = only_batch(
        [(fl.Image(FILES[0], T.ToTensor(dtype)), [1.0] * n) for n in (1, 2)], pad=value
    )
    assert_same(same[1], np.array([[1, value], [1, 1]], float))


@pytest.mark.parametrize("transform", [None, T.ToTensor(), T.ToTensor("uint8"), T.Resize((9, 9))])
@pytest.mark.parametrize("second", [0, 1])
def test_channels_are_never_padded(transform, second, tmp_path):
    (grey := tmp_path / "grey").write_bytes(FILES[0])
    (colour := tmp_path / "colour").write_bytes(FILES[second])
    loader = fl.Pipeline([fl.Image(grey, transform, mode="L"), fl.Image(colour, transform)])
    with pytest.raises(ValueError, match=r"grey gives .*colour gives .*channels"):
        next(iter(loader.batch(2, pad=0)))
    with pytest.raises(ValueError, match=r"sample 0 .*sample 1 .*channels"):
        next(iter(loader.decode().batch(2, pad=0)))


def test_mono_is_not_padded_to_stereo(tmp_path):
    loader = fl.Pipeline([fl.Audio(write_wav(tmp_path / f"{n}.wav", 99 * n, n)) for n in (1, 2)])
    for each in loader, loader.decode():
        with pytest.raises(ValueError, match="channels"):
            next(iter(each.batch(2, pad=0)))


def test_audio_with_its_length_keeps_its_channels(tmp_path):
    sounds = [fl.Audio(write_wav(tmp_path / f"{n}.wav", 99, n), lengths=True) for n in (1, 6)]
    with pytest.raises(ValueError, match="channels"):
        next(iter(fl.Pipeline(sounds).decode().batch(2, pad=0)))


def test_a_clips_sound_is_padded_with_silence(tmp_path):
    path = tmp_path / "v.mp4"
    ffmpeg("-f lavfi -i testsrc2=s=32x32:d=1 -f lavfi -i sine=d=1 {out}", out=path)
    clips = [fl.Video(path, T.Resize(8), frames=n, audio=True) for n in (2, 5)]
    batch = only_batch(clips, pad=114)
    assert (batch["video"][0, 2:] == 114).all() and np.abs(batch["audio"]).max() <= 1


def test_a_stack_with_a_further_axis_is_no_image():
    tiles = [np.ones((n, 1, 8, 9), np.float32) for n in (1, 3)]
    assert_same(only_batch(tiles, pad=0), padded(tiles, 0))


@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_one_mask_beside_three_is_no_grey_image(dtype):
    masks = [np.ones((1, 8, 9), dtype), np.ones((3, 7, 9), dtype)]
    assert_same(only_batch(masks, pad=0), padded(masks, 0))


@pytest.mark.parametrize(
    ("samples", "pad", "message"),
    [
        ([np.ones(2), np.ones(2), np.ones(3, "f")], 0, r"sample 0 .*float64.*sample 2 .*float32"),
        ([{"a": np.ones(2)}, {"a": np.ones((2, 2))}], 0, r"\['a'\] of sample 1 .*\(2, 2\)"),
        ([{"a": [1], "b": [1]}, {"a": [1], "b": [1, 2]}], {"a": 0}, r"\['b'\].*this part too"),
        ([{"a": [1]}], {"b": 0}, r"has the keys \['a'\]"),
        ([([1], [2])], (0, 0, 0), "a sequence of 2 parts"),
        ([fl.Image(FILES[0])], {"image": 0}, "takes one number"),
        ([{"a": [[1], [1, 2]]}], 0, "rows differ in length"),
        ([["a"], ["a", "b"]], 0, "lists of numbers"),
        ([{"a": [1], "a_sizes": 2}], 0, "own 'a_sizes'"),
        ([fl.Image(FILES[0]), fl.Image(FILES[1], T.ToTensor())], 0, "uint8 .*float32"),
    ],
)
def test_what_cannot_be_padded_is_named(samples, pad, message):
    with pytest.raises(ValueError, match=message):
        only_batch(samples, pad=pad, sizes=True)


def test_wrong_arguments_are_refused_at_once():
    for options in [{"pad": "0"}, {"pad": {"a": "0"}}, {"pad": 2**64}, {"sizes": True}]:
        with pytest.raises((TypeError, ValueError), match="pad"):
            fl.Pipeline([]).batch(2, **options)
    with pytest.raises(ValueError, match="cannot go with pad"):
        fl.Pipeline([]).batch(2, collate=list, pad=0)


def test_a_padded_batch_keeps_within_the_limit():
    loader = fl.Pipeline(
        [fl.Image(np.zeros(shape, np.uint8)) for shape in [(5, 99, 3), (99, 5, 3)]]
    )
    fl.set_limits(max_output_bytes=2 * 99 * 99 * 3)
    assert next(iter(loader.batch(2, pad=0))).shape == (2, 99, 99, 3)
    fl.set_limits(max_output_bytes=2 * 99 * 99 * 3 - 1)
    for each in loader, loader.decode():
        with pytest.raises(fl.DecodeError, match=r"\(2, 99, 99, 3\) is over the limit"):
            next(iter(each.batch(2, pad=0)))


def test_a_rank_whose_batch_is_all_bad_gets_no_rows():
    samples = [{"image": fl.Image(data), "ids": [1, 2]} for data in (b"bad", FILES[0])]
    loader = fl.Pipeline(samples, on_error="skip", rank=0, world_size=2)
    (batch,) = loader.batch(1, pad=0, sizes=True)
    shapes = {"image": (0, 20, 31, 3), "image_sizes": (0, 2), "ids": (0, 2), "ids_sizes": (0,)}
    assert {key: each.shape for key, each in batch.items()} == shapes


def test_lent_memory_is_asked_for_once_the_rows_are_measured():
    lent, fields = [], [[fl.Image(data) for data in FILES], [fl.Image(FILES[0], T.CenterCrop(4))]]

    def allocate(shape, dtype):
        lent.append(np.full(shape, 77, dtype))
        return lent[-1]

    decoded = Job(fields, allocate=allocate, pads=[5, None]).start().result()
    assert decoded.batch(1) is lent[0] and decoded.batch(0) is lent[1]
    assert_same(lent[1], padded([fl.decode_image(data) for data in FILES], 5))
    assert_same(decoded.sample(0, 2), fl.decode_image(FILES[2]))

    def refuse(shape, dtype):
        raise MemoryError("no pinned memory")

    with pytest.raises(MemoryError, match="no pinned"):
        Job(fields[:1], allocate=refuse, pads=[0]).start().result()


@pytest.mark.parametrize("replacement", [(4, 4), (50, 50)])
def test_a_file_that_changes_between_the_passes_is_still_right(replacement, tmp_path):
    (path := tmp_path / "changing.png").write_bytes(FILES[3])

    def allocate(shape, dtype):
        path.write_bytes(encode(picture(*replacement), "PNG"))
        return np.empty(shape, dtype)

    job = Job([[fl.Image(path), fl.Image(FILES[0])]], allocate=allocate, pads=[5])
    batch = job.start().result().batch(0)
    assert_same(batch, padded([fl.decode_image(each) for each in (path, FILES[0])], 5))


def test_an_outputs_own_fill_wins_where_a_batch_is_copied(monkeypatch):
    rules = Decoded._rules

    def with_fill(decoded, field):
        image, boxes, *rest = rules(decoded, field)
        return [image, boxes._replace(fill=-1.0), *rest]

    monkeypatch.setattr(Decoded, "_rules", with_fill)
    sources = [FILES[0], b"bad", FILES[0]]
    requests = [fl.Annotated(fl.Image(x), boxes=np.ones((n, 4))) for n, x in enumerate(sources)]
    for pad in None, 9:
        (batch,) = fl.Pipeline(requests, on_error="skip").batch(3, pad=pad)
        assert batch["boxes"][:, :, 0].tolist() == [[-1, -1], [1, 1]]


def test_rows_that_are_all_empty():
    assert_same(only_batch([[], []], pad=1), np.empty((2, 0), np.int64))
