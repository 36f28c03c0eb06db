"""Behaviour cloning from a LeRobot v3 dataset: robot_policy.py FOLDER. It needs pyarrow."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import nn

import feedline as fl
from feedline import transforms as T

SEEN = np.array([-1, 0])  # the steps whose frames the policy sees
PREDICTED = np.arange(8)  # and those whose actions it predicts


def read_table(folder: Path, columns: list[str]) -> dict[str, Any]:
    table = pa.concat_tables(
        pq.read_table(path, columns=columns) for path in sorted(folder.rglob("*.parquet"))
    )
    return {name: np.stack(table[name].to_numpy()) for name in columns}


class Steps:
    """A sample for each step of each episode. One video file holds many episodes."""

    def __init__(self, root: Path, transform: T.Transform) -> None:
        info = json.loads((root / "meta/info.json").read_text())
        self.cameras = [name for name, kind in info["features"].items() if kind["dtype"] == "video"]
        self.steps = read_table(
            root / "data", ["episode_index", "timestamp", "observation.state", "action"]
        )
        places = [
            f"videos/{camera}/{fact}"
            for camera in self.cameras
            for fact in ("chunk_index", "file_index", "from_timestamp")
        ]
        self.episodes = read_table(
            root / "meta/episodes", ["dataset_from_index", "dataset_to_index", *places]
        )
        self._root, self._video_path, self._transform = root, info["video_path"], transform
        self._tolerance = 0.25 / info["fps"]

    def __len__(self) -> int:
        return len(self.steps["action"])

    def __getitem__(self, index: int) -> dict[str, Any]:
        number = self.steps["episode_index"][index]
        episode = {name: column[number] for name, column in self.episodes.items()}
        # Windows stay inside the episode, whose first or last step is repeated.
        first, last = episode["dataset_from_index"], episode["dataset_to_index"] - 1
        times = self.steps["timestamp"][np.clip(index + SEEN, first, last)].astype(float)
        return {
            "frames": [self._frames(camera, episode, times) for camera in self.cameras],
            "state": self.steps["observation.state"][index],
            "actions": self.steps["action"][np.minimum(index + PREDICTED, last)],
            "is_pad": index + PREDICTED > last,
        }

    def _frames(self, camera: str, episode: dict[str, Any], times: Any) -> fl.Video:
        path = self._video_path.format(
            video_key=camera,
            chunk_index=episode[f"videos/{camera}/chunk_index"],
            file_index=episode[f"videos/{camera}/file_index"],
        )
        times = episode[f"videos/{camera}/from_timestamp"] + times
        return fl.Video(self._root / path, self._transform, times=times, tolerance=self._tolerance)


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    crop = T.Compose([T.RandomResizedCrop(96, (0.8, 1)), T.ToTensor("uint8")])
    steps = Steps(Path(sys.argv[1]), crop)
    loader = fl.Pipeline(steps, shuffle=True).batch(16).to(device)

    eyes = nn.Sequential(nn.LazyConv2d(16, 8, 8), nn.ReLU(), nn.Flatten()).to(device)
    head = nn.LazyLinear(len(PREDICTED) * steps.steps["action"][0].size).to(device)
    optimizer = torch.optim.Adam([*eyes.parameters(), *head.parameters()])
    for epoch in range(2):
        for batch in loader:
            frames = torch.cat(batch["frames"], 1)  # (batch, cameras x steps, 3, 96, 96)
            state = batch["state"].reshape(len(frames), -1)
            predicted = head(torch.cat([eyes(frames.flatten(1, 2) / 255), state], 1))
            errors = predicted.view_as(batch["actions"]) - batch["actions"]
            loss = errors[~batch["is_pad"]].abs().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: frames {tuple(frames.shape[1:])}, loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
