"""Predictions, rankings and explanations, through a real server on each store."""

import csv
import math

import pytest

from tests.synthetic import genre_of


def ids(items):
    return [item["item_id"] for item in items]


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_unknown_values_are_scored_and_named(server):
    reply = server.predict(
        user_id="nobody", item_id="nothing", item={"genres": ["Polka"]}, context={"device": "fridge"}
    )
    assert sorted(reply["unknown"]) == ["device", "genres", "item_id", "user_id"]
    assert 0.05 < reply["probability"] < 0.95
    assert 1 < reply["rating"] < 5
    assert not reply["degraded"]
    assert server.predict(user_id="1", item_id="1", context={"device": "tv"})["unknown"] == []


def test_an_integer_id_is_its_decimal_string_and_leading_zeros_count(server):
    assert (
        server.predict(user_id=7, item_id=7)["probability"]
        == server.predict(user_id="7", item_id="7")["probability"]
    )
    assert server.predict(user_id="007", item_id="7")["unknown"] == ["user_id"]


def test_a_batch_answers_one_for_one(server):
    instances = [{"user_id": "1", "item_id": item} for item in (3, 1, 3, 2)]
    instances.insert(1, {"user_id": "2", "item_id": 1, "item": {"genres": "Comedy"}})
    batch = server.call("POST", "/predict/batch", {"instances": instances * 300})["predictions"]
    alone = [server.predict(**instance)["probability"] for instance in instances]
    assert [one["probability"] for one in batch] == pytest.approx(alone * 300, abs=1e-5)
    assert server.call("POST", "/predict/batch", {"instances": []})["predictions"] == []


def test_overrides_last_for_one_request(server):
    stored = server.predict(user_id="1", item_id="1")
    genres = server.get("/items/1")["genres"]
    same = server.predict(user_id="1", item_id="1", item={"genres": genres})
    assert same["probability"] == pytest.approx(stored["probability"], abs=1e-6)
    for override in ({"item": {"genres": ["Comedy"]}}, {"user": {"age": 99}}, {"context": {"device": "tv"}}):
        assert server.predict(user_id="1", item_id="1", **override)["probability"] != stored["probability"]
    assert server.predict(user_id="1", item_id="1") == stored


def test_rank_and_predict_give_one_probability(server):
    for item in server.rank(user_id="2", context={"device": "tv"})["items"]:
        alone = server.predict(user_id="2", item_id=item["item_id"], context={"device": "tv"})
        assert item["probability"] == pytest.approx(alone["probability"], abs=1e-5)


def test_the_server_agrees_with_the_bundle_alone(server, engine):
    from reelrank.engine.ranking import RankOptions, rank

    expected = rank(engine, engine.stored_context("3", {"device": "tv"}, 2e9), RankOptions()).items
    served = server.rank(user_id="3", context={"device": "tv"}, timestamp=2e9)["items"]
    assert [(item["item_id"], item["score"]) for item in served] == [
        (item.item_id, item.score) for item in expected
    ]


def test_seen_items_are_left_out_unless_they_are_candidates(server, movies):
    seen = {row["item_id"] for row in rows(movies.ratings) if row["user_id"] == "1"}
    everything = {row["item_id"] for row in rows(movies.items)}
    assert set(server.top(user_id="1", k=1000)) == everything - seen
    assert set(server.top(user_id="1", k=1000, exclude_seen=False)) == everything
    assert set(server.top(user_id="1", k=1000, candidates=sorted(seen))) == seen
    assert server.top(user_id="1", candidates=sorted(seen), exclude_seen=True) == []


def test_candidates_are_ranked_once_and_strangers_are_flagged(server):
    reply = server.rank(user_id="1", candidates=[1, "1", "2", "ghost", "spook", "3"], exclude=["3"])
    assert sorted(ids(reply["items"])) == ["1", "2", "ghost", "spook"]
    assert reply["unknown"] == ["item_id"]
    assert server.top(candidates=[]) == []


def test_page_two_is_full_and_follows_page_one(server):
    first = server.top(user_id="4")
    assert first + server.top(user_id="4", exclude=first) == server.top(user_id="4", k=20)


@pytest.mark.parametrize("order", ["score", "probability"])
def test_ordering(server, order):
    values = [item[order] for item in server.rank(user_id="1", k=200, order_by=order)["items"]]
    assert values == sorted(values, reverse=True)


