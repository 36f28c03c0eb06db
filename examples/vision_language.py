"""Batches for a Qwen-style model: vision_language.py MANIFEST, with the columns path and text."""

import math
import sys
from typing import Any

import torch

import feedline as fl
from feedline import transforms as T

PATCH, IMAGE_TOKEN, PADDING = 28, 256, 257  # text is in bytes here; use your model's tokenizer
manifest = fl.Manifest(sys.argv[1])
resize = T.ResizeToBudget(max_pixels=1280 * PATCH**2, min_pixels=4 * PATCH**2, multiple=PATCH)
steps = T.Compose([resize, T.ToTensor(), T.Normalize((0.481, 0.458, 0.408), (0.269, 0.261, 0.276))])


def described(row: dict[str, Any]) -> dict[str, Any]:
    """An image's header gives its number of tokens, so nothing is decoded before it is batched."""
    info = fl.probe_image(path := manifest.resolve(row["path"]))
    height, width = resize.output_size(info.height, info.width)
    image, text = height * width // PATCH**2, list(row["text"].encode())
    return {
        "image": fl.Image(path, steps),
        "input_ids": [IMAGE_TOKEN] * image + text,
        "labels": [-100] * image + text,
        "aspect": round(6 * math.log(height / width)),
    }


def patches(padded: torch.Tensor, height: int, width: int) -> torch.Tensor:
    """Qwen's order: squares of 2x2 patches of 14 pixels, each twice, as if of two frames."""
    squares = padded[:, :height, :width].reshape(3, 1, -1, 2, 14, width // PATCH, 2, 14)
    return squares.repeat_interleave(2, 1).permute(2, 5, 3, 6, 0, 1, 4, 7).reshape(-1, 1176)


samples = fl.Pipeline(manifest, shuffle=True).map(described)
loader = samples.batch(
    32,
    cost=lambda sample: len(sample["input_ids"]),
    budget=4096,
    bucket=lambda sample: sample["aspect"],
    pad={"image": 0, "input_ids": PADDING, "labels": -100},
    sizes=True,
).to("cpu")
for batch in loader:
    sizes = batch["image_sizes"].tolist()
    inputs = {
        "input_ids": batch["input_ids"],
        "attention_mask": batch["input_ids"] != PADDING,
        "labels": batch["labels"],
        "pixel_values": torch.cat(list(map(patches, batch["image"], *zip(*sizes, strict=True)))),
        "image_grid_thw": torch.tensor([(1, height // 14, width // 14) for height, width in sizes]),
    }
    print({name: tuple(value.shape) for name, value in inputs.items()})
