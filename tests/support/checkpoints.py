"""Small crops of a JPEG, which make and use its checkpoints."""

import numpy as np

import feedline as fl
from feedline import transforms as T

CROP = T.RandomResizedCrop(40, scale=(0.1, 0.3))


def crops(source):
    return np.stack([fl.decode_image(source, CROP, seed=seed) for seed in range(6)])


def by_the_library(source):
    fl.set_jpeg_options(own_huffman=False)
    try:
        return crops(source)
    finally:
        fl.set_jpeg_options(own_huffman=True)
