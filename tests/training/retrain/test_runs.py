"""Whole runs, in this process."""

import dataclasses
import time

import pytest

from reelrank.engine.ranking import RankOptions, rank
from reelrank.errors import DataError, UnavailableError
from reelrank.features.changes import ItemState
from reelrank.features.encoder import encode
from reelrank.store.records import Profile
from reelrank_training.pipeline import build_bundle
from reelrank_training.retrain.fingerprint import DataFingerprint
from reelrank_training.retrain.ignored import ignore
from reelrank_training.retrain.job import LEASE
from reelrank_training.retrain.settings import Ending
from tests.harness import publish_variant
from tests.synthetic import genre_of, write_csv
from tests.training.retrain.installation import Site, Watched, as_events, logged, read_rows, shuffled


def assert_nothing_new(site):
    before = site.registry.versions(), site.registry.state().history
    assert site.retrain() == Ending.DONE
    assert "Nothing new" in site.output
    assert (site.registry.versions(), site.registry.state().history) == before
    assert site.registry.state().runs[-1].outcome == "nothing new"


def test_a_flood_is_rejected_and_the_verdict_says_how_to_get_past_it(site):
    first = site.registry.active()
    site.log(*as_events(shuffled(site.later_rows)))
    assert site.retrain() == Ending.REJECTED
    verdict = site.newest_verdict()
    assert (verdict.passed, verdict.compared_with, site.registry.active()) == (False, first, first)
    assert verdict.figures["candidate"]["log_loss"] < verdict.figures["active"]["log_loss"]
    assert ">rejected<" in site.newest_report()
    assert_nothing_new(site)
    assert site.registry.state().needs_attention

    site.log(*as_events(site.later_rows))
    assert site.retrain() == Ending.REJECTED
    ignore(site.registry, [site.newest_verdict().reason.split("--ignore ")[1]])
    assert site.retrain() == Ending.DONE
    assert site.newest_verdict().rows > 0
    assert ">passed<" in site.newest_report()
    assert site.engine().manifest.counts["rows"] == pytest.approx(3600, abs=100)
    state = site.registry.state()
    assert [run.outcome for run in state.runs] == ["rejected", "nothing new", "rejected", "promoted"]
    assert not state.needs_attention


def test_real_drift_is_promoted(site):
    # Everyone has turned to horror, whatever they liked before.
    pairs = [(user, (user + 7 * step) % 100 + 1) for user in range(1, 121) for step in range(15)]
    site.log(*(logged(user, item, rating=5 if genre_of(item) == "Horror" else 2) for user, item in pairs))
    assert site.retrain() == Ending.DONE, site.output
    figures = site.newest_verdict().figures
    assert figures["candidate"]["auc"] > figures["active"]["auc"] + 0.1


def test_one_users_flood_does_not_decide_the_verdict(site):
    flood = [logged("tireless", 1 + step % 100, rating=1 + step * 7 % 5) for step in range(400)]
    site.log(*as_events(site.later_rows), *flood)
    assert site.retrain() == Ending.DONE, site.output
    # The latest quarter of the real rows, a quarter of the others, and ten of the flood's 400.
    assert site.newest_verdict().rows == pytest.approx(142 + 114 + 10, abs=40)


def test_a_candidate_that_wins_on_new_rows_and_spoils_older_ones_is_rejected(site, monkeypatch):
    """The fit is made to take non-clicks for bad ratings, as the first release did."""

    def confused(dataset, *arguments, **options):
        rows = dataset.interactions
        ratings = rows["rating"].fill_null(1.0)
        rows = rows.set_column(rows.column_names.index("rating"), "rating", ratings)
        return build_bundle(dataclasses.replace(dataset, interactions=rows), *arguments, **options)

    monkeypatch.setattr("reelrank_training.retrain.candidate.build_bundle", confused)
    first, pairs = (
        site.registry.active(),
        [(user, user * step % 100 + 1) for user in range(1, 121) for step in range(20)],
    )
    site.log(*(logged(user, item, "impression") for user, item in pairs))
    assert site.retrain() == Ending.REJECTED
    assert "RMSE on older rows" in site.newest_verdict().reason
    assert site.registry.active() == first


def test_a_handful_of_events_is_promoted_and_a_rollback_stands(site):
    assert_nothing_new(site)
    first = site.registry.active()
    site.log(logged("newcomer", 1))
    assert site.retrain() == Ending.DONE
    assert site.newest_verdict().reason == "No harm on 3,000 older rows. 1 new row, too few to judge by."
    assert site.engine().tables.user("newcomer").index >= 0
    assert_nothing_new(site)
    assert site.registry.rollback().active == first
    assert_nothing_new(site)

    site.log(logged("newcomer", 2))
    assert site.retrain() == Ending.GAVE_WAY
    state, version = site.registry.state(), site.newest_version()
    assert (state.active, state.runs[-1].outcome, state.needs_attention) == (first, "held", True)
    assert state.runs[-1].reason.endswith(f"reelrank models promote {version}")
    state = site.registry.promote(version)
    assert not (state.held or state.needs_attention)


