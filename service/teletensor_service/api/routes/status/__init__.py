"""`/status`: one page, with its style and script inside it, that shows `GET /usage`."""

import base64
import hashlib
import importlib.resources
import string

from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse

from ...observe.record import RECORD


def add_status_page(app: FastAPI, *, needs_key: bool) -> None:
    style, script = _read("page.css"), _read("format.js") + _read("views.js") + _read("main.js")
    page = string.Template(_read("page.html")).substitute(
        style=style, script=script, needs_key=str(needs_key).lower()
    )
    # The page holds a key and has stop buttons, so it runs no other code and goes in no frame.
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    )
    headers = {"content-security-policy": policy, "cache-control": "no-cache"}

    @app.api_route("/status", methods=["GET", "HEAD"], include_in_schema=False)
    async def status(request: Request) -> HTMLResponse:
        request.scope[RECORD].route = "/status"
        return HTMLResponse(page, headers=headers)


def _read(name: str) -> str:
    return importlib.resources.files(__name__).joinpath(name).read_text("utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
