"""Sparse item-to-item weights: what the items in a history say about others."""

import threading
from pathlib import Path

import numpy as np

from reelrank.bundle import files
from reelrank.features.history import FIRST_ITEM
from reelrank.scoring.graphs import Floats, Positions


class Neighbours:
    def __init__(self, directory: Path) -> None:
        self._positions = files.read_array(directory, files.NEIGHBOURS)
        self._weights = files.read_array(directory, files.NEIGHBOUR_WEIGHTS)
        self._scratch = threading.local()

    def votes(self, history: Positions, pull: Floats) -> tuple[Positions, Floats]:
        """Catalogue positions, with repeats, and the weight given to each."""
        sources = history - FIRST_ITEM
        listed = (sources >= 0) & (sources < len(self._positions))
        sources = sources[listed]
        weights = self._weights.take(sources, axis=0)
        weights *= pull[listed, None]
        return self._positions.take(sources, axis=0).ravel().astype(np.int64), weights.ravel()

    def sums(self, votes: tuple[Positions, Floats], positions: Positions, catalogue_size: int) -> Floats:
        """The votes for each of `positions`, at a cost that does not grow with the catalogue."""
        totals: Floats | None = getattr(self._scratch, "totals", None)
        if totals is None or len(totals) < catalogue_size:
            totals = self._scratch.totals = np.zeros(2 * catalogue_size, np.float32)
        np.add.at(totals, *votes)
        sums = totals[positions]
        totals[votes[0]] = 0
        return sums
