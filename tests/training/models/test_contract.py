"""What every model owes its callers, whichever optimiser fitted it."""

from itertools import product

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from reelrank.engine.ranking import RankOptions, rank
from reelrank.features.history import History
from reelrank_training.encoding.examples import stale_examples
from reelrank_training.encoding.split import Split
from reelrank_training.train.calibrate import calibrated
from tests.synthetic import DAY, GENRES, START, genre_of, write_movies
from tests.training.fits import fit, read_rows, sources_of

DECADES_LATER = START + 40 * 365 * DAY


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_movies(tmp_path_factory.mktemp("movies"), users=160, items=100, per_user=30)


@pytest.fixture(scope="module", params=product(["svd", "fm", "deepfm"], ["adam", "sgd"]), ids="-".join)
def model(request, files, tmp_path_factory):
    kind, optimizer = request.param
    return fit(sources_of(files), tmp_path_factory.mktemp("bundle"), kind=kind, optimizer=optimizer)


def test_it_learns(model, files):
    metrics = model.metrics(files.test)
    assert metrics["model"]["auc"] > 0.85
    assert metrics["model"]["ece"] < 0.08
    assert metrics["model"]["rmse"] < 0.8
    assert metrics["model"]["ndcg@10"] > 1.5 * metrics["most_liked"]["ndcg@10"]


@pytest.mark.parametrize(
    ("user", "item", "unknown"),
    [
        ("nobody", "1", ["user_id"]),
        ("1", "nothing", ["item_id"]),
        ("nobody", "nothing", ["user_id", "item_id"]),
    ],
)
def test_a_stranger_gets_a_sensible_score_and_is_named(model, user, item, unknown):
    prediction = model.predict(user, item)
    assert prediction.unknown == unknown
    assert 0.01 < prediction.probability < 0.99
    assert 1 < prediction.rating < 5


def test_empty_lists_get_empty_answers(model):
    assert model.engine.predict([]) == []
    assert rank(model.engine, model.engine.stored_context("1"), RankOptions(candidates=[])).items == []


def test_the_reloaded_bundle_equals_pytorch(model, files):
    corpus, log = model.corpus, model.corpus.log
    rows = np.arange(0, len(log), 97)
    inputs = stale_examples(corpus, rows, log.item[rows], Split.everything(corpus).history_ends)
    raw = model.fitted.models.click.predict(inputs)
    users, items = corpus.users["user_id"].take(log.user[rows]), corpus.items["item_id"].take(log.item[rows])
    devices = {(row["user_id"], row["item_id"]): row["device"] for row in read_rows(files.ratings)}
    served = [
        model.predict(*pair, context={"device": devices[pair]}, timestamp=DECADES_LATER).probability
        for pair in zip(users.to_pylist(), items.to_pylist(), strict=True)
    ]
    assert served == pytest.approx(expit(calibrated(model.engine.manifest.calibration, raw)), abs=1e-5)


@pytest.mark.parametrize("timestamp", [START + 301 * DAY, DECADES_LATER])
def test_users_get_their_favourite_genre_however_late_they_ask(model, timestamp):
    users = map(str, range(1, 41))
    hits = [
        genre_of(item) == genre_of(user)
        for user in users
        for item in model.top(user, timestamp=timestamp)[:5]
    ]
    assert np.mean(hits) > 0.8


@pytest.mark.parametrize("first", range(1, len(GENRES) + 1), ids=GENRES)
def test_three_likes_turn_a_newcomers_ranking(model, first):
    likes = History.of((START + n, str(first + n * len(GENRES)), 5.0) for n in range(3))
    before, after = (
        sum(genre_of(item) == genre_of(first) for item in model.top("newcomer", since=since))
        for since in (None, likes)
    )
    assert after >= 6
    assert after > before


def test_every_model_is_a_module_with_finite_weights(model):
    for part in model.fitted.models.children():
        assert part.state_dict()
        assert all(tensor.isfinite().all() for tensor in part.state_dict().values())


def test_the_two_tower_model_scores_a_users_genre_highest(model):
    corpus, rows = model.corpus, np.arange(0, len(model.corpus.log), 7)
    items = np.arange(len(rows)) % corpus.trained_items
    inputs = stale_examples(corpus, rows, items, Split.everything(corpus).history_ends)
    scores = model.fitted.models.two_tower.predict(inputs).numpy()
    users, items = corpus.users["user_id"].take(corpus.log.user[rows]), corpus.items["item_id"].take(items)
    pairs = zip(users.to_pylist(), items.to_pylist(), strict=True)
    assert roc_auc_score([genre_of(user) == genre_of(item) for user, item in pairs], scores) > 0.8


def test_an_items_strongest_neighbours_share_its_genre(model):
    genres = np.array([genre_of(item) for item in model.corpus.items["item_id"].to_pylist()])
    positions = model.fitted.models.ease.positions.numpy()
    assert np.mean(genres[positions[:, :3]] == genres[: len(positions), None]) > 0.6


def test_whoever_can_read_a_graph_can_read_its_weights(model):
    modes = {path.stat().st_mode for path in model.directory.glob("*.onnx*")}
    assert modes == {(model.directory / "manifest.json").stat().st_mode}
