"""How much of this machine the process may use."""

import contextlib
import ctypes
import math
import mmap
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_LIBC = ctypes.CDLL(None)
# As in glibc's malloc.h.
_M_ARENA_MAX = -8
# Requests grow the process during a compilation too, and must not hide behind it.
_MOST_COMPILER_BYTES = 384 * 2**20

_compiler_bytes = 0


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


def resident_bytes() -> int:
    """The process's memory, without mapped files and the compiler's. It is 0 except on Linux."""
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            _, resident, of_files, *_ = file.read(256).split()
    except OSError:
        return 0
    return (int(resident) - int(of_files)) * mmap.PAGESIZE - _compiler_bytes


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Count the process's growth within it as the compiler's memory, which is never freed."""
    global _compiler_bytes
    before = resident_bytes()
    yield
    trim_heap()
    growth = max(resident_bytes() - before, 0)
    _compiler_bytes = min(_compiler_bytes + growth, _MOST_COMPILER_BYTES)


def use_one_heap() -> None:
    """glibc gives each thread a heap, and cannot be asked for the free end of any but the first."""
    if configure := getattr(_LIBC, "mallopt", None):
        configure(_M_ARENA_MAX, 1)


def trim_heap() -> None:
    """glibc keeps freed blocks of up to 32 MiB until it is asked for them."""
    if trim := getattr(_LIBC, "malloc_trim", None):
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
