"""Each device's work goes to that device's own worker, which can pause it."""

from types import SimpleNamespace

import pytest

from emulator.cuda import EmulatedCuda
from support.batches import outcome, planned_batch, step
from support.cpu_device import needs_cpu_device
from support.engines import make_engine
from support.wire import spread
from teletensor_service.backends.protocol import Deadline
from teletensor_service.engine import job
from teletensor_service.engine.batch import Batch
from teletensor_service.engine.memory.quotas import Quotas
from teletensor_service.engine.references import References
from teletensor_service.engine.scheduling.context import Peer, RequestContext
from teletensor_service.engine.scheduling.executor import Executor
from teletensor_service.engine.scheduling.flow import Work
from teletensor_service.engine.stores.session_registry import Sessions
from teletensor_service.engine.stores.sessions import Session


@pytest.mark.only_on("emulated")
@needs_cpu_device
def test_a_batch_moves_from_worker_to_worker_but_not_for_a_small_op_on_the_cpu():
    engine = make_engine("cuda", EmulatedCuda(gpus=2))
    quotas = Quotas(engine.devices, engine.limits, ["default"])
    sessions, times = Sessions(quotas, 60), SimpleNamespace(queue_seconds=0, compute_seconds=0)
    context = RequestContext(Executor(), quotas, sessions, "default", None, times, Peer())
    places = [("cuda:0", 4), ("cpu", 4), ("cuda:0", 4), ("cuda:1", 4), ("cpu", 2**20)]
    steps = [step("neg", "y", input=spread(size)) | {"device": device} for device, size in places]
    batch = Batch(engine, Session("s"), References(None, "", engine.limits), {"steps": steps})
    asked = [need.device for need in engine.run(batch, context) if type(need) is Work]
    assert (asked, batch.errors) == (["cuda:0", "cuda:1", "cpu"], [])
    assert context.executor.usage.ops["neg"].count == len(steps)


@pytest.mark.only_on("emulated")
def test_a_long_batch_can_pause_although_the_host_could_queue_all_of_it_at_once(monkeypatch):
    cuda, deadline, size = EmulatedCuda(), Deadline(), 1000
    monkeypatch.setattr(job, "_MOST_QUEUED_WORK", 3 * size)
    steps = [step("neg", "y", input=[1.0] * size), *[step("neg", "y", input="y")] * 19]
    fetch = [{"id": "y", "shape": [1]}]
    batch = planned_batch(make_engine("cuda", cuda), Session("s"), steps=steps, fetch=fetch)
    # Time passes only while the host waits for the GPU.
    wait = cuda.runtime.eventSynchronize
    monkeypatch.setattr(cuda.runtime, "eventSynchronize", lambda e: deadline.set(-1) or wait(e))
    next(running := batch.compute(deadline))
    assert len(batch.nodes) >= len(steps) - 4
    list(running)
    assert outcome(batch) == ([[1.0]], [])
