"""Signals that change with the clock and with live events, and are the same for everyone."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reelrank.engine.catalogue import EXHAUSTIVE_ITEMS
from reelrank.engine.graphs import Floats, Positions
from reelrank.engine.query import Queries
from reelrank.engine.signals.base import Signal
from reelrank.engine.signals.forms import Dot, Scores

_SAME_MOMENT_SECONDS = 1


class ByTime(Signal):
    # For a small catalogue: when all its values were computed, for which size and change of the counts.
    _kept: tuple[float, tuple[int, int], Floats] | None = None

    @abstractmethod
    def values(self, positions: Positions | slice, now: float) -> Floats:
        """[..., terms]."""

    def scores(self, queries: Queries, weights: Floats) -> Scores:
        catalogue, times = self.catalogue, queries.times.tolist()
        size, changes, now = catalogue.size, catalogue.counts.changes, max(times)
        if size > EXHAUSTIVE_ITEMS or now - min(times) > _SAME_MOMENT_SECONDS:
            return _AtTimes(self, weights, queries.times)
        kept = self._kept
        if not kept or abs(now - kept[0]) > _SAME_MOMENT_SECONDS or kept[1] != (size, changes):
            kept = self._kept = now, (size, changes), self.values(slice(size), now)
        return Dot(weights, kept[2])


class _AtTimes(NamedTuple):
    signal: ByTime
    weights: Floats
    times: NDArray[np.float64]

    def at(self, rows: Positions, positions: Positions) -> Floats:
        times, size = self.times[rows].tolist(), self.signal.catalogue.size
        if max(times) - min(times) > _SAME_MOMENT_SECONDS:
            return np.vstack([self.at(rows[at : at + 1], positions[at : at + 1]) for at in range(len(rows))])
        if 2 * positions.size > size:
            return Dot(self.weights, self.signal.values(slice(size), times[0])).at(rows, positions)
        scores: Floats = self.signal.values(positions, times[0]) @ self.weights[rows, :, None]
        return scores[..., 0]

    def nominees(self, row: int) -> Positions:
        return self.signal.catalogue.counts.leaders
