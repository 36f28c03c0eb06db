"""Lightning and Accelerate build loaders anew, and save and load their states."""

import json
import multiprocessing
import re
import sys

import pytest
import torch
from torch.utils import data
from torchvision import datasets, transforms

import feedline as fl
from support.differential import assert_alike, seed_all
from support.loaders import AUGMENT, epoch
from support.processes import on_gloo, run

pytestmark = pytest.mark.filterwarnings("ignore")
TRAIN = transforms.Compose([transforms.RandomResizedCrop(32), transforms.ToTensor()])


@pytest.mark.parametrize("is_stateful", [False, True])
def test_accelerates_loader_is_torchs_and_native(image_folder, is_stateful, caplog):
    from accelerate.data_loader import prepare_data_loader, skip_first_batches

    def train(kind):
        seed_all(0)
        loader = kind(datasets.ImageFolder(image_folder, TRAIN), 3, shuffle=True, num_workers=2)
        prepared = prepare_data_loader(
            loader, num_processes=2, process_index=1, use_stateful_dataloader=is_stateful
        )
        return loader, [*prepared, *skip_first_batches(prepared, 2)]

    (loader, ours), (_, expected) = train(fl.DataLoader), train(data.DataLoader)
    assert_alike(ours, expected, 1 / 255)
    assert loader.stats().pool_share == 1
    loader.state_dict()
    assert "skip_first_batches" in caplog.text


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("start_method", ["fork", "forkserver"])
def test_accelerates_loader_decodes_requests(image_folder, start_method, workers):
    from accelerate.data_loader import prepare_data_loader, skip_first_batches

    context = multiprocessing.get_context(start_method) if workers else None
    options = {"num_workers": workers, "multiprocessing_context": context}
    loader = fl.DataLoader(fl.ImageFolder(image_folder, AUGMENT), 4, **options)
    assert (loader.collate_fn, loader.multiprocessing_context) == (data.default_collate, context)
    for built in (prepare_data_loader(loader), skip_first_batches(loader, 0)):
        first, second = epoch(built), epoch(built)
        assert [labels for _, labels in first] == [labels for _, labels in epoch(loader)]
        assert torch.tensor(first[0][0]).shape == (4, 12, 12, 3) and first != second
    bad = fl.DataLoader([fl.Image(__file__)], **options)
    with pytest.raises(fl.DecodeError, match="test_rebuilding"):
        list(prepare_data_loader(bad))


LIGHTNING = """
import json, sys, lightning, torch
from feedline import DataLoader
from lightning.pytorch.callbacks import ModelCheckpoint
from shutdown import end_process_group

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))

    def train_dataloader(self):
        return DataLoader(range(16), 2, shuffle=True, num_workers=1, lazy_images=False)

    def training_step(self, batch):
        assert not self.trainer.train_dataloader.lazy_images
        step = [self.global_step, self.global_rank, batch.tolist()]
        print(f"step {json.dumps(step)}\\n", end="", flush=True)
        return self.weight.sum()

    def validation_step(self, batch):
        assert self.trainer.val_dataloaders.lazy_images

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

if __name__ == "__main__":
    saver = ModelCheckpoint(".", "{step}", save_top_k=-1, every_n_train_steps=1)
    trainer = lightning.Trainer(
        devices=2, max_epochs=2, callbacks=[saver], logger=False, enable_progress_bar=False
    )
    held_out = DataLoader(range(4), 2)
    trainer.fit(Model(), val_dataloaders=held_out, ckpt_path=next(iter(sys.argv[1:]), None))
    del trainer
    end_process_group()
"""


def test_lightnings_ranks_resume_from_rank_0s_state(tmp_path):
    (script := tmp_path / "train.py").write_text(LIGHTNING)

    def fit(*checkpoint):
        output = run([sys.executable, script, *checkpoint], cwd=tmp_path, **on_gloo()).stdout
        return sorted(map(json.loads, re.findall(r"step (\[.*\]\])", output)))

    whole = fit()
    assert len(whole) == 16
    assert fit("step=6.ckpt") == whole[12:]


class Unsized(data.IterableDataset):
    def __iter__(self):
        return iter(range(8))


LOADERS = {
    "sampler": lambda: fl.DataLoader(
        range(8), 2, sampler=data.DistributedSampler(range(8), 1, 0), num_workers=1
    ),
    "iterable": lambda: fl.DataLoader(Unsized(), 2, num_workers=1),
    "pipeline": lambda: fl.Pipeline(range(8), shuffle=True).batch(2).to("cpu"),
    "filter": lambda: fl.Pipeline(range(9), shuffle=True).filter(bool).batch(2).to("cpu"),
}


@pytest.mark.parametrize("kind", LOADERS)
def test_lightning_resumes_from_any_step_with_no_batch_or_epoch_lost(tmp_path, kind):
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

        def training_step(self, batch):
            self.seen.append((self.current_epoch, batch.tolist()))
            return self.weight.sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def fit(checkpoint=None):
        saver = lightning.pytorch.callbacks.ModelCheckpoint(
            tmp_path, "{step}", save_top_k=-1, every_n_train_steps=1
        )
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_epochs=3,
            callbacks=[saver],
            logger=False,
            enable_progress_bar=False,
        )
        trainer.fit(model := Model(), LOADERS[kind](), ckpt_path=checkpoint)
        return model.seen

    whole = fit()
    for step in (1, 3, 4, 6):
        assert fit(tmp_path / f"step={step}.ckpt") == whole[step:]
