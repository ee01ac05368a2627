import json

import pytest
from starlette.exceptions import HTTPException

from reelrank.api.access import Access
from reelrank.errors import ConfigError
from reelrank.settings import Settings
from reelrank.store.records import digest
from tests.harness import Server, event, run, wait_until

EVENTS = {"events": [event("u", "1")]}
SHOP, PAGE_KEY = "https://shop.example", {"X-API-Key": "page-key"}


@pytest.fixture(scope="module")
def server(new_home):
    keys = {
        "read_keys": "reader-key, both-key",
        "write_keys": "writer-key,both-key",
        "event_keys": "page-key",
    }
    with Server(new_home(), cors_origins="https://Shop.example:443/", **keys) as running:
        yield running


@pytest.fixture(scope="module")
def keyless(new_home):
    with Server(new_home(), cors_origins=SHOP, allowed_hosts="recs.example") as running:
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
        for method in ("PUT", "DELETE"):
            writes.append(server.http.request(method, "/scenarios/s", headers=headers))
        for name in ("items", "users"):
            writes.append(server.http.patch(f"/{name}", json={name: []}, headers=headers))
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


@pytest.mark.parametrize(
    ("key", "refused"), [("reader-key", True), ("page-key", True), ("writer-key", False)]
)
def test_a_patch_is_a_write(server, key, refused):
    assert (server.http.patch("/items", headers={"X-API-Key": key}).status_code == 403) == refused


def test_an_event_key_alone_can_post_events_and_nothing_else(server):
    assert server.http.post("/events", json=EVENTS, headers=PAGE_KEY).json()["accepted"] == 1
    statuses = {
        (method, path): server.http.request(method, path, headers=PAGE_KEY).status_code
        for path, operations in server.get("/openapi.json")["paths"].items()
        for method in operations
    }
    # These are judged by their bodies, which are missing here.
    assert [statuses.pop(("post", path)) for path in ("/page", "/users/{user_id}/merge")] == [422, 422]
    allowed = {route for route, status in statuses.items() if status != 403}
    assert allowed == {("post", "/events"), ("get", "/healthz"), ("get", "/readyz")}


@pytest.mark.parametrize(
    "events",
    [
        [event("big", "1")] * 101,
        [event("big", "1", context={"device": ["x" * 250] * 5})],
        [event("big", "1")] * 5000,
    ],
    ids=["many", "long", "unread"],
)
def test_an_event_key_sends_little_at_a_time(server, events):
    assert server.http.post("/events", json={"events": events}, headers=PAGE_KEY).status_code == 413
    assert server.http.get("/users/big", headers={"X-API-Key": "reader-key"}).status_code == 404


def test_event_keys_are_held_to_a_rate_and_a_backlog_and_write_keys_are_not(home):
    limits = {"event_key_rate": 0.001, "event_key_backlog": 150}
    with Server(home, event_keys="page-key", write_keys="writer-key", **limits) as server:

        def post(count, key="page-key"):
            return server.http.post(
                "/events", json={"events": EVENTS["events"] * count}, headers={"X-API-Key": key}
            )

        assert post(99).status_code == 200
        refused = post(2)
        assert (refused.status_code, 500 < int(refused.headers["Retry-After"]) <= 1001) == (429, True)
        assert post(200, "writer-key").status_code == 200
        wait_until(lambda: post(0).status_code == 503)
        assert post(1, "writer-key").status_code == 200
        run("reelrank", "archive", home=home)
        wait_until(lambda: post(1).status_code == 200)


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"event_keys": "one", "write_keys": "two, one"}, "REELRANK_EVENT_KEYS"),
        ({"token_secret": "short"}, "REELRANK_TOKEN_SECRET"),
        ({"image_origins": "https://cdn.example; script-src *"}, "REELRANK_IMAGE_ORIGINS"),
        ({"cors_origins": "shop.example"}, "REELRANK_CORS_ORIGINS"),
        ({"cors_origins": "https://shop.example/cart"}, "REELRANK_CORS_ORIGINS"),
        ({"allowed_hosts": "http://recs.example"}, "REELRANK_ALLOWED_HOSTS"),
    ],
)
def test_a_setting_that_cannot_do_what_it_says_is_refused(given, named):
    with pytest.raises(ConfigError, match=named):
        Access(Settings(**given))


def test_only_a_listed_origin_passes_a_preflight_and_reads_replies(server):
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "content-type,x-api-key",
    }
    for origin, allowed in ((SHOP, SHOP), ("https://other.example", None)):
        replies = [
            server.http.options("/events", headers={"Origin": origin, **asking}),
            server.http.post("/events", json=EVENTS, headers={"Origin": origin, **PAGE_KEY}),
            server.http.post("/events", json=EVENTS, headers={"Origin": origin}),
        ]
        assert replies[0].is_success == bool(allowed)
        assert [reply.headers.get("access-control-allow-origin") for reply in replies] == [allowed] * 3


def test_cors_is_off_unless_origins_are_listed():
    app = object()
    assert Access(Settings()).with_cors(app) is app


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Origin": "http://other.example", "Content-Type": "text/plain"}, 403),
        ({"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://other.example", "Host": "other.example", "Sec-Fetch-Site": "same-origin"}, 403),
        ({"Origin": SHOP, "Sec-Fetch-Site": "cross-site"}, 200),
        ({"Origin": "http://localhost:8000", "Host": "localhost:8000"}, 200),
        ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 200),
    ],
)
def test_another_site_cannot_write_to_a_keyless_server(keyless, headers, status):
    user = digest(repr(headers))
    body = json.dumps({"events": [event(user, "1")]})
    assert keyless.http.post("/events", content=body, headers=headers).status_code == status
    assert keyless.http.get(f"/users/{user}").status_code == (200 if status == 200 else 404)


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 403) for host in ("other.example", "localhost.other.example:80", "127.0.0.1.other.example")),
        *((host, 200) for host in ("localhost:8000", "[::1]:8000", "127.0.0.1", "RECS.example:443")),
    ],
)
def test_a_keyless_server_answers_only_to_its_own_names(keyless, host, status):
    assert keyless.http.get("/users/1", headers={"Host": host}).status_code == status


def test_keys_or_consent_let_any_host_name_through():
    headers = {b"host": b"other.example", b"x-api-key": b"key"}
    for given in ({"allow_no_keys": True}, {"read_keys": "key"}, {"allowed_hosts": "*"}):
        assert Access(Settings(**given)).check("GET", "/model", headers) is None
    for given in ({}, {"allow_no_keys": True, "allowed_hosts": "recs.example"}):
        with pytest.raises(HTTPException, match="REELRANK_ALLOWED_HOSTS"):
            Access(Settings(**given)).check("GET", "/model", headers)
