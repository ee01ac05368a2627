"""Ordinary traffic must teach the right thing."""

import itertools
import time

import numpy as np
import pytest

from reelrank.bundle import files
from reelrank.engine.features.base import Lists
from reelrank.engine.features.fatigue import FATIGUE
from reelrank.engine.ranking import RankOptions, rank
from reelrank.engine.request import requests_of
from reelrank_training.data.load import load
from reelrank_training.data.sources import Sources
from reelrank_training.encoding.corpus import encode_dataset
from reelrank_training.encoding.split import Split
from reelrank_training.evaluate.frozen import score
from reelrank_training.models.ensemble import ModelOptions
from reelrank_training.models.fatigue import fatigue_arrays
from reelrank_training.retrain.settings import Ending
from reelrank_training.train.click_learner import ClickLearner
from reelrank_training.train.process_group import ProcessGroup, choose_device
from reelrank_training.train.replay import worths
from reelrank_training.train.statistics import recent
from tests.synthetic import DAY, START, write_csv
from tests.training.fits import fit
from tests.training.retrain.installation import Site, logged

USERS, ITEMS = 120, 100
KINDS = ("impression", "click")


@pytest.fixture(scope="module")
def rated(tmp_path_factory):
    return Site.fitted(tmp_path_factory.mktemp("rated"), users=USERS, items=ITEMS, per_user=36)


def figures(site, rows=slice(None)):
    engine = site.engine()
    return score(engine, load(Sources(str(site.files.test)), engine.schema).interactions[rows]).metrics()[
        "model"
    ]


def test_impressions_and_a_few_clicks_leave_the_ratings_and_the_ranking_as_good(rated, tmp_path):
    site, rng = rated.copy(tmp_path), np.random.default_rng(0)
    engine, before, events = site.engine(), figures(site), []
    for user in map(str, range(1, USERS + 1)):
        for position, item in enumerate(rank(engine, engine.stored_context(user), RankOptions()).items, 1):
            events.append(logged(user, item.item_id, "impression", request_id=user, position=position))
            if rng.random() < 0.04:
                events.append(logged(user, item.item_id, request_id=user))
    site.log(*events)
    assert site.retrain() == Ending.DONE, site.output
    after = figures(site)
    assert site.engine().version != engine.version
    assert after["rmse"] < before["rmse"] + 0.03
    assert after["log_loss"] < before["log_loss"] + 0.03
    assert after["ndcg@10"] > 0.9 * before["ndcg@10"]


def corpus_after(site, events):
    site.log(*events)
    return encode_dataset(site.training_data().dataset, 8, seed=0)


@pytest.mark.parametrize(("rates", "least", "most"), [((0.2, 0.2), 0, 0.3), ((0.02, 0.4), 0.8, 1)])
def test_clicks_on_lists_make_items_popular_only_if_they_tell_items_apart(
    rated, tmp_path, rates, least, most
):
    rng, events = np.random.default_rng(0), []
    for user, item in itertools.product(range(60), range(1, ITEMS + 1)):
        kinds = KINDS[: 1 + (rng.random() < rates[item % 2])]
        events += [logged(f"visitor {user}", item, kind, request_id=f"r{user}") for kind in kinds]
    corpus = corpus_after(rated.copy(tmp_path), events)
    clicks = np.flatnonzero(corpus.log.shown & corpus.log.clicked)
    assert least <= recent(corpus, clicks).events["liking"].sum() / len(clicks) <= most


def test_a_model_of_positives_is_calibrated_on_unprompted_clicks_and_its_ranker_learned_from_them(tmp_path):
    site, events = Site.fitted(tmp_path, feedback="positive"), []
    for user in range(1, USERS + 1):
        events += [logged(user, item, kind, request_id=f"r{user}") for item in (1, 2) for kind in KINDS]
        events.append(logged(user, 3 + user % 50))
    corpus, rng = corpus_after(site, events), np.random.default_rng(0)
    split = Split.of(corpus, 0.12, rng)
    learner = ClickLearner(corpus, split, ModelOptions(), rng, ProcessGroup(choose_device("cpu")))
    assert corpus.log.shown[split.validation].mean() > 0.4
    assert not corpus.log.shown[learner.held_out.rows].any()
    found = worths(corpus, split.validation[corpus.log.clicked[split.validation]])
    assert found.any() and not found[corpus.log.shown].any()


