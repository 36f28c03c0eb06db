"""Makes the files that tests read, and loads the table of cases."""

import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

CASES = Path(__file__).parents[1] / "cases"
FORMATS = Path(__file__).parents[1] / "formats"
REPORTED = Path(__file__).parents[1] / "reported"


def cases(kind):
    records = json.loads((CASES / "cases.json").read_text())
    return [
        pytest.param(CASES / record["file"], record["expect"], id=Path(record["file"]).name)
        for record in records
        if record["kind"] == kind
    ]


def picture(height, width, seed=0, channels=3):
    """Smooth shapes with some grain, like a photograph."""
    rng = np.random.default_rng(seed)
    planes = []
    for _ in range(channels):
        coarse = rng.integers(0, 256, (height // 12 + 2, width // 12 + 2), np.uint8)
        planes.append(Image.fromarray(coarse).resize((width, height), Image.BICUBIC))
    grain = rng.integers(-12, 13, (height, width, channels))
    return np.clip(np.stack(planes, -1) + grain, 0, 255).astype(np.uint8)


def encode(pixels, format="JPEG", **options):
    image = (
        pixels
        if isinstance(pixels, Image.Image)
        else Image.fromarray(pixels.squeeze(-1) if pixels.shape[-1] == 1 else pixels)
    )
    data = io.BytesIO()
    image.save(data, format, **options)
    return data.getvalue()


def pillow_decode(data, mode="RGB"):
    return np.atleast_3d(Image.open(io.BytesIO(data)).convert(mode))


def write_image_folder(root, count, classes):
    for i in range(count):
        folder = root / f"class{i % classes}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{i:03}.jpg").write_bytes(encode(picture(40 + i, 90 - i % 40, seed=i)))
    return root


def difference(a, b):
    a, b = np.atleast_3d(a), np.atleast_3d(b)
    assert a.shape == b.shape
    return np.abs(a.astype(float) - b.astype(float))


def write_tar(path, samples, **options):
    """`samples` maps each key to its fields."""
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w", **options) as archive:
        for key, fields in samples.items():
            for field, data in fields.items():
                member = tarfile.TarInfo(f"{key}.{field}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return path


def write_shards(folder, counts, size=10, suffix="tar"):
    """Shards of samples that are numbered through them all, each with `size` bytes of "jpg"."""
    first = 0
    for number, count in enumerate(counts):
        samples = {
            f"{i:06}": {"jpg": bytes([i % 256]) * size, "cls": b"%d" % i}
            for i in range(first, first + count)
        }
        write_tar(folder / f"{number:03}.{suffix}", samples)
        first += count
    return folder
