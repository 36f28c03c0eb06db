"""The README's first example as a saved script, against the same script with torch's import.

Workers start by Python's default method. "per second" is from the loop's start, and includes the
fork server's import of torch and torchvision, which both loaders wait for once in a run.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import generated
from harness import CORES, Contenders, Figures, Options, arguments, run_tables

README = Path(__file__).parents[1] / "README.md"
TARGET_RATIO = 2.5
PROLOGUE = "import json, time\nsteps = []\n"
EPILOGUE = """
    native_share = loader.stats().native_share if hasattr(loader, "stats") else 0
    print(json.dumps([start, steps, native_share]))
"""


def run_example(import_line: str, images: Path) -> Figures:
    code = re.findall(r"```python\n(.*?)```", README.read_text(), re.DOTALL)[0]
    for old, new in [
        ("from feedline import DataLoader", import_line),
        ("    for images,", "    start = time.perf_counter()\n    for images,"),
        ("...  # your training step", "steps.append((time.perf_counter(), len(labels)))"),
    ]:
        if old not in code:
            raise ValueError(f"the README's first example does not contain {old!r}")
        code = code.replace(old, new)
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "train").symlink_to(images)
        Path(directory, "example.py").write_text(PROLOGUE + code + EPILOGUE)
        output = subprocess.check_output([sys.executable, "example.py"], cwd=directory)
    start, steps, native_share = json.loads(output)
    times, sizes = zip(*steps, strict=True)
    return {
        "per second after the first batch": sum(sizes[1:]) / (times[-1] - times[0]),
        "per second": sum(sizes) / (times[-1] - start),
        "first batch ms": (times[0] - start) * 1e3,
        "native share": native_share,
    }


def get_contenders(options: Options) -> Contenders:
    images = generated.image_folder(options, 5000 * CORES)
    return {
        "DataLoader": lambda: run_example("from torch.utils.data import DataLoader", images),
        "feedline": lambda: run_example("from feedline import DataLoader", images),
    }


if __name__ == "__main__":
    options = arguments(__doc__, generated.PHOTOGRAPHS)
    print(f"The target is a ratio of {TARGET_RATIO}, with a native share of 1.")
    run_tables(options, {"drop-in: the README's example": get_contenders})
