"""Figures with standard errors that allow for one user's rows being alike."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from reelrank_training.arrays import Flags, Floats, Ints

# Standard errors that a difference must exceed: chance does so once in a hundred times, one-sided.
BEYOND_NOISE = 2.33


@dataclass(frozen=True)
class Estimate:
    """`influence` is each row's share of the estimate's error. Subtracting two pairs them row by row."""

    value: float
    influence: Floats
    users: Ints

    @classmethod
    def mean(cls, values: Floats, users: Ints) -> "Estimate":
        return cls(float(values.mean()), (values - values.mean()) / len(values), users)

    @classmethod
    def exact(cls, value: float) -> "Estimate":
        return cls(value, np.zeros(1), np.zeros(1, int))

    @classmethod
    def root_mean_square(cls, values: Floats, users: Ints) -> "Estimate":
        squares = cls.mean(values**2, users)
        root = math.sqrt(squares.value)
        return cls(root, squares.influence / max(2 * root, 1e-9), users)

    @classmethod
    def auc(cls, clicked: Flags, scores: Floats, users: Ints) -> "Estimate":
        """By DeLong's placements: the share of the other class that a row is rightly ordered against."""
        placements, influence = rankdata(scores), np.zeros(len(scores))
        placements[clicked] = (placements[clicked] - rankdata(scores[clicked])) / (~clicked).sum()
        placements[~clicked] = 1 - (placements[~clicked] - rankdata(scores[~clicked])) / clicked.sum()
        value = float(placements[clicked].mean())
        for members in (clicked, ~clicked):
            influence[members] = (placements[members] - value) / members.sum()
        return cls(value, influence, users)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.influence - other.influence, self.users)

    @property
    def error(self) -> float:
        """Never less than that of independent rows: a single user's influence adds up to 0."""
        by_user = np.bincount(self.users, self.influence)
        return float(max(np.linalg.norm(by_user), np.linalg.norm(self.influence)))

    @property
    def chance(self) -> float:
        """How far chance alone may move it."""
        return BEYOND_NOISE * self.error
