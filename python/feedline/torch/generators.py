"""The global random generators of Python, NumPy and torch, as data."""

import base64
import contextlib
import copy
import random
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

# By the library's name: the bytes of its state, and then any numbers that go with them.
type Snapshot = dict[str, tuple[Any, ...]]

_PYTHON_WORDS = struct.Struct("<625I")
_LARGEST_STATE = 1 << 16


def capture() -> Snapshot:
    _, words, gaussian = random.getstate()
    snapshot: Snapshot = {
        "python": (_PYTHON_WORDS.pack(*words), gaussian),
        "torch": (state_bytes(torch.default_generator),),
    }
    if (state := np.random.get_state(legacy=False))["bit_generator"] == "MT19937":
        key, position = state["state"]["key"], state["state"]["pos"]
        snapshot["numpy"] = key.tobytes(), position, state["has_gauss"], state["gauss"]
    return snapshot


def restore(snapshot: Snapshot) -> None:
    for name, (data, *numbers) in snapshot.items():
        if name == "python":
            random.setstate((3, _PYTHON_WORDS.unpack(data), *numbers))
        elif name == "numpy":
            position, has_gaussian, gaussian = numbers
            key = np.frombuffer(data, np.uint32)
            np.random.set_state(("MT19937", key, position, has_gaussian, gaussian))
        else:
            set_state_bytes(torch.default_generator, data)


def reseed(stream: int) -> None:
    """Move each generator elsewhere, by its own state and by `stream`."""
    random.seed(random.getrandbits(62) + stream)
    np.random.seed([np.random.randint(2**31), stream])
    torch.default_generator.manual_seed(int(torch.randint(2**31, (), device="cpu")) + stream)


@contextlib.contextmanager
def kept() -> Iterator[None]:
    """Undo all draws and seeding. `torch.manual_seed` reaches CUDA, started or not."""
    cuda, before = torch.cuda, capture()
    devices = cuda.get_rng_state_all() if cuda.is_initialized() else None
    queued_seeds = copy.copy(vars(cuda._lazy_seed_tracker))
    try:
        yield
    finally:
        restore(before)
        vars(cuda._lazy_seed_tracker).update(queued_seeds)
        if devices is not None:
            cuda.set_rng_state_all(devices)


def state_bytes(generator: Any) -> bytes:
    return generator.get_state().numpy().tobytes()


def set_state_bytes(generator: Any, data: bytes) -> None:
    generator.set_state(torch.from_numpy(np.frombuffer(data, np.uint8).copy()))


def to_text(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data)).decode()


def from_text(text: str) -> bytes:
    return zlib.decompressobj().decompress(base64.b64decode(text), _LARGEST_STATE)