def test_changes_without_events_are_new(site):
    def fingerprint():
        data = site.training_data()
        return DataFingerprint.of(data.dataset, None, data.withdrawn).digest

    seen = [fingerprint()]
    for change in (Profile(1, "1", {"age": 9}), ItemState(1, "n", "N"), ItemState(1, "2", withdrawn=True)):
        site.log(change)
        seen.append(fingerprint())
    site.erase("3")
    seen.append(fingerprint())
    assert len(set(seen)) == 5
    site.log(Profile(2, "1", {"age": 9}))
    assert fingerprint() == seen[-1]


def test_a_canary_leaves_the_active_version_and_old_versions_are_pruned(site):
    first = site.registry.active()
    spare = publish_variant(site.registry)
    site.log(logged(1, 1))
    assert site.retrain(share=10, keep=1) == Ending.DONE
    state = site.registry.state()
    assert (state.active, state.share) == (first, 10)
    assert site.registry.versions() == [first, state.canary]
    assert f"Removed old versions: {spare}" in site.output
    assert_nothing_new(site)


def test_an_operators_choice_during_the_run_stands(site):
    chosen = publish_variant(site.registry)
    site.log(logged(1, 1))
    assert site.retrain(Watched("Fitting", lambda: site.registry.promote(chosen))) == Ending.GAVE_WAY
    assert site.registry.active() == chosen
    assert "reelrank models promote" in site.output


def test_a_run_that_lost_its_lock_publishes_nothing(first_site, tmp_path, redis_server):
    site = first_site.copy(tmp_path, redis_server.url)

    async def take_over(store):
        while not await store.acquire(LEASE, "another", 600):
            redis_server.command("FLUSHALL")

    def lose_lock():
        site.with_store(take_over)
        time.sleep(1)

    site.log(logged(1, 1))
    with pytest.raises(UnavailableError, match="lost its lock"):
        site.retrain(Watched("Publishing", lose_lock), lock_seconds=1)
    assert site.registry.versions() == first_site.registry.versions()


def test_a_plain_fit_leaves_erased_users_out(site, capsys):
    site.erase("1")
    site.fit()
    assert "left out 1 erased user, with 25 rows" in capsys.readouterr().out
    assert site.engine().tables.user("1") is None
    assert_nothing_new(site)


def test_source_files_that_are_reordered_grown_cut_or_gone(tmp_path):
    site = Site.fitted(tmp_path)
    rows, movies = read_rows(site.files.ratings), read_rows(site.files.items)
    write_csv(site.files.ratings, rows[::-1])
    write_csv(site.files.items, movies[::-1])
    assert_nothing_new(site)

    write_csv(site.files.items, [{**movies[0], "item_id": "0", "genres": "Anime"}, *movies])
    write_csv(site.files.ratings, [*rows, *site.later_rows, {**rows[0], "item_id": "0"}])
    assert site.retrain() == Ending.DONE
    assert "of the 601 new rows" in site.output
    assert {check.rows for check in site.newest_verdict().checks} == {"new", "live", "older"}
    engine = site.engine()
    layout, vocabulary = engine.layout, dict(engine.tables.all_tokens())
    taken = [*vocabulary.values(), *(field.first_row for field in (*layout.query, *layout.item))]
    taken += [encode(layout.item[:1], [at], {}).rows[0] for at in engine.catalogue.positions.values()]
    taken += [encode(layout.query[:1], [engine.tables.user(str(n)).index], {}).rows[0] for n in range(1, 121)]
    assert len(set(taken)) == len(taken)
    assert "Anime" in engine.examples["item.genres"]

    write_csv(site.files.ratings, rows[:300])
    assert site.retrain() == Ending.REJECTED
    assert "shrank from 3,601 rows to 300" in site.output

    site.files.items.unlink()
    with pytest.raises(
        DataError, match=rf"items\.csv: no such file.* version {engine.version} was fitted on"
    ):
        site.retrain()


def test_clicks_on_a_versions_own_lists_do_not_defend_it(tmp_path):
    """Against random items they would, for ever: its users click only on what it ranks first."""
    site = Site.fitted(tmp_path, feedback="positive")
    engine, events = site.engine(), []
    for user in map(str, range(1, 121)):
        for item in rank(engine, engine.stored_context(user), RankOptions(k=3)).items:
            events += [logged(user, item.item_id, kind, request_id=user) for kind in ("impression", "click")]
    site.log(*events)
    assert site.retrain() == Ending.DONE, site.output
    verdict = site.newest_verdict()
    assert verdict.rows > 100
    assert {check.rows for check in verdict.checks} == {"older"}


def test_untimed_positives_gain_timed_clicks_and_non_clicks(tmp_path):
    site = Site.fitted(tmp_path, feedback="positive", timed=False)
    before = site.engine().tables.user("1").history
    early = logged(1, "x", at=100.5)
    site.log(ItemState(1, "x", "X"))
    ignored = [logged(user, user % 7 + 1, "impression") for user in range(1, 121)]
    site.log(early, *as_events(site.later_rows), *ignored)
    assert site.retrain() == Ending.DONE, site.output
    assert site.newest_verdict().figures["candidate"]["auc"] > 0.6
    engine = site.engine()
    history = engine.tables.user("1").history
    assert not engine.schema.timed
    assert sorted(history.items[: len(before)]) == sorted(before.items)
    assert history.entries()[len(before)] == (100.5, "x", None)
    assert len(history) == len(before) + 1 + sum(row["user_id"] == "1" for row in site.later_rows)
