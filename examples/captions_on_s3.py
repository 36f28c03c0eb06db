"""Image and caption pairs from shards: captions_on_s3.py 's3://bucket/data/{00000..00999}.tar'

Set FEEDLINE_CACHE_DIR to download each byte once.
"""

import sys
from typing import Any

import feedline as fl
from feedline import transforms as T

train = T.Compose([T.RandomResizedCrop(224, (0.9, 1), interpolation="bicubic"), T.ToTensor()])


def pair(sample: dict[str, Any]) -> tuple[fl.Image, str]:
    return fl.Image(sample["jpg"], train), sample["txt"].decode()


# Data from the web has many bad files.
samples = fl.Pipeline(
    fl.TarShards(sys.argv[1]), shuffle=True, on_error="replace", max_failures=100_000
)
with samples.map(pair).batch(64) as loader:
    for images, captions in loader:
        print(images.shape, captions[0])
print(loader.stats())
