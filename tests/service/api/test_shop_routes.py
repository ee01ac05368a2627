"""Patches, attributes and scenarios, through real servers on each store."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from reelrank.registry import Registry
from tests.harness import Server, event, publish_variant, run, wait_until


@pytest.fixture(scope="module")
def replica(server):
    with Server(server.home, redis_url=server.redis_url) as second:
        yield second


def patch(server, *items):
    return server.call("PATCH", "/items", {"items": items})


def refusal(server, method, path, body):
    reply = server.http.request(method, path, json=body)
    assert reply.status_code == 422, reply.text
    return reply.json()


def test_a_patch_changes_the_named_values_alone(server, replica):
    before = server.get("/items/20")
    reply = patch(
        server,
        {"item_id": 20, "year": None, "attributes": {"in_stock": False, "sizes": ["S", 4]}},
        {"item_id": "fresh", "genres": "Drama"},
        {"item_id": "20", "title": "Renamed", "attributes": {"SIZES": None, "margin": 0.25}},
    )
    assert reply == {"patched": 3, "created": 1}
    attributes = {"in_stock": False, "margin": 0.25}
    assert replica.get("/items/20") == {
        "item_id": "20",
        "title": "Renamed",
        "genres": before["genres"],
        "attributes": attributes,
    }
    assert replica.get("/items/fresh") == {"item_id": "fresh", "title": "fresh", "genres": ["Drama"]}
    assert replica.top(filter={"in_stock": False}) == ["20"]
    assert server.call("PUT", "/items/20", {"year": 1999})["attributes"] == attributes
    assert {"name": "margin", "side": "item", "kind": "numeric", "examples": ["0.25"]} in (
        server.get("/model")["attributes"]
    )


def test_a_patch_leaves_an_item_withdrawn_unless_it_says_otherwise(server):
    before = server.get("/items/21")
    server.call("DELETE", "/items/21")
    patch(server, {"item_id": "21", "attributes": {"shelf": 3}})
    assert (
        server.top(candidates=["21"])
        == server.top(candidates=["21"], pin=[{"item_id": 21, "position": 1}])
        == []
    )
    patch(server, {"item_id": "21", "withdrawn": False})
    assert server.get("/items/21") == before | {"attributes": {"shelf": 3}}


@pytest.mark.parametrize(
    ("entry", "field"),
    [
        ({"year": "soon"}, "items.1.year"),
        ({"in_stock": True}, "items.1.in_stock"),
        ({"attributes": {"Year": 1}}, "items.1.attributes.Year"),
        ({"attributes": {"a": {"b": 1}}}, "items.1.attributes"),
        ({"attributes": {"a": 2**63, "": 1}}, "items.1.attributes"),
        ({"attributes": {f"n{number}": 1 for number in range(64)}}, "items.1.attributes"),
    ],
)
def test_one_bad_entry_is_named_and_none_is_stored(server, entry, field):
    good = {"item_id": "never", "attributes": {"unseen": 1}}
    assert refusal(server, "PATCH", "/items", {"items": [good, {"item_id": 22, **entry}]})["field"] == field
    assert server.http.get("/items/never").status_code == 404
    assert "genres" in refusal(server, "POST", "/rank", {"filter": {"unseen": 1}})["detail"]


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("PATCH", "/items", {"items": [{"item_id": 1}] * 10_001}),
        ("PATCH", "/users", {"users": [{"user_id": 1}] * 10_001}),
        ("POST", "/rank", {"pin": [{"item_id": at, "position": at} for at in range(1, 102)]}),
        ("POST", "/rank", {"max_per": {f"n{number}": 1 for number in range(9)}}),
        ("POST", "/rank", {"fields": ["year"] * 33}),
        ("POST", "/rank", {"filter": {f"n{number}": 1 for number in range(129)}}),
        ("POST", "/rank", {"filter": {f"n{number}": ["2030-01-01"] * 256 for number in range(17)}}),
        ("POST", "/page", {"shelves": [{}] * 21}),
        ("POST", "/page", {"shelves": [{"for_each": "genres", "count": 11}] * 2}),
        ("POST", "/page", {"shelves": [{"k": 501}] * 2}),
        ("POST", "/rank", {"similar_to": list(range(201))}),
        ("POST", "/rank", {"goes_with": list(range(201))}),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_list_beyond_its_limit_is_refused(server, method, path, body):
    problem = refusal(server, method, path, body)
    assert [problem["field"]] == list(body)
    assert "at most" in problem["detail"]


def test_patches_to_different_values_both_hold_on_any_replicas(server, replica):
    def send(step):
        one = (server, replica)[step % 2]
        patch(one, *({"item_id": item, "attributes": {f"step{step}": step}} for item in range(30, 60)))
        one.call(
            "PATCH", "/users", {"users": [{"user_id": 30, **[{"age": 99}, {"occupation": None}][step % 2]}]}
        )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, range(12)))
    for one in (server, replica):
        for item in range(30, 60):
            assert one.get(f"/items/{item}")["attributes"] == {f"step{step}": step for step in range(12)}
        assert one.get("/users/30").keys() == {"user_id", "history", "age"}
        assert one.get("/users/30")["age"] == 99


def test_a_user_is_patched_replaced_and_erased(server):
    def patch_user(**values):
        server.call("PATCH", "/users", {"users": [{"user_id": "Ann Lee", **values}]})
        return server.get("/users?query=Ann+Lee")["users"]

    assert patch_user() == [{"user_id": "Ann Lee"}]
    assert patch_user(age=30) == [{"user_id": "Ann Lee", "age": 30}]
    server.call("PUT", "/users/Ann%20Lee", {"occupation": "doctor"})
    assert patch_user() == [{"user_id": "Ann Lee", "occupation": "doctor"}]
    bad = {"users": [{"user_id": "Ann Lee", "age": 1}, {"user_id": "x", "age": "old"}]}
    assert refusal(server, "PATCH", "/users", bad)["field"] == "users.1.age"
    assert "age" not in server.get("/users/Ann%20Lee")
    server.call("DELETE", "/users/Ann%20Lee")
    assert patch_user(age=31) == [{"user_id": "Ann Lee", "age": 31}]


def test_users_are_found_but_not_erased_ones(server):
    def found(query):
        return [user["user_id"] for user in server.get(f"/users?{query}")["users"]]

    server.call("DELETE", "/users/231")
    server.send(event("newcomer", "1"))
    assert found("query=23&k=3") == ["23", "230", "232"]
    assert found("query=99") == ["99", "199"]
    assert found("query=newcomer") == ["newcomer"]
    assert found("query=%25") == []
    assert len(set(found("random=true&k=20"))) == 20
    assert found("random=true") != found("random=true")


def test_a_scenario_gives_its_fields_and_its_filter_adds_up(server, replica):
    fields = {"k": 4, "filter": {"year": {"min": 1980}}, "pin": [{"item_id": "nowhere", "position": 1}]}
    unmatched = [{"rule": "pin.0", "value": "nowhere"}]
    assert server.call("PUT", "/scenarios/home", fields) == fields | {"unmatched": unmatched}
    assert replica.get("/scenarios/home") == fields
    reply = replica.rank(user_id="1", scenario="home")
    assert [item["item_id"] for item in reply["items"]] == server.top(user_id="1", **fields)
    assert reply["unmatched"] == unmatched
    assert reply["request_id"].endswith("~home")
    assert replica.top(scenario="home", k=7, filter={"year": {"max": 1990}}) == (
        replica.top(k=7, filter={"year": {"min": 1980, "max": 1990}})
    )
    assert (
        'reelrank_scenario_rankings_total{result="unmatched",scenario="home"'
        in replica.http.get("/metrics").text
    )

    server.call("PUT", "/scenarios/home", {"k": 2})
    wait_until(lambda: len(replica.top(scenario="home")) == 2)
    server.call("DELETE", "/scenarios/home")
    wait_until(lambda: replica.http.post("/rank", json={"scenario": "home"}).status_code == 422)
    assert replica.get("/scenarios") == {"scenarios": {}, "etags": {}, "previous": {"home": {"k": 2}}}
    assert server.http.delete("/scenarios/home").status_code == 404


@pytest.mark.parametrize(
    ("name", "fields", "field"),
    [
        ("a", {"user_id": "1"}, "user_id"),
        ("a", {"scenario": "b"}, "scenario"),
        ("a", {"max_per": {"colour": 1}}, "max_per.colour"),
        ("a", {"only_seen": True, "exclude_seen": True}, "only_seen"),
        ("a", {"boost": [{"filter": {"year": 1}, "by": 0}]}, "boost.0.by"),
        ("a", {"boost": [{"filter": {"year": 1}, "by": 2}] * 11}, "boost"),
        ("a", {"pin": [{"item_id": item, "position": 1} for item in "12"]}, "pin"),
        ("a", {"exclude": [f"item-{number}" for number in range(10_000)]}, "body"),
        ("a", {"boost": [{"filter": {"colour": 1}, "by": 2, "from": "2999-01-01"}]}, "boost.0.filter.colour"),
        ("a", {"fields": ["colour"]}, "fields"),
        ("a", {"for_each": "colour"}, "for_each"),
        ("a", {"count": 2}, "count"),
        ("Home.page", {}, "name"),
    ],
)
def test_a_scenario_is_checked_when_saved(server, name, fields, field):
    assert refusal(server, "PUT", f"/scenarios/{name}", fields)["field"] == field
    assert server.get("/scenarios")["scenarios"] == {}


@pytest.mark.slow
def test_patches_outlast_a_swap_and_the_loss_of_the_store(server):
    patch(server, {"item_id": "70", "year": 1901}, {"item_id": "70", "attributes": {"sale": "2031-05-01"}})
    for values in ({"age": 77}, {"occupation": None}, {"age": 78}):
        server.call("PATCH", "/users", {"users": [{"user_id": "70", **values}]})
    item, user = server.get("/items/70"), server.get("/users/70")
    registry = Registry.at(server.home)
    server.wait_for_version(registry.promote(publish_variant(registry)).active)
    assert server.top(filter={"sale": {"min": "2031-01-01"}, "year": 1901}) == ["70"]

    run("reelrank", "archive", home=server.home, redis_url=server.redis_url)
    restored = server.home.parent / "restored"
    shutil.copytree(server.home / "models", restored / "models")
    with Server(restored) as other:
        assert (other.get("/items/70"), other.get("/users/70")) == (item, user)
