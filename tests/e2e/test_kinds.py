"""Dates, texts and vectors, from a file through the server and the archive to a retrained version."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from reelrank.registry import Registry
from reelrank_training.data.load import load
from reelrank_training.recipe import Recipe
from reelrank_training.retrain.settings import Settings
from reelrank_training.retrain.training_data import gather
from tests.harness import Server, run
from tests.synthetic import write_csv

ITEMS, LENGTH = 60, 384
RNG = np.random.default_rng(0)
CENTRES = RNG.normal(size=(2, LENGTH))
PLOTS = ["a ghost haunts the old house at night", "two friends fall in love one summer"]


def described(topic):
    return {
        "released": f"{(1990, 2015)[topic]}-06-01",
        "plot": f"{PLOTS[topic]}, take {RNG.integers(10**6)}" + " ." * 150,
        "embedding": (CENTRES[topic] + RNG.normal(size=LENGTH) / 2).tolist(),
    }


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Even users like even items, and odd users odd ones. Past the first items, each has one feature."""
    folder = tmp_path_factory.mktemp("kinds")
    items = [{"item_id": n, "title": f"Film {n}", **described(n % 2)} for n in range(ITEMS)]
    names = list(described(0))
    items += [{"item_id": n, names[n % 3]: described(n % 2)[names[n % 3]]} for n in range(100, 250)]
    pq.write_table(pa.Table.from_pylist(items), folder / "items.parquet")
    rows = [
        {"user_id": user, "item_id": item, "rating": 5 if user % 2 == item % 2 else 1}
        for user in range(100)
        for item in RNG.choice([one["item_id"] for one in items], 20, replace=False)
    ]
    (folder / "config.toml").write_text('[data.item]\ntitle = "text"\n')
    files = write_csv(folder / "log.csv", rows), "--items", folder / "items.parquet"
    run("reelrank-train", "fit", *files, "--config", folder / "config.toml", home=folder / "home")
    with Server(folder / "home") as server:
        yield server


def test_the_kinds_are_inferred(server):
    kinds = {feature["name"]: feature["kind"] for feature in server.get("/model")["features"]}
    assert kinds == {"title": "text", "released": "date", "plot": "text", "embedding": "vector"}


@pytest.mark.parametrize("name", ["released", "plot", "embedding"])
def test_each_alone_places_an_item_that_nobody_has_met(server, name):
    def chance(user, topic):
        return server.predict(user_id=user, item_id="unmet", item={name: described(topic)[name]})[
            "probability"
        ]

    assert chance("0", 0) > chance("0", 1)
    assert chance("1", 1) > chance("1", 0)


def test_an_added_item_is_filtered_and_reaches_the_next_training(server):
    added = described(1)
    server.call("PUT", "/items/61", {"title": "Sequel", **added})
    assert server.get("/items/61").items() >= added.items()
    odd = {str(n) for n in range(1, ITEMS + 2, 2)}
    whole = {"k": 100, "exclude": [str(n) for n in range(100, 250)]}
    assert set(server.top(**whole, filter={"released": {"min": "2010-01-01"}})) == odd
    assert set(server.top(**whole, filter={"plot": "Summer love"})) == odd
    assert server.top(filter={"plot": "summer ghost"}) == []

    run("reelrank", "archive", home=server.home)
    registry = Registry.at(server.home, None)
    active = registry.manifest(registry.active())
    sources = load(Recipe.of(active).sources, active.schema)
    items = gather(registry, active, sources, Settings(), 2e9).dataset.items
    (item,) = (item for item in items.to_pylist() if item["item_id"] == "61")
    assert {name: item[f"item.{name}"] for name in added} == added


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/predict", {"item_id": "1", "item": {"embedding": [0.5] * 383}}, "item.embedding"),
        ("/predict", {"item_id": "1", "item": {"released": "soon"}}, "item.released"),
        ("/rank", {"filter": {"released": {"min": "soon"}}}, "filter.released"),
        ("/rank", {"filter": {"embedding": [0.5]}}, "filter.embedding"),
    ],
)
def test_a_faulty_value_is_named(server, path, body, field):
    reply = server.http.post(path, json=body)
    assert reply.status_code == 422
    assert field in reply.text
