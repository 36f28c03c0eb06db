import multiprocessing
import os
from pathlib import Path

import pytest

import feedline as fl
from feedline import inheritance
from feedline.storage.settings import settings
from support.chains import write_data
from support.hub import Hub
from support.media import write_image_folder
from support.servers import WebServer

# Apart from other test processes, and from the user's own jobs.
os.environ["FEEDLINE_CHECKPOINT_GROUP"] = os.urandom(8).hex()
# Most tests' datasets are closures, which only a fork can pass on. The others name their start
# method, or run a script with the default. Preloading spares each worker the import of torch.
multiprocessing.set_start_method("fork", force=True)
multiprocessing.set_forkserver_preload(["feedline.torch", "pytest", "torchvision.transforms.v2"])


@pytest.fixture(scope="session")
def sample_data():
    """Real files that are too large, or not ours, to keep in the repository."""
    folder = Path(os.environ.get("FEEDLINE_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip("set FEEDLINE_TEST_DATA to run the tests on real files")
    return folder


@pytest.fixture(scope="session")
def image_folder(tmp_path_factory):
    """23 JPEGs of different sizes in 3 classes."""
    return write_image_folder(tmp_path_factory.mktemp("images"), 23, classes=3)


@pytest.fixture(scope="session")
def chain_data(tmp_path_factory):
    """The files that the random pipelines read."""
    return write_data(tmp_path_factory.mktemp("chains"))


@pytest.fixture
def web(tmp_path):
    (tmp_path / "www").mkdir()
    with WebServer(tmp_path / "www") as server:
        yield server


@pytest.fixture
def hub(restore_settings, monkeypatch):
    with Hub() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        yield server


@pytest.fixture(autouse=True)
def restore_settings(tmp_path_factory, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "HF_TOKEN", "FEEDLINE_CACHE")):
            monkeypatch.delenv(name)
    # With keys and an endpoint, no client looks for a cloud's metadata service.
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "tester")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-a-secret")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:1")
    monkeypatch.setenv("HF_TOKEN", "hf_dummy")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "user-cache"))
    monkeypatch.setattr(settings, "cache", None)
    monkeypatch.setattr(inheritance._settings, "calls", {})
    # A test's server may get the port of an earlier one, which had other habits.
    monkeypatch.setattr("feedline.storage.web._ranging_servers", set())
    fl.set_storage_options(timeout=10, retries=3)
    limits, threads = fl.get_limits(), fl.get_num_threads()
    yield
    fl.set_limits(**limits)
    fl.set_num_threads(threads)
    fl.set_index_memory("256MB")
