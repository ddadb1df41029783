"""Running the application under uvicorn."""

import asyncio
import gc
import os
import socket
from collections.abc import Callable

import uvicorn
import uvloop

from ..engine import Engine
from ..engine.executor import Executor
from .app import create_app
from .protocol import Protocol

# Longer than proxies keep an idle connection, so that they never reuse one that we have closed.
_KEEP_ALIVE_SECONDS = 90


def run(engine: Engine, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Serve until a signal. Health answers while the kernels compile, and ops wait for them."""
    executor = Executor()
    config = uvicorn.Config(
        create_app(engine, executor),
        http=Protocol,
        ws="none",
        lifespan="off",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
    )

    async def warm_up() -> None:
        for key in engine.float32_keys():
            await executor.compile(engine.dispatcher.kernel, key)
        # The compiler leaves many objects behind, which each full collection would walk again.
        gc.freeze()
        on_ready()

    server = uvicorn.Server(config)

    async def serve() -> None:
        async with asyncio.TaskGroup() as tasks:
            warming = tasks.create_task(warm_up())
            await server.serve([listener])
            warming.cancel()

    try:
        uvloop.run(serve())
    finally:
        if server.force_exit:
            # A second Ctrl-C. A kernel cannot be interrupted, and a normal exit would wait for it.
            os._exit(1)
