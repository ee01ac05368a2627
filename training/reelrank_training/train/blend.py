"""Learn the weights of the score from what users went on to like."""

from collections.abc import Iterable

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from reelrank.bundle.manifest import Blend
from reelrank.engine.engine import Engine
from reelrank.engine.ranking import RankOptions, rank
from reelrank.engine.signals import SIGNALS, click
from reelrank_training.arrays import Floats
from reelrank_training.evaluate.frozen import Moment

SHORTLIST = 300
SIMILAR = {"likeness": 1.0, "two_tower": 1e-6}


def prior_blend() -> Blend:
    terms = [term for own in (click.TERMS, *(signal.terms for signal in SIGNALS)) for term in own.items()]
    return Blend({0: {name: term.prior for name, term in terms}}, {"similar": SIMILAR})


def learn_blend(engine: Engine, moments: Iterable[Moment]) -> Blend:
    """The conditional logit: the weights under which a softmax of the scores best predicts the likes.

    It is convex, so far steadier than a search on NDCG. Only each moment's plausible items take part,
    since the order of the rest is never shown.
    """
    terms, moments = engine.signals.terms, list(moments)
    values = np.zeros((len(moments), SHORTLIST, len(terms)))
    wanted, offered = np.zeros(values.shape[:2]), np.zeros(values.shape[:2], bool)
    for at, (_, context, liked) in enumerate(moments):
        if ids := [item.item_id for item in rank(engine, context, RankOptions(SHORTLIST)).items]:
            queries = engine.queries([engine.query(context)])
            values[at, : len(ids)] = engine.signals.values(queries, 0, engine.catalogue.locate(ids))
            wanted[at, : len(ids)] = [(item_id in liked) / len(liked) for item_id in ids]
            offered[at, : len(ids)] = True
    prior, precision, lowest = np.array(list(terms.values())).T

    def loss(weights: Floats) -> tuple[float, Floats]:
        log_shares = log_softmax(np.where(offered, values @ weights, -1e4), axis=1)
        errors = np.exp(log_shares) * wanted.sum(1, keepdims=True) - wanted
        penalty = precision * (weights - prior)
        value = penalty @ (weights - prior) / 2 - np.sum(wanted * log_shares)
        return value, np.tensordot(errors, values) + penalty

    # Likeness is relative to the list that it is asked about, so it is only for similar items.
    bounds = [(least, 0 if name == "likeness" else None) for name, least in zip(terms, lowest, strict=True)]
    weights = minimize(loss, prior, jac=True, bounds=bounds).x.tolist()
    return Blend({0: dict(zip(terms, weights, strict=True))}, engine.manifest.blend.by_purpose)
