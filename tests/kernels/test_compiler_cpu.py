"""The cache of compiled CPU code."""

import numpy as np
import pytest

from teletensor.spec.dtypes import int64
from teletensor_service.backends.cpu.native import compiler, launch
from teletensor_service.backends.cpu.native.pointers import Pointer

pytestmark = pytest.mark.only_on("cpu")


def storing(number):
    @compiler.native
    def store(task: int, scratch: Pointer, out: Pointer) -> None:
        out[0] = number

    return store


def storing_seven():
    @compiler.native
    def store(task: int, scratch: Pointer, out: Pointer) -> None:
        out[0] = 7

    return store


@pytest.mark.usefixtures("engine")
def test_functions_of_one_name_each_run_their_own_code(tmp_path, monkeypatch):
    monkeypatch.setattr(compiler, "_cache_folder", tmp_path)
    out = np.zeros(3, np.int64)
    for index, function in enumerate([storing(1), storing(2), storing_seven()]):
        launch.compile_tasks(function, int64)(1, out[index:].ctypes.data)
    assert out.tolist() == [1, 2, 7]
