"""What a storefront draws its pages from: fields, shelves, timed rules and scenarios."""

import pytest

from tests.harness import Server, event, wait_until
from tests.synthetic import genre_of

LINK = "https://cdn.example/" + "x" * 2028


@pytest.fixture(scope="module")
def server(new_home):
    with Server(new_home()) as running:
        stock = [{"item_id": item, "attributes": {"in_stock": item % 3 > 0}} for item in range(1, 161)]
        running.call(
            "PATCH", "/items", {"items": [*stock, {"item_id": 1, "attributes": {"image_url": LINK}}]}
        )
        yield running


def ids(shelf):
    return [item["item_id"] for item in shelf["items"]]


def shelves(server, *asked, **visitor):
    return server.call("POST", "/page", {**visitor, "shelves": asked})["shelves"]


def refused(server, path, body):
    reply = server.http.post(path, json=body)
    assert reply.status_code == 422, reply.text
    return reply.json()["field"]


def test_fields_come_with_each_item_and_are_null_where_it_has_none(server):
    reply = server.rank(candidates=["1", "2", "unlisted"], fields=["image_url", "YEAR", "genres", "in_stock"])
    fields = {item["item_id"]: item["fields"] for item in reply["items"]}
    first = server.get("/items/1")
    assert fields["1"] == {
        "image_url": LINK,
        "YEAR": first["year"],
        "genres": first["genres"],
        "in_stock": True,
    }
    assert fields["2"]["image_url"] is None
    assert set(fields["unlisted"].values()) == {None}
    assert "fields" not in server.rank()["items"][0]
    assert refused(server, "/rank", {"fields": ["image"]}) == "fields"
    assert server.http.put("/items/1", json={"attributes": {"image_url": LINK + "x"}}).status_code == 422


def test_many_items_are_read_at_once_and_withdrawn_ones_are_listed(server):
    server.call("PUT", "/items/a,b", {"title": "Crème Mug"})
    assert ids(server.get("/items?ids=a,b&ids=3")) == ["a,b", "3"]
    server.call("DELETE", "/items/a,b")
    server.call("DELETE", "/items/160")
    assert server.get("/items?ids=2,160,1,nothing,2") == {
        "items": [server.get("/items/2"), server.get("/items/1")],
        "missing": ["160", "nothing"],
    }
    assert ids(server.get("/items?withdrawn=true")) == ["160", "a,b"]
    assert server.get("/items?withdrawn=true&query=mug+creme")["items"] == [
        {"item_id": "a,b", "title": "Crème Mug", "withdrawn": True}
    ]
    for query in ("ids=1&query=night", "ids=" + ",".join(map(str, range(1001)))):
        assert server.http.get(f"/items?{query}").status_code == 422


def test_a_variant_names_its_product(server):
    assert server.call("PUT", "/items/green", {"group_id": 7})["group_id"] == "7"
    server.call("PATCH", "/items", {"items": [{"item_id": "green", "group_id": None, "withdrawn": True}]})
    assert "group_id" not in server.get("/items/green/activity")["item"]
    reply = server.http.patch("/items", json={"items": [{"item_id": "green", "group_id": ["a"]}]})
    assert reply.json()["field"] == "items.0.group_id"


def test_a_page_is_what_rank_gives_without_the_earlier_shelves(server):
    server.call("PUT", "/scenarios/home", {"k": 6, "filter": {"in_stock": True}, "fields": ["in_stock"]})
    asked = [
        {"scenario": "home"},
        {"k": 8, "exclude": ["5"]},
        {"order_by": "trending", "k": 8},
        {"scenario": "home", "max_per": {"genres": 2}, "pin": [{"item_id": "4", "position": 2}]},
        {"similar_to": ["1"]},
    ]
    page, shown = shelves(server, *asked, user_id="1"), []
    for own, shelf in zip(asked, page, strict=True):
        assert ids(shelf) == server.top(user_id="1", **own | {"exclude": shown + own.get("exclude", [])})
        shown += ids(shelf)
    assert len(set(shown)) == len(shown) == 38
    assert {item["fields"]["in_stock"] for item in page[0]["items"]} == {True}
    assert len({shelf["request_id"] for shelf in page}) == 5
    assert page[0]["request_id"].endswith("~home")


@pytest.mark.parametrize("user", ["1", "2", "3", "4"])
def test_for_each_starts_with_the_users_favourite_genre(server, user):
    page = shelves(server, {"for_each": "genres", "count": 3, "k": 4, "fields": ["genres"]}, user_id=user)
    assert page[0]["value"] == genre_of(user)
    assert len({shelf["value"] for shelf in page}) == 3
    assert all(shelf["value"] in item["fields"]["genres"] for shelf in page for item in shelf["items"])


def test_for_each_serves_a_new_visitor_and_passes_over_a_value_that_the_filter_empties(server):
    assert [len(shelf["items"]) for shelf in shelves(server, {"for_each": "genres", "k": 2})] == [2, 2, 2]
    page = shelves(
        server, {"for_each": "genres", "count": 2, "filter": {"genres": {"not": "Horror"}}}, user_id="1"
    )
    assert len({shelf["value"] for shelf in page} - {"Horror"}) == 2


