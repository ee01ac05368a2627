"""Platt scaling, and the expected rating that follows from it."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from reelrank.bundle.manifest import Calibration
from reelrank_training.arrays import Flags, Floats
from reelrank_training.models.ordinal import OrdinalLoss

# The precision of a prior at "already calibrated", which a handful of rows cannot overrule.
PRIOR_PRECISION = 20.0
MIN_SLOPE = 0.1
MAX_STRETCH = 2.0
LOGIT_KNOTS = np.linspace(-12, 12, 97)


def calibrate(raw: Floats, clicked: Flags, ordinal: OrdinalLoss | None) -> Calibration:
    """`raw` is [views, rows]: one line must fit every view of the same rows."""
    centre = float(raw.mean())
    centred = raw.astype(np.float64) - centre

    def loss(line: Floats) -> tuple[float, Floats]:
        logits = line[0] * centred + line[1] + centre
        errors, offset = (expit(logits) - clicked) / len(raw), line - [1, 0]
        value = np.sum(np.logaddexp(0, logits) - clicked * logits) / len(raw)
        gradient = np.array([np.sum(errors * centred), errors.sum()])
        return value + PRIOR_PRECISION * offset @ offset / 2, gradient + PRIOR_PRECISION * offset

    slope, shift = minimize(loss, [1.0, 0.0], jac=True, bounds=[(MIN_SLOPE, None), (None, None)]).x.tolist()
    intercept = shift + centre * (1 - slope)
    if ordinal is None:
        return Calibration(slope, intercept)
    raw_knots = tuple(((LOGIT_KNOTS - intercept) / slope).tolist())
    return Calibration(slope, intercept, raw_knots, tuple(ordinal.expected_rating(LOGIT_KNOTS).tolist()))


def carried_over(calibration: Calibration, before: Floats, after: Floats) -> Calibration:
    """For a model that has trained on, given its raw scores for the same rows before and after.

    Training on spreads the scores and shifts them, and no rows are left to measure that on. So the new
    logits get the mean and the spread of the old.
    """
    stretch = float(np.clip((after.std() + 1e-6) / (before.std() + 1e-6), 1, MAX_STRETCH))
    shift = float(after.mean() - stretch * before.mean())
    slope = calibration.slope / stretch
    knots = tuple(stretch * knot + shift for knot in calibration.raw_knots)
    return Calibration(slope, calibration.intercept - slope * shift, knots, calibration.rating_knots)


def calibrated(calibration: Calibration, raw: Floats) -> Floats:
    return calibration.slope * raw + calibration.intercept
