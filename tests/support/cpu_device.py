"""The GPU's tests also run on hosts whose Numba is missing or too old."""

import pytest

from teletensor_service.engine.devices import numba_problem

needs_cpu_device = pytest.mark.skipif(bool(numba_problem()), reason="needs the cpu device")
