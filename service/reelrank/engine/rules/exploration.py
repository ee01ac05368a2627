"""Give some places to items that have had few chances, by Thompson sampling."""

import numpy as np

from reelrank.engine.engine import Engine
from reelrank.engine.graphs import Floats, Positions

# The best untried items by score that take part in the draw.
CONTENDERS = 200
# The standard deviation of the score of an item without any event.
_UNCERTAINTY = 1.5
_rng = np.random.default_rng()


def explored_places(k: int, share: float) -> list[int]:
    """Spread evenly, from the end. A fraction of a place is given that often."""
    count = int(k * share + _rng.random())
    return [k * (step + 1) // count - 1 for step in range(count)]


def drawn(engine: Engine, positions: Positions, scores: Floats) -> Positions:
    """The order of these items under one draw of what their scores may really be."""
    chances = engine.catalogue.counts.chances[positions]
    return (-_rng.normal(scores, _UNCERTAINTY / np.sqrt(1 + chances))).argsort()
