"""Source files that have changed: broken exports, and rows that a PUT also describes."""

import time

import pytest
from msgspec.structs import replace

from reelrank.errors import ConfigError
from reelrank.features.changes import ItemState
from reelrank.store.records import Profile
from reelrank_training.retrain.checks import SourceProfile, source_anomalies
from reelrank_training.retrain.fingerprint import DataFingerprint
from reelrank_training.retrain.settings import Ending
from reelrank_training.retrain.training_data import read_sources
from tests.harness import Server
from tests.synthetic import DAY, START, write_csv
from tests.training.retrain.installation import logged, read_rows


@pytest.fixture
def site(site, tmp_path):
    return site.with_own_files(tmp_path / "data")


def edit(path, change):
    write_csv(path, [changed for at, row in enumerate(read_rows(path)) if (changed := change(at, row))])


def renamed(old, new):
    return lambda _, row: {new if name == old else name: cell for name, cell in row.items()}


BREAKAGES = {
    "renamed": ("items", renamed("genres", "kinds"), "item.genres"),
    "emptied": ("items", lambda _, row: row | {"genres": ""}, "item.genres"),
    "half emptied": ("users", lambda at, row: row | {"age": row["age"] * (at % 2)}, "user.age"),
    "recoded": ("items", lambda _, row: row | {"genres": row["genres"].upper()}, "item.genres"),
    "another unit": ("users", lambda _, row: row | {"age": int(row["age"]) * 12}, "user.age"),
    "other ids": ("items", lambda _, row: row | {"item_id": f"m{row['item_id']}"}, "item.year"),
    "context renamed": ("ratings", renamed("device", "screen"), "context.device"),
    "cut short": ("ratings", lambda at, row: at < 1500 and row, "rows"),
    "swapped ids": (
        "ratings",
        lambda _, row: row | {"user_id": row["item_id"], "item_id": row["user_id"]},
        "rows",
    ),
    "prefixed users": ("ratings", lambda at, row: row | {"user_id": "u" * (at % 2) + row["user_id"]}, "rows"),
    "zeroed times": ("ratings", lambda _, row: row | {"timestamp": 0}, "rows"),
    "times of the export": ("ratings", lambda _, row: row | {"timestamp": START + 400 * DAY}, "rows"),
    "another scale": ("ratings", lambda _, row: row | {"rating": max(int(row["rating"]) - 1, 1)}, "label"),
}


@pytest.mark.parametrize(("file", "change", "name"), BREAKAGES.values(), ids=BREAKAGES)
def test_a_broken_export_stops_the_run_by_name(site, file, change, name):
    before = site.registry.versions()
    edit(getattr(site.files, file), change)
    assert site.retrain() == Ending.REJECTED
    assert f"--accept {name}" in site.output
    assert site.registry.versions() == before
    state = site.registry.state()
    assert (state.runs[-1].outcome, state.needs_attention) == ("bad data", True)
    assert f"--accept {name}" in state.runs[-1].reason


def test_an_export_of_the_last_days_may_drop_its_oldest_rows(site):
    def moved_on(_, row):
        return row | {
            "timestamp": int(row["timestamp"]) + 300 * DAY * (int(row["timestamp"]) < START + 150 * DAY)
        }

    def fingerprint():
        data = site.training_data()
        return data.dataset, DataFingerprint.of(data.dataset, None)

    _, earlier = fingerprint()
    edit(site.files.ratings, moved_on)
    sources, current = fingerprint()
    still_there = earlier.share_of_sources_in(current)
    assert still_there < 0.5
    assert not source_anomalies(sources, current.sources, earlier.sources, still_there)


def test_a_change_can_be_accepted_and_then_stands(site):
    edit(site.files.users, renamed("occupation", "job"))
    with pytest.raises(ConfigError, match=r"--accept job: choose from .*user\.occupation"):
        site.retrain(accept=["job"])
    assert site.retrain(accept=["rows"]) == Ending.REJECTED
    assert site.retrain(accept=["occupation"]) == Ending.DONE, site.output
    site.log(logged(1, 1))
    assert site.retrain() == Ending.DONE, site.output


def test_a_version_of_the_first_release_still_notices_a_lost_column(site):
    edit(site.files.items, renamed("genres", "kinds"))
    sources = read_sources(site.registry, site.registry.manifest(site.registry.active()))
    found = source_anomalies(sources, SourceProfile.of(sources), SourceProfile({"rows": 3000}), 1)
    assert [one.name for one in found] == ["item.genres"]


def test_clicks_that_stop_arriving_stop_the_run(site):
    def shown(day, clicks):
        events = [
            logged(user, (user + 4 * (day * 5 + n) - 1) % 100 + 1, "impression", request_id="r")
            for user in range(1, 121)
            for n in range(5)
        ]
        return events + [replace(one, type="click") for one in events[::4][:clicks]]

    site.log(*shown(1, clicks=150))
    assert site.retrain() == Ending.DONE, site.output
    site.log(*shown(2, clicks=0))
    assert site.retrain() == Ending.REJECTED
    assert "0.0% of the newly shown items were clicked, against 25.0% before" in site.output


def test_the_newer_of_a_put_and_the_files_row_wins(site):
    def year(item_id):
        return server.get(f"/items/{item_id}")["year"]

    now = time.time()
    site.log(*(ItemState(now, item_id, "Put", {"year": 1960}) for item_id in ("1", "2", "unlisted")))
    site.log(*(Profile(now, user_id, {"age": 20}) for user_id in ("1", "2")))
    time.sleep(0.02)
    # Both files are written anew, but only their first rows change.
    edit(site.files.items, lambda at, row: row if at else row | {"year": 1970})
    edit(site.files.users, lambda at, row: row if at else row | {"age": 30})
    edit(site.files.ratings, lambda at, row: row if at else row | {"item_id": "unlisted"})
    assert site.retrain() == Ending.DONE, site.output
    assert "the file's row is newer than the last PUT, and wins, for 1 item" in site.output
    assert "a PUT is newer than the file's row, and wins, for 1 user" in site.output
    catalogue = site.engine().catalogue
    assert [catalogue.features(catalogue.positions[one])["year"] for one in "12"] == [1970, 1960]

    with Server(site.home) as server:
        assert [year(one) for one in ("1", "2", "unlisted")] == [1970, 1960, 1960]
        assert [server.get(f"/users/{one}")["age"] for one in "12"] == [30, 20]
        assert site.retrain() == Ending.DONE
        assert "Nothing new" in site.output
        server.call("PUT", "/items/1", {"year": 1980})
    items = site.training_data().dataset.items.to_pylist()
    assert next(row["item.year"] for row in items if row["item_id"] == "1") == 1980
