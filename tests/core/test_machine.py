import os

import pytest

from mboe_core.folder import DataFolder
from mboe_core.runtime import machine
from mboe_core.runtime.machine import GB, Resources
from mboe_core.runtime.parallel import stream_workers
from mboe_core.tables.catalog import connect

VERSION_1 = "5:cpuset:/\n4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n0::/\n"
CORES = 64
MEMORY = 512 * GB


@pytest.fixture
def contain(tmp_path, monkeypatch):
    """Put the process on a large host, in a group that has these files."""
    monkeypatch.setattr(machine, "_visible_cores", lambda: CORES)
    sysconf = os.sysconf
    pages = {"SC_PAGE_SIZE": 1000, "SC_PHYS_PAGES": MEMORY // 1000}
    monkeypatch.setattr(os, "sysconf", lambda name: pages.get(name) or sysconf(name))
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "MOUNT", tmp_path)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


def version_1(group, quota, memory):
    cpu = {f"cpu/{group}/cpu.cfs_quota_us": quota, f"cpu/{group}/cpu.cfs_period_us": 100000}
    return {"cgroup": VERSION_1, f"memory/{group}/memory.limit_in_bytes": memory, **cpu}


CASES = {
    "no cgroups": ({}, CORES, MEMORY),
    "v2": ({"cgroup": "0::/", "cpu.max": "250000 100000", "memory.max": 4 * GB}, 3, 4 * GB),
    "v2, unlimited": ({"cgroup": "0::/", "cpu.max": "max 100000", "memory.max": "max"}, CORES, MEMORY),
    "v2, above the host": ({"cgroup": "0::/", "cpu.max": "9900000 100000", "memory.max": 2 * MEMORY}, CORES, MEMORY),
    "v2, on a parent": (
        {"cgroup": "0::/job/step", "job/cpu.max": "5000 100000", "job/memory.max": GB, "job/step/memory.max": 8 * GB},
        1,
        GB,
    ),
    "v2, on another group": ({"cgroup": "0::/mine", "other/memory.max": GB}, CORES, MEMORY),
    "v1, seen from the host": (version_1("docker/a", 200000, 3 * GB), 2, 3 * GB),
    "v1, mounted as the top": (version_1(".", 200000, 3 * GB), 2, 3 * GB),
    "v1, unlimited": (version_1("docker/a", -1, 9223372036854771712), CORES, MEMORY),
    "nonsense": ({"cgroup": "what\n0::/", "cpu.max": "1 0", "memory.max": ""}, CORES, MEMORY),
}


@pytest.mark.parametrize("case", CASES)
def test_cores_and_memory_are_the_containers(contain, case):
    files, cores, memory = CASES[case]
    contain(files)
    assert (machine.worker_count(None), machine.physical_memory()) == (cores, memory)
    assert machine.thread_limit() == (cores if cores < CORES else None)


def test_defaults_follow_the_container_and_the_users_choices_stand(contain, kb, monkeypatch):
    contain({"cgroup": "0::/", "cpu.max": "300000 100000", "memory.max": 5 << 30})
    assert Resources.of(None, None) == Resources(3, 5 << 29)
    assert Resources.of(8, "16GB") == Resources(8, 16 * GB)
    with connect(DataFolder.at(kb)) as connection:
        settings = connection.sql("select current_setting('threads'), current_setting('memory_limit')").fetchall()
    assert settings == [(3, "4.0 GiB")]
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    assert machine.thread_limit() is None


def test_little_memory_means_few_workers_on_a_stream(contain, monkeypatch):
    monkeypatch.setattr("multiprocessing.parent_process", lambda: None)
    contain({"cgroup": "0::/", "memory.max": 2 * GB})
    assert stream_workers() == 4
    monkeypatch.setattr("multiprocessing.parent_process", object)
    assert stream_workers() == 1
