"""What a signal is, and the forms in which the blend can add one up quickly."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle.manifest import Manifest
from reelrank.engine.catalogue import Catalogue
from reelrank.engine.graphs import Floats, Positions
from reelrank.engine.query import Queries

_SAME_MOMENT_SECONDS = 1
_scratch = threading.local()


Cause = Literal["history", "trend", "repeat", "basket", "similar", "new", "popularity"]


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
        # For much of the catalogue, reading the table in place beats copying rows out of it.
        if 5 * positions.shape[1] > len(self.table):
            return along(self.probes[rows] @ self.table.T, positions)
        # An item that another thread has only just added is not in the table yet.
        scores: Floats = self.table[np.minimum(positions, len(self.table) - 1)] @ self.probes[rows, :, None]
        return scores[..., 0]

    def nominees(self, row: int) -> Positions:
        return np.empty(0, np.int64)


class ByTime(NamedTuple):
    """Values per item that change with the clock and with live events, and are the same for everyone."""

    values: Callable[[Positions | slice, float], Floats]
    weights: Floats
    times: NDArray[np.float64]
    catalogue: Catalogue

    def at(self, rows: Positions, positions: Positions) -> Floats:
        times, size = self.times[rows].tolist(), self.catalogue.size
        if max(times) - min(times) > _SAME_MOMENT_SECONDS:
            return np.vstack([self.at(rows[at : at + 1], positions[at : at + 1]) for at in range(len(rows))])
        if 2 * positions.size > size:
            return Dot(self.weights, self.values(slice(size), times[0])).at(rows, positions)
        scores: Floats = self.values(positions, times[0]) @ self.weights[rows, :, None]
        return scores[..., 0]

    def nominees(self, row: int) -> Positions:
        return self.catalogue.counts.leaders


class Votes(NamedTuple):
    """A line per query: catalogue positions, with repeats, and what each adds. All others get 0."""

    positions: Positions
    weights: Floats
    catalogue_size: int

    @classmethod
    def joined(cls, parts: Sequence["Votes"]) -> "Votes":
        positions, weights, sizes = zip(*parts, strict=True)
        return parts[0] if len(parts) == 1 else cls(np.hstack(positions), np.hstack(weights), max(sizes))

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


class Term(NamedTuple):
    """How training treats a term's weight: where it starts, how firmly, and how low it may go."""

    prior: float
    precision: float = 1.0
    lowest: float = 0.0


class Signal(ABC):
    """Some terms of the score. Serving, training, evaluation and explanations all read them from `scores`."""

    terms: ClassVar[dict[str, Term]]
    # Whether `scores` gives a `Dot` whose table stays as it was fitted, so that an index can hold it.
    indexed: ClassVar[bool] = False
    # The arrays that it needs of a fit. Where a fit leaves one out, the blend goes without the signal.
    arrays: ClassVar[tuple[str, ...]] = ()
    # What an explanation says when this signal lifts an item most.
    cause: ClassVar[Cause] = "history"

    def __init__(self, directory: Path, manifest: Manifest, catalogue: Catalogue) -> None:
        self.manifest, self.catalogue = manifest, catalogue

    @abstractmethod
    def scores(self, queries: Queries, weights: Floats) -> Scores:
        """The terms' sum under `weights`, which are [queries, terms]."""


def along(table: np.ndarray, columns: Positions) -> np.ndarray:
    """`np.take_along_axis(table, columns, 1)` in a third of its time."""
    return table.take(columns + np.arange(0, table.size, table.shape[1])[:, None], mode="clip")
