"""Kernel caches of a test's own, which start warm."""

import contextlib
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np


def cached_kernel(name):
    """The file of a CPU kernel in the cache that the tests share, beside any older ones."""
    from teletensor_service.backends import cpu
    from teletensor_service.backends.cpu.native import compiler, tasks

    function, _, dtype = name.rpartition("_")
    modules = (each for key, each in sys.modules.copy().items() if key.startswith(cpu.__name__))
    declared = next(vars(each)[function] for each in modules if function in vars(each))
    stopped = mock.patch.object(compiler, "load_or_compile", side_effect=LookupError)
    with stopped as asked, contextlib.suppress(LookupError):
        tasks.Specialization(declared._function, np.dtype(dtype)).compile()
    return Path(os.environ["TELETENSOR_CACHE_DIR"], compiler.folder_name(), asked.call_args.args[1])


def copy_kernels(cache, *, without):
    """Copy the CPU kernels that the tests have compiled. Returns where `without` would be."""
    left_out = cached_kernel(without)
    folder = cache / left_out.parent.name
    folder.mkdir(parents=True, exist_ok=True)
    for entry in set(left_out.parent.glob("*.code")) - {left_out}:
        shutil.copy(entry, folder)
    return folder / left_out.name
