"""A job's large inline operands go to a GPU while that computes for others."""

from types import SimpleNamespace

import numpy as np
import pytest

import teletensor as tt
from emulator.cuda import EmulatedCuda
from support.engines import as_views, make_engine
from support.generate import row_major
from teletensor.spec.graph import Graph
from teletensor.spec.layout import as_array
from teletensor.spec.ops import OPS
from teletensor_service.engine.job import Job
from teletensor_service.engine.memory.quotas import Quotas
from teletensor_service.engine.scheduling.context import Peer, RequestContext
from teletensor_service.engine.scheduling.executor import Executor
from teletensor_service.engine.scheduling.flow import Work
from teletensor_service.engine.stores.session_registry import Sessions

pytestmark = pytest.mark.only_on("emulated")
TABLE = np.arange(2**18, dtype=np.float32).reshape(-1, 4)


@pytest.mark.parametrize("has_room", [True, False])
def test_an_operand_is_copied_before_its_job_gets_the_busy_gpu(monkeypatch, has_room):
    cuda, executor = EmulatedCuda(), Executor()
    engine = make_engine("cuda", cuda, max_device_bytes=2**23)
    backend, quotas = engine.devices.default, Quotas(engine.devices, engine.limits, ["default"])
    monkeypatch.setattr(executor.worker("cuda:0"), "is_idle", lambda: False)
    others = backend.allocate(tt.uint8, 8 if has_room else 2**23 - 2**19)
    backend._gpu.fill_bytes(others, 0)
    times = SimpleNamespace(queue_seconds=0, compute_seconds=0)
    context = RequestContext(executor, quotas, Sessions(quotas, 60), "default", None, times, Peer())
    node = engine.check(OPS["embedding"], as_views({"ids": [9], "table": row_major(TABLE)}))
    flow = engine.run(Job(Graph((), [node], node.results)), context)
    while type(need := next(flow)) is not Work or need.device != "cuda:0":
        pass
    if has_room:
        _, kernels, uploads = cuda.gpus[0].streams
        assert (kernels.pending, uploads.pending) == (1, 1)
    del others
    with pytest.raises(StopIteration) as end:
        next(flow)
    assert as_array(end.value.value[0]).tolist() == [[36, 37, 38, 39]]
