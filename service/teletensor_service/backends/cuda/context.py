"""One GPU's context: making it current, its stream of kernels, and CUDA's errors as ours."""

from typing import Any

from teletensor.spec.errors import OutOfMemoryError, ServerError

# This is cudaErrorMemoryAllocation, and CUDA_ERROR_OUT_OF_MEMORY too.
OUT_OF_MEMORY = 2


def new_stream(runtime: Any) -> int:
    """A stream of the current GPU that is not ordered with the default stream."""
    stream: int = runtime.streamCreateWithFlags(runtime.streamNonBlocking)
    return stream


class Context:
    """A context manager, which any number of threads may be inside at once.

    CUDA's current device belongs to the thread, so every call runs inside it. The GPU is left
    alone until the first such call.
    """

    def __init__(self, cuda: Any, number: int) -> None:
        self._runtime, self._number, self.device = cuda.runtime, number, f"cuda:{number}"
        self.errors = cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError
        # It is 0 until the GPU has started.
        self.stream = 0
        # After an error that CUDA cannot recover from, this says what happened.
        self.fault: str | None = None

    def __enter__(self) -> None:
        if self.fault is not None:
            raise ServerError(self.fault)
        try:
            self._runtime.setDevice(self._number)
        except self.errors as error:
            self.raise_ours(error)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.raise_ours(error)

    def raise_ours(self, error: Any) -> None:
        """Do nothing unless the error is CUDA's."""
        if isinstance(error, self.errors):
            # A GPU that never started has lost nothing, so a later call may try it again.
            if self.stream:
                self._check()
            if error.status == OUT_OF_MEMORY and self.fault is None:
                raise OutOfMemoryError(f"{self.device} is out of memory: {error}") from None
            raise ServerError(self.fault or f"{self.device} refused a call: {error}") from None

    def _check(self) -> None:
        """After a sticky error CUDA fails every call in the process, even one that only waits."""
        try:
            self._runtime.setDevice(self._number)
            self._runtime.streamSynchronize(self.stream)
        except self.errors as error:
            self.fault = f"{self.device} has failed, and the server must restart: {error}"
