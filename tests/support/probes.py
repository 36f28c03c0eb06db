"""Dataset functions that report a worker's state. Workers import them under every start method."""

import os

import feedline as fl
from feedline import _native
from feedline.storage.settings import disk_cache, settings


def get_settings(_=None):
    return {
        "limits": fl.get_limits(),
        "thread_count": fl.get_num_threads(),
        "storage": [settings.timeout, settings.retries],
        "cache_directory": (cache := disk_cache()) and cache.directory,
        "uses_own_huffman": _native.uses_own_huffman(),
        "checkpoint_memory": (_native.shared_checkpoints() or [0])[0],
    }


def get_variable(name):
    return os.environ.get(name, "unset")


class SettingsAtUnpickling:
    """A dataset that opens its files as it is unpickled needs the settings by then."""

    def __init__(self):
        self.settings = get_settings()

    def __reduce__(self):
        return type(self), ()

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return self.settings


class SetsVariableAtUnpickling:
    """It is unpickled as the variable's name."""

    def __reduce__(self):
        return set_variable, ("SET_BY_DATASET",)


def set_variable(name):
    os.environ[name] = "set"
    return name
