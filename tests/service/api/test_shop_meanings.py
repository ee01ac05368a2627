"""Variants, rotation and what counts as seen, through the API."""

import time

import numpy as np
import pytest

from tests.harness import Server, event

DAY = 86_400

PRODUCTS = {"cutlery": ["1", "5", "9"], "mug": ["2", "6"]}


@pytest.fixture(scope="module")
def plain(new_home):
    with Server(new_home()) as running:
        yield running


@pytest.fixture(scope="module")
def grouped(new_home):
    with Server(new_home()) as running:
        items = [{"item_id": one, "group_id": name} for name, ids in PRODUCTS.items() for one in ids]
        running.call("PATCH", "/items", {"items": items})
        yield running


def scores(server, **body):
    return {item["item_id"]: item["score"] for item in server.rank(k=200, **body)["items"]}


def variants(ids, product="cutlery"):
    return [one for one in ids if one in PRODUCTS[product]]


def test_the_best_allowed_variant_stands_for_its_product_with_the_score_of_all(plain, grouped):
    apart = scores(plain)
    best, second, _ = variants(apart)
    whole = pytest.approx(np.logaddexp.reduce([apart[one] for one in PRODUCTS["cutlery"]]), abs=1e-3)
    for rules, shown in (({}, best), ({"item_id": {"not": best}}, second)):
        together = scores(grouped, filter=rules)
        assert (variants(together), together[shown], len(together)) == ([shown], whole, 157)
        assert list(together.values()) == sorted(together.values(), reverse=True)
    (item,) = grouped.rank(candidates=[second], explain=True)["items"]
    assert (
        sum(item["why"]["terms"].values()) == pytest.approx(item["score"], abs=1e-3)
        and item["score"] == whole
    )


@pytest.mark.parametrize(
    "body",
    [{"goes_with": ["1"]}, {"similar_to": ["5"]}, {"exclude": ["9"]}, {"history": [{"item_id": "1"}]}],
    ids=str,
)
def test_leaving_out_a_variant_leaves_out_its_product(grouped, body):
    found = scores(grouped, **body)
    assert (variants(found), len(variants(found, "mug"))) == ([], 1)


def test_a_page_has_a_product_once_and_a_cap_or_a_pin_chooses_otherwise(grouped):
    shelf = {"candidates": PRODUCTS["cutlery"]}
    page = grouped.call("POST", "/page", {"shelves": [shelf, shelf]})["shelves"]
    assert [len(one["items"]) for one in page] == [1, 0]
    assert len(grouped.top(max_per={"group_id": 3}, **shelf)) == 3
    for one in PRODUCTS["cutlery"]:
        assert grouped.top(pin=[{"item_id": one, "position": 1}], **shelf) == [one]
    assert len(grouped.top(candidates=["unlisted", "another", "1"])) == 3


def test_a_change_of_product_holds_at_once(grouped):
    grouped.call("PUT", "/items/new-mug", {"group_id": "mug"})
    assert "new-mug" not in scores(grouped, similar_to=["2"])
    grouped.call("PATCH", "/items", {"items": [{"item_id": "new-mug", "group_id": None}]})
    assert "new-mug" in scores(grouped, similar_to=["2"])
    grouped.call("DELETE", "/items/new-mug")


def show(server, user, items, days_ago):
    server.send(*(event(user, one, "impression", timestamp=time.time() - days_ago * DAY) for one in items))


def test_four_weekly_emails_have_fresh_items(server):
    email, sent = {"user_id": "7", "k": 5, "rotate": 28 * DAY}, []
    for days_ago in (21, 14, 7, 0):
        sent.append(server.top(**email))
        show(server, "7", sent[-1], days_ago)
    assert len({one for items in sent for one in items}) == 20
    assert server.top(user_id="7", k=5) == server.top(**email | {"rotate": 15 * DAY}) == sent[0]
    pinned = {"k": 5, "rotate": 28 * DAY, "pin": [{"item_id": sent[0][0], "position": 2}]}
    (shelf,) = server.call("POST", "/page", {"user_id": "7", "shelves": [pinned]})["shelves"]
    fresh = server.top(**email)
    assert [item["item_id"] for item in shelf["items"]] == [fresh[0], sent[0][0], *fresh[1:4]]


def test_a_short_list_is_filled_with_what_was_shown_longest_ago(plain):
    for days_ago, item in enumerate(["10", "11", "12", "13", "14"], 1):
        show(plain, "rotated", [item], days_ago)
    few = {"user_id": "rotated", "rotate": 28 * DAY, "filter": {"item_id": ["10", "11", "12", "13", "20"]}}
    assert [set(plain.top(k=k, **few)) for k in (1, 3)] == [{"20"}, {"20", "13", "12"}]
    assert len(plain.top(k=9, **few)) == 5


def test_a_viewed_or_returned_product_was_not_had(plain):
    steps = [("30", "purchase"), ("30", "return"), ("31", "view"), ("32", "purchase"), ("33", "cart")]
    plain.send(*(event("buyer", item, name) for item, name in steps))
    assert plain.top(user_id="buyer", only_seen=True) == ["32"]
    assert set(plain.top(user_id="buyer", only_seen=["view", "cart"])) == {"31", "33"}
    for seen, left_out in ((True, {"30", "32"}), (["purchase"], {"32"}), (["View"], {"31"})):
        assert {"30", "31", "32", "33"} - scores(plain, user_id="buyer", exclude_seen=seen).keys() == left_out
    for body in ({"exclude_seen": ["bought"]}, {"only_seen": []}, {"within": 60}, {"rotate": 31 * DAY}):
        assert [plain.http.post("/rank", json=body).json()["field"]] == list(body)


def test_trending_within_counts_the_users_of_that_time(plain):
    plain.send(*(event(f"fan-{number}", "40", timestamp=time.time() - 2 * DAY) for number in range(9)))
    plain.send(*(event(f"fan-{number}", "41") for number in range(5)))
    assert [plain.top(order_by="trending", within=days * DAY)[0] for days in (1, 3)] == ["41", "40"]
