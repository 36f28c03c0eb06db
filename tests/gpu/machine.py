"""Describes the machine and the versions, and fails if CUDA does not work."""

import argparse
import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2] / "python/feedline"


def processor():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next(line.partition(": ")[2] for line in lines if line.startswith("model name"))


def cores():
    usable, allowed = import_module("feedline").get_num_threads(), len(os.sched_getaffinity(0))
    return f"{usable} usable, {allowed} in the affinity, {os.cpu_count()} in all"


def feedline():
    """A kit is a copy, which a later edit does not reach."""
    package = Path(import_module("feedline").__file__).parent
    if not (checksums := package.with_name("sources.sha256")).exists():
        return str(package)
    rows = [line.split() for line in checksums.read_text().splitlines()]
    kit_digests = {name: digest for digest, name in rows}
    stale_count = sum(
        kit_digests.get(str(path.relative_to(CHECKOUT.parent)))
        != hashlib.sha256(path.read_bytes()).hexdigest()
        for path in CHECKOUT.rglob("*.py")
    )
    note = f", where {stale_count} files DIFFER from the checkout's" if stale_count else ""
    return f"{package}{note}"


def driver():
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    return subprocess.check_output(query, text=True, timeout=15).split()[0]


def gpu():
    torch = import_module("torch")
    assert (torch.ones(2).cuda() + 1).tolist() == [2, 2]
    found = torch.cuda.get_device_properties(torch.cuda.current_device())
    return f"{found.name}, {gigabytes(found.total_memory)}"


def gigabytes(count):
    return f"{count / 1e9:.1f} GB"


def version_of(name):
    return lambda: str(import_module(name).__version__)


PACKAGES = "numpy", "PIL", "psutil", "pytest", "torch", "torchvision"
FACTS = {
    "date": lambda: time.strftime("%Y-%m-%d %H:%M %Z"),
    "system": platform.platform,
    "processor": processor,
    "cores": cores,
    "memory": lambda: gigabytes(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")),
    "free /dev/shm": lambda: gigabytes(shutil.disk_usage("/dev/shm").free),
    "free scratch": lambda: gigabytes(shutil.disk_usage(tempfile.gettempdir()).free),
    "Python": platform.python_version,
    "feedline": feedline,
    **{name: version_of(name) for name in PACKAGES},
    "CUDA": lambda: import_module("torch").version.cuda,
    "cuDNN": lambda: import_module("torch").backends.cudnn.version(),
    "driver": driver,
    "GPU": gpu,
}
NEEDED = {"feedline", *PACKAGES, "GPU"}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", type=Path, required=True)
    saved, facts, missing = parser.parse_args().save, {}, set()
    for name, find in FACTS.items():
        try:
            facts[name] = find()
        except Exception as error:
            facts[name] = f"unknown: {error!r}"
            missing.add(name)
        print(f"{name:15}{facts[name]}")
        saved.write_text(json.dumps(facts))
    sys.exit(f"Missing: {', '.join(sorted(missing & NEEDED))}" if missing & NEEDED else 0)
