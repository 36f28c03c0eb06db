import json
import logging
import os
import pty
import subprocess
import sys

import pytest

import feedline as fl
from support.processes import command, environment, on_gloo, run, run_python

SRUN = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "8", "SLURM_STEP_TASKS_PER_NODE": "8"}
PTY = SRUN | {"SLURM_PTY_PORT": "4000", "SLURM_STEP_ID": "0"}
SHARE = "import feedline as fl; print(len(list(fl.Pipeline(range(80)))))"


@pytest.mark.parametrize(
    ("variables", "has_terminal", "share"),
    [
        (SRUN, False, 10),
        (PTY, False, 80),
        (PTY | {"PMI_RANK": "0", "PMI_SIZE": "8"}, True, 80),
        (PTY | {"SLURM_STEP_ID": "3"}, True, 80),  # a shell that joined a running job
        (PTY | {"SLURM_STEP_ID": "3"}, False, 10),  # srun, typed in that shell
        (PTY | {"SLURM_STEP_ID": "3", "SLURM_PROCID": "5"}, False, 10),
        (PTY | {"RANK": "0", "WORLD_SIZE": "2"}, True, 40),  # torchrun, typed there
    ],
)
def test_a_script_typed_in_an_srun_shell_is_alone(variables, has_terminal, share):
    ours, theirs = pty.openpty()
    # The first terminal that a new session opens becomes its own.
    prelude = f"open({os.ttyname(theirs)!r}); " * has_terminal
    output = subprocess.check_output(
        command(prelude + SHARE), env=environment(**variables), start_new_session=True
    )
    os.close(ours), os.close(theirs)
    assert int(output) == share


def test_the_detected_rank_is_logged_once(monkeypatch, caplog):
    monkeypatch.setenv("RANK", "3")
    monkeypatch.setenv("WORLD_SIZE", "17")
    with caplog.at_level(logging.INFO):
        for options in ({}, {}, {"rank": 1, "world_size": 2}):
            list(fl.Pipeline(range(34), **options))
    (record,) = caplog.records
    assert "rank 3 of 17, going by RANK and WORLD_SIZE" in record.message


def test_the_pool_shrinks_when_lightning_starts_the_other_ranks():
    code = """
    import os, feedline as fl
    os.sched_getaffinity = lambda _: range(2)
    alone = fl.get_num_threads()
    os.environ.update(LOCAL_RANK="0", WORLD_SIZE="2", CUDA_VISIBLE_DEVICES="0,1")
    assert fl.get_num_threads() == -(-alone // 2)
    """
    run_python(code)


def test_tensor_parallel_peers_get_the_same_batches(image_folder, tmp_path):
    (tmp_path / "job.py").write_text("""
import json, sys, zlib
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from shutdown import end_process_group
import feedline as fl
from feedline import transforms as T

mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
fl.set_num_threads(1 + dist.get_rank())
loader = fl.Pipeline(
    fl.ImageFolder(sys.argv[1], T.RandomResizedCrop(16)),
    shuffle=True,
    on_error="replace",
    rank=mesh["dp"].get_local_rank(),
    world_size=mesh["dp"].size(),
    processes=mesh["tp"].get_local_rank(),
).map(lambda sample, rng: (sample[0], 1 / int(rng.integers(4)))).batch(4)
seen = [[[zlib.crc32(x) for x in images], y.tolist(), loader.state_dict()] for images, y in loader]
with open(f"{sys.argv[2]}/{dist.get_rank()}.json", "w") as file:
    json.dump(seen, file)
del mesh
end_process_group()
""")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr"]
    job = tmp_path / "job.py", image_folder, tmp_path
    run([*launcher, "127.0.0.1", "--nproc-per-node", 4, *job], **on_gloo())
    seen = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(4)]
    assert seen[0] == seen[1] and seen[2] == seen[3]
    assert len({x for rank in (0, 2) for images, *_ in seen[rank] for x in images}) == 23
