"""What a fit promises beyond good figures."""

import shutil

import numpy as np
import onnx
import pytest
import torch

from reelrank.bundle import files as bundle_files
from reelrank.errors import BundleError, ConfigError
from reelrank_training.config import Config
from reelrank_training.export import BATCH_SIZES, TOLERANCE, check_parity
from reelrank_training.models.deepfm import DeepFM
from reelrank_training.models.ensemble import ModelOptions
from reelrank_training.train.click_learner import FeatureDropout, labelled
from reelrank_training.train.plan import click_plan, two_tower_plan
from tests.synthetic import DAY, START, genre_of, write_csv, write_movies
from tests.training.fits import fit, read_rows, sources_of

USERS = 120
LOVED, LOATHED = "loved", "loathed"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Every user's last two ratings are of two films that nobody had rated before."""
    movies = write_movies(tmp_path_factory.mktemp("movies"), users=USERS, items=80)
    newest = [
        {"user_id": user, "item_id": item, "device": "tv", "rating": rating, "timestamp": START + day * DAY}
        for user in range(1, USERS + 1)
        for item, rating, day in ((LOVED, 5, 301), (LOATHED, 1, 302))
    ]
    write_csv(movies.ratings, read_rows(movies.ratings) + newest)
    return movies


@pytest.fixture(scope="module")
def model(files, tmp_path_factory):
    return fit(sources_of(files), tmp_path_factory.mktemp("bundle"))


@pytest.fixture(scope="module")
def requests(model):
    rng = np.random.default_rng(0)
    return FeatureDropout(model.corpus, rng)(labelled(model.corpus, np.arange(max(BATCH_SIZES)), rng))


def test_the_seed_decides_the_model(files, tmp_path):
    first, again, other = (
        fit(sources_of(files), tmp_path / name, seed, epochs=1)
        for name, seed in (("a", 7), ("b", 7), ("c", 8))
    )
    assert np.array_equal(first.weights(), again.weights())
    assert first.predict("1", "2") == again.predict("1", "2")
    assert first.engine.manifest.replay == again.engine.manifest.replay
    assert first.predict("1", "2") != other.predict("1", "2")


def test_the_served_model_has_learned_from_the_newest_rows(model):
    # Validation held out every row of both films.
    assert model.engine.manifest.metrics["cold_items"]["rows"] >= 2 * USERS
    assert model.predict("1", LOVED).probability > 0.7
    assert model.predict("1", LOATHED).probability < 0.2


def test_an_unknown_film_is_scored_from_its_features(model):
    def chance(user, genre_number):
        return model.predict(str(user), "unreleased", {"genres": [genre_of(genre_number)]}).probability

    assert np.mean([chance(user, user) - chance(user, user + 1) for user in range(1, 41)]) > 0.1


def test_every_fields_unknown_row_is_trained(model):
    layout, table = model.corpus.layout, model.fitted.models.click.table
    unknown_rows = [field.first_row for field in layout.query + layout.item]
    # Only a row that has had a gradient has any information.
    assert (table.information[unknown_rows] > 0).all()


def test_the_export_passes_the_parity_check(model, requests):
    assert check_parity(model.directory, model.fitted.models, requests) <= TOLERANCE


@pytest.mark.parametrize(
    "graph", [bundle_files.QUERY_GRAPH, bundle_files.ITEM_GRAPH, bundle_files.PAIR_GRAPH]
)
def test_a_graph_with_slightly_wrong_weights_fails_it(model, requests, graph, tmp_path):
    wrong = shutil.copytree(model.directory, tmp_path / "wrong")
    stored = onnx.load(wrong / graph)
    largest = max(stored.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    largest.raw_data = (onnx.numpy_helper.to_array(largest) + np.float32(0.003)).tobytes()
    onnx.save(stored, wrong / graph)
    with pytest.raises(BundleError, match="differs from PyTorch's"):
        check_parity(wrong, model.fitted.models, requests)


def test_a_wrong_export_fails_the_fit(files, tmp_path, monkeypatch):
    pair = DeepFM.pair
    monkeypatch.setattr(DeepFM, "pair", lambda self, vector, *rest: pair(self, vector * 1.01, *rest))
    with pytest.raises(BundleError, match="differs from PyTorch's"):
        fit(sources_of(files), tmp_path, epochs=1)


def test_divergence_names_the_remedy(files, tmp_path):
    with pytest.raises(ConfigError, match="lower learning_rate"):
        fit(sources_of(files), tmp_path, learning_rate=1000)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_asking_for_cuda_without_it_is_an_error(files, tmp_path):
    with pytest.raises(ConfigError, match='use "auto" or "cpu"'):
        fit(sources_of(files), tmp_path, device="cuda")


@pytest.mark.parametrize("plan", [click_plan, two_tower_plan])
def test_the_planned_work_grows_no_faster_than_the_rows(plan):
    epochs = [plan(10**power, ModelOptions()).epochs for power in range(1, 10)]
    assert epochs == sorted(epochs, reverse=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[model]\nepoch = 3", r"unknown key 'epoch' in \[model\]; valid keys: kind, factors, .*epochs"),
        ("[data]\ndecimals = ','", r"unknown key 'decimals' in \[data\]; valid keys: columns, "),
        ("epochs = 3", "unknown key 'epochs' at the top level; valid keys: data, model"),
        ("[model]\noptimizer = 'lion'", "choose from 'adam', 'sgd'"),
        ("[model]\nepochs = 0", "model.epochs"),
        ("model = 3", "model"),
        ("[model", "config.toml"),
    ],
)
def test_a_wrong_config_says_what_is_valid(tmp_path, text, message):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        Config.read(tmp_path / "config.toml")
