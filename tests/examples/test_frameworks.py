"""Each sample is a class of its own, so the labels that the ranks print tell what they loaded."""

import concurrent.futures
import json
import re
import subprocess
import sys

import pytest

import feedline as fl
from support.media import write_image_folder
from support.processes import EXAMPLES, on_gloo, run
from support.servers import free_ports

COUNT = 17
LOCAL = on_gloo() | {"ACCELERATE_USE_CPU": "1", "HF_HUB_OFFLINE": "1"}


@pytest.fixture
def folder(tmp_path):
    return write_image_folder(tmp_path / "images", COUNT, COUNT)


def labels_in(output):
    return [label for line in re.findall(r"labels (\[.*?\])", output) for label in json.loads(line)]


def torchrun(nodes, ranks, script, *arguments, cwd, read=labels_in):
    (port,) = free_ports(1)

    def node(number):
        flags = [
            f"--nnodes={nodes}",
            f"--node-rank={number}",
            f"--nproc-per-node={ranks}",
            "--master-addr=127.0.0.1",
            f"--master-port={port}",
        ]
        return run(
            [sys.executable, "-m", "torch.distributed.run", *flags, EXAMPLES / script, *arguments],
            cwd=cwd,
            **LOCAL,
        ).stdout

    with concurrent.futures.ThreadPoolExecutor() as pool:
        return read("".join(pool.map(node, range(nodes))))


def test_two_nodes_with_a_corrupt_file_then_one_rank(folder, tmp_path):
    (folder / "class3/003.jpg").write_text("corrupt")
    alone = fl.Pipeline(fl.ImageFolder(folder), shuffle=True, on_error="replace")
    expected = sorted(label for _, label in alone)
    assert (
        sorted(torchrun(2, 1, "ddp.py", folder, "--checkpoint=whole.pt", cwd=tmp_path)) == expected
    )
    first = torchrun(1, 2, "ddp.py", folder, "--stop-after=2", cwd=tmp_path)
    assert len(first) == 8
    assert sorted(first + torchrun(1, 1, "ddp.py", folder, cwd=tmp_path)) == expected


def test_accelerate(folder, tmp_path):
    first = torchrun(1, 2, "with_accelerate.py", folder, "--stop-after=2", cwd=tmp_path)
    assert len(first) == 8
    assert sorted(first + torchrun(1, 2, "with_accelerate.py", folder, cwd=tmp_path)) == list(
        range(COUNT)
    )


def test_lightning(folder, tmp_path):
    def fit(*flags):
        return labels_in(
            run(
                [sys.executable, EXAMPLES / "with_lightning.py", folder, *flags],
                cwd=tmp_path,
                **LOCAL,
            ).stdout
        )

    first = fit("--stop-after=2")
    assert len(first) == 8
    assert sorted(first + fit()) == list(range(COUNT))


@pytest.mark.parametrize("flags", [[], ["--pipeline"]])
def test_trainer_resumes_in_its_second_epoch(tmp_path, flags):
    folder = write_image_folder(tmp_path / "images", 16, 16)
    script = "with_trainer.py", folder, *flags
    first = torchrun(1, 2, *script, "--stop-after=6", cwd=tmp_path)
    output = torchrun(1, 2, *script, cwd=tmp_path, read=str)
    assert len(first) == 24
    assert sorted(first + labels_in(output)) == sorted([*range(16)] * 2)
    assert flags or output.count("Straight into the batch: 100%") == 2


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="Ray has no build for Python 3.15")
def test_ray(folder, tmp_path):
    """Ray looks for its address and its cloud by itself, so it gets a network of only loopback."""
    isolate = [
        "unshare",
        "--net",
        "--map-root-user",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "-",
    ]
    if subprocess.run([*isolate, "true"], capture_output=True).returncode:
        pytest.skip("cannot make a network namespace")
    output = run(
        [*isolate, sys.executable, EXAMPLES / "with_ray.py", folder],
        cwd=tmp_path,
        timeout=280,
        RAY_USAGE_STATS_ENABLED="0",
        HOME=str(tmp_path),
        **LOCAL,
    ).stdout
    assert json.loads(re.search(r"^result (.*)", output, re.MULTILINE)[1]) == {
        "seen": [1] * COUNT,
        "predicted": COUNT,
    }
