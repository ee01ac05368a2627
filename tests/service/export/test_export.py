"""`reelrank export` beside a real server, on each store."""

import csv
import time

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.harness import event, run
from tests.synthetic import genre_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def export(server):
    # Scores depend on how long ago an event was, and some seconds pass between an export and its check.
    events = [event("1", server.top(user_id="1")[0], rating=5), event("=1+1", "9"), event("gone", "9")]
    server.send(*(one | {"timestamp": time.time() - 86_400} for one in events))
    server.call("DELETE", f"/items/{server.top(user_id='3')[0]}")
    for user in ("2", "gone"):
        server.call("DELETE", f"/users/{user}")
    sold_out = [{"item_id": item, "attributes": {"in_stock": False}} for item in range(2, 160, 3)]
    server.call("PATCH", "/items", {"items": sold_out})
    server.call(
        "PUT",
        "/scenarios/email",
        {"k": 3, "fields": ["year"], "filter": {"in_stock": {"not": False}}, "max_per": {"year": 1}},
    )
    place = {"home": server.home, "redis_url": server.redis_url}
    return lambda *arguments, **options: run("reelrank", "export", *arguments, **place, **options)


def test_every_user_gets_what_rank_gives(server, export, tmp_path):
    workers = 2 if server.redis_url else 1
    done = export(tmp_path / "top.parquet", "--scenario", "email", "--workers", workers)
    rows = pq.read_table(tmp_path / "top.parquet").to_pylist()
    assert "Wrote 720 rows" in done.stdout
    assert {row["user_id"] for row in rows} == {*map(str, range(1, 241)), "=1+1"} - {"2"}
    for user in ["=1+1", "1", *map(str, range(3, 241, 20))]:
        own, served = (
            [row for row in rows if row["user_id"] == user],
            server.rank(user_id=user, scenario="email"),
        )
        for position, (row, item) in enumerate(zip(own, served["items"], strict=True), 1):
            assert (row["position"], row["item_id"]) == (position, item["item_id"])
            assert (row["title"], row["year"]) == (item["title"], item["fields"]["year"])
            assert row["probability"] == pytest.approx(item["probability"], abs=1e-4)
            assert row["score"] == pytest.approx(item["score"], abs=1e-2)


def test_named_users_in_a_csv_that_a_spreadsheet_can_open(server, export, tmp_path):
    (tmp_path / "users.txt").write_text("5\n2\n=1+1\nnobody\n5\n")
    done = export(
        tmp_path / "top.csv", "--users", tmp_path / "users.txt", "--k", 1, "--fields", "genres, in_stock"
    )
    with (tmp_path / "top.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["user_id", "position", "item_id", "score", "probability", "title", "genres", "in_stock"]
    item = server.get(f"/items/{rows[0][2]}")
    assert rows[0][5:7] == [item["title"], "|".join(item["genres"])]
    assert [row[0] for row in rows] == ["5", "'=1+1", "nobody"]
    assert rows[2][2] == server.top(user_id="nobody")[0]
    assert "1 of the users are unknown" in done.stderr


def test_an_audience_likes_such_items_and_has_not_had_this_one(server, export, tmp_path):
    item = server.top(user_id="5")[0]
    export(tmp_path / "audience.parquet", "--audience", item, "--k", 20)
    rows = pq.read_table(tmp_path / "audience.parquet").to_pydict()
    assert (rows["position"], set(rows["item_id"])) == (list(range(1, 21)), {item})
    assert np.all(np.diff([0, *rows["score"]]) <= 0)
    known = [user for user in rows["user_id"] if user.isdigit()]
    assert sum(genre_of(user) == genre_of(item) for user in known) >= 15
    assert all(server.top(user_id=user, candidates=[item], exclude_seen=True) for user in known)


def test_a_failure_leaves_the_earlier_file_and_no_other(export, tmp_path):
    (tmp_path / "top.csv").write_text("earlier")
    done = export(tmp_path / "top.csv", "--scenario", "emial", check=False)
    assert (done.returncode, done.stderr) == (1, "error: no such scenario; valid scenarios: email\n")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
