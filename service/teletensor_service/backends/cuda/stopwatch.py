"""How long the GPU itself takes over some work, without the time that it takes to queue it."""

from collections.abc import Callable

from teletensor.spec.dtypes import uint8

from .gpu import Gpu

# Fills of this size keep the GPU busy while the host queues the work that is timed.
BLOCKER_BYTES = 2**25
# More fills are tried until they last long enough. CUDA's queue holds about a thousand calls.
_BLOCKER_FILLS = 1, 32, 256, 768
# This is cudaErrorNotReady.
_NOT_READY = 600


def device_seconds(gpu: Gpu, queue: Callable[[], object]) -> float:
    """The time of the work that `queue` adds to the GPU's stream. It may be called again."""
    runtime, blocker = gpu.runtime, gpu.allocate(uint8, BLOCKER_BYTES)
    with gpu:
        start, end = runtime.eventCreate(), runtime.eventCreate()
        try:
            for fills in _BLOCKER_FILLS:
                for _ in range(fills):
                    gpu.fill_bytes(blocker, 0)
                runtime.eventRecord(start, gpu.stream)
                queue()
                runtime.eventRecord(end, gpu.stream)
                was_held_up = runtime.eventQuery(start) == _NOT_READY
                runtime.eventSynchronize(end)
                if was_held_up:
                    break
            return float(runtime.eventElapsedTime(start, end)) / 1e3
        finally:
            runtime.eventDestroy(start)
            runtime.eventDestroy(end)
