"""Malformed requests get a 4xx that names the field, and never their own text back."""

import json
import socket
import subprocess

import pytest

from tests.harness import SCRIPTS, Server

MARK = "do-not-echo"


@pytest.fixture(scope="module")
def server(new_home):
    with Server(new_home()) as running:
        yield running


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/predict", {}, "item_id"),
        ("/predict", {"item_id": True}, "item_id"),
        ("/predict", {"item_id": 1.5}, "item_id"),
        ("/predict", {"item_id": ""}, "item_id"),
        ("/predict", {"item_id": MARK * 30}, "item_id"),
        ("/predict", {"item_id": 10**300}, "item_id"),
        ("/predict", {"item_id": 1, "item": {"year": MARK}}, "item.year"),
        ("/predict", {"item_id": 1, "user": {"age": {"a": MARK}}}, "user.age"),
        ("/predict", {"item_id": 1, "context": {"device": [MARK]}}, "context.device"),
        ("/predict", {"item_id": 1, "timestamp": MARK}, "timestamp"),
        ("/predict", {"item_id": 1, "history": [{"item_id": 1, "rating": 9}]}, "history.rating"),
        (
            "/predict/batch",
            {"instances": [{"item_id": 1}, {"item_id": 1, "user": {"age": MARK}}]},
            "instances.1.user.age",
        ),
        ("/predict/batch", {"instances": [{"item_id": 1}] * 10_001}, "instances"),
        ("/events", {"events": [{"user_id": 1, "item_id": 1, "type": "click"}] * 10_001}, "events"),
        ("/rank", {"candidates": [MARK] * 10_001}, "candidates"),
        ("/rank", {"candidates": ["1", None]}, "candidates.1"),
        ("/rank", {"exclude": [1, "2", ""]}, "exclude.2"),
        ("/rank", {"exclude": "1"}, "exclude"),
        ("/rank", {"<shortcut>": 1}, "<shortcut>"),
        ("/rank", {"k": True}, "k"),
        ("/rank", {"k": 0}, "k"),
        ("/rank", {"k": 1001}, "k"),
        ("/rank", {"diversity": 2}, "diversity"),
        ("/rank", {"order_by": MARK}, "order_by"),
        ("/rank", {"filter": {"genres": {"min": 1}}}, "filter.genres"),
        ("/rank", {"filter": {"year": {"from": 1}}}, "filter.year"),
        ("/rank", {"filter": {"year": MARK}}, "filter.year"),
        ("/rank", [MARK], "body"),
        ("/rank", b'{"diversity": NaN}', "diversity"),
        ("/rank", b'{"timestamp": 1e999}', "timestamp"),
        ("/rank", b'{"user": {"age": -Infinity}}', "user.age"),
        ("/rank", b'{"user_id": "\\ud800"}', "body"),
        ("/rank", b'{"user_id": "\xff\xfe"}', "body"),
        ("/rank", b'{"user": ' + b"[" * 100_000, "body"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_field_is_named(server, path, body, field):
    reply = server.http.post(path, content=body if isinstance(body, bytes) else json.dumps(body))
    assert (reply.status_code, reply.json()["field"]) == (422, field)
    assert MARK not in reply.text
    assert len(reply.content) < 400


@pytest.mark.parametrize(
    ("method", "path", "body", "valid"),
    [
        ("POST", "/predict", {"itemid": 1}, "item_id"),
        ("POST", "/predict/batch", {"instances": [{"item_id": 1, "contxt": {}}]}, "context"),
        ("POST", "/predict", {"item_id": 1, "context": {"devise": "tv"}}, "device"),
        ("POST", "/rank", {"filter": {"genre": "Drama"}}, "genres"),
        ("PUT", "/items/1", {"yaer": 1990}, "year"),
        ("PUT", "/users/1", {"job": "x"}, "occupation"),
    ],
)
def test_a_wrong_name_lists_the_valid_ones(server, method, path, body, valid):
    reply = server.http.request(method, path, json=body)
    assert reply.status_code == 422
    assert valid in reply.json()["detail"].partition("valid")[2]


@pytest.mark.parametrize("path", ["/items/%ff", "/users/" + "x" * 257, "/items/", "/items?k=0"])
def test_bad_paths(server, path):
    assert server.http.get(path).status_code == 422


def test_requests_at_the_limits_are_served(server):
    assert len(server.top(user_id="u" * 256, k=1000, candidates=list(range(10_000)))) == 1000
    instances = [{"user_id": n, "item_id": n} for n in range(10_000)]
    assert len(server.call("POST", "/predict/batch", {"instances": instances})["predictions"]) == 10_000


def test_a_declared_large_body_is_refused_unread(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(b"POST /rank HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4194305\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_an_undeclared_large_body_is_refused(server):
    assert server.http.post("/rank", content=iter([b" " * 2**20] * 4 + [b"{}"])).status_code == 413


@pytest.mark.slow
def test_generated_requests_give_no_5xx_and_no_reply_off_the_schema(server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [SCRIPTS / "schemathesis", "run", f"{server.url}/openapi.json", "--checks", checks]
    command += ["--phases", "examples,fuzzing", "--max-examples", "25", "--seed", "1", "--mode", "all"]
    done = subprocess.run(
        [*command, "--suppress-health-check", "all"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-5000:]
    assert '"level":"error"' not in server.log