@pytest.mark.parametrize(
    ("conditions", "qualifies"),
    [
        ({"genres": ["Comedy"]}, lambda row: "Comedy" in row["genres"]),
        ({"genres": "Musical"}, lambda row: "Musical" in row["genres"]),
        ({"genres": ["Drama", "Horror"]}, lambda row: "Drama" in row["genres"] or "Horror" in row["genres"]),
        ({"year": {"min": 1990, "max": 2000}}, lambda row: 1990 <= int(row["year"]) <= 2000),
        ({"year": [1994, "2010"]}, lambda row: row["year"] in ("1994", "2010")),
        (
            {"genres": ["Comedy"], "year": {"min": 1990}},
            lambda r: "Comedy" in r["genres"] and r["year"] >= "1990",
        ),
        ({"genres": ["Polka"]}, lambda row: False),
    ],
)
def test_filters_apply_before_the_cut(server, movies, conditions, qualifies):
    allowed = {row["item_id"] for row in rows(movies.items) if qualifies(row)}
    everything = server.top(user_id="1", k=1000)
    expected = [item for item in everything if item in allowed][:10]
    assert server.top(user_id="1", filter=conditions) == expected
    assert server.top(user_id="1", filter=conditions, candidates=[*everything, "ghost"]) == expected


def test_diversity_mixes_genres_and_keeps_the_best_first(server):
    plain, mixed = server.top(user_id="1"), server.top(user_id="1", diversity=0.8)
    assert len(set(mixed)) == 10
    assert mixed[0] == plain[0]
    assert len(set(map(genre_of, mixed))) > len(set(map(genre_of, plain)))


def test_an_anonymous_visitor_gets_well_liked_items(server, movies):
    liked = [row["item_id"] for row in rows(movies.ratings) if int(row["rating"]) >= 4]
    reply = server.http.post("/rank").json()
    assert reply["unknown"] == []
    assert sum(map(liked.count, ids(reply["items"]))) / 10 > 1.5 * len(liked) / len(rows(movies.items))


def test_a_supposed_history_shifts_the_ranking_and_is_not_stored(server):
    top = server.top(
        user_id="window-shopper", history=[{"item_id": item, "rating": 5} for item in (2, 6, 10)]
    )
    assert [genre_of(item) for item in top].count("Comedy") >= 6
    assert not {"2", "6", "10"} & set(top)
    assert server.http.get("/users/window-shopper").status_code == 404


def test_timestamps_in_any_spelling_are_one_instant(server):
    spellings = (1_610_000_000, 1_610_000_000_000, "2021-01-07T06:13:20Z", "2021-01-07T07:13:20+01:00")
    assert len({server.predict(user_id="1", item_id="1", timestamp=t)["probability"] for t in spellings}) == 1


@pytest.mark.parametrize(
    "body", [{"user_id": "1", "item_id": "5"}, {"item_id": "new", "item": {"genres": "Drama|Musical"}}]
)
def test_contributions_add_up_to_the_prediction(server, body):
    reply = server.call("POST", "/explain", body)
    parts = {part["name"]: part["value"] for part in reply["contributions"]}
    assert reply["base"] + sum(parts.values()) == pytest.approx(reply["logit"], abs=1e-9)
    assert 1 / (1 + math.exp(-reply["logit"])) == pytest.approx(
        server.predict(**body)["probability"], abs=1e-5
    )
    assert {"deep", "item_id", "user_id x item.genres", "history x item_id"} <= parts.keys()


def test_removing_the_named_movie_lowers_the_item_by_its_lift(server):
    history, named = [{"item_id": item, "rating": 5} for item in ("1", "2", "5", "7")], 0
    for place, item in enumerate(server.rank(history=history, k=10, explain=True)["items"]):
        assert sum(item["why"]["terms"].values()) == pytest.approx(item["score"], abs=1e-3)
        if reason := item.get("because"):
            rest = [entry for entry in history if entry["item_id"] != reason["item_id"]]
            without = server.rank(history=rest, exclude=[reason["item_id"]], k=200)["items"]
            lower = [one["item_id"] for one in without].index(item["item_id"])
            assert lower > place
            # The request's entries are a second apart, so a shorter history has slightly other times.
            assert item["score"] - without[lower]["score"] == pytest.approx(reason["lift"], abs=0.15)
            named += 1
    assert named >= 5


def test_similar_items_share_a_genre(server):
    found = ids(server.get("/items/3/similar")["items"])
    assert "3" not in found
    assert [genre_of(item) for item in found].count(genre_of(3)) >= 8
    assert server.http.get("/items/nothing/similar").status_code == 404


def test_search_takes_words_in_any_order_and_case(server):
    assert ids(server.get("/items?query=wedding+LAST+1+(")["items"])
    assert "Last Wedding" in server.get("/items?query=wedding last")["items"][0]["title"]
    assert server.get("/items?query=%25")["items"] == []


def test_the_model_route_tells_what_serves(server):
    model = server.get("/model")
    assert model["provider"] == "CPUExecutionProvider"
    assert model["store"]["kind"] == ("redis" if server.redis_url else "embedded")
    assert model["store"]["condition"] == "ok"
    assert {
        "name": "device",
        "side": "context",
        "kind": "categorical",
        "examples": ["laptop", "phone", "tv"],
    } in model["features"]
