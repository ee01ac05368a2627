"""Everything that a user can name, a line each. A later release may add lines, and must keep these."""

import inspect
import json
import sys
from typing import get_args

import httpx
from prometheus_client.parser import text_string_to_metric_families
from typer.main import get_command

import reelrank.cli
import reelrank_client
import reelrank_training.cli
from reelrank.settings import Settings


def _fields(shape, shapes, path):
    """Yield (path, shape, whether it is required) for every field, however deep."""
    if "$ref" in shape:
        shape = shapes[shape["$ref"].rpartition("/")[2]]
    for choice in shape.get("anyOf", ()):
        yield from _fields(choice, shapes, path)
    if isinstance(shape.get("items"), dict):
        yield from _fields(shape["items"], shapes, f"{path}[]")
    for name, inner in shape.get("properties", {}).items():
        yield f"{path}.{name}", inner, name in shape.get("required", ())
        yield from _fields(inner, shapes, f"{path}.{name}")


def _input(name, shape, required):
    yield name
    if not required:
        yield f"{name} defaults to {json.dumps(shape.get('default', shape.get('x-default')))}"


def _json_shape(message):
    return message.get("content", {}).get("application/json", {}).get("schema", {})


def routes(openapi):
    shapes = openapi["components"]["schemas"]
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            yield (route := f"route {method.upper()} {path}")
            for one in operation.get("parameters", ()):
                yield from _input(f"{route} {one['in']}.{one['name']}", one["schema"], one["required"])
            for field in _fields(_json_shape(operation.get("requestBody", {})), shapes, f"{route} body"):
                yield from _input(*field)
            for status, name in (("200", "reply"), ("422", "error")):
                reply = _json_shape(operation["responses"][status])
                yield from (field for field, _, _ in _fields(reply, shapes, f"{route} {name}"))


def commands(command, name):
    yield f"command {name}"
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    for one in command.params:
        for flag in [f"argument {arguments.index(one) + 1}"] if one in arguments else one.opts:
            yield (line := f"command {name} {flag}")
            if not one.required:
                yield f"{line} defaults to {one.default}"
            if one.envvar:
                yield f"{line} reads {one.envvar}"
            yield from (
                f"{line} takes {choice}"
                for choice in get_args(one.type_descriptor.validation_annotation)
                if isinstance(choice, str)
            )
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


def variables():
    for name, field in Settings.model_fields.items():
        yield f"variable REELRANK_{name.upper()} defaults to {field.default}"


def client():
    for name in reelrank_client.__all__:
        yield (line := f"client {name}")
        owner = getattr(reelrank_client, name)
        if not inspect.isclass(owner):
            continue
        for base in owner.__mro__:
            yield from (f"{line}.{one}" for one in inspect.get_annotations(base) if one[0] != "_")
        for method, function in inspect.getmembers(owner, inspect.isfunction):
            if method == "__init__" or method[0] != "_":
                yield from (f"{line}.{method} takes {one}" for one in inspect.signature(function).parameters)


def metrics(exposition):
    for family in text_string_to_metric_families(exposition):
        for sample in family.samples:
            if not sample.name.endswith("_created"):
                yield (line := f"metric {sample.name} {family.type}")
                yield from (f"{line} by {label}" for label in sample.labels)


def surface(url):
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
        # A metric with labels appears once it has counted something.
        http.post("/predict", json={"user_id": "nobody", "item_id": "1"}).raise_for_status()
        http.post("/events", json={"events": []}).raise_for_status()
        http.post("/rank", json={"scenario": "home"}).raise_for_status()
        pages = [path for path in ("/", "/docs", "/favicon.ico") if http.get(path).is_success]
        return {
            *(f"route GET {path}" for path in pages),
            *routes(http.get("/openapi.json").json()),
            *commands(get_command(reelrank.cli.app), "reelrank"),
            *commands(get_command(reelrank_training.cli.app), "reelrank-train"),
            *variables(),
            *client(),
            *metrics(http.get("/metrics").text),
        }


if __name__ == "__main__":
    print(*sorted(surface(sys.argv[1])), sep="\n")
