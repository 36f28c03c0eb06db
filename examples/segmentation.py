"""Trains a tiny segmenter: segmentation.py IMAGES MASKS, with a PNG mask named as each image."""

import sys
from pathlib import Path

import torch
from torch import nn

import feedline as fl
from feedline import transforms as T

CLASSES, IGNORE = 21, 255
geometry = [T.RandomResize(260, 1040), T.PadToSize(480), T.RandomCrop(480)]
train = T.Compose([*geometry, T.RandomHorizontalFlip(), T.ColorJitter(0.3, 0.3), T.ToTensor()])
samples = [
    fl.Annotated(
        fl.Image(Path(sys.argv[1], f"{mask.stem}.jpg"), train), mask=mask, mask_fill=IGNORE
    )
    for mask in sorted(Path(sys.argv[2]).glob("*.png"))
]
device = "cuda" if torch.cuda.is_available() else "cpu"
loader = fl.Pipeline(samples, shuffle=True).batch(2).to(device)

model = nn.Sequential(nn.Conv2d(3, CLASSES, 16, 16), nn.Upsample(scale_factor=16)).to(device)
optimizer = torch.optim.Adam(model.parameters())
for batch in loader:
    classes = batch["mask"].long()  # widened on the device, for an eighth of the transfer
    loss = nn.functional.cross_entropy(model(batch["image"]), classes, ignore_index=IGNORE)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"classes {classes.unique().tolist()}, loss {loss.item():.3f}")
