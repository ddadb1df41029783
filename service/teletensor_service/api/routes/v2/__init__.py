"""The Open Inference Protocol (KServe v2) over HTTP. It serves the models, and each op as one."""

from starlette.routing import Route

from ...http.exchange import route
from ...service import Service
from . import metadata
from .infer import infer
from .statistics import all_statistics, model_statistics


def routes(service: Service) -> list[Route]:
    """Its health routes are the server's own."""
    found = [
        route(service, "/v2", GET=metadata.describe_server),
        route(service, "/v2/repository/index", POST=metadata.list_models),
        route(service, "/v2/models/stats", GET=all_statistics),
    ]
    for model in ("/v2/models/{model}", "/v2/models/{model}/versions/{version}"):
        found += [
            route(service, f"{model}/infer", POST=infer),
            route(service, model, GET=metadata.describe_model),
            route(service, f"{model}/config", GET=metadata.model_config),
            route(service, f"{model}/ready", GET=metadata.model_ready),
            route(service, f"{model}/stats", GET=model_statistics),
        ]
    return found
