"""Find new labels that are noise.

On such rows a poisoned candidate has the better log loss, since it has learned to shrug, so comparing the
two models cannot find them. But calibrated probabilities promise an AUC on whatever rows they are given:
a high one where they are spread out, a low one for new users or for a list of favourites. Labels are noise
where the active version falls far short of its promise and the candidate, which has learned from their
like, does no better. If it does do better, the world has changed.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from reelrank.state import Period
from reelrank_training.arrays import Floats, Ints
from reelrank_training.evaluate.metrics import RowOutcomes
from reelrank_training.retrain.gate.comparison import Predictions
from reelrank_training.retrain.gate.estimates import BEYOND_NOISE, Estimate

# The share of the promised AUC above one half that real labels keep. A model of ratings is only
# loosely right about clicks, so it promises less there.
KEPT_IF_FAMILIAR, KEPT_OTHERWISE = 0.7, 0.3
# The share of the shortfall that a candidate makes up if there is something to learn.
LEARNED = 0.2
# The worst stretch is picked from very many, so it must stand out further.
STRETCH_BEYOND_NOISE, MIN_STRETCH = 4.0, 100
MIN_PER_CLASS = 5
CHANCE = 0.5


@dataclass(frozen=True)
class Shortfall:
    rows: Ints
    promised: float
    active: Estimate
    candidate: Estimate

    @property
    def _to_beat(self) -> Estimate:
        """At least chance: on inverted labels, a candidate that merely shrugs beats the active version."""
        if self.active.value >= CHANCE:
            return self.active
        return Estimate(CHANCE, np.zeros(len(self.rows)), self.active.users)

    @property
    def _needed(self) -> float:
        return LEARNED * (self.promised - self._to_beat.value)

    @property
    def learned(self) -> bool:
        gain = self.candidate - self._to_beat
        return gain.value > max(gain.chance, self._needed)

    @property
    def surely_not_learned(self) -> bool:
        gain = self.candidate - self._to_beat
        return gain.value + gain.error < self._needed


@dataclass(frozen=True)
class Noise:
    shortfall: Shortfall
    # When the worst of the rows arrived; None if they are from the source files.
    period: Period | None
    familiar: bool


def find_noise(judged: Predictions, arrivals: Floats) -> Noise | None:
    """`arrivals` are those of all new rows, held out or not."""
    by_arrival = np.argsort(np.nan_to_num(judged.received_at), kind="stable")
    for familiar, kept in ((True, KEPT_IF_FAMILIAR), (False, KEPT_OTHERWISE)):
        rows = by_arrival[judged.familiar[by_arrival] == familiar]
        if not _has_both_classes(judged, rows):
            continue
        whole = _shortfall(judged, rows, kept, BEYOND_NOISE)
        drifted = whole is not None and whole.learned
        # Amid real drift the active version is wrong everywhere, so only the candidate can place a burst.
        stretch = _worst_stretch(judged.candidate if drifted else judged.active, rows)
        part = (
            _shortfall(judged, stretch, kept, STRETCH_BEYOND_NOISE) if len(stretch) >= MIN_STRETCH else None
        )
        # Amid real drift, a few rows may fail to show the candidate's gain.
        if part and (part.surely_not_learned if drifted else not part.learned):
            return Noise(
                part, _period(judged.received_at[stretch], judged.received_at[rows], arrivals), familiar
            )
        if whole and not drifted:
            return Noise(
                whole, _period(judged.received_at[rows], judged.received_at[rows], arrivals), familiar
            )
    return None


def _has_both_classes(judged: Predictions, rows: Ints) -> bool:
    return bool(MIN_PER_CLASS <= judged.active.clicked[rows].sum() <= len(rows) - MIN_PER_CLASS)


def _expected(model: RowOutcomes, rows: Ints) -> Floats:
    """The model's probabilities, shifted to these rows' click rate, which is free to change."""
    logits = logit(np.clip(model.probability[rows], 1e-6, 1 - 1e-6))
    rate = model.clicked[rows].mean()
    return np.asarray(expit(logits + brentq(lambda shift: expit(logits + shift).mean() - rate, -40, 40)))


def _worst_stretch(model: RowOutcomes, rows: Ints) -> Ints:
    """The run of rows that a constant click rate explains best, relative to the model."""
    clicked, expected = model.clicked[rows], _expected(model, rows)
    ratios = np.where(clicked, clicked.mean() / expected, (1 - clicked.mean()) / (1 - expected))
    evidence = np.append(0, np.log(ratios).cumsum())
    end = int((evidence - np.minimum.accumulate(evidence)).argmax())
    return rows[int(evidence[: end + 1].argmin()) : end]


def _shortfall(judged: Predictions, rows: Ints, kept: float, errors: float) -> Shortfall | None:
    if not _has_both_classes(judged, rows):
        return None
    clicked, users = judged.active.clicked[rows], judged.users[rows]
    expected = _expected(judged.active, rows)
    promised = roc_auc_score(
        np.repeat([True, False], len(rows)), np.tile(expected, 2), sample_weight=[*expected, *(1 - expected)]
    )
    active, candidate = (
        Estimate.auc(clicked, one.probability[rows], users) for one in (judged.active, judged.candidate)
    )
    if active.value + errors * active.error >= CHANCE + kept * (promised - CHANCE):
        return None
    return Shortfall(rows, float(promised), active, candidate)


def _period(suspects: Floats, sound: Floats, arrivals: Floats) -> Period | None:
    """Widened to the new rows on either side, up to the next one that was judged and found sound."""
    if np.isnan(suspects).mean() > 0.5:
        return None
    before = sound[sound < np.nanmin(suspects)].max(initial=-np.inf)
    after = sound[sound > np.nanmax(suspects)].min(initial=np.inf)
    inside = arrivals[(before < arrivals) & (arrivals < after)]
    # The period is printed in whole microseconds.
    return Period(float(inside.min()) - 1e-6, float(inside.max()) + 1e-6)
