"""Segment's and RudderStack's webhook calls, and merging, on each store."""

import json
import uuid

import pytest

from reelrank.api.segment import events_of, looks_anonymous
from reelrank.features.schema import Schema
from tests.harness import event

ORDER = {
    "order_id": 50314,
    "total": 27.5,
    "products": [
        {"product_id": "507f1f77", "sku": "21", "price": "9.50", "quantity": 2},
        {"product_id": 22, "name": "Cut in the middle of \ud83d", "price": "N/A"},
    ],
}


def track(name, message_id, day, **rest):
    return {
        "type": "track",
        "event": name,
        "messageId": message_id,
        "timestamp": f"2024-05-0{day}T10:00:00.000Z",
    } | rest


def send(server, body):
    reply = server.http.post("/events/segment", content=json.dumps(body))
    assert reply.status_code == 200, reply.text
    return tuple(reply.json()[name] for name in ("accepted", "duplicates", "merged", "ignored"))


def history(server, user):
    return [(one["type"], one["item_id"]) for one in server.get(f"/users/{user}")["history"]]


def test_a_visit_an_order_and_its_refund_count_once(server):
    visitor, user = {"anonymousId": "anon-1", "userId": None}, {"anonymousId": "anon-1", "userId": 9001}
    calls = [
        {"type": "page", "name": "Home", **visitor},
        track("Product List Viewed", "m1", 1, properties=ORDER, **visitor),
        track("Product Clicked", "m2", 2, properties={"product_id": "21"}, **visitor),
        {"type": "identify", "traits": {"email": "a@shop.example"}, **user},
        track("Viewed Product", "m3", 3, properties={"id": "21"}, **visitor),
        track("product added", "m4", 4, properties={"product_id": "21"}, **user),
        track("Order Completed", "m5", 5, properties=ORDER, **user),
    ]
    assert send(server, {"batch": calls}) == (7, 0, 1, 1)
    assert send(server, calls) == (0, 7, 1, 1)
    refund = track("Order Refunded", "m6", 6, properties={"products": ORDER["products"][1:]}, **user)
    assert send(server, refund) == (1, 0, 0, 0)
    assert history(server, 9001) == [
        *((name, "21") for name in ("click", "view", "cart", "purchase")),
        *((name, "22") for name in ("purchase", "return")),
    ]


def test_alias_and_the_merge_route_carry_a_history_over_once(server):
    server.send(event("old-id", "3", "view"), event("visitor/7", "4", "cart"))
    assert send(server, {"type": "alias", "previousId": "old-id", "userId": "new/id"}) == (0, 0, 1, 0)
    merged = [server.call("POST", "/users/new%2Fid/merge", {"from": "visitor/7"})["merged"] for _ in "12"]
    assert (merged, history(server, "new%2Fid")) == ([1, 0], [("view", "3"), ("cart", "4")])
    assert send(server, {"type": "alias", "previousId": "new/id", "userId": "old-id"}) == (0, 0, 0, 1)


@pytest.mark.parametrize(("kind", "key"), [("identify", "anonymousId"), ("alias", "previousId")])
def test_no_call_takes_the_history_of_a_known_user(server, kind, key):
    # One was trained on. The other has signed in, and that holds whatever the form of their id.
    users = "1", str(uuid.uuid5(uuid.NAMESPACE_OID, kind))
    server.send(event(f"anon-{kind}", "3", "view"))
    assert send(server, {"type": kind, key: f"anon-{kind}", "userId": users[1]}) == (0, 0, 1, 0)
    for user in users:
        before = history(server, user)
        assert send(server, {"type": kind, key: user, "userId": "mallory"}) == (0, 0, 0, 1)
        assert history(server, user) == before != []
    assert server.http.get("/users/mallory").status_code == 404


def test_the_ids_that_stay_a_visitors_after_a_retrain():
    ids = "visitor-7", "507F191E-810C-4972-9DE8-60EA507F191E", "1", "ann@shop.example"
    assert list(map(looks_anonymous, ids)) == [True, True, False, False]


def test_calls_of_no_use_are_counted_and_not_refused(server):
    viewed = track("Product Viewed", "m7", 1, userId="u", properties={"product_id": "1"})
    useless = [
        None,
        {"type": ["identify"]},
        {"type": "identify", "userId": "u"},
        viewed | {"event": "Newsletter Opened"},
        viewed | {"userId": ""},
        viewed | {"timestamp": "yesterday"},
        viewed | {"properties": {"product_id": {"a": float("nan")}}},
        viewed | {"properties": {"products": ["1"]}},
    ]
    assert send(server, {"batch": useless}) == (0, 0, 0, len(useless))
    assert 'reelrank_events_total{result="ignored"}' in server.http.get("/metrics").text


@pytest.mark.parametrize(
    "body", [[{}] * 10_001, {"properties": {"products": [{}] * 10_001}}], ids=["calls", "products"]
)
def test_a_batch_has_a_limit(server, body):
    reply = server.http.post("/events/segment", json=body)
    assert (reply.status_code, reply.json()["field"]) == (422, "batch")


def test_an_order_keeps_its_amounts_and_a_click_is_no_order():
    def read(name, properties):
        call = track(name, "m", 1, userId="u", properties=properties)
        events = events_of(call, Schema((), "positive", True), {"21"})
        return [(one.type, one.event_id, one.value, one.order_id, one.position) for one in events]

    assert read("Order Cancelled", ORDER) == [
        ("return", "m:0", 19, "50314", None),
        ("return", "m:1", None, "50314", None),
    ]
    assert read("Product Clicked", {"sku": "21", "price": 3, "position": 4}) == [("view", "m", None, None, 4)]
