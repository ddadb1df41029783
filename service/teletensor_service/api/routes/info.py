"""What the server says of itself: health, `/info`, `/ops` and the docs page."""

import dataclasses
import importlib.resources

from fastapi import FastAPI, Request
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.staticfiles import StaticFiles

from teletensor.spec import PROTOCOL_VERSION, VERSION
from teletensor.spec.codec import Message
from teletensor.spec.errors import OverloadedError

from ..http.exchange import Exchange
from ..observe.record import RECORD, Role
from ..service import Service
from . import openapi


async def list_ops(exchange: Exchange) -> Message:
    return {"ops": openapi.describe_ops(exchange.service.engine.devices.backends)}


async def describe_server(exchange: Exchange) -> Message:
    devices, quotas = exchange.service.engine.devices, exchange.service.quotas
    account = exchange.context.account
    cached = quotas.cached_bytes(account)
    return {
        "version": VERSION,
        "protocol_version": PROTOCOL_VERSION,
        "default_device": devices.default.device,
        "default_precision": exchange.service.engine.default_precision,
        "devices": [
            {
                "max_bytes": quotas.capacities[name],
                "used_bytes": quotas.used_bytes(name),
                **backend.describe(),
                "max_owner_bytes": account.budgets[name].limit,
                "owner_bytes": account.budgets[name].stored,
                "cached_bytes": cached[name],
            }
            for name, backend in devices.backends.items()
        ],
        "limits": dataclasses.asdict(quotas.limits),
        "admin": exchange.record.role is Role.ADMIN,
        "use": {
            "owner": account.owner,
            "sessions": account.sessions,
            "tensors": account.tensors,
            "queued": account.queued,
        },
    }


def add_health(app: FastAPI, service: Service) -> None:
    def answer(request: Request, why_not: str | None, status: str) -> Message:
        request.scope[RECORD].route = request.scope["path"]
        if why_not is not None:
            raise OverloadedError(why_not, "not_ready")
        # KServe's client reads `live` and `ready`.
        return {"status": status, status: True}

    async def live(request: Request) -> Message:
        """200 while the server works; 503 once stuck work or a GPU's error calls for a restart."""
        return answer(request, service.why_not_live(), "live")

    async def ready(request: Request) -> Message:
        """200 from when the float32 kernels are compiled, until it stops or is not live."""
        return answer(request, service.why_not_ready(), "ready")

    for check in (live, ready):
        for prefix in ("", "/v2"):
            path = f"{prefix}/health/{check.__name__}"
            app.head(path, include_in_schema=False)(check)
            app.get(
                path,
                tags=["health"],
                response_model=None,
                responses={503: {"description": "not_ready"}},
                openapi_extra={"security": []},
            )(check)


def add_docs(app: FastAPI) -> None:
    """The page needs nothing from the internet. Its links are relative, for proxies' prefixes."""
    assets = str(importlib.resources.files("fastapi_offline") / "static")
    app.mount("/docs/assets", StaticFiles(directory=assets))

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return get_swagger_ui_html(
            openapi_url="openapi.json",
            title=app.title,
            swagger_js_url="docs/assets/swagger-ui-bundle.js",
            swagger_css_url="docs/assets/swagger-ui.css",
            swagger_favicon_url="data:,",
            swagger_ui_parameters={"validatorUrl": None},
        )

    @app.get("/", include_in_schema=False)
    async def home() -> RedirectResponse:
        return RedirectResponse("docs")
