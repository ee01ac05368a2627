"""Routes that parse their body in one pass, and the OpenAPI schema that describes them."""

from collections.abc import Callable, Coroutine
from typing import Any, get_type_hints

import msgspec
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from pydantic import ValidationError

from reelrank.api.problems import invalid_body
from reelrank.api.replies import Problem
from reelrank.serving.worker import Worker

Handler = Callable[[Request], Coroutine[Any, Any, Response]]
# Keys that the gateway adds to a request's scope.
BODY, REQUEST_ID = "reelrank.body", "reelrank.request_id"

_REFERENCE = "#/components/schemas/{name}"
_described: set[type] = set()
_PROBLEMS = {
    401: "No valid API key",
    403: "The key lacks the scope",
    404: "Not found",
    413: "The body is too large",
    422: "Malformed request",
    503: "Overloaded, or the store is down; see Retry-After",
}


def worker_of(request: Request) -> Worker:
    worker: Worker = request.scope["state"]["worker"]
    return worker


class BodyRoute(APIRoute):
    """For endpoints that take `request`, `body` and path parameters.

    FastAPI's own handler decodes JSON to Python objects and then validates those. That is slower,
    and lets NaN, lone surrogates and deep nesting through to places where they cause a 500.
    """

    def get_route_handler(self) -> Handler:
        endpoint = self.endpoint
        model = get_type_hints(endpoint).get("body")
        if model is None:
            return super().get_route_handler()

        async def handle(request: Request) -> Response:
            try:
                body = model.model_validate_json(request.scope[BODY] or b"{}")
            except ValidationError as error:
                raise invalid_body(error, model) from None
            response: Response = await endpoint(request=request, body=body, **request.path_params)
            return response

        return handle


def _content(shape: type, description: str) -> dict[str, Any]:
    _described.add(shape)
    schema = {"$ref": _REFERENCE.format(name=shape.__name__)}
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def gives(shape: type) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`, for a msgspec reply."""
    return {200: _content(shape, "Success")}


def new_router(tag: str) -> APIRouter:
    problems: dict[int | str, Any] = {status: _content(Problem, text) for status, text in _PROBLEMS.items()}
    return APIRouter(route_class=BodyRoute, tags=[tag], responses=problems)


def openapi_schema(app: FastAPI) -> dict[str, Any]:
    schema = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
    shapes = sorted(_described, key=lambda shape: shape.__name__)
    schema["components"]["schemas"] |= msgspec.json.schema_components(shapes, ref_template=_REFERENCE)[1]
    schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    # The empty choice: a server without keys needs none.
    schema["security"] = [{"key": []}, {}]
    return schema
