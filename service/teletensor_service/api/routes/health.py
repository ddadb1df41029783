"""`/health/live` and `/health/ready`, also under `/v2`."""

from fastapi import FastAPI, Request

from teletensor.spec.codec import Message
from teletensor.spec.errors import OverloadedError

from ..observe.record import RECORD
from ..service import Service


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
