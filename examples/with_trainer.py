"""Hugging Face's Trainer, resuming mid-epoch: torchrun with_trainer.py FOLDER [--pipeline]

It is fed by an unchanged torchvision dataset or, with --pipeline, by a feedline pipeline.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
from shutdown import end_process_group
from tiny import TRAIN, classifier
from torchvision import datasets, transforms
from transformers import Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint

import feedline as fl


def as_inputs(batch: Any) -> dict[str, torch.Tensor]:
    return {"pixel_values": batch[0], "labels": batch[1]}


def collate(samples: list[Any]) -> dict[str, torch.Tensor]:
    return as_inputs(torch.utils.data.default_collate(samples))


class LoaderTrainer(Trainer):
    """Accelerate shards the loader, and on resuming skips the batches that were seen."""

    def get_train_dataloader(self) -> Any:
        size = self.args.per_device_train_batch_size
        self.loader = fl.DataLoader(
            self.train_dataset, size, shuffle=True, num_workers=1, collate_fn=self.data_collator
        )
        return self.accelerator.prepare(self.loader)


class PipelineTrainer(Trainer):
    """A pipeline shards itself, and its state goes into each checkpoint."""

    def get_train_dataloader(self) -> fl.Pipeline:
        samples = fl.Pipeline(self.train_dataset, shuffle=True, seed=self.args.seed)
        batches = samples.batch(self.args.per_device_train_batch_size).map(as_inputs)
        self.loader = batches.to(self.args.device)
        if checkpoint := get_last_checkpoint(self.args.output_dir):
            self.loader.load_state_dict(json.loads(Path(checkpoint, "pipeline.json").read_text()))
        self.add_callback(SavePipeline)
        return self.loader

    def get_resumed_dataloader(self, dataloader: fl.Pipeline, num_batches: int) -> fl.Pipeline:
        return dataloader


class SavePipeline(TrainerCallback):
    def on_save(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if state.is_world_process_zero:
            path = Path(args.output_dir, f"checkpoint-{state.global_step}", "pipeline.json")
            path.write_text(json.dumps(parts["train_dataloader"].state_dict()))


class StopEarly(TrainerCallback):
    def on_step_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if state.global_step == options.stop_after:
            control.should_save = control.should_training_stop = True


class Model(torch.nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.net = classifier(classes)

    def forward(self, pixel_values: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        print(f"labels {labels.tolist()}\n", end="", flush=True)
        return {"loss": torch.nn.functional.cross_entropy(self.net(pixel_values), labels)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--pipeline", action="store_true")
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint"))
    parser.add_argument("--stop-after", type=int, help="steps, to try resuming")
    options = parser.parse_args()
    options.checkpoint.mkdir(exist_ok=True)

    if options.pipeline:
        kind, images = PipelineTrainer, fl.ImageFolder(options.folder, TRAIN)
    else:
        train = transforms.Compose([transforms.RandomResizedCrop(32), transforms.ToTensor()])
        kind, images = LoaderTrainer, datasets.ImageFolder(options.folder, train)
    arguments = TrainingArguments(
        options.checkpoint,
        per_device_train_batch_size=2,
        num_train_epochs=2,
        use_cpu=not torch.cuda.is_available(),
        disable_tqdm=True,
        report_to="none",
    )
    model = Model(len(images.classes))
    trainer = kind(model, arguments, collate, images, callbacks=[StopEarly])
    trainer.train(resume_from_checkpoint=get_last_checkpoint(options.checkpoint))
    print(trainer.loader.stats())
    del trainer
    end_process_group()
