"""Sparse item-to-item weights: what the items in a history, or in a basket, say about others."""

from pathlib import Path

import numpy as np

from reelrank.bundle import files
from reelrank.bundle.manifest import Manifest
from reelrank.engine.catalogue import Catalogue
from reelrank.engine.graphs import Floats, Positions
from reelrank.engine.query import Queries
from reelrank.engine.signals.base import Signal
from reelrank.engine.signals.forms import Scores, Votes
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
