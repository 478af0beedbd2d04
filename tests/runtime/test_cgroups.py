"""Control groups, as copies of the files that Linux shows for them."""

import math

import numpy as np
import pytest

from tests.operators.kernel.test_kernel import computed, rows_of
from widemargin.runtime import memory, resources
from widemargin.runtime.cgroups import ControlGroups
from widemargin.runtime.job import running
from widemargin.training.reductions import low_rank

GB = 2**30
MOUNT_2 = "35 24 0:30 {top} /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"
MOUNTS_1 = (
    "37 36 0:33 {top} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "40 36 0:36 {top} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
)
NO_LIMIT_1 = 9223372036854771712

# Each allows 2 GB and 1.5 cores. It has 1 GB in use, of which half is cached files.
LAYOUTS = {
    "Slurm, version 2": (
        "0::/slurm/job_7/step_0\n",
        MOUNT_2.format(top="/"),
        {
            "slurm/memory.max": 64 * GB,
            "slurm/job_7/memory.max": 2 * GB,
            "slurm/job_7/memory.current": GB,
            "slurm/job_7/memory.stat": f"anon {GB // 2}\nactive_file {GB // 4}\ninactive_file {GB // 4}",
            "slurm/job_7/cpu.max": "150000 100000",
            "slurm/job_7/step_0/memory.max": "max",
            "slurm/job_7/step_0/cpu.max": "max 100000",
            "slurm/job_8/memory.max": GB,
        },
    ),
    "Slurm, version 1": (
        "4:memory:/slurm/job_7/step_0\n1:cpu,cpuacct:/slurm/job_7\n0::/\n",
        MOUNTS_1.format(top="/"),
        {
            "memory/memory.limit_in_bytes": NO_LIMIT_1,
            "memory/slurm/job_7/memory.limit_in_bytes": 2 * GB,
            "memory/slurm/job_7/memory.usage_in_bytes": GB,
            "memory/slurm/job_7/memory.stat": f"inactive_file 0\ntotal_inactive_file {GB // 2}",
            "memory/slurm/job_7/step_0/memory.limit_in_bytes": NO_LIMIT_1,
            "cpu,cpuacct/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "cpu,cpuacct/slurm/job_7/cpu.cfs_quota_us": 75000,
            "cpu,cpuacct/slurm/job_7/cpu.cfs_period_us": 50000,
        },
    ),
    "a container with a soft limit, version 2": (
        "0::/\n",
        MOUNT_2.format(top="/"),
        {
            "memory.max": "max",
            "memory.high": 2 * GB,
            "memory.current": GB,
            "memory.stat": f"inactive_file {GB // 2}",
            "cpu.max": "150000 100000",
        },
    ),
    "a container under a limit that is out of view, version 1": (
        "4:memory:/pod/app\n1:cpu,cpuacct:/pod/app\n",
        MOUNTS_1.format(top="/pod/app"),
        {
            "memory/memory.limit_in_bytes": NO_LIMIT_1,
            "memory/memory.usage_in_bytes": GB,
            "memory/memory.stat": f"hierarchical_memory_limit {2 * GB}\ntotal_active_file {GB // 2}",
            "cpu,cpuacct/cpu.cfs_quota_us": 150000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
        },
    ),
}


def laid_out(root, groups, mounts, values):
    files = {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts}
    files |= {f"sys/fs/cgroup/{name}": f"{value}\n" for name, value in values.items()}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return ControlGroups(root)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tightest_group_above_the_process_sets_its_limits(layout, tmp_path):
    groups = laid_out(tmp_path, *LAYOUTS[layout])
    assert (groups.memory_limit, groups.spare_memory(), groups.cores) == (2 * GB, 1.5 * GB, 1.5)


def test_without_the_files_there_is_no_limit(tmp_path):
    groups = ControlGroups(tmp_path)
    assert groups.memory_limit == groups.spare_memory() == groups.cores == math.inf


def test_the_default_cache_fits_what_the_group_has_left(tmp_path, monkeypatch):
    groups = laid_out(tmp_path, *LAYOUTS["Slurm, version 2"])
    monkeypatch.setattr(memory, "control_groups", lambda: groups)
    assert resources.cache_bytes(None) == GB // 2
    (tmp_path / "sys/fs/cgroup/slurm/job_7/memory.current").write_text(f"{2 * GB}\n")
    assert resources.cache_bytes(None) == GB // 8


@pytest.mark.parametrize(("spare", "is_made"), [(20e6, True), (3e6, False)])
def test_explicit_features_are_made_only_within_what_the_group_has_left(spare, is_made, tmp_path, monkeypatch):
    groups = laid_out(tmp_path, "0::/\n", MOUNT_2.format(top="/"), {"memory.max": int(spare)})
    monkeypatch.setattr(memory, "control_groups", lambda: groups)
    with running("", 1) as job:
        kernel = computed(rows_of("narrow", 4000), "poly", job.threads)
        features = low_rank.factor(kernel, np.arange(4000), 1e-9, job)
    # A cubic in 7 features has 120 terms, which take 3.8 MB.
    assert features.shape == (4000, 120) if is_made else features is None
