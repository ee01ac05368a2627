"""The models against their textbook forms."""

from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.special import expit

from reelrank.bundle.manifest import Calibration
from reelrank_training.data.load import load
from reelrank_training.encoding.columns import Slots
from reelrank_training.encoding.corpus import encode_dataset
from reelrank_training.encoding.examples import examples
from reelrank_training.evaluate.metrics import RankOutcomes, RowOutcomes
from reelrank_training.models.bags import Renumbering, bags, scattered_product
from reelrank_training.models.deepfm import DeepFM, FMSums
from reelrank_training.models.embeddings import Covariates, GaussianTable
from reelrank_training.models.ensemble import ModelOptions
from reelrank_training.models.ordinal import OrdinalLoss
from reelrank_training.train.calibrate import calibrate, calibrated, carried_over
from reelrank_training.train.optimizer import BETAS, RowAdam
from tests.synthetic import write_movies
from tests.training.fits import sources_of

WIDTHS = [1, 1, 4, 2]
FEATURES = 12


@pytest.fixture
def rng():
    torch.manual_seed(0)
    return np.random.default_rng(0)


@pytest.fixture
def slots(rng):
    rows = np.array([rng.permutation(FEATURES)[: sum(WIDTHS)] for _ in range(5)], np.int32)
    return Slots(rows, rng.normal(size=rows.shape))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    movies = write_movies(tmp_path_factory.mktemp("movies"), users=20, items=30)
    return encode_dataset(load(sources_of(movies)), history_length=8, seed=0)


def model_and_example(corpus, kind):
    model = DeepFM(corpus, ModelOptions(kind=kind), Covariates.of(corpus, np.arange(len(corpus.log))), 0.1)
    model.table.mean.normal_(0, 0.3)
    row = np.array([15])
    return model, examples(corpus, row, corpus.log.item[row], corpus.histories.fresh_end[row])


def test_the_linear_time_form_equals_the_sum_over_all_pairs(slots, rng):
    table = rng.normal(size=(FEATURES, 4))
    v, w = table[:, :-1], table[:, -1]
    expected = [
        w[rows] @ x + sum(v[rows[i]] @ v[rows[j]] * x[i] * x[j] for i, j in combinations(range(len(x)), 2))
        for rows, x in zip(*slots, strict=True)
    ]
    sums = FMSums.of(bags(slots, WIDTHS, FEATURES), torch.from_numpy(table), len(WIDTHS))
    assert sums.output().numpy() == pytest.approx(expected)


def test_autograd_gives_the_three_closed_form_gradients(corpus, rng):
    model, example = model_and_example(corpus, "fm")
    table = model.table.mean.requires_grad_()
    model(model.sums(example), example).sum().backward()

    slots, x = model.slots(example), np.zeros(len(table))
    np.add.at(x, slots.rows[0], slots.weights[0])
    v = table.detach().numpy()[:, :-1]
    assert model.bias.grad == 1
    assert table.grad[:, -1].numpy() == pytest.approx(x, abs=1e-5)
    assert table.grad[:, :-1].numpy() == pytest.approx(np.outer(x, x @ v) - v * x[:, None] ** 2, abs=1e-5)


def test_svd_is_a_dot_product_plus_biases(corpus, rng):
    model, example = model_and_example(corpus, "svd")
    user, item = model.table.mean[[example.query.rows[0, 0], example.item.rows[0, 0]]]
    expected = model.bias + user[-1] + item[-1] + user[:-1] @ item[:-1]
    assert model.predict(example) == pytest.approx([expected.item()], abs=1e-6)


@torch.no_grad()
@pytest.mark.parametrize("kind", ["svd", "fm", "deepfm"])
def test_the_parts_give_all_pairs_at_once_as_each_pair_alone(corpus, kind, rng):
    model, example = model_and_example(corpus, kind)
    items, (query_table, item_table) = corpus.item_slots.take(slice(6)), model.tables()
    alone = model.predict(example.take(np.zeros(6, int))._replace(item=items))
    *query, query_terms = model.query(query_table, *map(torch.from_numpy, (*example.query, *example.window)))
    *item, item_terms = model.item(item_table, *map(torch.from_numpy, items))
    raw, deep = model.pair(*query, *item, torch.arange(6))
    assert raw.numpy() == pytest.approx(alone, abs=1e-4)
    terms = torch.cat([query_terms[0], item_terms[0]])
    across = (terms[:, :-2] @ terms[:, :-2].T).triu(1).sum()
    assert (model.bias + terms[:, -2:].sum() + across + deep[0]).item() == pytest.approx(alone[0], abs=1e-4)


