import os

import pytest

from feedline.jobs.threads import default_thread_count
from support.processes import run_python


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def describe(files=None, allowed=64, ranks=1, variable="LOCAL_WORLD_SIZE"):
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(os, "cpu_count", lambda: 64)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(allowed))
        monkeypatch.delenv("LOCAL_WORLD_SIZE", raising=False)
        monkeypatch.setenv(variable, str(ranks))
        return default_thread_count(tmp_path)

    return describe


def test_affinity_and_local_ranks(machine):
    assert machine(allowed=12) == 12
    assert machine(ranks=8) == 8
    assert machine(allowed=8, ranks=8) == 1
    assert machine(allowed=8, ranks=8, variable="OMPI_COMM_WORLD_LOCAL_SIZE") == 8
    assert machine(ranks=100) == 1


def test_cgroup_v2_quota_of_a_parent(machine):
    files = {
        "proc/self/cgroup": "0::/a/b",
        "sys/fs/cgroup/a/cpu.max": "800000 100000",
        "sys/fs/cgroup/a/b/cpu.max": "max 100000",
    }
    assert machine(files) == 8
    assert machine(files, ranks=4) == 2


def test_cgroup_v1_quota(machine):
    folder = "sys/fs/cgroup/cpu,cpuacct"
    files = {
        "proc/self/cgroup": "4:memory:/x\n3:cpu,cpuacct:/x",
        f"{folder}/cpu.cfs_quota_us": "250000",
        f"{folder}/cpu.cfs_period_us": "100000",
    }
    assert machine(files) == 3


def test_the_pool_grows_and_shrinks_and_torch_stays_out():
    run_python(
        """
        import pathlib, sys, time
        import numpy as np, feedline as fl

        def workers():
            names = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
            return names.count("feedline-decode\\n")

        assert workers() == 0
        for count in (5, 2):
            fl.set_num_threads(count)
            fl.submit(fl.Image(np.zeros((1, 1, 3), "uint8"))).result()
            time.sleep(0.2)
            while workers() != count:
                time.sleep(0.01)
        assert "torch" not in sys.modules
    """,
        timeout=60,
    )


@pytest.mark.parametrize("variable", ["LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE"])
def test_deepspeed_mpich_and_slurm_divide_the_cores(machine, variable):
    assert machine(ranks=8, variable=variable) == 8


def test_lightning_has_a_rank_for_each_gpu(machine, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2,3")
    assert machine(ranks=2, variable="WORLD_SIZE") == 32
    assert machine(ranks=16, variable="WORLD_SIZE") == 16
    assert machine(allowed=8, ranks=4, variable="WORLD_SIZE") == 2
