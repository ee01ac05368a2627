"""What the validation rows say about the models that have not yet learned from them."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit

from reelrank.bundle.manifest import Blend, Calibration
from reelrank_training.encoding.examples import Examples
from reelrank_training.evaluate.metrics import Outcomes, RowOutcomes
from reelrank_training.models.deepfm import DeepFM
from reelrank_training.models.ensemble import Models
from reelrank_training.summary import Contribution
from reelrank_training.train.blend import MOST_LIKED, choose_blend
from reelrank_training.train.calibrate import calibrate, calibrated, expected_ratings
from reelrank_training.train.click_learner import ClickLearner
from reelrank_training.train.trial import Trial

CONTRIBUTION_ROWS = 4096


class Findings(NamedTuple):
    calibration: Calibration
    blend: Blend
    outcomes: Outcomes
    contributions: list[Contribution]


def validate(learner: ClickLearner, models: Models, rng: np.random.Generator) -> Findings:
    corpus, split, held_out = learner.corpus, learner.split, learner.held_out
    raw = learner.held_out_raw()
    calibration = calibrate(
        raw, held_out.clicked, models.click.loss if corpus.schema.feedback == "rating" else None
    )
    trial = Trial.of(corpus, split, models, calibration, rng)
    blend = choose_blend(trial)

    cold_users = np.bincount(corpus.log.user[split.train], minlength=corpus.trained_users) == 0
    cold_items = np.bincount(corpus.log.item[split.train], minlength=corpus.trained_items) == 0
    # The figures are those of stale history, as `evaluate` would find them.
    probabilities = expit(calibrated(calibration, raw[1].astype(np.float64)))
    outcomes = Outcomes(
        rows=RowOutcomes(
            held_out.clicked, probabilities, held_out.ratings, expected_ratings(calibration, raw[1])
        ),
        cold_user_rows=cold_users[corpus.log.user[held_out.rows]],
        cold_item_rows=cold_items[held_out.items],
        ranking=trial.outcomes(blend),
        most_liked=trial.outcomes(MOST_LIKED),
        cold_rankings=cold_users[trial.users],
    )
    sample = learner.fresh_examples.take(rng.permutation(len(held_out.rows))[:CONTRIBUTION_ROWS])
    return Findings(calibration, blend, outcomes, _contributions(models.click, sample, calibration.slope))


@torch.no_grad()
def _contributions(model: DeepFM, examples: Examples, slope: float) -> list[Contribution]:
    names, sums = model.query_names + model.item_names, model.sums(examples)
    vectors, (linear, inner_pairs) = sums.pooled[..., :-1], sums.terms()[..., -2:].abs().mean(0).T.tolist()
    pairs = (vectors @ vectors.mT).abs().mean(0).tolist()
    sizes: dict[tuple[str, ...], float] = {
        (names[a], names[b]): pairs[a][b] for a, b in combinations(range(len(names)), 2)
    }
    for at, name in enumerate(names):
        sizes[name,] = linear[at]
        if model.widths[at] > 1:
            sizes[name, name] = inner_pairs[at]
    if model.layers:
        sizes[()] = (model(sums) - model.bias - sums.output()).abs().mean().item()
    return sorted(
        (Contribution(fields, slope * size) for fields, size in sizes.items()), key=lambda c: -c.size
    )
