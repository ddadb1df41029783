"""Running the application under uvicorn."""

import asyncio
import functools
import gc
import signal
import socket
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import uvicorn
import uvloop

from teletensor.spec.numbers import MAX_DIGITS

from ..access.gate import Gate, Observer
from ..access.policy import Access
from ..access.reloading import watch_keys
from ..app import create_app
from ..observe.metrics import Metrics
from ..observe.request_log import RequestLog
from ..service import Service
from . import chores
from .protocol import KEEP_ALIVE_SECONDS, Protocol
from .stopping import Shutdown
from .tls import Tls

# A batch makes about ten objects a step, and none of them is in a cycle.
_OBJECTS_PER_COLLECTION = 20_000
# A request takes the GIL from a busy worker several times over, and waits this long each time.
_SWITCH_SECONDS = 0.001


class _Server(uvicorn.Server):
    """It listens for as long as work is in flight, so that it can say that it is not ready."""

    def __init__(self, config: uvicorn.Config, service: Service, shutdown: Shutdown) -> None:
        super().__init__(config)
        self._service, self._shutdown = service, shutdown

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._shutdown.on_signal(sig)

    async def on_tick(self, counter: int) -> bool:
        service = self._service
        self.should_exit = service.is_stopping and not service.in_flight
        return await super().on_tick(counter)


def run(
    service: Service,
    access: Access,
    listener: socket.socket,
    tls: Tls | None,
    log_requests: str,
    shutdown_seconds: float | None,
    on_ready: Callable[[], None],
) -> None:
    """Serve until a signal. Health answers while the kernels compile, and ops wait for them."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    sys.set_int_max_str_digits(MAX_DIGITS)
    metrics = Metrics(service)
    log = None if log_requests == "off" else RequestLog(as_json=log_requests == "json")
    observers: list[Observer] = [each.observe for each in (metrics, log) if each is not None]
    protocol: Any = functools.partial(Protocol, limits=service.engine.limits)
    config = uvicorn.Config(
        Gate(create_app(service, metrics), service, access, observers),
        http=protocol,
        ws="none",
        lifespan="off",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
    )
    config.load()
    config.ssl = None if tls is None else tls.context
    reload_tls = (lambda: None) if tls is None else tls.reload

    async def serve() -> None:
        server = _Server(config, service, Shutdown(service, shutdown_seconds))
        hangup = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, hangup.set)
        async with asyncio.TaskGroup() as tasks:
            started = [
                tasks.create_task(watch_keys(access, service, hangup, reload_tls)),
                tasks.create_task(_warm_up(service, on_ready)),
                tasks.create_task(chores.end_leases(service.sessions)),
                tasks.create_task(chores.tidy_up(service)),
                tasks.create_task(chores.give_memory_back(service)),
                tasks.create_task(chores.end_stalled(server.server_state.connections)),
            ]
            await server.serve([listener])
            for task in started:
                task.cancel()

    uvloop.run(serve())
    if log is not None:
        log.close()


async def _warm_up(service: Service, on_ready: Callable[[], None]) -> None:
    engine = service.engine
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    gc.enable()
    for compilation in engine.float32_compilations():
        await service.executor.compile(compilation)
    # The compiler leaves many objects behind, which each full collection would walk again.
    gc.freeze()
    service.is_warm = True
    on_ready()
