"""Small shapes for `teletensor selftest` to time, where the figures mean nothing."""

from teletensor_service.backends.cuda import stopwatch
from teletensor_service.selftest import checks, measuring, path_times, workloads

from .subsets import ALL_SAMPLES


def shrink_workloads():
    workloads.CONVS = {"small": workloads.Conv((1, 4, 50), (8, 4, 3), 1, 1)}
    workloads.SQUARE, workloads.HEADS = (64, 64), (2, 9, 3, 8)
    workloads.TABLE, workloads.IDS = (9, 8), 5
    workloads.TRANSFORMER = 9, 8, 2, 11
    workloads.MATMUL_SIDE = 16
    if not ALL_SAMPLES:
        # Each tensor-core kernel is compiled once more for each precision.
        checks.PRECISIONS = ("highest", "high")
        path_times._NUMBERS.pop("medium", None)
    measuring.ROUNDS, measuring.TURN_SECONDS = 1, 0.001
    stopwatch.BLOCKER_BYTES = 1024
