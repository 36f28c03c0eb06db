"""These use nothing from the rest of the suite, whose packages a GPU machine may lack."""

import asyncio
import dataclasses
import gc
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch
from torchvision import datasets, transforms
from torchvision.transforms import v2

import feedline as fl
from feedline import transforms as T

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

CASES = Path(__file__).parents[1] / "cases"


@pytest.fixture(scope="module")
def image_folder(tmp_path_factory):
    """23 JPEGs of different sizes in 3 classes."""
    root, rng = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    for number in range(23):
        (folder := root / f"class{number % 3}").mkdir(exist_ok=True)
        pixels = rng.integers(0, 256, (40 + number, 90 - number, 3), np.uint8)
        PIL.Image.fromarray(pixels).save(folder / f"{number:03}.jpg")
    return root


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(autouse=True)
def no_garbage():
    """What one failed test leaves on the device must not abort the forked workers of the next."""
    gc.collect()


def on_host(value):
    """Copy a batch back, and check that all of it was on the GPU."""
    if isinstance(value, dict):
        return {key: on_host(each) for key, each in value.items()}
    if isinstance(value, (tuple, list)):
        return [on_host(each) for each in value]
    assert value.is_cuda
    return value.cpu()


def assert_arrives_whole(make_pipeline):
    with make_pipeline().to("cuda") as ours, make_pipeline().to("cpu") as expected:
        for _ in range(2):
            arrived = list(ours)
            assert arrived
            torch.testing.assert_close(on_host(arrived), list(expected), rtol=0, atol=0)


def batches(image_folder, dtype="float32"):
    transform = T.Compose([T.RandomResizedCrop(224), T.ToTensor(dtype)])
    return fl.Pipeline(fl.ImageFolder(image_folder, transform), shuffle=True).repeat(20).batch(8)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "bfloat16", "float32"])
def test_equals_the_host(image_folder, dtype):
    for ours, expected in zip(
        batches(image_folder, dtype).to("cuda"), batches(image_folder, dtype).to("cpu"), strict=True
    ):
        assert all(
            each.is_cuda and torch.equal(each.cpu(), other)
            for each, other in zip(ours, expected, strict=True)
        )


@pytest.mark.parametrize("own_stream", [False, True])
def test_a_slow_consumer_never_sees_a_buffer_reused(image_folder, own_stream):
    """The GPU reads each batch long after Python has dropped it and later ones have been copied."""
    copies = []
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else torch.cuda.current_stream()):
        for images, _ in batches(image_folder).to("cuda"):
            torch.cuda._sleep(50_000_000)
            copies.append(images.clone())
            del images
    torch.cuda.synchronize()
    for copy, (expected, _) in zip(copies, batches(image_folder).to("cpu"), strict=True):
        assert torch.equal(copy.cpu(), expected)


@pytest.mark.parametrize("kind", ["plain", "async"])
def test_a_step_after_the_copy_is_on_the_consumers_stream(image_folder, kind):
    """The step is slow on the GPU, and the loop moves to yet another stream as it goes."""
    first, second, seen = torch.cuda.Stream(), torch.cuda.Stream(), set()

    def double(batch):
        seen.add(torch.cuda.current_stream())
        torch.cuda._sleep(20_000_000)
        return batch[0] * 2

    async def double_later(batch):
        await asyncio.sleep(0)
        return double(batch)

    with torch.cuda.stream(first):
        step = double if kind == "plain" else double_later
        doubled = iter(batches(image_folder).take(20).to("cuda").map(step, 2))
        copies = [next(doubled).clone() for _ in range(10)]
    with torch.cuda.stream(second):
        copies += [images.clone() for images in doubled]
    torch.cuda.synchronize()
    assert seen == {first}
    for copy, (expected, _) in zip(copies, batches(image_folder).take(20).to("cpu"), strict=True):
        assert torch.equal(copy.cpu(), expected * 2)


@pytest.mark.parametrize(
    "mix", [T.MixUp(num_classes=3), T.CutMix(num_classes=3)], ids=["MixUp", "CutMix"]
)
def test_mixing_on_the_device_equals_the_host(image_folder, mix):
    ours, expected = (list(batches(image_folder).take(6).to(d).map(mix)) for d in ("cuda", "cpu"))
    torch.testing.assert_close(on_host(ours), expected)


@pytest.mark.parametrize("is_decoded_first", [False, True])
def test_padded_images(image_folder, is_decoded_first):
    def make():
        samples = fl.Pipeline(fl.ImageFolder(image_folder, T.ToTensor()), shuffle=True)
        return (samples.decode() if is_decoded_first else samples).batch(5, pad=0, sizes=True)

    assert_arrives_whole(make)


