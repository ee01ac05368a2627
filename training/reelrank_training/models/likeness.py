"""Learn from the log how much each field says about likeness.

A logistic regression tells an item that a user chose around the time of another from an item that
someone else chose then. The second is as popular and as current as the first, so neither is learned.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from reelrank.search.field_weights import FieldWeights
from reelrank.search.item_search import ItemSearch
from reelrank_training.arrays import Floats, Ints

SEEDS, PAIRS_EACH = 1000, 8
# The pair's second item is at most so many likes from the first in the user's own order.
NEAR_LIKES = 10
# The other person's like is at most this share of the log away in time.
NEAR_SHARE = 0.01
# Of the logarithm of a coefficient.
PRIOR_DEVIATION = 0.5


class Likes(NamedTuple):
    """Sorted by user."""

    users: Ints
    items: Ints
    times: Floats


def _differences(search: ItemSearch, likes: Likes, rng: np.random.Generator) -> Floats:
    """[pairs, fields]: the cosines with the user's own choice, less those with the other person's."""
    last = len(likes.users) - 1
    # Rows of one time may be sorted by id, and neighbouring ids are alike for no reason of taste.
    order = np.lexsort((rng.random(last + 1), likes.times, likes.users))
    users, items, by_time = likes.users[order], likes.items[order], np.argsort(likes.times[order])
    # A few very active users must not speak for all.
    chances = np.bincount(users)[users] ** -0.5
    seeds = rng.choice(last + 1, min(SEEDS, last + 1), replace=False, p=chances / chances.sum())[:, None]
    shape, reach = (len(seeds), PAIRS_EACH), NEAR_LIKES * PAIRS_EACH + int(NEAR_SHARE * last)
    own = (seeds + rng.integers(-NEAR_LIKES, NEAR_LIKES + 1, shape)).clip(0, last)
    others = by_time[(np.argsort(by_time)[own] + rng.integers(-reach, reach + 1, shape)).clip(0, last)]
    is_fair = (users[own] == users[seeds]) & (users[others] != users[seeds])
    is_fair &= (items[own] != items[seeds]) & (items[others] != items[seeds])
    found = []
    for seed, ours, theirs, kept in zip(seeds[:, 0], own, others, is_fair, strict=True):
        cosines = search.by_field(items[seed], items[np.append(ours[kept], theirs[kept])].astype(np.int64))
        found.append(np.subtract(*np.split(cosines, 2)))
    return np.vstack(found).astype(np.float64)


def learn_field_weights(search: ItemSearch, likes: Likes, seed: int) -> FieldWeights:
    spread = search.spread()
    if not len(likes.users):
        return spread.weights(search.fields, spread.prior)
    differences = _differences(search, likes, np.random.default_rng(seed)) * spread.prior

    def loss(logs: Floats) -> tuple[float, Floats]:
        odds = differences @ np.exp(logs)
        value = np.logaddexp(0, -odds).sum() + logs @ logs / (2 * PRIOR_DEVIATION**2)
        return value, logs / PRIOR_DEVIATION**2 - expit(-odds) @ differences * np.exp(logs)

    factors = np.exp(minimize(loss, np.zeros(len(spread.prior)), jac=True, method="L-BFGS-B").x)
    return spread.weights(search.fields, spread.prior * factors)
