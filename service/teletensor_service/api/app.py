"""The FastAPI application and its small routes."""

import dataclasses
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException
from starlette.routing import Route

from teletensor.spec import PROTOCOL_VERSION, VERSION
from teletensor.spec.codec import JSON, Message
from teletensor.spec.errors import Error, OverloadedError

from ..engine import Engine
from ..engine.executor import Executor
from . import schema
from .errors import handle_exception
from .negotiation import preferred
from .op_route import OpRoute


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        return schema.add_ops(super().openapi())


def _reply(request: Request, message: Message) -> Response:
    codec = preferred(request.headers.get("accept", ""), JSON)
    return Response(b"".join(codec.encode(message).chunks), media_type=codec.media_type)


def create_app(engine: Engine, executor: Executor) -> FastAPI:
    app = _App(
        title="teletensor",
        version=VERSION,
        summary="Tensor ops over HTTP.",
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers=dict.fromkeys((Error, HTTPException, Exception), handle_exception),
    )
    # Routes are tried in order.
    app.router.routes.insert(0, Route("/ops/{op}", OpRoute(engine, executor), methods=["POST"]))

    @app.get("/ops", tags=["server"], response_model=None)
    async def list_ops(request: Request) -> Response:
        """Every op, with its arguments, dtypes and devices."""
        return _reply(request, {"ops": schema.describe_ops(engine.dispatcher)})

    @app.get("/info", tags=["server"], response_model=None)
    async def info(request: Request) -> Response:
        """Versions, devices and limits."""
        facts = {
            "version": VERSION,
            "protocol_version": PROTOCOL_VERSION,
            "default_device": engine.devices.default.device,
            "devices": [backend.describe() for backend in engine.devices.backends.values()],
            "limits": dataclasses.asdict(engine.limits),
        }
        return _reply(request, facts)

    @app.head("/health/live", include_in_schema=False)
    @app.get("/health/live", tags=["health"], response_model=None)
    async def live() -> dict[str, str]:
        """200 while the server answers."""
        return {"status": "live"}

    @app.head("/health/ready", include_in_schema=False)
    @app.get("/health/ready", tags=["health"], response_model=None)
    async def ready() -> dict[str, str]:
        """200 once every float32 kernel is compiled, and 503 before."""
        if not all(map(engine.dispatcher.is_built, engine.float32_keys())):
            raise OverloadedError("the kernels are still being compiled", "not_ready")
        return {"status": "ready"}

    @app.get("/", include_in_schema=False)
    async def home() -> RedirectResponse:
        return RedirectResponse("docs")

    return app
