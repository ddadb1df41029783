"""The `teletensor` command on emulated GPUs: python -m emulator serve

EMULATED_GPUS is their number. After SIGUSR1, the next kernel makes an illegal access.
`selftest` times small shapes, since the usual ones would take hours.
"""

import os
import signal

from support.workloads import shrink_workloads
from teletensor._cli import main
from teletensor_service.backends.cuda import probe

from . import cublaslt

# This must come before CuPy is imported.
cublaslt.library()

from .cuda import EmulatedCuda  # noqa: E402

cuda = EmulatedCuda(gpus=int(os.environ.get("EMULATED_GPUS", "1")))
probe._import_cuda = lambda: cuda
signal.signal(signal.SIGUSR1, lambda *_: cuda.planted_errors.append(700))
shrink_workloads()
main()
