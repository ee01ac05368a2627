"""Similar items for a bundle without co-likes: the tower vectors' cosine, plus the item-to-item weight."""

from typing import ClassVar, NamedTuple

import numpy as np

from reelrank.engine.catalogue import Catalogue
from reelrank.engine.graphs import Floats, Positions
from reelrank.engine.query import Queries
from reelrank.engine.signals.base import Term
from reelrank.engine.signals.forms import Scores
from reelrank.engine.signals.item_to_item import ItemToItem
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
    queries: Queries
    votes: Scores
    weights: Floats

    def at(self, rows: Positions, positions: Positions) -> Floats:
        scores, signal = self.votes.at(rows, positions), self.signal
        scores /= np.maximum(np.abs(scores).max(axis=1, keepdims=True), 1e-9)
        for line, pool, row in zip(scores, positions, rows.tolist(), strict=True):
            seeds = self.queries.seeds[row, self.queries.seed_weights[row] > 0] - FIRST_ITEM
            unit = directions(signal.catalogue, signal.manifest.graphs.fm_width, np.append(pool, seeds))
            line += unit[: len(pool)] @ unit[len(pool) :].sum(axis=0) / max(len(seeds), 1)
        return scores * self.weights[rows]

    def nominees(self, row: int) -> Positions:
        return self.votes.nominees(row)


class Likeness(ItemToItem):
    arrays = Neighbours.arrays
    terms: ClassVar = {"likeness": Term(prior=0.0)}

    def scores(self, queries: Queries, weights: Floats) -> Scores:
        votes = super().scores(queries, np.ones_like(weights))
        return _Relative(self, queries, votes, weights)
