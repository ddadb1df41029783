"""Capturing launches as a graph."""

import contextlib
from collections.abc import Sequence

from ..calls import ERRORS
from ..error_slots import CLEAN_BYTE, SLOT_BYTES
from ..gpu import Gpu
from .parts import Part


def capture(gpu: Gpu, stream: int, part: Part, bases: Sequence[int]) -> int:
    """An instantiated graph that cleans the part's error slots, and makes its launches.

    It runs nothing. `stream` serves only captures, so a failed one harms no queued work.
    """
    runtime, bases = gpu.runtime, [*bases]
    # The other modes forbid calls such as cudaFree, which a finalizer may make at any moment.
    runtime.streamBeginCapture(stream, runtime.streamCaptureModeRelaxed)
    try:
        if part.error_slots:
            size = len(part.error_slots) * SLOT_BYTES
            runtime.memsetAsync(bases[ERRORS], CLEAN_BYTE, size, stream)
        for call in part.calls:
            call.queue(bases, None, stream)
            bases[ERRORS] += len(call.error_slots) * SLOT_BYTES
    except BaseException:
        # Ending a capture that CUDA has invalidated fails, but frees the stream all the same.
        with contextlib.suppress(*gpu.context.errors):
            runtime.graphDestroy(runtime.streamEndCapture(stream))
        raise
    graph = runtime.streamEndCapture(stream)
    try:
        instance: int = runtime.graphInstantiate(graph)
    finally:
        runtime.graphDestroy(graph)
    return instance