def test_tokens_padded_within_a_budget():
    samples = [{"ids": list(range(1 + n * n % 91))} for n in range(200)]
    options = {"cost": lambda sample: len(sample["ids"]), "budget": 512, "pad": {"ids": -1}}
    assert_arrives_whole(lambda: fl.Pipeline(samples, shuffle=True).batch(16, **options))


def test_audio_of_unequal_lengths():
    sounds = [
        fl.Audio(CASES / "audio" / name, sample_rate=8000, channels=1, start=start)
        for name in ("s16.wav", "s24.flac", "cbr.mp3")
        for start in (0, 0.05)
    ]
    assert_arrives_whole(lambda: fl.Pipeline(sounds).batch(2))


@pytest.mark.parametrize("is_cropped", [False, True])
def test_boxes_and_masks(image_folder, is_cropped):
    """The first batch has no object at all, so some of its tensors are empty."""
    crop = [T.RandomCrop(32)] * is_cropped
    transform = T.Compose([*crop, T.RandomHorizontalFlip(), T.ToTensor()])
    samples = []
    for number, path in enumerate(sorted(image_folder.rglob("*.jpg"))):
        count, info = (number >= 4) * (number % 3), fl.probe_image(path)
        mask = np.arange(info.height * info.width).reshape(info.height, -1).astype(np.uint8)
        objects = {"boxes": [[2, 3, 30, 35]] * count, "labels": [number] * count}
        samples.append(fl.Annotated(fl.Image(path, transform), mask=mask, mask_fill=255, **objects))
    assert_arrives_whole(lambda: fl.Pipeline(samples).batch(4, pad=None if is_cropped else 0))


@pytest.mark.parametrize(
    ("crop", "clips"),
    [(T.RandomResizedCrop(24), {}), (T.ThreeCrop(24), {"clips": 2}), (T.Resize(24), {})],
    ids=["one crop", "several clips and crops", "size unknown beforehand"],
)
def test_video(crop, clips):
    transform = T.Compose([T.Resize(32), crop, T.ToTensor()])
    clip = fl.Video(CASES / "video/b_frames.mp4", transform, frames=4, start="random", **clips)
    assert_arrives_whole(lambda: fl.Pipeline([clip] * 7).batch(3))


def test_a_batch_that_skips_a_bad_sample(image_folder):
    files = [*sorted(image_folder.rglob("*.jpg"))[:6], b"not a JPEG"]
    images = [fl.Image(file, T.Resize((8, 8))) for file in files]
    assert_arrives_whole(lambda: fl.Pipeline(images, on_error="skip").batch(4))


@pytest.mark.parametrize(
    "make",
    [
        lambda n: torch.tensor([[n], [n + 1]]).expand(2, 5),
        lambda n: np.arange(n, n + 12).reshape(3, 4).T[::2],
        lambda n: np.array(n),
        lambda n: np.zeros((0, 4), np.float32),
        lambda n: (n * torch.eye(3)).to_sparse(),
    ],
    ids=["expanded", "strided", "no axes", "empty", "sparse"],
)
@pytest.mark.parametrize("has_later_step", [False, True])
def test_unusual_tensors_from_a_collate_function(make, has_later_step):
    loader = fl.Pipeline(range(1, 4)).batch(1, collate=lambda rows: make(rows[0])).to("cuda")
    arrived = on_host(list(loader.map(lambda batch: batch) if has_later_step else loader))
    torch.testing.assert_close(arrived, [torch.as_tensor(make(n)) for n in range(1, 4)])


def test_an_array_inside_the_users_pinned_tensor():
    """torch cannot tell that a copy is reading from it, and would give its memory to the next."""

    def collate(rows):
        return torch.empty(1 << 22, pin_memory=True).fill_(rows[0]).numpy()[1:]

    arrived = on_host(list(fl.Pipeline(range(12)).batch(1, collate=collate).to("cuda")))
    assert [(each.min(), each.max()) for each in arrived] == [(n, n) for n in range(12)]


def validate():
    """A forked worker that freed a batch on the device would call CUDA, and abort."""
    for kind in (torch.utils.data.DataLoader, fl.DataLoader):
        loader = kind(range(9), 2, num_workers=2, worker_init_fn=lambda _: gc.collect(), timeout=30)
        assert torch.cat(list(loader)).tolist() == list(range(9))


@pytest.mark.parametrize("ending", ["finished", "break", "closed"])
def test_workers_fork_after_a_pipeline_is_dropped(image_folder, ending):
    gc.disable()
    try:
        loader = fl.Pipeline(fl.ImageFolder(image_folder, T.Resize((8, 8)))).batch(4).to("cuda")
        assert all(loader) if ending == "finished" else next(iter(loader))
        if ending == "closed":
            loader.close()
        del loader
        validate()
    finally:
        gc.enable()


