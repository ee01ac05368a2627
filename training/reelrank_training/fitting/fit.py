"""Fit on the earlier rows, make every choice on the latest, then learn from those too."""

from typing import NamedTuple

import numpy as np
import torch

from reelrank_training.encoding.corpus import Corpus
from reelrank_training.encoding.split import Split
from reelrank_training.fitting.click_learner import ClickLearner
from reelrank_training.fitting.findings import Findings, validate
from reelrank_training.fitting.schedule import CurvePoint, OnRound, Schedule
from reelrank_training.fitting.taste_learner import TasteLearner
from reelrank_training.fitting.team import Team
from reelrank_training.models.ensemble import Models
from reelrank_training.models.neighbours import fit_neighbours
from reelrank_training.recipe import ModelOptions


class Fitted(NamedTuple):
    models: Models
    findings: Findings
    curves: dict[str, list[CurvePoint]]
    validation_rows: int


def _clamp(value: float, lowest: float, highest: float) -> float:
    return min(max(value, lowest), highest)


def fit_models(corpus: Corpus, options: ModelOptions, seed: int, team: Team, on_round: OnRound) -> Fitted:
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    split = Split.latest(corpus, options.validation_share, rng)
    rows = len(split.train)
    click = ClickLearner(corpus, split, options, rng, team)
    taste = TasteLearner(corpus, split, options, rng, team)
    entries = taste.entries(split.train)
    epochs = options.epochs or round(_clamp(1.5e7 / rows, 2, 20))
    batch = options.batch_size or int(_clamp(rows / 20, 256, 1024))
    click_schedule = Schedule(
        "click model", epochs, batch, options.learning_rate or 0.01, rng, team, on_round
    )
    taste_schedule = Schedule("retrieval model", _clamp(2e6 / rows, 0.2, 4), 256, 0.01, rng, team, on_round)

    curves = {
        "click": click_schedule.fit(click, split.train),
        "retrieval": taste_schedule.fit(taste, entries),
    }
    models = Models(click.model, taste.model, fit_neighbours(corpus, split, options.neighbours, rng))
    findings = validate(click, models, rng)

    click.split = taste.split = everything = Split.everything(corpus)
    click_schedule.refit(click, split.train, split.validation, curves["click"])
    taste_schedule.refit(taste, entries, taste.entries(split.validation), curves["retrieval"])
    models = models._replace(neighbours=fit_neighbours(corpus, everything, options.neighbours, rng))
    return Fitted(models, findings, curves, len(split.validation))