def test_the_gpu_form_of_pooling_equals_the_cpu_form(slots, rng):
    matrix, table = bags(slots, WIDTHS, FEATURES), rng.normal(size=(FEATURES, 3))
    assert scattered_product(matrix, torch.from_numpy(table)).numpy() == pytest.approx(matrix @ table)


def test_renumbering_is_unique_with_an_inverse(rng):
    renumber = Renumbering(50)
    for numbers in rng.integers(50, size=(3, 4, 9)):
        for found, wanted in zip(renumber(numbers), np.unique(numbers, return_inverse=True), strict=True):
            assert np.array_equal(found, wanted)


def test_the_loadings_get_the_gradient_that_autograd_would_give(rng):
    covariates = rng.normal(size=(4, 2)).astype(np.float32)
    table = GaussianTable([3, 5], factors=2, covariates={4: covariates}, deviation=0.1)
    rows, upstream = torch.tensor([1, 4, 6, 7]), torch.randn(4, 3)
    by_row = torch.cat([torch.zeros(4, 2), torch.from_numpy(covariates)])
    means = (table.own + by_row @ table.loadings[0])[rows]
    table.pass_to_loadings(rows, upstream)
    torch.testing.assert_close(table.means(rows), means)
    torch.testing.assert_close(
        table.loadings[0].grad, torch.autograd.grad(means, table.loadings[0], upstream)[0]
    )


def test_row_adam_is_adam_on_the_steps_that_touch_a_row(rng):
    table, reference = torch.zeros(3, 4), torch.zeros(4, requires_grad=True)
    ours, theirs = RowAdam(table), torch.optim.Adam([reference], lr=0.1, betas=BETAS)
    for touched in ([0, 1], [1, 2], [0], [2], [0, 2]):
        rows, gradient = torch.tensor(touched), torch.randn(len(touched), 4)
        table[rows] -= 0.1 * ours.direction(rows, gradient)
        if touched[0] == 0:
            reference.grad = gradient[0]
            theirs.step()
    torch.testing.assert_close(table[0], reference.detach())


@torch.no_grad()
def test_one_likelihood_gives_the_click_probability_and_the_expected_rating():
    stars = np.arange(1.0, 6.0)
    loss, raw = OrdinalLoss(stars.repeat([1, 2, 5, 6, 3]), click_threshold=4), torch.full((5,), 0.7)
    chances = (-loss(raw, stars, stars >= 4)).exp().numpy()
    assert chances.sum() == pytest.approx(1)
    assert chances[3:].sum() == pytest.approx(expit(0.7))
    assert loss.expected_rating(raw[:1].numpy()) == pytest.approx([chances @ stars], abs=1e-5)
    bare = (-loss(raw[:2], np.full(2, np.nan), np.array([True, False]))).exp().numpy()
    assert bare == pytest.approx(expit([0.7, -0.7]))


def test_calibration_undoes_overconfidence_but_not_on_a_handful_of_rows(rng):
    logits = rng.normal(-1, 1.5, 20_000)
    clicked, raw = rng.random(len(logits)) < expit(logits), 2 * logits[None] + 1
    line = calibrate(raw, clicked, None)
    assert (line.slope, line.intercept) == pytest.approx((0.5, -0.5), abs=0.05)
    assert calibrate(raw[:, :3], clicked[:3], None).slope == pytest.approx(1, abs=0.2)


def test_a_calibration_follows_scores_that_have_spread_and_shifted(rng):
    before, old = rng.normal(size=100), Calibration(0.8, -0.2, (-3.0, 3.0), (1.0, 5.0))
    after = 1.3 * before + 0.5
    new = carried_over(old, before, after)
    assert calibrated(new, after) == pytest.approx(calibrated(old, before), abs=1e-4)
    ratings_before = np.interp(before, old.raw_knots, old.rating_knots)
    assert np.interp(after, new.raw_knots, new.rating_knots) == pytest.approx(ratings_before, abs=1e-4)


def test_the_figures_on_a_worked_example():
    clicked, chances = np.array([True, False, True, False]), np.array([0.85, 0.65, 0.35, 0.35])
    rows = RowOutcomes(clicked, chances, np.array([5, 2, 4, np.nan]), np.array([4.0, 3, 3, 1]))
    log_loss = -np.log([0.85, 0.35, 0.35, 0.65]).mean()
    assert rows.figures() == pytest.approx(
        {"rows": 4, "auc": 0.625, "log_loss": log_loss, "ece": 0.275, "rmse": 1}
    )
    ndcg = (1 / np.log2(3)) / (1 + 1 / np.log2(3)) / 2
    ranks = RankOutcomes.of([["a", "b"], ["a"]], [{"b", "z"}, {"y"}], catalogue_size=8)
    assert ranks.figures() == pytest.approx(
        {"users": 2, "ndcg@10": ndcg, "recall@10": 0.25, "coverage": 0.25}
    )
