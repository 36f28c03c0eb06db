"""Pretrains a language model on a mix of compressed shards, and resumes at any number of ranks.

torchrun --nproc-per-node 2 language_model.py 'web/*.jsonl.zst' 'code/*.jsonl.gz' --weights 3 1
"""

import argparse
import json
import os
from pathlib import Path

import torch
import torch.distributed as dist
from shutdown import end_process_group
from tokenizers import Tokenizer

import feedline as fl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "sources", nargs="+", help='JSON Lines with a "text": a folder or glob for each'
)
parser.add_argument("--weights", type=float, nargs="+", help="shares of the documents")
parser.add_argument("--remix", action="store_true", help="resume with other weights or sources")
parser.add_argument("--tokenizer", default="openai-community/gpt2", help="a name or a JSON file")
parser.add_argument("--end-of-text", type=int, default=50256, help="the highest token id")
parser.add_argument("--context", type=int, default=256)
parser.add_argument("--steps", type=int, default=1000, help="in all, with those already taken")
parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
parser.add_argument("--save-every", type=int, default=100)
parser.add_argument("--print-tokens", action="store_true")
options = parser.parse_args()


class Model(torch.nn.Module):
    def __init__(self, vocabulary: int, context: int, width: int = 64) -> None:
        super().__init__()
        self.tokens = torch.nn.Embedding(vocabulary, width)
        self.positions = torch.nn.Embedding(context, width)
        self.layer = torch.nn.TransformerEncoderLayer(width, 1, 4 * width, batch_first=True)
        self.head = torch.nn.Linear(width, vocabulary)

    def forward(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        """Return the loss. A token attends to the earlier ones of its own document."""
        tokens, documents = batch["tokens"], batch["documents"][:, :-1]
        allowed = (documents[:, :, None] == documents[:, None, :]).tril()
        inputs = self.tokens(tokens[:, :-1]) + self.positions(batch["positions"][:, :-1])
        logits = self.head(self.layer(inputs, ~allowed))
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def save(step: int) -> None:
    """Each rank is at its own place in the data, so the checkpoint holds the states of all."""
    states = [None] * dist.get_world_size()
    dist.all_gather_object(states, loader.state_dict(per_rank=True))
    if dist.get_rank() == 0:
        parts = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        partial = options.checkpoint.with_suffix(".partial")
        torch.save(parts | {"loader": states, "step": step}, partial)
        partial.replace(options.checkpoint)


dist.init_process_group("gloo")
load = Tokenizer.from_file if os.path.isfile(options.tokenizer) else Tokenizer.from_pretrained
mix = fl.Mix([fl.TextLines(each) for each in options.sources], options.weights)
loader = (
    fl.Pipeline(mix, shuffle=True)
    .repeat()
    .map(lambda line: json.loads(line)["text"])
    .filter(str.strip)
    .tokenize(load(options.tokenizer))
    .pack(options.context + 1, separator=options.end_of_text)
    .batch(4)
    .take(options.steps)
    .to("cpu")
)
model = torch.nn.parallel.DistributedDataParallel(Model(options.end_of_text + 1, options.context))
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
done = 0
if options.checkpoint.exists():
    saved = torch.load(options.checkpoint)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    loader.load_state_dict(saved["loader"], remix=options.remix)
    done = saved["step"]

for step, batch in enumerate(loader, done + 1):
    optimizer.zero_grad()
    (loss := model(batch)).backward()
    optimizer.step()
    if options.print_tokens:
        print(f"tokens {batch['tokens'].flatten().tolist()}\n", end="", flush=True)
    if dist.get_rank() == 0:
        print(f"step {step}: loss {loss.item():.3f}\n", end="", flush=True)
    # Inside the loop: once that has ended, the state is the start of the next epoch.
    if step % options.save_every == 0 or step == options.steps:
        save(step)

model = loss = None
end_process_group()
