"""The Open Inference Protocol (KServe v2) over HTTP. Each op is a model."""

from starlette.routing import Route

from ...http.exchange import route
from ...service import Service
from . import models
from .infer import infer


def routes(service: Service) -> list[Route]:
    """Its health routes are the server's own."""
    found = [
        route(service, "/v2", GET=models.describe_server),
        route(service, "/v2/repository/index", POST=models.list_models),
    ]
    for model in ("/v2/models/{model}", "/v2/models/{model}/versions/{version}"):
        found += [
            route(service, f"{model}/infer", POST=infer),
            route(service, model, GET=models.describe_model),
            route(service, f"{model}/config", GET=models.model_config),
            route(service, f"{model}/ready", GET=models.model_ready),
        ]
    return found
