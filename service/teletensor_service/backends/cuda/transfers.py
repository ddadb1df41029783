"""Copies between the host and a GPU. Downloads and large uploads have streams of their own."""

import threading
from typing import Any

from teletensor.spec.dtypes import Array

from .context import Context, new_stream
from .staging import Staging

# A smaller upload takes the kernels' stream, for no longer than ordering two streams would take.
LARGE_UPLOAD_BYTES = 2**18


class Transfers:
    """Each stream and its pinned memory are made on first use. The GPU must have started."""

    def __init__(self, runtime: Any, context: Context) -> None:
        self._runtime, self._context = runtime, context
        self._small_uploads: Staging | None = None
        self._large_uploads: Staging | None = None
        self._downloads: Staging | None = None
        self._upload_lock, self._download_lock = threading.Lock(), threading.Lock()
        # The event is recorded after each large upload.
        self._uploaded = 0

    def write_small(self, target: int, elements: Array) -> None:
        """Queue a copy among the kernels. It is called inside `with gpu`."""
        if self._small_uploads is None:
            self._small_uploads = Staging(self._runtime, self._context.stream)
        self._small_uploads.write(target, elements)

    def write_large(self, target: int, elements: Array) -> None:
        """No queued work may use `target`. Earlier kernels run on, and later ones wait for it."""
        runtime = self._runtime
        with self._upload_lock, self._context:
            if self._large_uploads is None:
                self._uploaded = runtime.eventCreateWithFlags(runtime.eventDisableTiming)
                self._large_uploads = Staging(runtime, new_stream(runtime))
            try:
                self._large_uploads.write(target, elements)
            finally:
                # After a failure too, or the block could be used again under the parts in flight.
                runtime.eventRecord(self._uploaded, self._large_uploads.stream)
                runtime.streamWaitEvent(self._context.stream, self._uploaded)

    def read(self, elements: Array, source: int) -> None:
        """The work that writes `source` must have finished. Other kernels run on meanwhile."""
        with self._download_lock, self._context:
            if self._downloads is None:
                self._downloads = Staging(self._runtime, new_stream(self._runtime))
            self._downloads.read(elements, source)
