"""How far an item's recent likes exceed its long-run share, at each half-life.

log(recent + k share) = log(k share) + log(1 + recent / (k share)), and popularity is the first part. So a
quiet service falls back to popularity, and one like is worth less than the k that the favourite starts with.
"""

from typing import ClassVar

import numpy as np

from reelrank.engine.catalogue import Catalogue
from reelrank.engine.counts import HALF_LIVES
from reelrank.engine.graphs import Floats, Positions
from reelrank.engine.signals.base import Term
from reelrank.engine.signals.by_time import ByTime

FAVOURITES_START = 4.0
# What a blend gives these terms in all, at the least, so that an item can climb where the log had no trends.
LEAST_WEIGHT = 0.5
SURGE = "trending.surge"


def lifts(catalogue: Catalogue, positions: Positions | slice, likes: Floats) -> Floats:
    """`likes` are [..., half-lives]."""
    below_favourite = np.exp(catalogue.most_popular - catalogue.popularity[positions])
    found: Floats = np.log1p(likes * (below_favourite / np.float32(FAVOURITES_START))[..., None])
    return found


class Trending(ByTime):
    terms: ClassVar = {
        **{f"trending.{name}": Term(prior=0.15) for name in HALF_LIVES},
        # Not learned: it makes up the least weight, and so must not follow an old item's few stray likes.
        SURGE: Term(prior=0.0, precision=1e6),
    }
    cause = "trend"

    def values(self, positions: Positions | slice, now: float) -> Floats:
        likes = self.catalogue.counts.recent_likes(positions, now)
        surge = np.maximum(likes[..., -1:] - self.catalogue.popularity[positions][..., None], 0)
        return lifts(self.catalogue, positions, np.concatenate([likes, surge], -1))
