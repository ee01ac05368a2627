"""How like the history's newest item: the cosine of the tower's vectors, plus the item-to-item weight."""

from typing import ClassVar, NamedTuple

import numpy as np

from reelrank.engine.catalogue import Catalogue
from reelrank.engine.graphs import Floats, Positions
from reelrank.engine.query import Queries
from reelrank.engine.signals.base import Scores, Term
from reelrank.engine.signals.neighbours import Neighbours
from reelrank.features.history import FIRST_ITEM


def directions(catalogue: Catalogue, fm_width: int, positions: Positions) -> Floats:
    """Unit tower vectors, less what all these items have in common."""
    vectors = catalogue.shares.vectors[positions, fm_width:]
    vectors -= vectors.mean(axis=0)
    unit: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    return unit


class _Relative(NamedTuple):
    """Both parts are relative to the line of items that is asked about."""

    signal: "Likeness"
    items: Positions
    votes: Scores
    weights: Floats

    def at(self, rows: Positions, positions: Positions) -> Floats:
        scores, signal = self.votes.at(rows, positions), self.signal
        scores /= np.maximum(np.abs(scores).max(axis=1, keepdims=True), 1e-9)
        for line, pool, item in zip(scores, positions, self.items[rows], strict=True):
            unit = directions(signal.catalogue, signal.manifest.graphs.fm_width, np.append(pool, item))
            line += unit[:-1] @ unit[-1]
        return scores * self.weights[rows]


class Likeness(Neighbours):
    terms: ClassVar = {"likeness": Term(prior=0.0)}

    def scores(self, queries: Queries, weights: Floats) -> Scores:
        votes = super().scores(queries, np.ones_like(weights))
        return _Relative(self, queries.window[:, 0] - FIRST_ITEM, votes, weights)
