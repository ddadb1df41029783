"""Kernel caches of a test's own, which start warm."""

import os
import shutil
from pathlib import Path


def cached_kernel(name):
    """The file of a CPU kernel in the cache that the tests share."""
    from teletensor_service.backends.cpu.native.compiler import folder_name

    (path,) = Path(os.environ["TELETENSOR_CACHE_DIR"], folder_name()).glob(f"{name}-*.code")
    return path


def copy_kernels(cache, *, without):
    """Copy the CPU kernels that the tests have compiled. Returns where `without` would be."""
    left_out = cached_kernel(without)
    folder = cache / left_out.parent.name
    folder.mkdir(parents=True, exist_ok=True)
    for entry in set(left_out.parent.glob("*.code")) - {left_out}:
        shutil.copy(entry, folder)
    return folder / left_out.name
