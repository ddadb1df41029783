"""Uploading a job's large inline operands while its GPU is still busy with other jobs."""

import contextlib

import numpy as np

from teletensor.spec.errors import Error
from teletensor.spec.layout import View

from .job import Job
from .memory.storage import Storage
from .scheduling.context import RequestContext
from .scheduling.flow import Flow, Work

# A smaller one takes about as long to copy as the hop to another thread does.
LEAST_BYTES = 2**19


def upload_early(job: Job, context: RequestContext) -> Flow[None]:
    """What finds no room now stays inline, and is uploaded when its node runs."""
    if context.executor.worker(job.device).is_idle():
        return
    pairs = zip(job.nodes, job.plans, strict=True)
    large = [
        (node, plan.backend, number, each)
        for node, plan in pairs
        if plan.backend.device == job.device
        for number, each in enumerate(node.operands)
        if each and type(each.storage) is np.ndarray and each.storage.nbytes >= LEAST_BYTES
    ]
    if not large:
        return
    yield Work(sum(each.storage.size for *_, each in large), f"{job.device} copies")
    with contextlib.suppress(Error):
        for node, backend, number, each in large:
            elements, operands = each.storage, [*node.operands]
            context.reservation.reserve_stored("an inline operand", elements.nbytes, job.device)
            storage = Storage(backend, elements.size, backend.upload(elements))
            operands[number] = View(each.dtype, each.layout, storage)
            node.operands = operands
