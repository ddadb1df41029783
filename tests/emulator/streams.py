"""The runtime's streams, events and graphs, with CUDA's rules for what a capture allows."""

import dataclasses
import itertools
import threading
import time

import cupy

from .gpu import LOCK, Stream, Work, merge
from .signatures import like

real = cupy.cuda.runtime
# These are values of cudaError_t.
_INVALID_HANDLE, _ILLEGAL_STATE, _NOT_READY = 400, 401, 600
_CAPTURE_UNSUPPORTED, _CAPTURE_INVALIDATED, _CAPTURE_ISOLATION = 900, 901, 905
_CAPTURED_EVENT, _CAPTURE_WRONG_THREAD = 907, 908


@dataclasses.dataclass(eq=False)
class _Capture:
    mode: int
    thread: int
    works: list = dataclasses.field(default_factory=list)
    is_valid: bool = True

    def refuse(self, status):
        self.is_valid = False
        raise real.CUDARuntimeError(status)


@dataclasses.dataclass
class _Event:
    gpu: object
    keeps_time: bool
    # What had been queued when it was last recorded, and when the GPU got there.
    clock: dict = dataclasses.field(default_factory=dict)
    seconds: float | None = None
    capture: _Capture | None = None


@dataclasses.dataclass
class _Graph:
    gpu: object
    works: list


class _Instance(_Graph):
    pass


