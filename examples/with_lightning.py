"""Lightning on two processes, with a checkpoint that resumes mid-epoch: with_lightning.py FOLDER

Lightning saves and restores any loader that has `state_dict`, and adds no sampler to a pipeline.
"""

import argparse
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from shutdown import end_process_group
from tiny import TRAIN, classifier

import feedline as fl


class Classifier(lightning.LightningModule):
    def __init__(self, images: fl.ImageFolder) -> None:
        super().__init__()
        self.images, self.net = images, classifier(len(images.classes))

    def train_dataloader(self) -> fl.Pipeline:
        return fl.Pipeline(self.images, shuffle=True, on_error="replace").batch(2).to(self.device)

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        images, labels = batch
        print(f"labels {labels.tolist()}\n", end="", flush=True)
        return torch.nn.functional.cross_entropy(self.net(images), labels)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), 0.01)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint"))
    parser.add_argument("--stop-after", type=int, default=-1, help="steps, to try resuming")
    options = parser.parse_args()
    trainer = lightning.Trainer(
        devices=2,
        max_epochs=1,
        max_steps=options.stop_after,
        callbacks=[
            ModelCheckpoint(
                options.checkpoint, "latest", every_n_train_steps=2, enable_version_counter=False
            )
        ],
        logger=False,
        enable_progress_bar=False,
    )
    latest = options.checkpoint / "latest.ckpt"
    trainer.fit(
        Classifier(fl.ImageFolder(options.folder, TRAIN)),
        ckpt_path=latest if latest.exists() else None,
    )
    del trainer
    end_process_group()
