"""What a page can do with an event key and a user's token, and what it cannot learn."""

import time

import jwt
import pytest
from msgspec.structs import replace

from reelrank.experiments.counters import REVENUE, measures
from reelrank.features.schema import Schema
from reelrank.state import POSITIVE
from reelrank.store.records import Event
from tests.harness import Server, event

SECRET, BACKEND, PAGE = "s" * 32, {"X-API-Key": "backend"}, {"X-API-Key": "page"}
KEYS = {"read_keys": "backend", "write_keys": "backend", "event_keys": "page", "token_secret": SECRET}
HIDDEN = {"item_id": "hidden", "title": "Secret launch", "attributes": {"margin": 0.987, "line": "secret"}}
HOME = {
    "public": True,
    "k": 4,
    "fields": ["year"],
    "explain": True,
    "filter": {"line": {"not": ["secret", "typo"]}},
}


def token(secret=SECRET, algorithm="HS256", **claims):
    claims = {"sub": "1", "exp": time.time() + 600} | claims
    return jwt.encode({name: one for name, one in claims.items() if one is not None}, secret, algorithm)


@pytest.fixture(scope="module")
def server(new_home):
    with Server(new_home(), **KEYS) as running:
        running.http.headers.update(BACKEND)
        running.call("PATCH", "/items", {"items": [HIDDEN]})
        running.call("PUT", "/scenarios/home", HOME)
        running.call("PUT", "/scenarios/liked", HOME | {"for_each": "history"})
        running.call("PUT", "/scenarios/lines", HOME | {"for_each": "line"})
        running.call("PUT", "/scenarios/trending", HOME | {"order_by": "trending"})
        running.call("PUT", "/scenarios/internal", {"fields": ["margin"]})
        yield running


def post(server, path, body, signed=None):
    return server.http.post(path, json=body, headers=PAGE | ({"X-User-Token": signed} if signed else {}))


def ids(reply):
    assert reply.status_code == 200, reply.text
    return [item["item_id"] for item in reply.json()["items"]]


@pytest.mark.parametrize(
    "body", [{}, {"history": [{"item_id": "2"}]}, {"similar_to": ["3"]}, {"goes_with": [4]}]
)
def test_a_page_asks_for_a_public_scenario(server, body):
    reply = post(server, "/rank", {"scenario": "home", **body})
    assert ids(reply) == server.top(scenario="home", **body)
    assert reply.json()["items"][0].keys() == {"item_id", "title", "score", "probability", "fields"}


def test_a_token_ranks_as_its_user_and_no_other(server):
    own = server.top(scenario="home", user_id="1")
    assert own != server.top(scenario="home")
    assert ids(post(server, "/rank", {"scenario": "home"}, token())) == own
    assert ids(post(server, "/rank", {"scenario": "home", "user_id": 1}, token(sub=1))) == own
    (shelf,) = post(server, "/page", {"shelves": [{"scenario": "home"}]}, token()).json()["shelves"]
    assert [item["item_id"] for item in shelf["items"]] == own
    for signed in (None, token(sub="2")):
        assert post(server, "/rank", {"scenario": "home", "user_id": "1"}, signed).status_code == 403
        assert (
            post(server, "/page", {"shelves": [{"scenario": "home"}], "user_id": "1"}, signed).status_code
            == 403
        )
    assert server.http.get("/users/1", headers=PAGE | {"X-User-Token": token()}).status_code == 403


@pytest.mark.parametrize(
    "claims",
    [
        {"secret": "f" * 32},
        {"secret": None, "algorithm": "none"},
        {"exp": 1_700_000_000},
        {"exp": None},
        {"sub": None},
        {"sub": ["1"]},
        {"sub": "\ud800"},
        {"sub": "visitor-7"},
    ],
    ids=ascii,
)
def test_a_bad_token_is_refused_and_not_taken_for_a_visitor(server, claims):
    assert post(server, "/rank", {"scenario": "home"}, token(**claims)).status_code == 401
    assert post(server, "/events", {"events": []}, token(**claims)).status_code == 401


@pytest.mark.parametrize(
    "more",
    [
        {"fields": ["margin"]},
        {"filter": {"margin": {"min": 0.9}}},
        {"boost": [{"filter": {"margin": {"min": 0.9}}, "by": 9}]},
        {"max_per": {"margin": 1}},
        {"candidates": ["hidden"]},
        {"pin": [{"item_id": "hidden", "position": 1}]},
        {"explain": True},
        {"k": 1000},
        {"scenario": None},
        {"scenario": "internal"},
        {"scenario": "nowhere"},
    ],
    ids=str,
)
def test_a_page_cannot_add_to_a_scenario_or_name_another(server, more):
    asked = {"scenario": "home", **more}
    for reply in post(server, "/rank", asked, token()), post(server, "/page", {"shelves": [asked]}, token()):
        assert reply.status_code == 403
        assert "internal" not in reply.text


