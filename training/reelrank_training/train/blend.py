"""Learn the weights of the score from what users went on to like.

It is a conditional logit: the weights under which a softmax of the scores best predicts the likes. That
is convex, so far steadier than a search on NDCG. Only each moment's plausible items take part, since the
order of the rest is never shown.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from reelrank.bundle.manifest import Blend, Weights
from reelrank.engine.engine import Engine
from reelrank.engine.options import RankOptions
from reelrank.engine.ranking import rank
from reelrank.engine.signals import BLENDED, click
from reelrank.engine.signals.base import Term
from reelrank.engine.signals.content import Content
from reelrank.engine.signals.fatigue import Fatigue
from reelrank.engine.signals.popularity import Popularity
from reelrank.engine.signals.trending import LEAST_WEIGHT, SURGE, Trending
from reelrank.engine.signals.two_tower import TwoTower
from reelrank_training.arrays import Floats
from reelrank_training.evaluate.frozen import Moment
from reelrank_training.evaluate.metrics import TOP

SHORTLIST = 120
# The fewest entries of history for each set of weights.
BANDS = (0, 1, 5, 20)
# How firmly a band's weights are held to the next band's, as a multiple of each term's own precision.
SMOOTHNESS = 10.0
# In standard deviations of the score.
LEAST_EFFECT, LEAST_CHOICES = 0.04, 200
# A weight below 0 lifts items from beyond the shortlists, unchecked. Its full range takes this many choices.
ENOUGH_CHOICES = 400
# These matter outside the shortlists that the weights are learned on, as in a list without repeats.
ALWAYS_KEPT = {Fatigue, Popularity, Trending, TwoTower}
MOST_BASKETS, MOST_SEEDS = 600, 5
# Similarity has no outcome in a log to be learned from.
SIMILAR = {"co_likes": 10.0, "content.sitting": 3.0, "popularity": 0.15}
# So that a trending list follows the last days even where the log shows no trends.
LEAST_TRENDING = {"trending.6h": 0.1, "trending.1d": 0.2, "trending.4d": 0.2}
# A log shows what people chose from what they were shown, and not that they expect their first ratings to
# steer the list at once. By band.
LEAST_STEERING = {1: {"content.sitting": 2.5, "co_likes": 5.0}, 5: {"content.sitting": 0.6}}


# By user and item, what a like counts for where that is not 1.
Worths = Mapping[tuple[str, str], float]


class Choice(NamedTuple):
    """The terms' values for a moment's shortlist, [items, terms], and each item's worth to NDCG."""

    values: Floats
    wanted: Floats
    band: int


def _terms(arrays: Collection[str]) -> dict[str, Term]:
    own = (signal.terms for signal in BLENDED if set(signal.arrays) <= set(arrays))
    return {name: term for terms in (click.TERMS, *own) for name, term in terms.items()}


def _with_floors(weights: Weights, band: int) -> Weights:
    """What a log cannot teach: first ratings steer, new items get their chance, and live likes lift them."""
    weights = weights | {name: max(weights[name], one) for name, one in LEAST_STEERING.get(band, {}).items()}
    weights[SURGE] += round(max(0, LEAST_WEIGHT - sum(weights[name] for name in Trending.terms)), 4)
    # It stands in for the other learned signals too, which weigh about as much as the two-tower model.
    weights["lookalikes"] = min(1, 2 * weights["two_tower"])
    return weights


def _blend(by_history: dict[int, Weights], basket: Weights) -> Blend:
    by_history = {band: _with_floors(weights, band) for band, weights in by_history.items()}
    trends = {name: max(by_history[0][name], LEAST_TRENDING.get(name, 0)) for name in Trending.terms}
    trending = trends | {"popularity": sum(trends.values())}
    return Blend(by_history, {"similar": SIMILAR, "basket": basket, "trending": trending})


def prior_blend(arrays: Collection[str], trained: bool = True) -> Blend:
    """Of the signals for which a fit has these arrays."""
    weights = {name: term.prior for name, term in _terms(arrays).items()}
    if not trained:
        # Content is then all that is known of anyone's taste.
        weights |= {name: 4 * term.prior for name, term in Content.terms.items()}
    basket = (
        weights | {"two_tower": 0.3, "neighbours": 0.0} | ({"baskets": 8.0} if "baskets" in weights else {})
    )
    return _blend(dict.fromkeys(BANDS, weights), basket)


