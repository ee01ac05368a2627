"""Trade score for variety, by maximal marginal relevance (Carbonell and Goldstein, 1998)."""

import numpy as np

from reelrank.engine.engine import Engine
from reelrank.engine.graphs import Floats, Positions
from reelrank.engine.signals.likeness import directions


def diversified(engine: Engine, positions: Positions, scores: Floats, k: int, diversity: float) -> list[int]:
    """Pick k of these, which are given best first."""
    gains = scores - scores[-1]
    relevance = (1 - diversity) * gains / max(float(gains[0]), 1e-9)
    unit = directions(engine.catalogue, engine.manifest.graphs.fm_width, positions)
    closeness = np.zeros(len(positions), np.float32)
    picked: list[int] = []
    for _ in range(min(k, len(positions))):
        pick = int(np.argmax(relevance - diversity * closeness))
        picked.append(pick)
        relevance[pick] = -np.inf
        closeness = np.maximum(closeness, unit @ unit[pick])
    return picked
