"""Image-text training: captions_from_parquet.py 'hf://datasets/OWNER/NAME/data/*.parquet'

The files need a column of images and one of captions. It trains a tiny model in the manner of CLIP.
"""

import argparse
import zlib
from typing import Any

import numpy as np
import torch
from torch import nn

import feedline as fl
from feedline import transforms as T

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files")
parser.add_argument("--image", default="image", help="the column of images")
parser.add_argument("--text", default="text", help="the column of captions")
parser.add_argument("--steps", type=int, default=100)
options = parser.parse_args()

WORDS, LONGEST = 4096, 16
crop = T.Compose([T.RandomResizedCrop(64, (0.9, 1)), T.ToTensor()])


def pair(row: dict[str, Any]) -> tuple[fl.Image, np.ndarray]:
    words = row[options.text].lower().split()[:LONGEST]
    ids = np.zeros(LONGEST, np.int64)
    ids[: len(words)] = [1 + zlib.crc32(word.encode()) % (WORDS - 1) for word in words]
    return fl.Image(row[options.image], crop), ids


rows = fl.ParquetShards(options.files, columns=[options.image, options.text])
# Data from the web has many bad files.
samples = fl.Pipeline(rows, shuffle=True, on_error="replace", max_failures=100_000)
loader = samples.map(pair).repeat().batch(32).take(options.steps).to("cpu")

torch.manual_seed(0)
layers = [nn.Conv2d(3, 32, 8, 8), nn.ReLU(), nn.AdaptiveAvgPool2d(2), nn.Flatten()]
see, read = nn.Sequential(*layers, nn.Linear(128, 32)), nn.EmbeddingBag(WORDS, 32, padding_idx=0)
optimizer = torch.optim.Adam([*see.parameters(), *read.parameters()], 0.01)

for step, (images, captions) in enumerate(loader):
    similarity = nn.functional.normalize(see(images)) @ nn.functional.normalize(read(captions)).T
    targets = torch.arange(len(images))
    loss = sum(nn.functional.cross_entropy(10 * s, targets) for s in (similarity, similarity.T)) / 2
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step}: loss {loss.item():.3f}")
print(f"{len(loader.failures)} bad rows")
