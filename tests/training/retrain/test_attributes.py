"""Attributes, from the items file and from patches, through a fit and a retrain."""

import time

from reelrank.engine.ranking import RankOptions, rank
from reelrank.features.changes import ItemState
from reelrank_training import cli
from tests.synthetic import write_csv, write_movies
from tests.training.retrain.installation import QUICK, Site, read_rows

COLUMNS = {
    "In stock": ("Yes", "No", ""),
    "restock": ("31/01/2030", "01/02/2030", ""),
    "shelf": ("1", "2", "07"),
}


def passing(engine, **conditions):
    found = rank(engine, engine.stored_context(None), RankOptions(k=1000, filter=conditions)).items
    return sorted(int(item.item_id) for item in found)


def test_attributes_reach_the_rules_and_not_the_model_and_a_retrain_keeps_them(tmp_path):
    files = write_movies(tmp_path / "data", users=60, items=30, per_user=12)
    rows = [
        row | {name: values[int(row["item_id"]) % 3] for name, values in COLUMNS.items()}
        for row in read_rows(files.items)
    ]
    write_csv(files.items, rows)
    config = tmp_path / "config.toml"
    config.write_text(QUICK + "[data.item]\n" + "".join(f'"{name}" = "attribute"\n' for name in COLUMNS))
    site = Site(files, tmp_path / "home")
    cli.app([*files.fit_arguments, "--config", str(config), "--home", str(site.home)], standalone_mode=False)
    engine = site.engine()
    assert [feature.name for feature in engine.schema.on("item")] == ["year", "genres"]
    assert passing(engine, **{"in stock": True}) == passing(engine, shelf=1) == list(range(3, 31, 3))
    assert passing(engine, restock={"min": "2030-02-01"}) == list(range(1, 31, 3))
    assert passing(engine, shelf="07") == list(range(2, 31, 3))

    put = ItemState(time.time() - 60, "3", "Put", {"year": 1}, patch={"year": 2}, attributes={"shelf": None})
    site.log(put)
    items = site.training_data().dataset.items.to_pylist()
    assert [row["item.In stock"] for row in items if row["item_id"] == "3"] == ["Yes"]

    # A row that changes in the file replaces the PUT, and leaves what was patched.
    rows[2]["title"] = "From the file"
    write_csv(files.items, rows)
    (change,) = site.training_data().newer_in_files
    assert (change.title, change.patch, change.attributes) == ("From the file", put.patch, put.attributes)
    engine.catalogue.apply([change])
    assert passing(engine, **{"In stock": True, "shelf": {"not": 1}}) == passing(engine, year=2) == [3]