class StreamRuntime:
    """A handle is never used twice, so one that has been destroyed is refused."""

    def __init__(self, cuda):
        self._cuda, self._objects = cuda, {}
        # CUDA gives the handles 1 and 2 a meaning of their own.
        self._handles = itertools.count(16)

    def live_graphs(self):
        return sum(isinstance(each, _Graph) for each in [*self._objects.values()])

    def enqueue(self, stream, work):
        """Queue the work, or record it if the stream is capturing."""
        stream = self._stream(stream)
        if stream.capture is None:
            stream.enqueue(work)
        elif stream.capture.is_valid:
            stream.capture.works.append(work)
        else:
            raise real.CUDARuntimeError(_CAPTURE_INVALIDATED)

    def refuse_during_capture(self):
        """For a call such as cudaMalloc, which only the relaxed mode lets through."""
        for stream in (each for gpu in self._cuda.gpus for each in gpu.streams):
            if (capture := stream.capture) and capture.mode != real.streamCaptureModeRelaxed:
                is_own = capture.thread == threading.get_ident()
                if is_own or capture.mode == real.streamCaptureModeGlobal:
                    capture.refuse(_CAPTURE_UNSUPPORTED)

    @like(real.streamCreateWithFlags)
    def streamCreateWithFlags(self, flags):
        assert flags == real.streamNonBlocking, "waiting for the default stream is not emulated"
        gpu = self._cuda.current_gpu()
        gpu.streams.append(stream := Stream(gpu))
        return self._new(stream)

    @like(real.streamSynchronize)
    def streamSynchronize(self, stream):
        if (stream := self._stream(stream)).capture:
            stream.capture.refuse(_CAPTURE_UNSUPPORTED)
        self._wait(stream.gpu, stream.clock)

    @like(real.streamWaitEvent)
    def streamWaitEvent(self, stream, event, flags=0):
        stream, event = self._stream(stream), self._find(event, _Event)
        assert event.capture is None, "a capture that forks is not emulated"
        assert event.gpu is stream.gpu, "an order between GPUs is not emulated"
        if stream.capture:
            stream.capture.refuse(_CAPTURE_ISOLATION)
        with LOCK:
            merge(stream.clock, event.clock)

    @like(real.eventCreateWithFlags)
    def eventCreateWithFlags(self, flags):
        return self._new(_Event(self._cuda.current_gpu(), not flags & real.eventDisableTiming))

    @like(real.eventCreate)
    def eventCreate(self):
        return self.eventCreateWithFlags(real.eventDefault)

    @like(real.eventDestroy)
    def eventDestroy(self, event):
        self._destroy(event, _Event)

    @like(real.eventRecord)
    def eventRecord(self, event, stream):
        event, on = self._find(event, _Event), self._stream(stream)
        assert event.gpu is on.gpu, "the event belongs to another GPU"
        with LOCK:
            if event.keeps_time:
                self.enqueue(stream, Work(lambda: setattr(event, "seconds", time.perf_counter())))
            event.clock, event.capture = dict(on.clock), on.capture

    @like(real.eventQuery)
    def eventQuery(self, event):
        """CuPy returns this call's status."""
        if (event := self._find(event, _Event)).capture:
            event.capture.is_valid = False
            return _CAPTURED_EVENT
        if not event.gpu.has_reached(event.clock):
            return _NOT_READY
        event.gpu.wait(event.clock)
        return 0

    @like(real.eventSynchronize)
    def eventSynchronize(self, event):
        if (event := self._find(event, _Event)).capture:
            event.capture.refuse(_CAPTURED_EVENT)
        self._wait(event.gpu, event.clock)

    @like(real.eventElapsedTime)
    def eventElapsedTime(self, start, end):
        assert self.eventQuery(start) == self.eventQuery(end) == 0
        return (self._find(end, _Event).seconds - self._find(start, _Event).seconds) * 1e3

    @like(real.streamBeginCapture)
    def streamBeginCapture(self, stream, mode=real.streamCaptureModeRelaxed):
        if not stream:
            raise real.CUDARuntimeError(_CAPTURE_UNSUPPORTED)
        if (stream := self._stream(stream)).capture:
            raise real.CUDARuntimeError(_ILLEGAL_STATE)
        stream.capture = _Capture(mode, threading.get_ident())

    @like(real.streamEndCapture)
    def streamEndCapture(self, stream):
        if (capture := (stream := self._stream(stream)).capture) is None:
            raise real.CUDARuntimeError(_ILLEGAL_STATE)
        stream.capture = None
        is_relaxed = capture.mode == real.streamCaptureModeRelaxed
        if not is_relaxed and capture.thread != threading.get_ident():
            raise real.CUDARuntimeError(_CAPTURE_WRONG_THREAD)
        if not capture.is_valid:
            raise real.CUDARuntimeError(_CAPTURE_INVALIDATED)
        return self._new(_Graph(stream.gpu, capture.works))

    @like(real.graphInstantiate)
    def graphInstantiate(self, graph):
        return self._new(_Instance(self._cuda.current_gpu(), self._find(graph, _Graph).works))

    @like(real.graphDestroy)
    def graphDestroy(self, graph):
        self._destroy(graph, _Graph)

    @like(real.graphExecDestroy)
    def graphExecDestroy(self, graphExec):
        self._destroy(graphExec, _Instance)

    @like(real.graphLaunch)
    def graphLaunch(self, graphExec, stream):
        """Its addresses are those of the capture, and mean whatever lies there now."""
        graph, stream = self._find(graphExec, _Instance), self._stream(stream)
        assert graph.gpu is stream.gpu, "the graph belongs to another GPU"
        if stream.capture:
            stream.capture.refuse(_CAPTURE_UNSUPPORTED)
        with LOCK:
            stream.gpu.graph_launches += 1
            for work in graph.works:
                stream.enqueue(work)

    def _stream(self, handle):
        gpu = self._cuda.current_gpu()
        stream = self._find(handle, Stream) if handle else gpu.streams[0]
        assert stream.gpu is gpu, "the stream belongs to another GPU"
        return stream

    def _wait(self, gpu, clock):
        self.refuse_during_capture()
        gpu.wait(clock)
        self._cuda.current_gpu()

    def _new(self, made):
        self._objects[handle := next(self._handles)] = made
        return handle

    def _find(self, handle, kind):
        if type(found := self._objects.get(handle)) is not kind:
            raise real.CUDARuntimeError(_INVALID_HANDLE)
        return found

    def _destroy(self, handle, kind):
        self._find(handle, kind)
        del self._objects[handle]
