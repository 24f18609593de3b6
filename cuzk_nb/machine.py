"""How many CPUs and how much memory this process may really use.

The limits are read here because libraries miss them: psutil ignores cgroups, and loky's `cpu_count`
reads only the root cgroup, while SLURM and systemd set their limits further down.
"""

import functools
import math
import os
import re
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_PROC = Path("/proc")

_CPU_FILES = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
"""The files that hold a cgroup's CPU quota and its period, in version 2 and in version 1."""

_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
"""For version 2 and version 1: the files of a cgroup's limit and use, and its counters' prefix."""

_NO_LIMIT = 1 << 62
"""Version 1 shows a memory limit that is not set as a number above this."""


@functools.cache
def usable_cpus() -> int:
    """The CPUs that this process may really use, within its affinity and its cgroups' quotas."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([count or 1, *_cpu_quotas()])


def process_cpu_seconds() -> float:
    """This process's CPU time, divided by the number of CPUs that it may use."""
    return time.process_time() / usable_cpus()


def machine_cpu_seconds() -> float:
    """The time that the machine's CPUs have spent working, divided by their number."""
    import psutil  # Importing it would slow every command's start.

    times = psutil.cpu_times()._asdict()
    working = sum(times.get(state, 0.0) for state in ("user", "nice", "system", "irq", "softirq"))
    return float(working) / (os.cpu_count() or 1)


def available_memory() -> int:
    """Bytes that can still be allocated without swapping, or passing a cgroup's limit or ulimit."""
    try:
        free = 1024 * _total(_PROC / "meminfo", "MemAvailable:")
    except (OSError, ValueError):  # Elsewhere than Linux, count on half of all there is.
        free = _physical_memory() // 2
    return _within_limits(free)


def obtainable_memory() -> int:
    """The most bytes that can still be allocated, even by swapping. Work that needs more fails."""
    try:
        free = 1024 * _total(_PROC / "meminfo", "MemAvailable:", "SwapFree:")
    except (OSError, ValueError):
        free = _physical_memory()
    return _within_limits(free)


def peak_memory() -> int:
    """The most memory that this process has had resident, in bytes."""
    try:  # On Linux, getrusage counts the peak of the process that started this one as well.
        return 1024 * _total(_PROC / "self/status", "VmHWM:")
    except (OSError, ValueError):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak if sys.platform == "darwin" else 1024 * peak


def _physical_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _within_limits(nbytes: int) -> int:
    return max(0, min([nbytes, *_room_in_cgroups(), *_room_under_ulimits()]))


def _room_under_ulimits() -> Iterator[int]:
    """The bytes left under `ulimit -v` and `ulimit -d`, which count what is mapped, used or not."""
    for kind, mapped in ((resource.RLIMIT_AS, "VmSize:"), (resource.RLIMIT_DATA, "VmData:")):
        limit, _ = resource.getrlimit(kind)
        if limit != resource.RLIM_INFINITY:
            with suppress(OSError, ValueError):
                yield limit - 1024 * _total(_PROC / "self/status", mapped)


def _room_in_cgroups() -> Iterator[int]:
    """The bytes left under each limit. File cache counts as free, since it is dropped at need."""
    for folder in _cgroups("memory"):
        for limit_file, use_file, prefix in _MEMORY_FILES:
            with suppress(OSError, ValueError):  # the other version, or a limit of "max"
                if (limit := int((folder / limit_file).read_text())) < _NO_LIMIT:
                    cache = (f"{prefix}active_file", f"{prefix}inactive_file")
                    used = int((folder / use_file).read_text())
                    yield limit - used + _total(folder / "memory.stat", *cache)


def _cpu_quotas() -> Iterator[int]:
    """The number of CPUs that each cgroup's quota amounts to, rounded up."""
    for folder in _cgroups("cpu"):
        for names in _CPU_FILES:
            with suppress(OSError, ValueError):  # the other version, or a quota of "max"
                quota, period = (int(x) for n in names for x in (folder / n).read_text().split())
                if quota > 0:
                    yield math.ceil(quota / period)


@functools.cache
def _cgroups(controller: str) -> list[Path]:
    """The folders of this process's cgroup and of those above it, any of which may set a limit."""
    try:
        memberships = os.fsdecode((_PROC / "self/cgroup").read_bytes())
        mounts = os.fsdecode((_PROC / "self/mountinfo").read_bytes())
    except OSError:
        return []
    # Version 1 has a hierarchy for each list of controllers. Version 2 has one, which names none.
    rows = re.findall(r"^\d+:([^:]*):(.*)$", memberships, re.MULTILINE)
    own = {name: Path(path) for names, path in rows for name in names.split(",")}
    mount = r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$"
    folders = []
    for root, mount_point, filesystem, options in re.findall(mount, mounts, re.MULTILINE):
        if filesystem == "cgroup" and controller not in options.split(","):
            continue
        path = own.get(controller if filesystem == "cgroup" else "")
        if path is not None:
            # A container's mount shows only the part of the hierarchy below `root`.
            below = path.relative_to(root) if path.is_relative_to(root) else Path()
            folders += [Path(mount_point, part) for part in (below, *below.parents)]
    return folders


def _total(path: Path, *names: str) -> int:
    """Adds up the numbers on the lines with these names. Raises ValueError if one is missing."""
    text = path.read_text()
    matches = (re.search(rf"^{name}\s+(\d+)", text, re.MULTILINE) for name in names)
    return sum(int(match[1] if match else "") for match in matches)
