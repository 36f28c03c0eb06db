"""The drop-in pins for the trainer's device. CUDA's calls are recorded, and not made."""

import contextlib
import threading

import pytest
import torch
from torchvision import datasets, transforms

import feedline as fl
from feedline import transforms as T

RANKS_DEVICE = 3


@pytest.fixture
def pinned(monkeypatch):
    """Maps each pinned tensor's address to how it was made, and for which device."""
    blocks, current, empty = {}, threading.local(), torch.empty
    current.device = RANKS_DEVICE

    def device():
        return getattr(current, "device", 0)

    def set_device(index):
        current.device = index

    @contextlib.contextmanager
    def use_device(index):
        before, current.device = device(), index
        yield
        current.device = before

    def note(tensor, how):
        blocks[tensor.data_ptr()] = how, device(), tensor
        return tensor

    def allocate(*arguments, pin_memory=False, **options):
        tensor = empty(*arguments, **options)
        return note(tensor, "allocated") if pin_memory else tensor

    def pin_memory(self, *_):
        return self if self.data_ptr() in blocks else note(self.clone(), "copied")

    for owner, name, value in [
        (torch, "empty", allocate),
        (torch.Tensor, "pin_memory", pin_memory),
        (torch.cuda, "is_available", lambda: True),
        (torch.cuda, "is_initialized", lambda: True),
        (torch.cuda, "current_device", device),
        (torch.cuda, "set_device", set_device),
        (torch.cuda, "device", use_device),
        (torch.accelerator, "is_available", lambda: True),
        (torch.accelerator, "current_accelerator", lambda: torch.device("cuda")),
        (torch.accelerator, "current_device_index", device),
        (torch.accelerator, "set_device_index", set_device),
    ]:
        monkeypatch.setattr(owner, name, value)
    return blocks


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("has_requests", [False, True])
def test_batches_are_pinned_for_the_ranks_device(pinned, image_folder, has_requests, workers):
    dataset = datasets.ImageFolder(
        image_folder, transforms.Compose([transforms.Resize((9, 9)), transforms.ToTensor()])
    )
    if has_requests:
        dataset = fl.ImageFolder(image_folder, T.Resize((9, 9)))
    options = {"num_workers": workers}
    batches = list(fl.DataLoader(dataset, 4, pin_memory=True, **options))
    torch.testing.assert_close(batches, list(fl.DataLoader(dataset, 4, **options)), rtol=0, atol=0)
    how = "allocated" if has_requests or workers else "copied"
    for images, labels in batches:
        assert pinned[images.data_ptr()][:2] == (how, RANKS_DEVICE)
        assert pinned[labels.data_ptr()][:2] == ("copied", RANKS_DEVICE)
