"""The web console, the API's own documentation, and the figures behind the Health view."""

import asyncio
from html import escape
from importlib.resources import files

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from reelrank.api import metrics
from reelrank.api.replies import json_reply
from reelrank.api.routing import gives, new_router, worker_of

router = new_router("operations")

_CONSOLE = files("reelrank") / "console"
_OWN_ONLY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
)
_STRICT = _OWN_ONLY + "style-src 'self'; require-trusted-types-for 'script'; img-src 'self'"
# Swagger UI and the training report bring inline styles and images.
_INLINE_STYLES = _OWN_ONLY + "style-src 'self' 'unsafe-inline'; img-src 'self' data:"


def _headers(policy: str) -> dict[str, str]:
    # Revalidated on every visit, so that an upgrade never mixes old modules with new ones.
    return {
        "Content-Security-Policy": policy,
        "Cache-Control": "no-cache",
        "X-Content-Type-Options": "nosniff",
    }


class _Assets(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_headers(_INLINE_STYLES))
        return response


def mount_assets(app: FastAPI) -> None:
    app.mount("/static/swagger", _Assets(packages=[("fastapi_offline", "static")]))
    app.mount("/static", _Assets(packages=[("reelrank", "console/static")]))


@router.get("/", include_in_schema=False)
def console(request: Request) -> Response:
    # The policy enforces the list. The page gets it too, so that it can say which origin is missing.
    origins = " ".join(request.app.state.access.image_origins)
    page = (_CONSOLE / "index.html").read_text().format(image_origins=escape(origins))
    return HTMLResponse(page, headers=_headers(f"{_STRICT} {origins}".strip()))


@router.get("/access", include_in_schema=False)
async def access(request: Request) -> Response:
    """What the request's key may do, so that the console can ask for keys without being refused first."""
    headers = dict(request.scope["headers"])
    scopes = request.app.state.access.scopes(headers)
    # So that guessing keys shows in the log and the metrics.
    if not scopes and headers.keys() & {b"authorization", b"x-api-key"}:
        raise HTTPException(401, "this API key is not valid", {"WWW-Authenticate": "Bearer"})
    return json_reply({"scopes": scopes})


@router.get("/docs", include_in_schema=False)
def docs() -> Response:
    return HTMLResponse((_CONSOLE / "docs.html").read_bytes(), headers=_headers(_INLINE_STYLES))


@router.get("/favicon.ico", include_in_schema=False)
def favicon() -> Response:
    return Response((_CONSOLE / "static" / "logo.svg").read_bytes(), media_type="image/svg+xml")


@router.get("/traffic", responses=gives(metrics.TrafficReply))
async def traffic_totals(request: Request) -> Response:
    """Requests, latency and unknown values since the server started, summed over the workers."""
    return json_reply(await asyncio.to_thread(metrics.traffic, worker_of(request)))
