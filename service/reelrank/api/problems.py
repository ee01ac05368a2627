"""Turn errors into replies that name the cause and do not repeat the input."""

from typing import Any, get_args

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from reelrank.api.replies import Problem, json_reply
from reelrank.errors import InputError, NotFoundError, ReelrankError, UnavailableError


def _inner_model(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_inner_model, get_args(annotation))), None)


def invalid_body(error: ValidationError, model: type[BaseModel]) -> InputError:
    problems = error.errors(include_url=False, include_input=False, include_context=False)
    # A misspelt field also makes the right one "missing"; the misspelling is the cause.
    first = next((one for one in problems if one["type"] == "extra_forbidden"), problems[0])
    path, message = first["loc"], first["msg"]
    if first["type"] == "extra_forbidden":
        for part in path[:-1]:
            if isinstance(part, str):
                model = _inner_model(model.model_fields[part].annotation) or model
        message = f"no such field; valid fields: {', '.join(model.model_fields)}"
    return InputError(".".join(str(part)[:64] for part in path) or "body", message)


def problem_reply(error: ReelrankError | HTTPException | RequestValidationError) -> Response:
    if isinstance(error, HTTPException):
        return json_reply(Problem(error.detail), error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        error = InputError(str(first["loc"][-1]), first["msg"])
    if isinstance(error, InputError):
        return json_reply(Problem(str(error), error.field), 422)
    if isinstance(error, UnavailableError):
        return json_reply(Problem(str(error)), 503, {"Retry-After": "1"})
    return json_reply(Problem(str(error)), 404 if isinstance(error, NotFoundError) else 500)
