"""The drop-in gives the same batches, with the same settings, under every start method."""

import multiprocessing
import sys

import numpy as np
import pytest
import torch
from torchvision import datasets, transforms
from torchvision.transforms import v2

import feedline as fl
from feedline.decoding.jpeg import default_checkpoint_memory
from support import probes
from support.differential import Calls, compare
from support.processes import run

fork_and_forkserver = pytest.mark.parametrize("start_method", ["fork", "forkserver"])


@pytest.fixture
def changed_settings(tmp_path):
    defaults = probes.get_settings()
    fl.set_limits(max_pixels=12345)
    fl.set_limits(max_jpeg_scans=77)
    fl.set_storage_options(timeout=1.5)
    fl.set_storage_options(retries=0)
    fl.set_cache(tmp_path / "cache", "1MB")
    fl.set_jpeg_options(own_huffman=False, checkpoint_memory="8MB")
    fl.set_num_threads(7)
    changed = probes.get_settings()
    assert all(changed[name] != defaults[name] for name in defaults)
    yield changed
    fl.set_jpeg_options(own_huffman=True, checkpoint_memory=default_checkpoint_memory())


@pytest.mark.parametrize(
    ("loader_class", "start_method"),
    [
        (fl.DataLoader, "fork"),
        (fl.DataLoader, "forkserver"),
        (fl.DataLoader, "spawn"),
        (torch.utils.data.DataLoader, "forkserver"),
    ],
)
def test_settings_reach_workers(changed_settings, loader_class, start_method):
    dataset = Calls(probes.get_settings, [0]) + probes.SettingsAtUnpickling()
    loader = loader_class(dataset, None, num_workers=1, multiprocessing_context=start_method)
    assert list(loader) == [changed_settings] * 2


@fork_and_forkserver
def test_workers_see_the_current_environment(monkeypatch, tmp_path, start_method):
    def load_in_worker(function, inputs):
        options = {"num_workers": 1, "multiprocessing_context": start_method}
        return list(fl.DataLoader(Calls(function, inputs), None, **options))

    assert load_in_worker(probes.get_variable, ["FEEDLINE_CACHE_DIR"]) == ["unset"]
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("HF_TOKEN")
    assert load_in_worker(probes.get_variable, ["HF_TOKEN"]) == ["unset"]
    assert load_in_worker(probes.get_settings, [0])[0]["cache_directory"] == str(tmp_path)
    fl.set_cache(None)
    assert load_in_worker(probes.get_settings, [0])[0]["cache_directory"] is None


@fork_and_forkserver
def test_later_epochs_download_nothing(web, image_folder, tmp_path, start_method):
    (web.root / "a.jpg").write_bytes(data := next(image_folder.glob("*/*.jpg")).read_bytes())
    fl.set_cache(tmp_path / "cache")
    dataset = Calls(fl.decode_image, [f"{web.url}/a.jpg"])
    loader = fl.DataLoader(dataset, None, num_workers=1, multiprocessing_context=start_method)
    for _ in range(3):
        assert np.array_equal(next(iter(loader)), fl.decode_image(data))
    assert web.sent == [len(data)]


@fork_and_forkserver
@pytest.mark.parametrize(
    "steps",
    [
        [transforms.RandomResizedCrop(32), transforms.ToTensor()],
        [v2.ToImage(), v2.RandomResizedCrop(32), v2.ToDtype(torch.float32, scale=True)],
    ],
)
def test_jpegs_are_decoded_natively(image_folder, steps, start_method):
    dataset = datasets.ImageFolder(image_folder, transforms.Compose(steps))
    options = {"shuffle": True, "multiprocessing_context": start_method}
    assert compare(dataset, tolerance=1 / 255, **options).pool_share == 1


@fork_and_forkserver
def test_the_default_start_method_is_followed(start_method):
    previous = multiprocessing.get_start_method()
    multiprocessing.set_start_method(start_method, force=True)
    try:
        (worker,) = (batches := iter(fl.DataLoader(range(1), num_workers=1)))._workers
        assert worker._start_method == start_method
        assert len(list(batches)) == 1
    finally:
        multiprocessing.set_start_method(previous, force=True)


USES_OBSTORE_AT_IMPORT = """
import sys, feedline as fl
from feedline import DataLoader
from support.differential import Calls
fl.probe_image(sys.argv[1])
if __name__ == "__main__":
    (batch,) = DataLoader(Calls(fl.decode_image, sys.argv[1:]), num_workers=1)
    print(tuple(batch.shape))
"""


def test_workers_read_storage_that_the_fork_server_has_used(web, image_folder, tmp_path):
    """obstore does not survive a fork, and the server runs the script's top level."""
    (web.root / "bucket").mkdir()
    (web.root / "bucket/a.jpg").write_bytes(data := next(image_folder.glob("*/*.jpg")).read_bytes())
    (script := tmp_path / "train.py").write_text(USES_OBSTORE_AT_IMPORT)
    # This variable selects obstore for S3.
    variables = {"AWS_ENDPOINT_URL": web.url, "AWS_ALLOW_INVALID_CERTIFICATES": "false"}
    output = run([sys.executable, script, "s3://bucket/a.jpg"], **variables).stdout
    assert output.strip() == str((1, *fl.decode_image(data).shape))


def test_a_variable_that_the_dataset_sets_as_it_is_unpickled_is_kept():
    dataset = Calls(probes.get_variable, [probes.SetsVariableAtUnpickling()])
    loader = fl.DataLoader(dataset, None, num_workers=1, multiprocessing_context="forkserver")
    assert list(loader) == ["set"]


def test_a_script_without_a_main_guard_is_told_so(tmp_path):
    code = "from feedline import DataLoader; list(DataLoader(range(2), num_workers=1))"
    (script := tmp_path / "train.py").write_text(code)
    errors = run([sys.executable, script], expect=1).stderr
    assert 'is under `if __name__ == "__main__":`' in errors.rstrip().splitlines()[-1]
