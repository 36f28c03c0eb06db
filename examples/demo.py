"""Runs the training loader with a progress bar: demo.py [a folder with a folder for each class]"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

import feedline as fl
from feedline import transforms as T


def generate(root: Path) -> None:
    """Write 500 JPEGs that cost about as much to decode as ImageNet's."""
    rng = np.random.default_rng(0)
    grain = rng.integers(0, 56, (750, 1000, 1), np.uint8)
    for number in tqdm(range(500), "generating images"):
        shapes = Image.fromarray(rng.integers(0, 200, (9, 12, 3), np.uint8)).resize((500, 375))
        y, x = rng.integers(0, 375, 2)
        pixels = np.asarray(shapes) + grain[y : y + 375, x : x + 500]
        (folder := root / f"class{number % 10}").mkdir(exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.jpg", quality=92)


def run(root: str) -> None:
    normalize = T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    train = T.Compose([T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.ToTensor(), normalize])
    images = fl.ImageFolder(root, train)
    with fl.Pipeline(images, shuffle=True, on_error="skip").repeat().batch(50).take(120) as loader:
        start = time.perf_counter()
        count = sum(len(labels) for _, labels in tqdm(loader, "loading", unit="batch"))
        rate = count / (time.perf_counter() - start)
    print(
        f"{rate:.0f} images/s on {fl.get_num_threads()} threads, over "
        f"{count / len(images):.1f} epochs"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if len(sys.argv) == 1:
            generate(Path(scratch))
        run(sys.argv[1] if len(sys.argv) > 1 else scratch)