def test_one_user_who_rates_everything_at_once_harms_nobody(rated, tmp_path):
    site = rated.copy(tmp_path)
    before, version, real = figures(site, slice(300)), site.engine().version, site.later_rows[300:]
    site.log(
        *(logged("flood", item, rating=1.0, at=time.time()) for item in range(1, 10 * ITEMS)),
        *(
            logged(r["user_id"], r["item_id"], rating=float(r["rating"]), at=float(r["timestamp"]))
            for r in real
        ),
    )
    assert site.retrain() == Ending.DONE, site.output
    after = figures(site, slice(300))
    assert site.engine().version != version
    assert after["rmse"] < before["rmse"] + 0.05
    assert after["log_loss"] < before["log_loss"] + 0.05


def test_an_item_is_not_credited_with_the_place_where_it_was_shown(tmp_path):
    """The worse half of the items mostly stood at the top, where they got more clicks than the better."""
    rng, rows = np.random.default_rng(0), []
    for item in rng.integers(20, size=6000):
        is_better = item >= 10
        position = rng.integers(1, 4) if rng.random() < (0.15 if is_better else 0.85) else rng.integers(8, 11)
        clicked = rng.random() < (0.6 if is_better else 0.35) * (1 if position < 4 else 0.15)
        rows.append(
            {"user_id": rng.integers(3000), "item_id": item, "position": position, "clicked": clicked}
        )
    log = write_csv(tmp_path / "log.csv", rows)
    better, worse = (
        [row["clicked"] for row in rows if (row["item_id"] >= 10) == half] for half in (True, False)
    )
    assert np.mean(better) < 0.6 * np.mean(worse)

    model = fit(Sources(str(log)), tmp_path / "bundle", epochs=8)
    chances = np.array([model.predict(None, str(item)).probability for item in range(20)])
    assert chances[10:].mean() > 1.2 * chances[:10].mean()
    assert sum(int(item) >= 10 for item in model.top(None)) >= 8


def shown_for_days(folder, tastes_last):
    """Each user is shown their own ten items every day, until they click. Users differ in appetite."""
    rng, rows = np.random.default_rng(0), []
    for user in range(150):
        appetite = rng.choice([0.3, 0.9])
        for position, item in enumerate(rng.choice(30, 10, replace=False), 1):
            fits = np.repeat(rng.random() < 0.3, 4) if tastes_last else rng.random(4) < 0.3
            for day, clicked in enumerate(fits & (rng.random(4) < appetite / position**0.3)):
                about = {"timestamp": START + day * DAY + user, "position": position, "clicked": clicked}
                rows.append({"user_id": user, "item_id": item, **about})
                if clicked:
                    break
    return Sources(str(write_csv(folder / "log.csv", rows))), rows


def test_items_that_a_user_keeps_passing_over_make_way(tmp_path):
    sources, rows = shown_for_days(tmp_path, tastes_last=True)
    model = fit(sources, tmp_path / "bundle", epochs=4)
    fatigued = 0
    for user in ("0", "149", "stranger", None):
        own = [row for row in rows if str(row["user_id"]) == user]
        passed_over = {str(row["item_id"]) for row in own} - {str(r["item_id"]) for r in own if r["clicked"]}
        (request,) = requests_of(model.engine, [(model.engine.stored_context(user), RankOptions())])
        scores = np.zeros((30, 1), np.float32)
        FATIGUE.fill(Lists(request.batch, [request], np.array([[0, 0, 30]]), np.arange(30), scores), 0)
        assert {model.engine.catalogue.ids[at] for at in np.flatnonzero(scores)} == passed_over
        assert (scores[scores != 0] < -0.5).all()
        fatigued += len(passed_over.intersection(model.top(user)))
    assert fatigued <= 1
    # The part of the log that the trial bundle knows may have nothing that was passed over.
    liked = np.flatnonzero(model.corpus.log.clicked)
    assert fatigue_arrays(model.corpus, liked).keys() == {files.PASSED_OVER, files.PASSED_OVER_BOUNDS}


def test_where_a_second_showing_does_as_well_as_a_first_nothing_makes_way(tmp_path):
    corpus = encode_dataset(load(shown_for_days(tmp_path, tastes_last=False)[0]), 8, seed=0)
    assert fatigue_arrays(corpus, np.arange(len(corpus.log))) == {}
