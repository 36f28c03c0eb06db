"""Aspect buckets as for SDXL: diffusion_buckets.py MANIFEST, with the columns path and caption."""

import math
import sys
from typing import Any

import numpy as np

import feedline as fl
from feedline import transforms as T

BUCKETS = [
    (1024, 1024),
    (896, 1152),
    (1152, 896),
    (832, 1216),
    (1216, 832),
    (768, 1344),
    (1344, 768),
]
manifest = fl.Manifest(sys.argv[1])


def described(row: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    """The crop is drawn here, because the model is told where it was."""
    info = fl.probe_image(path := manifest.resolve(row["path"]))
    size = info.height, info.width
    bucket = min(BUCKETS, key=lambda each: abs(math.log(each[0] * size[1] / (each[1] * size[0]))))
    cover = T.ResizeKeepRatio(bucket, interpolation="lanczos")
    corner = rng.integers(np.subtract(cover.output_size(*size), bucket), endpoint=True)
    steps = T.Compose([cover, T.Crop(*corner, *bucket), T.ToTensor(), T.Normalize(0.5, 0.5)])
    time_ids = np.array([*size, *corner, *bucket])
    return {"image": fl.Image(path, steps), "time_ids": time_ids, "caption": row["caption"]}


loader = (
    fl.Pipeline(manifest, shuffle=True)
    .map(described)
    .batch(4, bucket=lambda sample: tuple(sample["time_ids"][4:]))
    .to("cpu")
)
for batch in loader:
    print(tuple(batch["image"].shape), batch["time_ids"][0].tolist(), batch["caption"][0])
