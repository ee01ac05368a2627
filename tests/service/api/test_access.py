import json

import pytest

from reelrank.api.access import Access
from reelrank.errors import ConfigError
from reelrank.settings import Settings
from tests.harness import Server, event, wait_until

EVENTS = {"events": [event("u", "1")]}


@pytest.fixture(scope="module")
def server(new_home):
    with Server(new_home(), read_keys="reader-key, both-key", write_keys="writer-key,both-key") as running:
        yield running


@pytest.mark.parametrize(
    ("key", "reading", "writing"),
    [
        ("", 401, 401),
        ("reader", 401, 401),
        ("reader-key", 200, 403),
        ("writer-key", 403, 200),
        ("both-key", 200, 200),
    ],
)
def test_scopes_are_separate(server, key, reading, writing):
    for headers in ({"X-API-Key": key}, {"Authorization": f"Bearer {key}".strip()}):
        reads = [server.http.get(path, headers=headers) for path in ("/model", "/metrics", "/users/1")]
        reads.append(server.http.post("/rank", headers=headers))
        assert {reply.status_code for reply in reads} == {reading}
        writes = [server.http.post("/events", json=EVENTS, headers=headers)]
        writes += [server.http.request(method, "/users/u", headers=headers) for method in ("PUT", "DELETE")]
        assert {reply.status_code for reply in writes} == {writing}


def test_probes_need_no_key(server):
    assert {server.http.get(path).status_code for path in ("/healthz", "/readyz", "/openapi.json")} == {200}


def test_the_log_is_json_with_request_ids_and_without_keys_or_user_ids(server):
    reply = server.http.get(
        "/users/secret-name", headers={"X-API-Key": "reader-key", "X-Request-ID": "trace-1"}
    )
    request_id = reply.headers["x-request-id"]
    wait_until(lambda: request_id in server.log)
    (line,) = [
        line for line in map(json.loads, server.log.splitlines()) if line.get("request_id") == request_id
    ]
    assert (line["route"], line["status"], line["caller_id"]) == ("/users/{user_id}", 404, "trace-1")
    assert "-key" not in server.log
    assert "secret-name" not in server.log


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "example.org"])
def test_listening_beyond_loopback_needs_keys_or_consent(host):
    with pytest.raises(ConfigError, match="--allow-no-keys"):
        Access(Settings(host=host, read_keys=" ,"))
    Access(Settings(host=host, allow_no_keys=True))
    Access(Settings(host=host, read_keys="key"))


def test_another_site_cannot_write_to_a_keyless_server(home):
    with Server(home) as server:
        assert (
            server.http.post("/events", json=EVENTS, headers={"Sec-Fetch-Site": "cross-site"}).status_code
            == 403
        )
        assert server.http.get("/users/u").status_code == 404
