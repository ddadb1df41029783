"""The FastAPI application, and its table of routes."""

from typing import Any

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from teletensor.spec import VERSION
from teletensor.spec.codec import Body
from teletensor.spec.errors import Error
from teletensor.spec.ops import OPS

from .http.errors import handle_exception
from .http.exchange import Exchange, route
from .observe.metrics import MEDIA_TYPE, Metrics
from .routes import (
    compute,
    docs,
    graphs,
    health,
    info,
    model_calls,
    models,
    openapi,
    sessions,
    sharing,
    status,
    tensors,
    usage,
    v2,
    weights,
)
from .service import Service


class _App(FastAPI):
    # By path, the routes that a POST reaches without the middleware and the router, which cost
    # as much as a small op. They answer their own errors.
    shortcuts: dict[str, tuple[ASGIApp, dict[str, str]]]
    # The same for the calls of models, whose names are not known in advance.
    model_routes: list[Route]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "POST" and (
            shortcut := self.shortcuts.get(scope["path"]) or self._model_shortcut(scope["path"])
        ):
            endpoint, scope["path_params"] = shortcut
            await endpoint(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)

    def _model_shortcut(self, path: str) -> tuple[ASGIApp, dict[str, str]] | None:
        for each in self.model_routes:
            if match := each.path_regex.match(path):
                return each.app, match.groupdict()
        return None

    def openapi(self) -> dict[str, Any]:
        return openapi.add_routes(super().openapi())


def _routes(service: Service, metrics: Metrics) -> list[Route]:
    """Routes are tried in order. A name may hold a slash here, so that its error can say so."""

    async def scrape(exchange: Exchange) -> Body:
        exchange.reply_type, text = MEDIA_TYPE, metrics.text(exchange.record.role)
        return Body(len(text), [text])

    return [
        route(service, "/run", POST=compute.post_run),
        route(service, "/ops/{op}", POST=compute.post_op),
        route(
            service,
            "/tensors/{id:path}",
            PUT=tensors.put_tensor,
            GET=tensors.get_tensor,
            DELETE=tensors.delete_tensor,
        ),
        route(service, "/graphs/{id}/explain", POST=graphs.explain_graph),
        route(service, "/graphs/{id:path}", PUT=graphs.put_graph, DELETE=graphs.delete_graph),
        route(service, "/session/cancel", POST=sessions.cancel_session),
        route(service, "/tensors", GET=tensors.list_tensors),
        route(
            service,
            "/session",
            post_opens_session=True,
            POST=sessions.open_session,
            GET=sessions.report_session,
            DELETE=sessions.close_session,
        ),
        route(
            service,
            "/weights/{set:path}",
            query_names=sharing.QUERY_NAMES,
            PUT=weights.put_set,
            GET=weights.describe_set,
            DELETE=weights.delete_set,
        ),
        route(service, "/weights", query_names=sharing.QUERY_NAMES, GET=weights.list_sets),
        route(
            service,
            "/models/{name:path}",
            query_names=models.QUERY_NAMES,
            POST=model_calls.call_model,
            PUT=models.put_model,
            GET=models.describe_model,
            DELETE=models.delete_model,
        ),
        route(service, "/models", query_names=sharing.QUERY_NAMES, GET=models.list_models),
        route(service, "/ops", GET=info.list_ops),
        route(service, "/info", GET=info.describe_server),
        route(service, "/usage", GET=usage.report_usage),
        route(service, "/sessions/{owner}/{id}", DELETE=usage.kill_session),
        route(service, "/metrics", GET=scrape),
        *v2.routes(service),
    ]


def create_app(service: Service, metrics: Metrics) -> FastAPI:
    """Its requests must have passed a `Gate`."""
    app = _App(
        title="teletensor",
        version=VERSION,
        summary="Tensor ops over HTTP.",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers=dict.fromkeys((Error, HTTPException, Exception), handle_exception),
    )
    app.router.routes[:0] = routes = _routes(service, metrics)
    by_path = {each.path: each for each in routes}
    app.shortcuts = {
        path.format(op=name, model=name): (by_path[path].app, {"op": name, "model": name})
        for path in ("/run", "/ops/{op}", "/v2/models/{model}/infer")
        for name in OPS
    }
    app.model_routes = [by_path["/models/{name:path}"], by_path["/v2/models/{model}/infer"]]
    health.add_health(app, service)
    docs.add_docs(app)
    status.add_status_page(app, needs_key=service.has_keys)
    return app
