"""Fit on the earlier rows, make every choice on the latest, then learn from those too."""

import copy
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from reelrank.bundle.manifest import Calibration
from reelrank_training.arrays import Floats
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.encoding.examples import stale_examples
from reelrank_training.encoding.split import Split
from reelrank_training.models.ease import Ease
from reelrank_training.models.ensemble import ModelOptions, Models
from reelrank_training.train.calibrate import calibrate, carried_over
from reelrank_training.train.click_learner import ClickLearner, labelled
from reelrank_training.train.loop import CurvePoint, OnRound, Schedule
from reelrank_training.train.plan import LAST_CYCLE_SHARE, click_plan, prior_weights, two_tower_plan
from reelrank_training.train.process_group import ProcessGroup
from reelrank_training.train.two_tower_learner import TwoTowerLearner

T = TypeVar("T")

ANCHOR_ROWS = 8192
# In standard errors. A tie goes to the stronger prior.
CLEAR_GAIN = 1.5
# As a share of the loss. After a smaller gain, a still weaker prior is not worth its cycle.
PROMISING_GAIN = 0.015


class Fitted(NamedTuple):
    models: Models
    calibration: Calibration
    split: Split
    curves: dict[str, list[CurvePoint]]


def _is_clear(gains: Floats) -> bool:
    return bool(gains.mean() > CLEAR_GAIN * gains.std() / np.sqrt(len(gains)))


def fit_click_model(learner: ClickLearner, schedule: Schedule, epochs: float, options: ModelOptions) -> None:
    """Weaken the prior, a cycle at a time, for as long as validation clearly gains. Keep the best model."""
    model, weights = learner.model, prior_weights(epochs, options)

    def cycle(weight: float) -> Floats:
        model.table.prior_weight.fill_(weight)
        return schedule.cycle(
            learner,
            learner.examples(learner.split.train),
            epochs / len(weights),
            f", prior weight {weight:g}",
        )

    losses = cycle(weights[0])
    for weight in weights[1:]:
        earlier_losses, earlier_state = losses, copy.deepcopy(model.state_dict())
        losses = cycle(weight)
        if not schedule.group.broadcast(_is_clear(earlier_losses - losses)):
            model.load_state_dict(earlier_state)
            return
        if schedule.group.broadcast(1 - losses.mean() / earlier_losses.mean()) < PROMISING_GAIN:
            return


def fit_models(
    corpus: Corpus,
    options: ModelOptions,
    seed: int,
    group: ProcessGroup,
    on_round: OnRound,
    validate: Callable[[Fitted], T],
) -> tuple[Fitted, T]:
    """`validate` is given the models before they learn from the held-out rows."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    split = Split.of(corpus, options.validation_share, rng)
    click = ClickLearner(corpus, split, options, rng, group)
    tower = TwoTowerLearner(corpus, split, options, rng, group)
    rows, entries = click.examples(split.train), tower.entries(split.train)
    click_epochs, batch_size, rate = click_plan(len(rows), options)
    click_loop = Schedule("click model", batch_size, rate, rng, group, on_round)
    tower_epochs, batch_size, rate = two_tower_plan(len(entries), options)
    tower_loop = Schedule("retrieval model", batch_size, rate, rng, group, on_round)

    fit_click_model(click, click_loop, click_epochs, options)
    if len(entries):
        tower_loop.cycle(tower, entries, tower_epochs)
    tower.model.forget_items(np.setdiff1d(np.arange(corpus.trained_items), corpus.log.item[split.train]))
    models = Models(click.model, tower.model, Ease(corpus, options, split, rng))
    ordinal = click.model.loss if corpus.schema.feedback == "rating" else None
    calibration = calibrate(click.held_out_raw(), click.held_out.clicked, ordinal)
    curves = {"click": click_loop.curve, "retrieval": tower_loop.curve}
    validation = validate(Fitted(models, calibration, split, curves))

    sample = labelled(corpus, rng.choice(rows, ANCHOR_ROWS), rng)
    anchors = stale_examples(corpus, sample.rows, sample.items, split.history_ends)
    before = click.model.predict(anchors)
    tower.split = everything = Split.everything(corpus)
    click.widen(everything)
    click_loop.last_cycle(click, rows, click.examples(split.validation), LAST_CYCLE_SHARE * click_epochs)
    tower_loop.last_cycle(tower, entries, tower.entries(split.validation), LAST_CYCLE_SHARE * tower_epochs)
    models = Models(click.model, tower.model, Ease(corpus, options, everything, rng))
    calibration = carried_over(calibration, before, click.model.predict(anchors))
    return Fitted(models, calibration, everything, curves), validation
