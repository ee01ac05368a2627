"""Events, items and users, through a real server on each store."""

from urllib.parse import quote

import pytest

from tests.harness import Server, event, run, wait_until
from tests.synthetic import genre_of


@pytest.fixture(scope="module")
def replica(server):
    with Server(server.home, redis_url=server.redis_url) as second:
        yield second


def history(server, user):
    return [entry["item_id"] for entry in server.get(f"/users/{quote(user, safe='')}")["history"]]


def test_three_horror_films_shift_a_new_users_next_ranking_on_any_replica(server, replica):
    before = [genre_of(item) for item in replica.top(user_id="fan")].count("Horror")
    server.send(*(event("fan", item, rating=5) for item in ("9", "1", "5")))
    after = [genre_of(item) for item in replica.top(user_id="fan")].count("Horror")
    assert after >= 6
    assert after > before
    assert history(replica, "fan") == ["9", "1", "5"]


def test_a_rated_movie_is_gone_however_long_the_history(server):
    best = server.top(user_id="2")[0]
    server.send(event("2", best, rating=5))
    assert best not in server.top(user_id="2")
    server.send(*(event("2", f"elsewhere-{n}") for n in range(5000)))
    assert best not in server.top(user_id="2", k=1000)


def test_an_impression_changes_nothing_yet(server):
    before = server.rank(user_id="3", timestamp=4e9)["items"]
    server.send(event("3", before[0]["item_id"], "impression"))
    assert server.rank(user_id="3", timestamp=4e9)["items"] == before


def test_late_events_take_their_place_in_time(server):
    server.send(event("late", "1", timestamp=200))
    server.send(event("late", "2", timestamp=100))
    assert history(server, "late") == ["2", "1"]


def test_a_request_sees_only_what_came_before_its_timestamp(server):
    before = server.predict(user_id="then", item_id="5", timestamp=1000)
    server.send(event("then", "1", rating=5, timestamp=1000))
    assert server.predict(user_id="then", item_id="5", timestamp=1000) == before
    assert server.predict(user_id="then", item_id="5", timestamp=1001) != before


def test_an_event_sent_twice_has_one_effect(server, replica):
    once = event("twice", "1", event_id="only-once")
    assert server.send(once, once) == {"accepted": 1, "duplicates": 1}
    assert replica.send(once) == {"accepted": 0, "duplicates": 1}
    assert history(server, "twice") == ["1"]


@pytest.mark.parametrize(
    ("bad", "field"),
    [
        ({"type": "rating"}, "events.1.rating"),
        ({"type": "rating", "rating": 11}, "events.1.rating"),
        ({"rating": 4}, "events.1.rating"),
        ({"type": "like"}, "events.1.type"),
        ({"context": {"mood": "x"}}, "events.1.context.mood"),
        ({"timestamp": "yesterday"}, "events.1.timestamp"),
        ({"timestamp": "0001-01-01T00:00:00+01:00"}, "events.1.timestamp"),
        ({"timestamp": "9999-12-31T23:59:59-05:00"}, "events.1.timestamp"),
        ({"timestamp": -1e13}, "events.1.timestamp"),
    ],
)
def test_one_bad_event_refuses_the_batch(server, bad, field):
    reply = server.http.post("/events", json={"events": [event("spoilt", "1"), event("spoilt", "2") | bad]})
    assert (reply.status_code, reply.json()["field"]) == (422, field)
    assert server.http.get("/users/spoilt").status_code == 404


def test_a_new_movie_is_scored_from_its_features_on_every_replica(server, replica):
    for name, genre in (("scary", "Horror"), ("funny", "Comedy")):
        server.call("PUT", f"/items/{name}", {"title": f"Très {name}", "year": 2026, "genres": [genre]})
    recent = {"year": {"min": 2026}}
    wait_until(lambda: len(replica.top(filter=recent)) == 2)
    assert replica.top(user_id="5", filter=recent) == ["scary", "funny"]
    assert replica.top(user_id="6", filter=recent) == ["funny", "scary"]
    assert replica.get("/items?query=tres sc")["items"][:1] == [
        {"item_id": "scary", "title": "Très scary", "year": 2026, "genres": ["Horror"]}
    ]


