"""Choose the weights of the ranking score on validation data."""

import numpy as np
from msgspec.structs import astuple
from scipy.optimize import minimize
from scipy.special import log_softmax

from reelrank.bundle.manifest import Blend
from reelrank_training.arrays import Floats
from reelrank_training.train.trial import Trial

CLICK_ONLY = Blend(click=1.0, taste=0.0, neighbours=0.0, popularity=0.0)
MOST_LIKED = Blend(click=0.0, taste=0.0, neighbours=0.0, popularity=1.0)
# P(chosen and clicked) = P(chosen) P(clicked | chosen). The weights stay near it when users are few.
PRODUCT = Blend(click=1.0, taste=1.0, neighbours=1.0, popularity=0.0)
PRIOR_PRECISION = np.array([2.0, 2.0, 0.1, 2.0])
# The click model always has a say, and no signal that is meant to help may count against an item.
# Popularity may temper the others, but not lift the obscure items that no shortlist holds.
BOUNDS = [(0.2, None), (0.0, None), (0.0, None), (-0.25, None)]
SHORTLIST = 300


def choose_blend(trial: Trial) -> Blend:
    """The conditional logit: the weights under which a softmax of the scores best predicts the likes.

    It is convex, so far steadier than a search on NDCG. Only each user's plausible items take part,
    since the order of the rest is never shown.
    """
    wanted = np.zeros(trial.seen.shape, np.float32)
    for row, liked in zip(wanted, trial.liked, strict=True):
        row[[item for item in liked if item < len(row)]] = 1 / len(liked)
    shortlist = np.argsort(-trial.scores(PRODUCT), axis=1)[:, :SHORTLIST]
    signals = np.take_along_axis(trial.signals, shortlist[..., None], 1).astype(np.float64)
    wanted, seen = np.take_along_axis(wanted, shortlist, 1), np.take_along_axis(trial.seen, shortlist, 1)
    prior = np.array(astuple(PRODUCT))

    def loss(weights: Floats) -> tuple[float, Floats]:
        log_shares = log_softmax(np.where(seen, -1e4, signals @ weights), axis=1)
        errors = np.exp(log_shares) * wanted.sum(1, keepdims=True) - wanted
        pull = PRIOR_PRECISION * (weights - prior)
        return pull @ (weights - prior) / 2 - np.sum(wanted * log_shares), np.tensordot(
            errors, signals
        ) + pull

    return Blend(*minimize(loss, prior, jac=True, bounds=BOUNDS).x.tolist())
