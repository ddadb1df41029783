"""One wgpu device: its memory, its transfers and its pipelines.

Every call to wgpu is made inside `with gpu`, which turns its exceptions into coded errors.
"""

import weakref
from types import TracebackType
from typing import Any

import numpy as np

from teletensor.spec.buffers import POOL
from teletensor.spec.dtypes import Array, DType, uint8
from teletensor.spec.errors import DeviceError, OutOfMemoryError, TooLargeError

from .adapters import FEATURES, LIMITS
from .pool import DeviceArray, Pool
from .shaders import PACK_BYTES, Shader, shader_source

DEVICE = "webgpu"
# Copies and writes start and end on a multiple of this many bytes.
_WORD_BYTES = 4
# Each part of a transfer passes through a staging buffer of at most this size.
_PART_BYTES = 2**25
# Shaders index with 32-bit integers, which must not overflow a little past a tensor's end.
_MOST_BOUND_BYTES = 2**31 - 2**20
_MOST_PIPELINES = 4096


class Gpu:
    def __init__(self, wgpu: Any, adapter: Any, max_bytes: int) -> None:
        self._wgpu, self.info, self.max_bytes = wgpu, adapter.info, max_bytes
        self.device = adapter.request_device_sync(
            required_features=FEATURES, required_limits=LIMITS
        )
        self.fault: str | None = None
        limits = self.device.limits
        # A binding starts on a multiple of this many bytes.
        self.alignment = LIMITS["min-storage-buffer-offset-alignment"]
        # An arena may fill a buffer, but each tensor must fit in one binding.
        self._max_buffer_bytes: int = limits["max-buffer-size"] // PACK_BYTES * PACK_BYTES
        bound: int = min(limits["max-storage-buffer-binding-size"], _MOST_BOUND_BYTES)
        self.max_tensor_bytes = min(bound // PACK_BYTES * PACK_BYTES, self._max_buffer_bytes)
        self.pool = Pool(self._storage_buffer, max_bytes, self._max_buffer_bytes)
        self._constants: dict[int, tuple[DeviceArray, object]] = {}
        self._pipelines: dict[Shader, Any] = {}
        self._layouts: dict[int, tuple[Any, Any]] = {}
        # It is bound in the place of an empty tensor, since no binding may be empty.
        self.placeholder = self._storage_buffer(PACK_BYTES)

    def __enter__(self) -> None:
        if self.fault is not None:
            raise DeviceError(self.fault)

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if not isinstance(error, self._wgpu.GPUError | RuntimeError):
            return
        if self._is_lost():
            self.fault = f"the {DEVICE} device ({self.info['device']}) is lost; restart the server"
            raise DeviceError(self.fault) from None
        if isinstance(error, self._wgpu.GPUOutOfMemoryError):
            raise OutOfMemoryError(f"the driver of {DEVICE} is out of memory") from None

    def _is_lost(self) -> bool:
        """wgpu has no flag for it, but a lost device refuses even the simplest call."""
        try:
            self.device.create_bind_group_layout(entries=[])
        except self._wgpu.GPUValidationError:
            return True
        return False

    def check_size(self, size: int) -> None:
        if size > self.max_tensor_bytes:
            raise TooLargeError(
                f"a tensor of {size} bytes is too large for {DEVICE}, whose adapter "
                f"({self.info['device']}) binds at most {self.max_tensor_bytes}"
            )

    def allocate(self, dtype: DType, count: int) -> DeviceArray:
        self.check_size(count * dtype.itemsize)
        return self._take(dtype, count)

    def allocate_arena(self, size: int) -> DeviceArray:
        if size > self._max_buffer_bytes:
            raise TooLargeError(
                f"its temporaries need {size} bytes, and a buffer of {DEVICE} holds at most "
                f"{self._max_buffer_bytes}"
            )
        return self._take(uint8, size)

    def _take(self, dtype: DType, count: int) -> DeviceArray:
        with self:
            for is_last_try in (False, True):
                try:
                    return self.pool.take(dtype, count)
                except MemoryError:
                    # Constants can be uploaded again, but only a request that fits is worth that.
                    if is_last_try or count * dtype.itemsize > self.max_bytes:
                        break
                    self._constants.clear()
                    self.pool.free_idle_blocks()
                    self.read_bytes(self.placeholder, 0, _WORD_BYTES)
        raise OutOfMemoryError(
            f"{DEVICE} is out of memory: {count * dtype.itemsize} more bytes are needed, with "
            f"{self.pool.total_bytes} in use of at most {self.max_bytes} (--max-device-bytes); "
            "other programs may hold the rest"
        )

    def _storage_buffer(self, size: int) -> Any:
        try:
            return self.device.create_buffer(size=size, usage="STORAGE|COPY_SRC|COPY_DST")
        except self._wgpu.GPUOutOfMemoryError:
            raise MemoryError from None

    def upload(self, elements: Array) -> DeviceArray:
        storage = self.allocate(elements.dtype, elements.size)
        data = np.ascontiguousarray(elements).view(uint8)
        with self:
            for start in range(0, data.size, _PART_BYTES):
                part = data[start : start + _PART_BYTES]
                if missing := -part.size % _WORD_BYTES:
                    part = np.concatenate([part, np.zeros(missing, uint8)])
                self.device.queue.write_buffer(storage.block.buffer, start, part)
                # wgpu keeps a write's staging buffer until the next submission.
                if part.size > _PART_BYTES // 32:
                    self.submit(self.device.create_command_encoder())
        return storage

    def upload_constant(self, elements: Array) -> DeviceArray:
        """As `upload`, for an array that never changes. It is kept while memory allows."""
        key, constants = id(elements), self._constants
        if (kept := constants.get(key)) is None:
            forget = weakref.ref(elements, lambda _: constants.pop(key, None))
            kept = constants.setdefault(key, (self.upload(elements), forget))
        return kept[0]

    def download(self, storage: DeviceArray, start: int, stop: int) -> Array:
        first = storage.offset + start * storage.dtype.itemsize
        data = POOL.take((stop - start) * storage.dtype.itemsize)
        with self:
            for done in range(0, data.size, _PART_BYTES):
                part = data[done : done + _PART_BYTES]
                part[:] = self.read_bytes(storage.block.buffer, first + done, part.size)
        return data.view(storage.dtype)

    def read_bytes(self, buffer: Any, offset: int, size: int) -> Array:
        """It waits for all that has been submitted."""
        before, after = offset % _WORD_BYTES, -(offset + size) % _WORD_BYTES
        words = self.device.queue.read_buffer(buffer, offset - before, before + size + after)
        return np.frombuffer(words, uint8, size, before)

    def submit(self, encoder: Any) -> None:
        self.device.queue.submit([encoder.finish()])

    def has_compiled(self, shader: Shader) -> bool:
        return shader in self._pipelines

    def pipeline(self, shader: Shader) -> Any:
        if (pipeline := self._pipelines.get(shader)) is None:
            with self:
                module = self.device.create_shader_module(code=shader_source(shader))
                pipeline = self.device.create_compute_pipeline(
                    layout=self.layouts(shader.storage_bindings)[1],
                    compute={"module": module, "entry_point": "main"},
                )
            if len(self._pipelines) >= _MOST_PIPELINES:
                self._pipelines.clear()
            self._pipelines[shader] = pipeline
        return pipeline

    def layouts(self, storage_bindings: int) -> tuple[Any, Any]:
        """The bind group's layout and the pipeline's, for a uniform buffer and so many others."""
        if storage_bindings not in self._layouts:
            entries = [
                {"binding": number, "visibility": "COMPUTE", "buffer": {"type": kind}}
                for number, kind in enumerate(["uniform"] + ["storage"] * storage_bindings)
            ]
            group = self.device.create_bind_group_layout(entries=entries)
            pipeline = self.device.create_pipeline_layout(bind_group_layouts=[group])
            self._layouts.setdefault(storage_bindings, (group, pipeline))
        return self._layouts[storage_bindings]