def test_replies_and_errors_tell_nothing_of_what_the_filter_hides(server):
    history = [{"item_id": "hidden"}, {"item_id": "5"}]
    assert "Secret" in str(
        server.call("POST", "/page", {"history": history, "shelves": [{"scenario": "liked"}]})
    )
    shelves = [{"scenario": name} for name in ("home", "liked", "lines")]
    replies = [
        post(server, "/page", {"history": history, "shelves": shelves}),
        post(server, "/rank", {"scenario": "home", "history": history}),
        post(server, "/rank", {"scenario": "home", "similar_to": ["hidden"]}),
        post(server, "/rank", {"scenario": "home", "similar_to": ["nowhere"]}),
        post(server, "/rank", {"scenario": "home", "query": "secret launch"}),
        post(server, "/rank", {"scenario": "trending", "similar_to": ["hidden"]}),
        post(server, "/page", {"shelves": [{"scenario": "lines"}] * 7}),
        post(server, "/page", {"shelves": [{"for_each": "margin", "scenario": "home"}]}),
    ]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 200, 200, 422, 422, 403]
    assert [shelf.get("value") for shelf in replies[0].json()["shelves"]] == [None, "5"]
    for reply in replies:
        assert not any(word in reply.text.lower() for word in ("secret", '"hidden"', "margin", "typo"))
        assert not reply.json().get("unknown")


@pytest.mark.parametrize(
    ("user", "subject", "status"),
    [
        ("visitor-7", None, 200),
        ("ann", None, 403),
        ("bo", "bo", 200),
        ("cy", "bo", 403),
        ("visitor-8", "bo", 403),
    ],
)
def test_only_a_users_own_token_posts_their_events(server, user, subject, status):
    assert (
        post(server, "/events", {"events": [event(user, "1")]}, subject and token(sub=subject)).status_code
        == status
    )
    assert server.http.get(f"/users/{user}").is_success == (status == 200)


def test_pages_are_held_to_a_rate_of_lists_and_backends_are_not(home):
    with Server(home, public_rate=0.001, **KEYS | {"token_secret": None}) as server:
        server.http.headers.update(BACKEND)
        server.call("PUT", "/scenarios/genres", {"public": True, "for_each": "genres", "count": 20, "k": 1})
        page = {"shelves": [{"scenario": "genres"}]}
        assert post(server, "/page", page, token()).status_code == 401
        assert [post(server, "/page", page).status_code for _ in range(6)] == [200] * 5 + [429]
        server.call("POST", "/page", page)


def test_a_page_may_only_merge_a_visitor_into_its_tokens_user(server):
    server.send(event("visitor-9", "6", "view"))
    refused = [("di", "visitor-9", None), ("di", "visitor-9", token(sub="ed")), ("di", "1", token(sub="di"))]
    for user, visitor, signed in refused:
        assert post(server, f"/users/{user}/merge", {"from": visitor}, signed).status_code == 403
    assert post(server, "/users/di/merge", {"from": "visitor-9"}, token(sub="di")).json()["merged"] == 1
    assert post(server, "/events/segment", {}, token()).status_code == 403


@pytest.mark.parametrize("rules", [{"exclude": ["hidden"]}, {"candidates": list("23456")}], ids=str)
def test_a_history_shelf_names_no_item_that_the_scenario_leaves_out(server, rules):
    server.call(
        "PUT", "/scenarios/again", {"public": True, "for_each": "history", "count": 2, "k": 1} | rules
    )

    def values(*items):
        body = {"history": [{"item_id": one} for one in items], "shelves": [{"scenario": "again"}]}
        return [shelf["value"] for shelf in post(server, "/page", body).json()["shelves"]]

    assert (values("5", "hidden"), values("hidden")) == (["5"], [])


def test_a_page_moves_no_revenue_and_lists_no_made_up_item(server):
    day = {"timestamp": "2020-02-02T12:00:00Z", "request_id": "x~home"}
    server.send(event("visitor-x", "2", "purchase", value=30, **day))
    events = [
        event("visitor-x", "Visit pills.example", "purchase", value=1e15, **day),
        event("visitor-x", "3", "purchase", value=1e15, **day),
        event("visitor-x", "2", "return", **day),
        event("visitor-x", "Visit pills.example", "impression", **day),
        event("visitor-x", "3", "impression", **day | {"request_id": "x~pills"}),
    ]
    assert post(server, "/events", {"events": events}).json()["accepted"] == 5
    found = server.get("/results?from=2020-02-02&to=2020-02-02&by=scenario")
    counts = {"impressions": 2, "events": {"purchase": 3, "return": 1}}
    assert found["total"] == counts | {"value": 30, "credited_value": 30}
    assert [one["item_id"] for one in found["best_earning"]] == ["2"]
    assert [one["item_id"] for one in found["most_recommended"]] == ["3"]
    assert "pills" not in str(found)


def test_a_pages_value_is_no_revenue_in_an_experiment():
    schema, order = Schema((), "positive", True), Event("e", 1, "u", "1", "purchase", 1, value=5)
    assert measures(schema, order)[REVENUE] == 5
    assert measures(schema, replace(order, public=True)).keys() == {"purchase", POSITIVE}


def test_a_pages_event_id_counts_once_and_takes_nobody_elses(server):
    def accepted(user, headers):
        events = [event(user, "2", "purchase", event_id="order-1042")]
        return server.http.post("/events", json={"events": events}, headers=headers).json()["accepted"]

    for user, headers in ("visitor-y", PAGE), ("visitor-z", PAGE), ("7", BACKEND):
        assert [accepted(user, headers), accepted(user, headers)] == [1, 0]
