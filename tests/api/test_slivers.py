"""A reply counts by its own size, so it must not keep a much larger storage alive."""

import weakref

import numpy as np
import pytest

from support.engines import make_engine
from teletensor.spec.layout import Layout, View
from teletensor_service.engine.execution import read_back, read_back_bytes
from teletensor_service.engine.memory.storage import Storage


@pytest.mark.parametrize("is_stored", [True, False], ids=["stored", "inline"])
@pytest.mark.parametrize(("count", "is_copied"), [(499, True), (500, False)])
def test_a_small_part_of_a_storage_is_copied(pytestconfig, is_stored, count, is_copied):
    engine = make_engine("cpu", threads=pytestconfig.getoption("threads"))
    elements = np.arange(1000, dtype=np.float32)
    storage = Storage(engine.devices.cpu, 1000, elements) if is_stored else elements
    view = View(elements.dtype, Layout((count,), (1,), 7), storage)
    assert read_back_bytes(view) == 4 * count * is_copied
    read, whole = read_back(view, is_shared=True), weakref.ref(elements)
    del elements, storage, view
    assert read.storage.tolist() == list(range(7, 7 + count))
    assert (whole() is None) == is_copied
