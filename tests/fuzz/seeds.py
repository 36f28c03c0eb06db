"""Writes a native fuzzer's first inputs to a folder: seeds.py FOLDER TARGET."""

import itertools
import shutil
import sys
from pathlib import Path

from PIL import Image

from support.ffmpeg import make_sound
from support.image_files import small_files
from support.media import CASES, REPORTED, encode, picture


def write_images(folder):
    shutil.copytree(CASES / "image", folder, dirs_exist_ok=True)
    exif = Image.Exif()
    exif[0x0112] = 6
    (folder / "exif").write_bytes(exif.tobytes())
    for number, (subsampling, optimize, restart) in enumerate(
        itertools.product((0, 1, 2), (False, True), (0, 5))
    ):
        options = {
            "subsampling": subsampling,
            "optimize": optimize,
            "restart_marker_blocks": restart,
        }
        (folder / f"{number}.jpg").write_bytes(
            encode(picture(40, 130, number), quality=98, **options)
        )
    for format, mode in itertools.product(("PNG", "GIF", "BMP", "TIFF"), ("1", "P", "RGBA")):
        (folder / f"{mode}.{format}").write_bytes(
            encode(Image.fromarray(picture(9, 13)).convert(mode), format)
        )
    shutil.copytree(REPORTED / "image", folder, dirs_exist_ok=True)
    for name, data in small_files().items():
        # The fuzzer takes the mode from the length.
        for padding in range(5):
            (folder / f"{padding}-{name}").write_bytes(data + bytes(padding))


def write_media(folder):
    for files in (CASES / "audio", CASES / "video", REPORTED):
        shutil.copytree(files, folder, dirs_exist_ok=True)
    for name in ("s.ts", "s.opus", "s.webm", "s.mp3", "s.wv"):
        data = make_sound(
            folder / name, 0.5, "-ar 8000" if name != "s.ts" else "-c:a aac"
        ).read_bytes()
        (folder / f"joined-{name}").write_bytes(data + b"TAG".ljust(128) * (name == "s.mp3") + data)
    # Without the headers of the cache's entry and of the proxy's list.
    for stored, start in [("media-index-1", 32), ("proxy-1", 40)]:
        for entry in (CASES.parent / "formats" / stored).glob("v1/*/*"):
            (folder / entry.name).write_bytes(entry.read_bytes()[start:])


(write_media if sys.argv[2] == "media" else write_images)(Path(sys.argv[1]))
