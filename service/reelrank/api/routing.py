"""Routes that parse their body in one pass, their error replies, and their OpenAPI schema."""

import json
from collections.abc import Callable, Coroutine
from typing import get_args, get_type_hints

import msgspec
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException

from reelrank.api.access import scope_of, takes_event_key
from reelrank.api.replies import Problem, json_reply
from reelrank.api.values import LONG_WAY, SHORTCUT
from reelrank.errors import ConflictError, InputError, NotFoundError, ReelrankError, UnavailableError
from reelrank.serving.worker import Worker

Handler = Callable[[Request], Coroutine[None, None, Response]]
Responses = dict[int | str, dict[str, object]]
Refusal = ReelrankError | HTTPException | RequestValidationError
# Keys that the gateway adds to a request's scope.
BODY, REQUEST_ID, BROWSER = "reelrank.body", "reelrank.request_id", "reelrank.browser"

_REFERENCE = "#/components/schemas/{name}"
_described: set[type] = set()
_PROBLEMS = {
    401: "No valid API key, or a user's token that is forged or has expired",
    403: "The key lacks the scope, or the origin or host name is not allowed",
    404: "Not found",
    412: "Someone else has changed it; see If-Match",
    413: "The body is too large",
    422: "Malformed request",
    429: "Event keys are over their rate; see Retry-After",
    503: "Overloaded, or the store is down; see Retry-After",
}


def worker_of(request: Request) -> Worker:
    worker: Worker = request.scope["state"]["worker"]
    return worker


def only(request: Request, *valid: str) -> None:
    """A misspelt `query` would otherwise list anything, as if it matched."""
    for name in request.query_params.keys() - valid:
        raise InputError(name[:64], f"no such parameter; valid parameters: {', '.join(valid)}")


def _inner_model(annotation: object) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_inner_model, get_args(annotation))), None)


def _invalid_body(error: ValidationError, model: type[BaseModel]) -> InputError:
    """Names the cause, and does not repeat the input."""
    problems = error.errors(include_url=False, include_input=False, include_context=False)
    problems = [one for one in problems if SHORTCUT not in one["loc"]] or problems
    # A misspelt field also makes the right one "missing"; the misspelling is the cause.
    first = next((one for one in problems if one["type"] == "extra_forbidden"), problems[0])
    path, message = [part for part in first["loc"] if part != LONG_WAY], first["msg"]
    if first["type"] == "extra_forbidden":
        for part in path[:-1]:
            if isinstance(part, str):
                model = _inner_model(model.model_fields[part].annotation) or model
        valid = (field.alias or name for name, field in model.model_fields.items())
        message = f"no such field; valid fields: {', '.join(valid)}"
    return InputError(".".join(str(part)[:64] for part in path) or "body", message)


def problem_reply(error: Refusal) -> Response:
    if isinstance(error, HTTPException):
        return json_reply(Problem(error.detail), error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        error = InputError(str(first["loc"][-1]), first["msg"])
    if isinstance(error, InputError):
        return json_reply(Problem(str(error), error.field), 422)
    if isinstance(error, ConflictError):
        return json_reply(Problem(str(error)), 412)
    if isinstance(error, UnavailableError):
        return json_reply(Problem(str(error)), 503, {"Retry-After": "1"})
    return json_reply(Problem(str(error)), 404 if isinstance(error, NotFoundError) else 500)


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
                body = model.parse(request.scope[BODY] or b"{}")
            except ValidationError as error:
                raise _invalid_body(error, model) from None
            response: Response = await endpoint(request=request, body=body, **request.path_params)
            return response

        return handle


def _content(shape: type, description: str) -> dict[str, object]:
    _described.add(shape)
    schema = {"$ref": _REFERENCE.format(name=shape.__name__)}
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def gives(shape: type) -> Responses:
    """A route's `responses`, for a msgspec reply."""
    return {200: _content(shape, "Success")}


def new_router(tag: str) -> APIRouter:
    problems: Responses = {status: _content(Problem, text) for status, text in _PROBLEMS.items()}
    return APIRouter(route_class=BodyRoute, tags=[tag], responses=problems)


def openapi_schema(app: FastAPI) -> dict[str, object]:
    schema = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
    shapes = sorted(_described, key=lambda shape: shape.__name__)
    schema["components"]["schemas"] |= msgspec.json.schema_components(shapes, ref_template=_REFERENCE)[1]
    for shape in schema["components"]["schemas"].values():
        for field in shape.get("properties", {}).values():
            # Generators of types take a field with a default to be required, or send it. Either way it would
            # then override a scenario's.
            if (default := field.pop("default", None)) is not None:
                field["x-default"] = default
                field["description"] = (
                    f"{field.get('description', '')} Default: {json.dumps(default)}.".strip()
                )
    schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            scope = scope_of(method.upper(), path)
            needs = (
                f"{scope} or event key" if takes_event_key(method.upper(), path) else f"{scope or 'no'} key"
            )
            # Swagger UI shows a bearer scheme's scopes nowhere.
            operation["summary"] += f" ({needs})"
            # The empty choice: a server without keys needs none.
            operation["security"] = [{"key": [scope]}, {}] if scope else []
    return schema
