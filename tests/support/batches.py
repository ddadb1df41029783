"""Batches in process, with no quota and no worker thread."""

from teletensor.spec.layout import as_array
from teletensor_service.backends.protocol import NEVER
from teletensor_service.engine.batch import Batch
from teletensor_service.engine.references import References


def step(op, store=None, **args):
    """An argument that is a string is the id of a stored tensor."""
    args = {name: {"id": each} if isinstance(each, str) else each for name, each in args.items()}
    return {"op": op, "args": args, "store": store}


def planned_batch(engine, session, **request):
    batch = Batch(engine, session, References(None, "", engine.limits), request)
    batch.plan(engine._plan)
    return batch


def outcome(batch):
    """The fetched tensors as lists, and the errors."""
    return [each and as_array(each).tolist() for each in batch.read_outputs()], batch.errors


def run_batch(engine, session, **request):
    batch = planned_batch(engine, session, **request)
    assert list(batch.compute(NEVER)) == []
    return outcome(batch)
