"""DDP that resumes mid-epoch, at any number of ranks: torchrun --nproc-per-node 2 ddp.py FOLDER"""

import argparse
from pathlib import Path

import torch
import torch.distributed as dist
from shutdown import end_process_group
from tiny import TRAIN, classifier

import feedline as fl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
parser.add_argument("--stop-after", type=int, help="steps, to try resuming")
options = parser.parse_args()

dist.init_process_group("gloo")
images = fl.ImageFolder(options.folder, TRAIN)
# No sampler: the pipeline takes its rank from torch.distributed.
loader = fl.Pipeline(images, shuffle=True, on_error="replace").batch(2).to("cpu")
model = torch.nn.parallel.DistributedDataParallel(classifier(len(images.classes)))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
parts = {"model": model, "optimizer": optimizer, "loader": loader}
if options.checkpoint.exists():
    for name, state in torch.load(options.checkpoint).items():
        parts[name].load_state_dict(state)

for step, (batch, labels) in enumerate(loader, 1):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(batch), labels).backward()
    optimizer.step()
    print(f"labels {labels.tolist()}\n", end="", flush=True)
    if step == options.stop_after:
        break

if dist.get_rank() == 0:  # the loader's state is the same on every rank
    torch.save({name: part.state_dict() for name, part in parts.items()}, options.checkpoint)
del model, parts
end_process_group()
