"""Arrays with a row for each catalogue position."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float32]
Positions = NDArray[np.int64]
Mask = NDArray[np.bool_]


def among(allowed: Mask, positions: Positions) -> Mask:
    """A position past the mask's end belongs to an item that was added after the request began."""
    return allowed.take(positions, mode="clip") & (positions < len(allowed))


def largest(scores: Floats, count: int) -> Positions:
    """Where the largest scores are, largest first. Ties keep their order."""
    return np.argsort(-scores, kind="stable")[:count]


class Rows:
    """The bundle's rows stay mapped when items are added. A row that was never set is zeros."""

    def __init__(self, fitted: NDArray[Any]) -> None:
        self.fitted, self.added = fitted, np.zeros((1, *fitted.shape[1:]), fitted.dtype)

    def set(self, position: int, row: ArrayLike) -> None:
        if (at := position - len(self.fitted)) < 0:
            self.fitted[position] = row
            return
        # The last row stays zeros, and stands for all later ones.
        if at + 1 >= len(self.added):
            room = np.zeros((at + 1, *self.added.shape[1:]), self.added.dtype)
            self.added = np.concatenate([self.added, room])
        self.added[at] = row

    def take(self, positions: Positions) -> NDArray[Any]:
        rows = self.fitted.take(positions, axis=0, mode="clip")
        if (is_added := positions >= len(self.fitted)).any():
            rows[is_added] = self.added.take(positions[is_added] - len(self.fitted), axis=0, mode="clip")
        return rows