def choice(engine: Engine, moment: Moment, options: RankOptions, band: int, worths: Worths) -> Choice:
    context = moment.context._replace(seeds=options.seeds)
    ids = [item.item_id for item in rank(engine, context, options).items]
    values = np.zeros((0, len(engine.signals.terms)), np.float32)
    if ids:
        queries = engine.queries([engine.query(context)])
        values = engine.signals.values(queries, 0, engine.catalogue.locate(ids))
    best_gain = (1 / np.log2(2 + np.arange(min(TOP, len(moment.liked))))).sum()
    wanted = [worths.get((moment.user_id, item_id), 1) * (item_id in moment.liked) for item_id in ids]
    return Choice(values, np.array(wanted) / best_gain, band)


def fit_weights(choices: Sequence[Choice], terms: Mapping[str, Term], bands: int) -> list[Weights]:
    choices = [one for one in choices if one.wanted.any()]
    values = np.zeros((len(choices), SHORTLIST, len(terms)), np.float32)
    wanted, absent = np.zeros(values.shape[:2], np.float32), np.full(values.shape[:2], -1e4, np.float32)
    for at, one in enumerate(choices):
        count = len(one.wanted)
        values[at, :count], wanted[at, :count], absent[at, :count] = (
            one.values - one.values.mean(0),
            one.wanted,
            0,
        )
    in_band = np.eye(bands)[[one.band for one in choices]]
    prior, precision, lowest = np.array(list(terms.values())).T
    lowest = np.maximum(lowest, lowest * min(1, len(choices) / ENOUGH_CHOICES) ** 2)
    # In units of its curvature, every weight converges as fast as any other.
    units = (in_band.T @ (values.var(axis=1) * wanted.sum(1)[:, None]) + precision * (1 + SMOOTHNESS)) ** -0.5

    def loss(scaled: Floats) -> tuple[float, Floats]:
        weights = scaled.reshape(units.shape) * units
        scores = (values @ (in_band @ weights).astype(np.float32)[..., None])[..., 0]
        log_shares = log_softmax(scores + absent, axis=1)
        errors = np.exp(log_shares) * wanted.sum(1, keepdims=True) - wanted
        steps = np.diff(weights, axis=0)
        penalty = np.square(weights - prior).sum(0) / bands + SMOOTHNESS * np.square(steps).sum(0)
        slope = (weights - prior) / bands - SMOOTHNESS * np.diff(steps, axis=0, prepend=0, append=0)
        gradient = in_band.T @ (errors[:, None] @ values)[:, 0] + precision * slope
        return precision @ penalty / 2 - np.sum(wanted * log_shares, dtype=float), (gradient * units).ravel()

    bounds = [(least, None) for least in (lowest / units).ravel()]
    found = minimize(loss, (prior / units).ravel(), jac=True, bounds=bounds, tol=1e-7).x.reshape(units.shape)
    weights = found * units
    if len(choices) >= LEAST_CHOICES:
        # Each signal costs a request time, so one that hardly moves a score is left out.
        for signal in set(BLENDED) - ALWAYS_KEPT:
            own = np.isin(list(terms), list(signal.terms))
            spreads = np.sqrt((values[..., own] @ weights[:, own].T).var(axis=1).mean(axis=0))
            weights[np.ix_((spreads < LEAST_EFFECT) & values[..., own].any(), own)] = 0
    return [dict(zip(terms, line.round(4).tolist(), strict=True)) for line in weights]


def learn_blend(
    engine: Engine, moments: Iterable[Moment], worths: Worths, repeats: bool, rng: np.random.Generator
) -> Blend:
    """`engine` has the prior blend. Baskets are learned by hiding all but a few items of each."""
    terms, prior = engine.signals.terms, engine.manifest.blend
    if any(worths.values()) and engine.schema.feedback == "click":
        # Likes then mostly tell what was shown, and only the click model has seen what was passed over.
        terms = terms | {name: term._replace(lowest=term.prior) for name, term in click.TERMS.items()}
    choices: list[Choice] = []
    baskets: list[Choice] = []
    for moment in moments:
        band = int(np.searchsorted(BANDS, len(moment.context.history), side="right")) - 1
        choices.append(choice(engine, moment, RankOptions(SHORTLIST, exclude_seen=not repeats), band, worths))
        if "baskets" in terms and len(moment.liked) > 1 and len(baskets) < MOST_BASKETS:
            count = rng.integers(1, min(MOST_SEEDS + 1, len(moment.liked)))
            seeds = rng.permutation(sorted(moment.liked))[:count].tolist()
            options = RankOptions(SHORTLIST, exclude_seen=not repeats, goes_with=seeds)
            baskets.append(
                choice(engine, moment._replace(liked=moment.liked - set(seeds)), options, 0, worths)
            )
    basket_terms = {
        name: term._replace(prior=prior.by_purpose["basket"][name]) for name, term in terms.items()
    }
    by_history = dict(zip(BANDS, fit_weights(choices, terms, len(BANDS)), strict=True))
    return _blend(by_history, fit_weights(baskets, basket_terms, 1)[0])
