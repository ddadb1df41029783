"""The cache of compiled CPU code."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.patience import PATIENCE_SECONDS
from teletensor.spec.dtypes import int64
from teletensor_service.backends.builder import Builder, constant, element
from teletensor_service.backends.cpu import compiling
from teletensor_service.backends.cpu.native import compiler, sources
from teletensor_service.backends.cpu.native.pointers import Pointer
from teletensor_service.backends.cpu.native.tasks import TaskFunction
from teletensor_service.backends.cpu.ops.sequences import fill_ramp
from teletensor_service.backends.launches import Plan
from teletensor_service.backends.protocol import NEVER

pytestmark = pytest.mark.only_on("cpu")


def storing(number):
    def store(task: int, scratch: Pointer, out: Pointer) -> None:
        out[0] = number

    return store


def storing_seven():
    def store(task: int, scratch: Pointer, out: Pointer) -> None:
        out[0] = 7

    return store


def test_functions_of_one_name_each_run_their_own_code(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(compiler, "_cache_folder", tmp_path)
    out, b = np.zeros(3, int64), Builder(engine.devices.cpu.target)
    for index, function in enumerate([storing(1), storing(2), storing_seven()]):
        b.launch(TaskFunction(function)[int64], 1, [element(constant(out), index)])
    list(engine.devices.cpu.link(Plan(b.launches, 0)).run([], NEVER))
    assert out.tolist() == [1, 2, 7]


def test_a_kernel_is_compiled_again_only_if_a_file_that_it_uses_has_changed(monkeypatch):
    package, read = "teletensor_service.backends.cpu.", sources._source

    def digest_after_editing(edited):
        monkeypatch.setattr(sources, "_source", lambda name: read(name) + "#" * (name == edited))
        return sources.sources_digest.__wrapped__(package + "ops.attention")

    unedited = digest_after_editing(None)
    for used in ("ops.attention", "ops.products", "ops.conv.registers", "native.halves"):
        assert digest_after_editing(package + used) != unedited
    assert digest_after_editing("teletensor.spec.ops.attention") != unedited
    # The iterator's stack has room for as many operands as this file allows a fusion.
    assert digest_after_editing("teletensor_service.backends.fusion") != unedited
    assert digest_after_editing(package + "ops.conv.winograd") == unedited


def test_while_numba_is_busy_a_child_compiles_the_next_kernel(engine, run, tmp_path, monkeypatch):
    function = fill_ramp[int64]
    monkeypatch.setattr(function, "address", 0)
    monkeypatch.setattr(compiler, "_cache_folder", tmp_path / compiler.folder_name())
    monkeypatch.setattr(compiling, "_MOST_CHILDREN", 1)
    monkeypatch.setattr(compiling, "_children", threading.Semaphore())
    with ThreadPoolExecutor() as pool, compiling._numba:
        pool.submit(compiling.KernelCompilation(function, tmp_path)).result(PATIENCE_SECONDS)
    assert function.address
    assert run("arange", start=3, end=12, step=4).tolist() == [3, 7, 11]
