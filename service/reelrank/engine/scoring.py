"""How each kind of list is scored: by the ranker, plus the named terms that a log cannot teach."""

from collections.abc import Mapping
from itertools import accumulate
from weakref import WeakKeyDictionary

import numpy as np

from reelrank.engine.compiled import Floats
from reelrank.engine.engine import Engine
from reelrank.engine.features import GROUPS, PRIORS
from reelrank.engine.features.base import Lists
from reelrank.engine.options import Purpose
from reelrank.errors import BundleError

# How much of the ranker's score counts. In a search, it only orders items that match about equally.
_IN_SEARCH = 0.2
_RANKER_SHARES: dict[Purpose, float] = {"next": 1.0, "basket": 1.0, "search": _IN_SEARCH}
# Weights by feature.
_STEERING = {"steering.content": 3.0, "steering.co_likes": 6.0}
_TERMS: dict[Purpose, Mapping[str, float]] = {
    "next": _STEERING | {"fatigue.passed_over": 1.0},
    "basket": {"steering.content": 1.0, "fatigue.passed_over": 1.0},
    # Similarity has no outcome in a log to be learned from.
    "similar": {
        "content.similar": 4.5,
        "neighbours.alike": 3.5,
        "neighbours.co_likes": 12.0,
        "popularity.likes": 0.1,
    },
    # The ranker has learned from likely items only, and cannot tell an unpopular match from an unknown one.
    "search": {
        "search.relevance": 5.0,
        "popularity.likes": 0.15,
        **{name: _IN_SEARCH * weight for name, weight in _STEERING.items()},
    },
    "popular": {"popularity.likes": 1.0},
    "trending": {"trend.recent_likes": 1.0},
}


class Scoring:
    """The columns that some weights and the ranker need, and the score that follows from them."""

    def __init__(self, engine: Engine, weights: Mapping[str, float], ranker_share: float = 0) -> None:
        self._ranker, self._ranker_share, self._checked = engine.ranker, ranker_share, engine.click.checked
        learned = self._ranker.features if ranker_share else ()
        needed = {*weights, *learned}
        groups = [group for group in GROUPS if needed.intersection(group.priors)]
        self._fills = list(
            zip(
                (one.fill for one in groups),
                accumulate((len(one.priors) for one in groups), initial=0),
                strict=False,
            )
        )
        self.names = [name for group in groups for name in group.priors]
        if unknown := needed.difference(self.names):
            raise BundleError(f"bundle {engine.version} has the feature {min(unknown)}. Upgrade reelrank.")
        self._weights = np.array([weights.get(name, 0) for name in self.names], np.float32)
        places = [self.names.index(name) for name in learned]
        # A slice is much quicker, and serves unless the features have changed since the fit.
        self._learned = slice(len(places)) if places == list(range(len(places))) else places
        self._has_graph = bool(places)

    def fill(self, lists: Lists) -> None:
        for fill, first in self._fills:
            fill(lists, first)

    def scores(self, rows: Floats) -> Floats:
        scores: Floats = rows @ self._weights
        if self._has_graph and len(rows):
            scores += self._ranker_share * self._ranker.scores(rows[:, self._learned])
        return self._checked(scores)


_KNOWN: WeakKeyDictionary[Engine, dict[Purpose, Scoring]] = WeakKeyDictionary()


def scoring_for(engine: Engine, purpose: Purpose) -> Scoring:
    known = _KNOWN.setdefault(engine, {})
    if purpose not in known:
        ranker, share, weights = engine.manifest.ranker, _RANKER_SHARES.get(purpose, 0), _TERMS[purpose]
        if share and not ranker.features:
            priors = PRIORS | ranker.weights
            weights = {
                name: share * priors.get(name, 0) + weights.get(name, 0) for name in (*priors, *weights)
            }
        known[purpose] = Scoring(engine, weights, share)
    return known[purpose]
