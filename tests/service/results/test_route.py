"""`GET /results` on running servers."""

import time
from datetime import UTC, datetime

import pytest

from tests.harness import Server, event, run, wait_until


@pytest.mark.slow
def test_replicas_agree_and_the_figures_outlive_the_store(home, redis_server):
    settings = {"redis_url": redis_server.url}
    with Server(home, **settings) as one, Server(home, **settings) as other:
        one.call("PUT", "/scenarios/home", {"k": 3})
        ranking, then = one.rank(user_id="1", scenario="home"), time.time() - 24 * 3600
        best, shown = ranking["items"][0], {"request_id": ranking["request_id"], "timestamp": then}
        order = event("1", best["item_id"], "purchase", value=30, timestamp=then, event_id="sent twice")
        one.send(*(event("1", item["item_id"], "impression", **shown) for item in ranking["items"]), order)
        other.send(order, event("2", "1", "purchase", value=7, timestamp=then))
        other.send(event("1", best["item_id"], "return", value=10, timestamp=then))

        found = one.get("/results")
        total = {"impressions": 3, "events": {"purchase": 2, "return": 1}, "value": 27, "credited_value": 20}
        assert found["rows"] == [{"day": f"{datetime.fromtimestamp(then, UTC):%F}", **total}]
        assert found["best_earning"] == [
            {"item_id": best["item_id"], "title": best["title"], "impressions": 1, "value": 20}
        ]
        assert other.get("/results")["rows"] == found["rows"]
        rows = other.get("/results?by=scenario")["rows"]
        assert [(row["scenario"], row["value"]) for row in rows] == [("home", 20), (None, 7)]

        one.rank(user_id="private", query="Zzqx  wvvk")
        one.call("POST", "/page", {"shelves": [{"scenario": "home", "query": "zzqx wvvk"}]})
        one.rank(query=best["title"])
        searches = [{"query": "zzqx wvvk", "count": 2}]
        wait_until(lambda: other.get("/results")["empty_searches"] == searches)
        assert other.get("/results?scenario=home")["empty_searches"][0]["count"] == 1
        assert all("private" not in file.read_text() for file in home.glob("models/results/searches/*"))

        run("reelrank", "archive", "--keep-days", 1, home=home, **settings)
        assert (home / "models" / "results" / "index.json").exists()
        redis_server.command("FLUSHALL")
        wait_until(lambda: one.http.post("/events", json={"events": [order]}).is_success)
        assert other.get("/results")["rows"] == found["rows"]
        redis_server.kill()
        without = one.get("/results")
        assert (without["rows"], "Only archived" in without["warning"]) == (found["rows"], True)


@pytest.fixture(scope="module")
def server(new_home):
    with Server(new_home()) as running:
        yield running


@pytest.mark.parametrize(
    ("query", "field"),
    [
        ("from=2026-03-02&to=2026-03-01", "from"),
        ("to=0001-01-01", "to"),
        ("from=March", "from"),
        ("by=week", "by"),
        ("senario=home", "senario"),
    ],
)
def test_a_bad_query_names_its_parameter(server, query, field):
    reply = server.http.get(f"/results?{query}")
    assert (reply.status_code, reply.json()["field"]) == (422, field)


def test_the_embedded_store_answers_for_all_time_with_or_without_events(server):
    path = "/results?from=1900-01-01&to=9999-12-31"
    assert server.get(path)["rows"] == []
    server.call("PUT", "/users/1", {"age": 30})
    server.send(event("1", "1", timestamp="1950-06-30T23:59:00Z"))
    assert [(row["day"], row["events"]) for row in server.get(path)["rows"]] == [("1950-06-30", {"click": 1})]
