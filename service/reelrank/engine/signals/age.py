"""How new an item is: 1 when it first appears in the log or is added, then halving."""

from typing import ClassVar

import numpy as np

from reelrank.engine.counts import HALF_LIVES, decay
from reelrank.engine.graphs import Floats, Positions
from reelrank.engine.signals.base import Term
from reelrank.engine.signals.by_time import ByTime

_NAMES = ("1d", "16d")
_RATES = np.array([1 / HALF_LIVES[name] for name in _NAMES], np.float32)


class Age(ByTime):
    terms: ClassVar = {f"age.{name}": Term(prior=0.0, lowest=-3.0) for name in _NAMES}
    cause = "new"

    def values(self, positions: Positions | slice, now: float) -> Floats:
        return decay(now - self.catalogue.counts.records["born"][positions], _RATES)
