"""Data that is generated once and kept for later runs: JPEG folders, shards and recordings."""

from __future__ import annotations

import shutil
import subprocess
import tarfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from harness import CORES, Options, isolated, scaled

PHOTOGRAPHS = "a folder of JPEGs, with a folder for each class"
VIDEOS = "a folder of MP4 files"


def kept(options: Options, name: str, write: Callable[[Path], object]) -> Path:
    """Return a folder that `write` has filled, in a child so that no contender inherits from it."""
    source = options.data.name if "data" in options else "synthetic"
    folder: Path = options.keep.resolve() / source / name

    def fill() -> None:
        shutil.rmtree(partial := folder.with_name(f"{name}.partial"), ignore_errors=True)
        partial.mkdir(parents=True)
        write(partial)
        partial.rename(folder)

    if not folder.exists() and (missing := isolated(fill)):
        raise missing
    for path in filter(Path.is_file, folder.rglob("*")):  # or the first contender pays for the disk
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass
    return folder


def photographs(options: Options) -> list[Path]:
    return sorted(options.data.glob("*/*"))


def write_copies(folder: Path, contents: Sequence[bytes], count: int, suffix: str) -> None:
    """Their bytes all differ, so that no first epoch finds checkpoints."""
    folder.mkdir(exist_ok=True)
    for number in range(count):
        data = contents[number % len(contents)] + b"%d" % number
        (folder / f"{number:06}.{suffix}").write_bytes(data)


def image_folder(
    options: Options,
    count: int,
    kind: str = "jpeg",
    edit: Callable[[Path], bytes] = Path.read_bytes,
) -> Path:
    """Ten classes of the given photographs, each passed through `edit`."""
    count = scaled(options, count, 50)

    def write(folder: Path) -> None:
        write_copies(folder, list(map(edit, photographs(options)[:count])), count, "jpg")
        for number, path in enumerate(sorted(folder.glob("*.jpg"))):
            (label := folder / str(number % 10)).mkdir(exist_ok=True)
            path.rename(label / path.name)

    return kept(options, f"{kind}-{count}", write)


def standard_folder(options: Options) -> Path:
    """Large enough that starting workers is a small part of a DataLoader's epoch."""
    return image_folder(options, 1250 * CORES)


def smaller_folder(options: Options) -> Path:
    return image_folder(options, 750 * CORES)


def shards(options: Options, count: int) -> list[Path]:
    """The standard folder, in WebDataset's layout."""
    paths = sorted(standard_folder(options).glob("*/*.jpg"), key=lambda path: path.name)

    def write(folder: Path) -> None:
        label = folder / "label"
        for number in range(count):
            with tarfile.open(folder / f"{number}.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
                for path in paths[number::count]:
                    label.write_text(path.parent.name)
                    tar.add(path, path.name)
                    tar.add(label, f"{path.stem}.cls")

    return sorted(kept(options, f"shards-{count}-of-{len(paths)}", write).glob("*.tar"))


def ffmpeg(*words: Any) -> None:
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *map(str, words)], check=True)


def write_noise(path: Path, seconds: float, rate: int, channels: int) -> None:
    """Pink noise, in the format that the suffix names. Two channels differ by a delay."""
    noise = f"anoisesrc=d={seconds}:c=pink:r={rate}:a=0.3:seed=1"
    stereo = ",pan=stereo|c0=c0|c1=c0,adelay=0|9" * (channels == 2)
    ffmpeg("-f", "lavfi", "-i", f"{noise}{stereo},aformat=s16", path)
