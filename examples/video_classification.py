"""Trains a small 3-D CNN on clips: video_classification.py FOLDER, with a folder for each class."""

import sys

import torch
from torch import nn

import feedline as fl
from feedline import transforms as T

device = "cuda" if torch.cuda.is_available() else "cpu"
train = T.Compose(
    [T.RandomResizedCrop(112, (0.5, 1)), T.RandomHorizontalFlip(), T.ToTensor("uint8")]
)
videos = fl.VideoFolder(sys.argv[1], train, frames=8, stride=4, start="random")
loader = fl.Pipeline(videos, shuffle=True, on_error="replace").batch(4).to(device)

layers = [nn.Conv3d(3, 16, (3, 8, 8), (1, 4, 4)), nn.ReLU(), nn.AdaptiveAvgPool3d(1), nn.Flatten()]
model = nn.Sequential(*layers, nn.Linear(16, len(videos.classes))).to(device)
optimizer = torch.optim.Adam(model.parameters())

for epoch in range(2):
    for clips, labels in loader:
        # Bytes are a quarter of the transfer, so they are scaled on the device.
        loss = nn.functional.cross_entropy(model(clips.transpose(1, 2) / 255), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch}: clips {tuple(clips.shape[1:])}, loss {loss.item():.3f}")
