"""Sparse item-to-item weights: what the items in a history, or in a basket, say about others."""

from pathlib import Path
from typing import ClassVar

import numpy as np

from reelrank.bundle import files
from reelrank.bundle.manifest import Manifest
from reelrank.engine.catalogue import Catalogue
from reelrank.engine.graphs import Floats, Positions
from reelrank.engine.query import Queries
from reelrank.engine.signals.base import Scores, Signal, Term, Votes
from reelrank.features.history import FIRST_ITEM


class ItemToItem(Signal):
    """Its `arrays` are positions and weights, with a row for each of the first items."""

    def __init__(self, directory: Path, manifest: Manifest, catalogue: Catalogue) -> None:
        super().__init__(directory, manifest, catalogue)
        # Indexed by item number, with a last row of zeros for the items that have no neighbours.
        margins = ((FIRST_ITEM, 1), (0, 0))
        self._positions, self._weights = (
            np.pad(files.read_array(directory, n), margins) for n in self.arrays
        )

    def votes(self, items: Positions, weights: Floats) -> Votes:
        positions = self._positions.take(items, axis=0, mode="clip")
        votes = self._weights.take(items, axis=0, mode="clip")
        votes *= weights[:, :, None]
        return Votes(positions.reshape(len(items), -1), votes.reshape(len(items), -1), self.catalogue.size)

    def scores(self, queries: Queries, weights: Floats) -> Scores:
        return self.votes(queries.seeds, queries.seed_weights * weights)


class Neighbours(ItemToItem):
    """What comes next, by ridge regression from the whole window."""

    terms: ClassVar = {"neighbours": Term(prior=3.0, precision=0.03)}
    arrays = files.NEIGHBOURS, files.NEIGHBOUR_WEIGHTS

    def scores(self, queries: Queries, weights: Floats) -> Scores:
        return self.votes(queries.window, queries.history_weights * weights)


class CoLikes(ItemToItem):
    """The cosine between the users who like one item and the other. A dislike counts against."""

    terms: ClassVar = {"co_likes": Term(prior=2.0, precision=0.1)}
    arrays = files.CO_LIKES, files.CO_LIKE_WEIGHTS


class Baskets(ItemToItem):
    """What is taken in the same basket."""

    terms: ClassVar = {"baskets": Term(prior=0.0, precision=0.1)}
    arrays = files.BASKETS, files.BASKET_WEIGHTS
