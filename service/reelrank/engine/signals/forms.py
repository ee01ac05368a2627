"""The forms in which a signal gives its scores, so that the blend can add them up quickly."""

import threading
from collections.abc import Sequence
from functools import reduce
from operator import iadd
from typing import NamedTuple, Protocol

import numpy as np

from reelrank.engine.graphs import Floats, Positions

_scratch = threading.local()


class Scores(Protocol):
    def at(self, rows: Positions, positions: Positions) -> Floats:
        """For each of these queries, the scores of its line of catalogue positions."""

    def nominees(self, row: int) -> Positions:
        """What an index would miss, and a large catalogue's shortlist should hold."""


class Dot(NamedTuple):
    """A query's probe times an item's row of the table."""

    probes: Floats
    table: Floats

    def at(self, rows: Positions, positions: Positions) -> Floats:
        return Dots([self]).at(rows, positions)

    def nominees(self, row: int) -> Positions:
        return np.empty(0, np.int64)


class Dots(NamedTuple):
    """Their sum. An item that another thread has only just added may not be in every table yet."""

    parts: Sequence[Dot]

    def at(self, rows: Positions, positions: Positions) -> Floats:
        size = min(len(table) for _, table in self.parts)
        # For much of the catalogue, reading the tables in place beats copying rows out of them.
        if 5 * positions.shape[1] > size:
            totals = reduce(iadd, (np.dot(one.take(rows, 0), table[:size].T) for one, table in self.parts))
            return along(totals, positions)
        listed = np.minimum(positions, size - 1)
        products = (_rows(table, listed) @ one.take(rows, 0)[..., None] for one, table in self.parts)
        scores: Floats = reduce(iadd, products)
        return scores[..., 0]

    def nominees(self, row: int) -> Positions:
        return np.empty(0, np.int64)


def _rows(table: Floats, positions: Positions) -> Floats:
    # `take` is twice as quick, but would first copy a whole table that is a slice of columns.
    return table.take(positions, 0) if table.flags.c_contiguous else table[positions]


class Votes(NamedTuple):
    """A line per query: catalogue positions, with repeats, and what each adds. All others get 0."""

    positions: Positions
    weights: Floats
    catalogue_size: int

    @classmethod
    def joined(cls, parts: Sequence["Votes"]) -> "Votes":
        positions, weights, sizes = zip(*parts, strict=True)
        if len(parts) == 1:
            return parts[0]
        return cls(np.concatenate(positions, 1, dtype=np.int64), np.concatenate(weights, 1), max(sizes))

    def at(self, rows: Positions, positions: Positions) -> Floats:
        """At a cost that does not grow with the catalogue."""
        size = self.catalogue_size
        totals: Floats | None = getattr(_scratch, "totals", None)
        if totals is None or len(totals) < size:
            totals = _scratch.totals = np.zeros(2 * size, np.float32)
        sums = np.empty(positions.shape, np.float32)
        for row, wanted, line in zip(rows.tolist(), positions, sums, strict=True):
            voted = self.positions[row]
            np.add.at(totals, voted, self.weights[row])
            line[:] = totals.take(wanted, mode="clip")
            totals[voted if size > 8 * len(voted) else slice(size)] = 0
        return sums

    def nominees(self, row: int) -> Positions:
        return np.asarray(self.positions[row].compress(self.weights[row] > 0))


def along(table: np.ndarray, columns: Positions) -> np.ndarray:
    """`np.take_along_axis(table, columns, 1)` in a third of its time."""
    return table.take(columns + np.arange(0, table.size, table.shape[1])[:, None], mode="clip")
