"""Accelerate, resuming mid-epoch: accelerate launch with_accelerate.py FOLDER"""

import argparse
from pathlib import Path

import torch
from accelerate import Accelerator
from shutdown import end_process_group
from tiny import TRAIN, classifier

import feedline as fl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint"))
parser.add_argument("--stop-after", type=int, help="steps, to try resuming")
options = parser.parse_args()

accelerator = Accelerator()
images = fl.ImageFolder(options.folder, TRAIN)
loader = fl.Pipeline(images, shuffle=True, on_error="replace").batch(2).to(accelerator.device)
model = classifier(len(images.classes))
# The pipeline shards itself, so it needs no prepare().
model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.01))
accelerator.register_for_checkpointing(loader)
if options.checkpoint.exists():
    accelerator.load_state(options.checkpoint, map_location="cpu")

for step, (batch, labels) in enumerate(loader, 1):
    optimizer.zero_grad()
    accelerator.backward(torch.nn.functional.cross_entropy(model(batch), labels))
    optimizer.step()
    print(f"labels {labels.tolist()}\n", end="", flush=True)
    if step == options.stop_after:
        break

accelerator.save_state(options.checkpoint)
model, optimizer = accelerator.free_memory(model, optimizer)
end_process_group()