def test_workers_fork_while_batches_wait_on_the_device(image_folder):
    expected = list(batches(image_folder).take(6).to("cpu"))
    with batches(image_folder).take(6).to("cuda") as training:
        steps = iter(training)
        arrived = [next(steps)]
        validate()
        torch.testing.assert_close(on_host([*arrived, *steps]), expected, rtol=0, atol=0)


@dataclasses.dataclass(frozen=True)
class Example:
    image: object
    label: int


@pytest.mark.parametrize("processes", [0, 3])
def test_dataclasses_reach_the_device_also_from_workers_forked_beside_cuda(image_folder, processes):
    torch.ones(1).cuda()
    source = fl.ImageFolder(image_folder, T.RandomResizedCrop(32))
    loader = fl.Pipeline(source, processes=processes).map(lambda s: Example(*s)).batch(4).to("cuda")
    expected = fl.Pipeline(source).map(lambda s: Example(*s)).batch(4).to("cpu")
    for _ in range(2):
        for ours, theirs in zip(loader, expected, strict=True):
            torch.testing.assert_close(on_host(vars(ours)), vars(theirs), rtol=0, atol=0)


def test_exit_while_a_step_waits_for_the_gpu():
    code = """
    import sys, torch, feedline as fl
    def spin(batch):
        while batch[0] > 0:
            torch.cuda._sleep(50_000_000)
        return batch
    batches = iter(fl.Pipeline(range(99)).batch(2).to("cuda").map(spin))
    next(batches)
    sys.exit(7)
    """
    rehearsal = "import fake_cuda" if "fake_cuda" in sys.modules else ""
    command = [sys.executable, "-c", rehearsal + textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 7, done.stderr


def test_submit_into_pinned_memory(image_folder):
    requests = [fl.Image(path, T.Resize((8, 8))) for path in image_folder.rglob("*.jpg")]
    pinned = torch.empty((len(requests), 8, 8, 3), dtype=torch.uint8, pin_memory=True)
    on_device = fl.submit(requests, out=pinned).result().to("cuda", non_blocking=True)
    assert (on_device.cpu().numpy() == fl.submit(requests).result()).all()


def test_the_drop_in_pins(image_folder):
    loader = fl.DataLoader(fl.ImageFolder(image_folder, T.Resize((8, 8))), 4, pin_memory=True)
    assert all(images.is_pinned() and labels.is_pinned() for images, labels in loader)


@pytest.mark.parametrize("persistent", [False, True])
def test_images_that_wait_are_decoded_into_pinned_memory(image_folder, persistent):
    crop = transforms.Compose([transforms.CenterCrop(32), transforms.ToTensor()])
    dataset = datasets.ImageFolder(image_folder, crop)
    options = {"num_workers": 2, "pin_memory": True, "persistent_workers": persistent}
    ours, theirs = (
        kind(dataset, 4, **options) for kind in (fl.DataLoader, torch.utils.data.DataLoader)
    )
    for _ in range(2):
        copies = [images.cuda(non_blocking=True) for images, _ in ours if images.is_pinned()]
        assert torch.equal(torch.cat(copies).cpu(), torch.cat([images for images, _ in theirs]))
    assert ours.stats().pool_share == 1


def test_the_drop_in_reuses_no_pinned_batch_that_is_yet_to_be_copied(image_folder):
    """Each copy waits behind a slow step, while Python drops the batch and takes later ones."""
    crop = v2.Compose([v2.CenterCrop(32), v2.ToImage()])
    dataset = torch.utils.data.ConcatDataset([datasets.ImageFolder(image_folder, crop)] * 5)
    copies = []
    for images, _ in fl.DataLoader(dataset, 4, num_workers=2, pin_memory=True):
        assert images.is_pinned()
        torch.cuda._sleep(50_000_000)
        copies.append(images.to("cuda", non_blocking=True))
    expected = [images for images, _ in torch.utils.data.DataLoader(dataset, 4)]
    assert torch.equal(torch.cat(on_host(copies)), torch.cat(expected))


def test_the_drop_in_is_left_early_and_begun_again(image_folder):
    crop = transforms.Compose([transforms.CenterCrop(32), transforms.PILToTensor()])
    dataset = datasets.ImageFolder(image_folder, crop)
    loader = fl.DataLoader(dataset, 2, num_workers=2, pin_memory=True, persistent_workers=True)
    next(iter(loader))
    copies = [[each.cuda(non_blocking=True) for each in batch] for batch in loader]
    torch.testing.assert_close(on_host(copies), list(torch.utils.data.DataLoader(dataset, 2)))
