"""How many CPUs and how much memory this process may really use."""

import functools
import math
import os
import re
import resource
import sys
import time
from contextlib import suppress
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


@functools.cache
def usable_cpus() -> int:
    """The CPUs that this process may really use, within its affinity and its cgroup's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(count or 1, cgroup_cpus(_CGROUP) or sys.maxsize)


def cgroup_cpus(root: Path) -> int | None:
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, v1
        try:
            quota, period = (int(x) for name in files for x in (root / name).read_text().split())
        except (OSError, ValueError):  # no such cgroup, or a quota of "max"
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return None


def process_cpu_seconds() -> float:
    """This process's CPU time, for each CPU that it may use."""
    return time.process_time() / usable_cpus()


def machine_cpu_seconds() -> float:
    """Every process's CPU time, for each CPU. Where the system does not tell, this process's."""
    try:
        user, nice, system, _, _, irq, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    except (OSError, ValueError):
        return process_cpu_seconds()
    return (user + nice + system + irq + soft) / os.sysconf("SC_CLK_TCK") / (os.cpu_count() or 1)


def available_memory() -> int:
    """Bytes that can still be allocated without swapping or passing the cgroup's limit."""
    try:
        free = 1024 * _field(Path("/proc/meminfo"), "MemAvailable:")
    except (OSError, ValueError):  # Elsewhere than Linux, count on half of all there is.
        free = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2
    in_cgroup = cgroup_memory(_CGROUP)
    return free if in_cgroup is None else min(free, in_cgroup)


def peak_memory() -> int:
    """The most that this process has had resident, in bytes."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def cgroup_memory(root: Path) -> int | None:
    """What is left under the limit, counting idle file cache as free."""
    for folder, limit, used, cache in (
        (root, "memory.max", "memory.current", "inactive_file"),
        (root / "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
    ):
        with suppress(OSError, ValueError):  # no such cgroup, or a limit of "max"
            left = int((folder / limit).read_text()) - int((folder / used).read_text())
            return max(0, left + _field(folder / "memory.stat", cache))
    return None


def _field(path: Path, name: str) -> int:
    match = re.search(rf"^{name} +(\d+)", path.read_text(), re.MULTILINE)
    return int(match[1] if match else "")
