"""Lift or bury the items that match a filter, by adding log(`by`) to their scores."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reelrank.engine.catalogue import Catalogue
from reelrank.engine.compiled import Floats, Mask
from reelrank.engine.rules.filter import Filter, Unmatched, matching


class Boost(NamedTuple):
    filter: Filter
    by: float


class Lifts(NamedTuple):
    """By catalogue position: what the boosts add together, and which items each one matches."""

    amounts: Floats
    masks: list[Mask]
    unmatched: list[Unmatched]

    def boosts_of(self, position: int) -> list[str]:
        return [f"boost.{at}" for at, mask in enumerate(self.masks) if mask[position]]


def lifts_of(catalogue: Catalogue, boosts: Sequence[Boost], size: int) -> Lifts:
    lifts = Lifts(np.zeros(size, np.float32), [], [])
    for at, boost in enumerate(boosts):
        mask, unmatched = matching(catalogue, boost.filter, size, f"boost.{at}.filter")
        lifts.amounts[:] += mask * np.float32(math.log(boost.by))
        lifts.masks.append(mask)
        lifts.unmatched.extend(unmatched)
    return lifts
