"""The limits on CPUs and memory, read from a made-up /proc and made-up cgroups."""

import os
import subprocess
import sys
from collections import namedtuple

import psutil
import pytest

from cuzk_nb import machine

FREE, SWAP = 1 << 30, 1 << 20
PLACES = ["", "slurm", "slurm/job", "slurm/job/step"]


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """Puts the process in /slurm/job/step of a hierarchy that has the given files."""

    def arrange(version, files, root="/"):
        names, kind = {1: ("cpu,memory", "cgroup x rw,cpu,memory"), 2: ("", "cgroup2 x rw")}[
            version
        ]
        proc = {
            "meminfo": f"MemAvailable: {FREE // 1024} kB\nSwapFree: {SWAP // 1024} kB\n",
            "self/cgroup": f"7:cpuset:/other\n3:{names}:/slurm/job/step\n",
            "self/mountinfo": (
                f"1 0 0:1 / {tmp_path}/cpuset rw - cgroup x rw,cpuset\n"
                f"2 0 0:2 {root} {tmp_path}/mount rw shared:9 - {kind}\n"
            ),
        }
        for folder, texts in (("proc", proc), ("mount", files)):
            for name, text in texts.items():
                path = tmp_path / folder / name.lstrip("/")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)

    monkeypatch.setattr(machine, "_PROC", tmp_path / "proc")
    monkeypatch.setattr(machine, "_cgroups", machine._cgroups.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    return arrange


def limits(version, place, cpus=None, memory=None, used=900):
    """The files of one cgroup, with 307 bytes of file cache."""
    if version == 2:
        files = {
            "cpu.max": f"{int(cpus * 1000) if cpus else 'max'} 1000",
            "memory.max": memory or "max",
            "memory.current": used,
            "memory.stat": "inactive_file 300\nactive_file 7",
        }
    else:
        files = {
            "cpu.cfs_quota_us": int(cpus * 1000) if cpus else -1,
            "cpu.cfs_period_us": 1000,
            "memory.limit_in_bytes": memory or 9223372036854771712,
            "memory.usage_in_bytes": used,
            "memory.stat": "inactive_file 1\ntotal_inactive_file 300\ntotal_active_file 7",
        }
    return {f"{place}/{name}": f"{text}\n" for name, text in files.items()}


def found():
    return machine.usable_cpus.__wrapped__(), machine.available_memory()


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("tightest", PLACES)
def test_the_tightest_limit_from_the_own_cgroup_to_the_root_counts(cgroups, version, tightest):
    files = limits(version, "slurm/other_job", cpus=1, memory=901)
    for place in PLACES:
        files |= limits(version, place, cpus=8, memory=5000)
    cgroups(version, files | limits(version, tightest, cpus=1.5, memory=1000))
    assert found() == (2, 407) and machine.obtainable_memory() == 407


@pytest.mark.parametrize("version", [1, 2])
def test_a_parent_that_other_jobs_have_filled_leaves_less_room(cgroups, version):
    parent = limits(version, "slurm", memory=9000, used=8990)
    cgroups(version, parent | limits(version, "slurm/job", memory=1000))
    assert found() == (64, 317)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(("root", "place"), [("/slurm/job", "step"), ("/elsewhere", "")])
def test_a_container_that_mounts_part_of_the_hierarchy(cgroups, version, root, place):
    cgroups(version, limits(version, place, cpus=0.5, memory=1000), root)
    assert found() == (1, 407)


@pytest.mark.parametrize("version", [1, 2])
def test_without_limits_the_whole_machine_counts(cgroups, version):
    cgroups(version, limits(version, "") | limits(version, "slurm/job/step"))
    assert found() == (64, FREE) and machine.obtainable_memory() == FREE + SWAP


def test_the_machines_cpu_time_leaves_out_idling_and_waiting(monkeypatch):
    times = namedtuple("Times", "user nice system idle iowait irq softirq steal")
    monkeypatch.setattr(psutil, "cpu_times", lambda: times(1, 2, 4, 100, 200, 8, 16, 400))
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    assert machine.machine_cpu_seconds() == 15.5


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_what_is_available_under_a_ulimit_can_be_mapped_and_little_more(limit):
    code = f"""
import mmap, resource
from cuzk_nb.machine import available_memory

resource.setrlimit(resource.{limit}, (256 << 20, 256 << 20))
room = available_memory()
for margin in (-4 << 20, 4 << 20):
    try:
        mmap.mmap(-1, room + margin, mmap.MAP_PRIVATE).close()
        print("mapped")
    except OSError:
        print("refused")
print(room < 256 << 20)
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == ["mapped", "refused", "True"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_peak_is_this_processes_own_and_not_its_parents():
    child = "from cuzk_nb.machine import peak_memory; bytearray(64 << 20); print(peak_memory())"
    parent = "import subprocess, sys; bytearray(256 << 20); subprocess.run(sys.argv[1:])"
    printed = subprocess.check_output([sys.executable, "-c", parent, sys.executable, "-c", child])
    assert 64 << 20 < int(printed) < 128 << 20
