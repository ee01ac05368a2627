"""The default settings on logs that are not five-star ratings with good timestamps."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss

from reelrank.errors import DataError
from reelrank.features.history import History
from reelrank_training.data.sources import Sources
from tests.synthetic import START, write_csv, write_movies
from tests.training.fits import fit, read_rows, sources_of


def rewrite(movies, change):
    for path in (movies.ratings, movies.test):
        write_csv(path, [row | change(row) for row in read_rows(path)])


def assert_useful(metrics):
    assert metrics["model"]["ndcg@10"] > 1.5 * metrics["most_liked"]["ndcg@10"]
    assert metrics["model"]["auc"] > 0.82
    assert metrics["model"]["ece"] < 0.08


def test_a_ten_point_scale(tmp_path):
    movies = write_movies(tmp_path)
    rewrite(movies, lambda row: {"rating": 2 * int(row["rating"]) - int(row["timestamp"]) % 2})
    metrics = fit(sources_of(movies, click_threshold=7), tmp_path / "bundle").metrics(movies.test)
    assert_useful(metrics)
    assert metrics["model"]["rmse"] < 1.7


def test_clicks_without_timestamps(tmp_path):
    movies = write_movies(tmp_path, feedback="click", timed=False)
    model = fit(sources_of(movies), tmp_path / "bundle")
    assert_useful(model.metrics(movies.test))
    assert model.predict("1", "1").rating is None


def test_every_row_with_the_same_timestamp(tmp_path):
    movies = write_movies(tmp_path)
    rewrite(movies, lambda row: {"timestamp": START})
    model = fit(sources_of(movies), tmp_path / "bundle")
    assert_useful(model.metrics(movies.test))
    # Holding out the highest item ids, as history order would, makes most of validation cold.
    validation = model.engine.manifest.metrics
    assert validation["warm"]["rows"] > 0.9 * validation["model"]["rows"]
    stored = model.engine.tables.user("1").history
    assert stored == History.of(stored.entries())


def test_positives_only(tmp_path):
    movies = write_movies(tmp_path, users=200, feedback="positive")
    model = fit(sources_of(movies), tmp_path / "bundle")
    metrics = model.metrics(movies.test)
    assert metrics["model"]["ndcg@10"] > 1.5 * metrics["most_liked"]["ndcg@10"]
    liked = [model.predict(row["user_id"], row["item_id"]).probability for row in read_rows(movies.test)]
    assert np.mean(liked) > 0.6


def test_deepfm_learns_that_users_come_back_to_their_own_items(tmp_path):
    rng = np.random.default_rng(0)
    habits = rng.integers(300, size=(150, 3))
    rows = [
        {"user_id": user, "item_id": item, "clicked": clicked}
        for user in rng.integers(150, size=1500)
        for item, clicked in ((rng.choice(habits[user]), 1), (rng.integers(300), 0))
    ]
    log, test = write_csv(tmp_path / "log.csv", rows[:2400]), write_csv(tmp_path / "test.csv", rows[2400:])
    deepfm, svd = (fit(Sources(str(log)), tmp_path / kind, kind=kind) for kind in ("deepfm", "svd"))
    assert deepfm.metrics(test)["model"]["log_loss"] < 0.8 * svd.metrics(test)["model"]["log_loss"]
    chosen = History.of([(START, str(habits[0, 0]), None)])
    own, other = (deepfm.predict("newcomer", str(item), since=chosen) for item in habits[:2, 0])
    assert own.probability > 0.8 > 0.5 > other.probability


def ad_rows(count, rng):
    """Clicks that follow a logistic regression on twenty context columns, a third of them noise."""
    columns = {"user_id": rng.zipf(1.15, count) % 5000, "item_id": rng.integers(30, size=count)}
    logits = rng.normal(-1.8, 0.5, 30)[columns["item_id"]]
    for number, size in enumerate([2, 3, 4, 5, 7, 7, 10, 12, 24, 40, 60, 100, 300, 1000]):
        values = rng.zipf(1.4, count) % size
        logits += rng.normal(0, 0.4 * (number % 3 > 0), size)[values]
        columns[f"kind_{number}"] = np.char.add("v", values.astype(str))
    for number in range(6):
        columns[f"amount_{number}"] = rng.normal(size=count).round(3)
        logits += 0.3 * (number % 3 > 0) * columns[f"amount_{number}"]
    columns["clicked"] = (rng.random(count) < expit(logits)).astype(int)
    for name in ("user_id", "item_id"):
        columns[name] = columns[name].astype(str)
    return [
        dict(zip(columns, row, strict=True))
        for row in zip(*(c.tolist() for c in columns.values()), strict=True)
    ]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_small_ad_log_is_level_with_a_tuned_logistic_regression(tmp_path):
    rows = ad_rows(9000, np.random.default_rng(0))
    log, test = write_csv(tmp_path / "log.csv", rows[:5000]), write_csv(tmp_path / "test.csv", rows[5000:])
    figures = fit(Sources(str(log)), tmp_path / "bundle").metrics(test)["model"]

    clicked = [row.pop("clicked") for row in rows]
    features = DictVectorizer().fit_transform(rows)
    regression = LogisticRegressionCV(Cs=[0.03, 0.1, 0.3, 1], cv=3, scoring="neg_log_loss", max_iter=500)
    chances = regression.fit(features[:5000], clicked[:5000]).predict_proba(features[5000:])
    assert figures["log_loss"] < 1.015 * log_loss(clicked[5000:], chances)
    assert figures["ece"] < 0.03


@pytest.mark.parametrize(
    ("count", "users", "label"),
    [(12, 3, "rating"), (12, 12, "clicked"), (12, 1, None), (2, 1, "clicked"), (2, 2, "rating")],
)
def test_a_handful_of_rows(tmp_path, count, users, label):
    labels = {
        "rating": [{"rating": 5}, {"rating": 2}],
        "clicked": [{"clicked": 0}, {"clicked": 1}],
        None: [{}, {}],
    }
    rows = [
        {"user_id": n % users, "item_id": n % 5, "timestamp": START + n, **labels[label][n % 2]}
        for n in range(count)
    ]
    model = fit(Sources(str(write_csv(tmp_path / "log.csv", rows))), tmp_path / "bundle")
    assert 0.02 < model.predict("stranger", "1").probability < 0.98
    assert len(model.top("stranger")) == min(count, 5)


def test_one_row_is_too_few(tmp_path):
    log = write_csv(tmp_path / "log.csv", [{"user_id": 1, "item_id": 1}])
    with pytest.raises(DataError, match="at least 2 rows"):
        fit(Sources(str(log)), tmp_path / "bundle")
