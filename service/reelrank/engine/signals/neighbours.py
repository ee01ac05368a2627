"""Sparse item-to-item weights: what the items in a history say about others."""

from pathlib import Path
from typing import ClassVar

import numpy as np

from reelrank.bundle import files
from reelrank.bundle.manifest import Manifest
from reelrank.engine.catalogue import Catalogue
from reelrank.engine.graphs import Floats
from reelrank.engine.query import Queries
from reelrank.engine.signals.base import Scores, Signal, Term, Votes
from reelrank.features.history import FIRST_ITEM


class Neighbours(Signal):
    terms: ClassVar = {"neighbours": Term(prior=1.0, precision=0.1)}

    def __init__(self, directory: Path, manifest: Manifest, catalogue: Catalogue) -> None:
        super().__init__(directory, manifest, catalogue)
        # Indexed by item number, with a last row of zeros for the items that have no neighbours.
        margins = ((FIRST_ITEM, 1), (0, 0))
        self._positions = np.pad(files.read_array(directory, files.NEIGHBOURS), margins)
        self._weights = np.pad(files.read_array(directory, files.NEIGHBOUR_WEIGHTS), margins)

    def scores(self, queries: Queries, weights: Floats) -> Scores:
        positions = self._positions.take(queries.window, axis=0, mode="clip")
        votes = self._weights.take(queries.window, axis=0, mode="clip")
        votes *= (queries.history_weights * weights)[:, :, None]
        return Votes(
            positions.reshape(len(weights), -1), votes.reshape(len(weights), -1), self.catalogue.size
        )
