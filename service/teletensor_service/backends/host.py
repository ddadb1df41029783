"""How much of this machine the process may use."""

import ctypes
import math
import os
import platform
import re
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cpus(cgroup: Path = _CGROUP, membership: Path = _MEMBERSHIP) -> int:
    """The CPUs that we may run on, cut to the tightest quota: more threads would be throttled."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _groups("cpu", cgroup, membership):
        quota = _words(group / "cpu.max") or [
            *_words(group / "cpu.cfs_quota_us"),
            *_words(group / "cpu.cfs_period_us"),
        ]
        if len(quota) == 2 and quota[0].isdigit():
            cpus = min(cpus, math.ceil(int(quota[0]) / int(quota[1])))
    return cpus


def usable_memory_bytes(cgroup: Path = _CGROUP, membership: Path = _MEMBERSHIP) -> int:
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limits = [
        limit
        for group in _groups("memory", cgroup, membership)
        for file in ("memory.max", "memory.limit_in_bytes")
        for limit in _words(group / file)
    ]
    return min([physical, *(int(limit) for limit in limits if limit.isdigit())])


def trim_heap() -> None:
    """glibc keeps freed blocks of up to 32 MiB until it is asked for them."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))


def cpu_name() -> str:
    for line in _text(Path("/proc/cpuinfo")).splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def arm_features() -> list[str]:
    """As Linux names them. It is empty on any other processor or system."""
    listed = re.search(r"^Features\s*:(.*)", _text(Path("/proc/cpuinfo")), re.MULTILINE)
    return listed[1].split() if listed else []


def _groups(controller: str, cgroup: Path, membership: Path) -> set[Path]:
    """The folders of our cgroups and of all above them, in both versions of cgroups.

    A container's cgroup is the root of what it sees; a systemd service's lies further down.
    """
    groups = {cgroup, cgroup / controller}
    for names, path in re.findall(r"^\d+:([^:]*):/(.*)", _text(membership), re.MULTILINE):
        # Version 2 names no controller. Version 1 may mount several together, as `cpu,cpuacct`.
        if not names or controller in names.split(","):
            roots = (cgroup / names, cgroup / controller) if names else (cgroup,)
            groups |= {root / each for root in roots for each in (path, *Path(path).parents)}
    return groups


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
