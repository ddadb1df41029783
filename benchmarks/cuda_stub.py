"""`cupy.cuda` with calls that do nothing, so that only the host's own time is left to measure."""

import itertools
from collections import defaultdict
from types import SimpleNamespace
from typing import Any

import numpy as np

_H100 = {
    "name": b"Stub",
    "totalGlobalMem": 80 * 2**30,
    "multiProcessorCount": 132,
    "major": 9,
    "minor": 0,
}
_GRAIN = 512
_NOT_READY = 600
_handles = itertools.count(1)
_pinned: list[Any] = []


class _Error(RuntimeError):
    pass


def _nothing(*arguments: object) -> None:
    pass


def _handle(*arguments: object) -> int:
    return next(_handles)


def _host_alloc(size: int, flags: int) -> int:
    """With all its bits set, an error slot that is read back reports nothing."""
    _pinned.append(np.full(size, 0xFF, np.uint8))
    return _pinned[-1].ctypes.data


class _Pointer:
    __slots__ = ("_free", "ptr", "size")

    def __init__(self, ptr: int, size: int, free: list[int]) -> None:
        self.ptr, self.size, self._free = ptr, size, free

    @property
    def mem(self) -> "_Pointer":
        return self

    def __del__(self) -> None:
        self._free.append(self.ptr)


class _MemoryPool:
    """It hands out addresses, and no memory. The last block to be freed is the first to be used."""

    def __init__(self) -> None:
        self._free: dict[int, list[int]] = defaultdict(list)
        self._total = 0

    def malloc(self, size: int) -> _Pointer:
        size += -size % _GRAIN
        if not (free := self._free[size]):
            free.append(next(_handles) << 36)
            self._total += size
        return _Pointer(free.pop(), size, free)

    def total_bytes(self) -> int:
        return self._total

    def used_bytes(self) -> int:
        return self._total - sum(size * len(free) for size, free in self._free.items())

    def set_limit(self, size: int) -> None:
        pass


def stub() -> SimpleNamespace:
    runtime = SimpleNamespace(
        CUDARuntimeError=_Error,
        getDeviceCount=lambda: 1,
        getDeviceProperties=lambda number: _H100,
        driverGetVersion=lambda: 12080,
        hostAlloc=_host_alloc,
        eventQuery=lambda event: _NOT_READY,
        eventElapsedTime=lambda start, end: 1.0,
    )
    for names, value in (
        ("eventCreate eventCreateWithFlags streamCreateWithFlags", _handle),
        ("streamEndCapture graphInstantiate", _handle),
        ("setDevice memcpyAsync memsetAsync streamSynchronize streamWaitEvent", _nothing),
        ("eventRecord eventSynchronize eventDestroy", _nothing),
        ("streamBeginCapture graphLaunch graphDestroy graphExecDestroy", _nothing),
        ("memcpyHostToDevice memcpyDeviceToHost memcpyDeviceToDevice hostAllocDefault", 0),
        ("eventDisableTiming streamNonBlocking streamCaptureModeRelaxed", 0),
    ):
        vars(runtime).update(dict.fromkeys(names.split(), value))
    nvrtc = SimpleNamespace(
        NVRTCError=_Error,
        getVersion=lambda: "stub",
        getSupportedArchs=lambda: (90,),
        createProgram=_handle,
        compileProgram=_nothing,
        getCUBIN=lambda program: b"",
        getProgramLog=lambda program: "",
        destroyProgram=_nothing,
    )
    module = SimpleNamespace(load=_nothing, get_function=lambda name: SimpleNamespace(ptr=1))
    return SimpleNamespace(
        runtime=runtime,
        driver=SimpleNamespace(CUDADriverError=_Error, launchKernel=_nothing),
        nvrtc=nvrtc,
        Module=lambda: module,
        MemoryPool=_MemoryPool,
    )