def test_changing_a_movie_moves_it_between_filters(server):
    title = server.get("/items/12")["title"]
    for old, new in (("Sci-Fi", "Western"), ("Western", "Drama")):
        assert server.call("PUT", "/items/12", {"genres": new})["title"] == title
        assert "12" not in server.top(k=1000, filter={"genres": old})
        assert "12" in server.top(k=1000, filter={"genres": new})
    assert "12" not in server.top(k=1000, filter={"year": {"min": 0}})


def test_putting_an_item_back_unchanged_keeps_its_score(server):
    before = server.predict(user_id="1", item_id="20")["probability"]
    server.call("PUT", "/items/20", server.get("/items/20"))
    assert server.predict(user_id="1", item_id="20")["probability"] == pytest.approx(before, abs=1e-6)


def test_a_withdrawn_movie_is_absent_everywhere_until_it_is_put_again(server, replica):
    item = server.get("/items/15")
    server.call("DELETE", "/items/15")
    wait_until(lambda: "15" not in replica.top(k=1000))
    for one in (server, replica):
        assert one.top(candidates=["15", "16"]) == ["16"]
        assert "15" not in one.top(k=1000, filter={"genres": item["genres"]})
        for path in ("/items/3/similar?k=1000", "/items?k=1000"):
            assert "15" not in [found["item_id"] for found in one.get(path)["items"]]
        assert one.http.get("/items/15").status_code == 404
    server.call("PUT", "/items/15", item)
    assert "15" in server.top(k=1000)
    assert server.http.delete("/items/never-was").status_code == 404


def test_a_profile_replaces_the_trained_one(server, replica):
    supposed = server.predict(user_id="8", item_id="1", user={"age": 90, "occupation": None})
    assert server.call("PUT", "/users/8", {"age": "90"}) == {"user_id": "8", "age": 90}
    assert replica.predict(user_id="8", item_id="1") == supposed
    assert len(history(replica, "8")) == 20


def test_an_erased_user_is_a_stranger_who_can_start_again(server, replica):
    server.send(event("9", "1", rating=5))
    server.call("DELETE", "/users/9")
    assert replica.http.get("/users/9").status_code == 404
    assert replica.predict(user_id="9", item_id="1") == replica.predict(user_id="stranger", item_id="1")
    server.send(event("9", "2"))
    assert history(replica, "9") == ["2"]


def test_archived_events_of_an_erased_user_are_purged(server):
    import pyarrow.dataset

    def archived_users():
        run("reelrank", "archive", home=server.home, redis_url=server.redis_url)
        paths = list((server.home / "models" / "archive").glob("*.parquet"))
        return pyarrow.dataset.dataset(paths).to_table()["user_id"].to_pylist()

    server.send(event("leaver", "1"), event("stayer", "1"))
    assert archived_users().count("leaver") == 1
    server.call("DELETE", "/users/leaver")
    users = archived_users()
    assert (users.count("leaver"), users.count("stayer")) == (0, 1)


@pytest.mark.parametrize(
    "name", ["a/b", "x/similar", "{a}", "a:b", "two\nlines", "100%25", "é 😀", "\0", "?#"]
)
def test_awkward_ids_stay_text(server, name):
    path = quote(name, safe="")
    server.call("PUT", f"/items/{path}", {"title": name})
    server.send(event(name, name))
    assert server.get(f"/items/{path}") == {"item_id": name, "title": name}
    assert len(server.get(f"/items/{path}/similar")["items"]) == 10
    assert history(server, name) == [name]
    assert name not in server.top(user_id=name, k=1000)


@pytest.mark.parametrize("path", ["/items?q=night", "/items/1/similar?limit=3"])
def test_a_misspelt_parameter_is_refused(server, path):
    reply = server.http.get(path)
    assert reply.status_code == 422
    assert "valid parameters" in reply.json()["detail"]
