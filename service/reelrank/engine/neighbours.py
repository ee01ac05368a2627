"""Sparse item-to-item weights: what the items in a history say about others."""

import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reelrank.bundle import files
from reelrank.engine.graphs import Floats, Positions
from reelrank.features.history import FIRST_ITEM


class Votes(NamedTuple):
    """A line per history: catalogue positions, with repeats, and the weight given to each."""

    positions: Positions
    weights: Floats


class Neighbours:
    def __init__(self, directory: Path) -> None:
        # Indexed by item number, with a last row of zeros for the items that have no neighbours.
        margins = ((FIRST_ITEM, 1), (0, 0))
        self._positions = np.pad(files.read_array(directory, files.NEIGHBOURS), margins)
        self._weights = np.pad(files.read_array(directory, files.NEIGHBOUR_WEIGHTS), margins)
        self._scratch = threading.local()

    def votes(self, histories: Positions, pull: Floats) -> Votes:
        positions = self._positions.take(histories, axis=0, mode="clip")
        weights = self._weights.take(histories, axis=0, mode="clip")
        weights *= pull[:, :, None]
        return Votes(positions.reshape(len(pull), -1), weights.reshape(len(pull), -1))

    def sums(self, votes: Votes, rows: Positions, positions: Positions, catalogue_size: int) -> Floats:
        """Each row's votes for its line of `positions`, at a cost that does not grow with the catalogue."""
        totals: Floats | None = getattr(self._scratch, "totals", None)
        if totals is None or len(totals) < catalogue_size:
            totals = self._scratch.totals = np.zeros(2 * catalogue_size, np.float32)
        sums = np.empty(positions.shape, np.float32)
        for row, wanted, line in zip(rows.tolist(), positions, sums, strict=True):
            voted = votes.positions[row]
            np.add.at(totals, voted, votes.weights[row])
            line[:] = totals.take(wanted)
            totals[voted if catalogue_size > 8 * len(voted) else slice(catalogue_size)] = 0
        return sums