def test_because_you_liked_leaves_out_what_was_disliked_or_returned(server):
    server.send(
        event("fan", "9", rating=5),
        event("fan", "10", rating=1),
        event("fan", "11", "purchase", value=9.5),
        event("fan", "11", "purchase", value=-9.5, timestamp=None),
        event("fan", "12", "view", timestamp="1750700166861"),
    )
    history = server.get("/users/fan")["history"]
    assert (history[0]["timestamp"], history[-1]["type"]) == (1750700166.861, "return")
    page = shelves(server, {"for_each": "history", "k": 3}, user_id="fan")
    assert [(shelf["value"], shelf["title"]) for shelf in page] == [
        (item, server.get(f"/items/{item}")["title"]) for item in ("9", "12")
    ]
    assert ids(page[0]) == server.top(user_id="fan", similar_to=["9"], k=3)
    assert [one["shelf"] for one in shelves(server, {}, {"for_each": "history"}, {})] == [0, 2]


@pytest.mark.parametrize(
    ("shelf", "field"),
    [
        ({"user_id": "1"}, "user_id"),
        ({"scenario": "nowhere"}, "scenario"),
        ({"filter": {"colour": 1}}, "filter.colour"),
        ({"fields": ["colour"]}, "fields"),
        ({"for_each": "colour"}, "for_each"),
        ({"for_each": "history", "order_by": "trending"}, "for_each"),
        ({"count": 2}, "count"),
        ({"pin": [{"item_id": 1, "position": 1, "start": 0}]}, "pin.0.start"),
        ({"pin": [{"item_id": 1, "position": 1, "from": "2031-01-02", "until": "2030-01-01"}]}, "pin.0"),
        ({"pin": [{"item_id": item, "position": 1, "from": f"203{item}-01-01"} for item in "12"]}, "pin"),
    ],
)
def test_a_bad_shelf_is_named(server, shelf, field):
    assert refused(server, "/page", {"shelves": [{}, shelf]}) == f"shelves.1.{field}"


def test_a_rule_holds_between_its_times_and_keeps_its_number(server):
    week = {"from": "2031-03-03", "until": "2031-03-09"}
    fields = {
        "explain": True,
        "candidates": ["20", "21", "22", "23"],
        "pin": [
            {"item_id": "20", "position": 4, **week},
            {"item_id": "21", "position": 4, "from": "2031-03-10"},
        ],
        "boost": [
            {"filter": {"item_id": "22"}, "by": 1e6, "until": "2031-03-03T12:00+01:00"},
            {"filter": {"item_id": "23"}, "by": 1e6, **week},
        ],
    }
    assert server.call("PUT", "/scenarios/sale", fields) == server.get("/scenarios/sale") == fields

    def rules(timestamp):
        items = server.rank(scenario="sale", timestamp=timestamp)["items"]
        return {item["item_id"]: item["rules"] for item in items if "rules" in item}

    assert rules(None) == rules("2031-03-02T23:59") == {"22": ["boost.0"]}
    assert rules("2031-03-03T11:01") == rules("2031-03-09T23:59") == {"20": ["pin"], "23": ["boost.1"]}
    assert rules("2031-03-10") == {"21": ["pin"]}


@pytest.mark.parametrize(
    ("rules", "unmatched"),
    [
        ({"in_stock": "ture"}, [{"rule": "filter.in_stock", "value": "ture"}]),
        ({"year": {"min": 3000}}, [{"rule": "filter", "value": {"year": {"min": 3000}}}]),
        ({"in_stock": True}, None),
    ],
)
def test_saving_says_when_nothing_matches(server, rules, unmatched):
    assert server.call("PUT", "/scenarios/typo", {"filter": rules}).get("unmatched") == unmatched


def test_saving_is_conditional_and_keeps_the_earlier_form(server):
    def save(k, **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return server.http.put("/scenarios/shared", json={"k": k}, headers=named)

    first = save(1, If_None_Match="*").headers["etag"]
    assert save(2, If_None_Match="*").status_code == 412
    second = save(3, If_Match=first).headers["etag"]
    assert save(4, If_Match=first).status_code == 412
    assert server.http.delete("/scenarios/shared", headers={"If-Match": first}).status_code == 412
    assert save(3).headers["etag"] == second == server.http.get("/scenarios/shared").headers["etag"]
    listed = server.get("/scenarios")
    assert [listed[part]["shared"] for part in ("scenarios", "etags", "previous")] == [
        {"k": 3},
        second,
        {"k": 1},
    ]


def test_a_search_that_finds_nothing_reaches_the_results(server):
    assert server.top(query="zzqx") == ids(shelves(server, {"query": "qqzv"})[0]) == []
    assert server.top(query="night")
    wait_until(lambda: all(word in str(server.get("/results")) for word in ("zzqx", "qqzv")))
    assert "night" not in str(server.get("/results"))
