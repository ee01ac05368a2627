"""Give some places to items that have had few chances, by Thompson sampling."""

import numpy as np

from reelrank.engine.compiled import Floats, Positions

# The standard deviation of the score of an item without any event.
_UNCERTAINTY = 1.5
_rng = np.random.default_rng()


def explored_places(k: int, share: float) -> list[int]:
    """Spread evenly, from the end. A fraction of a place is given that often."""
    count = int(k * share + _rng.random())
    return [k * (step + 1) // count - 1 for step in range(count)]


def drawn(scores: Floats, chances: Floats) -> Positions:
    """The order of these items under one draw of what their scores may really be."""
    return (-_rng.normal(scores, _UNCERTAINTY / np.sqrt(1 + chances))).argsort()
