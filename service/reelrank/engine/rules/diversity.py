"""Trade score for variety, by maximal marginal relevance (Carbonell and Goldstein, 1998)."""

from collections.abc import Callable, Iterator

import numpy as np

from reelrank.engine.engine import Engine
from reelrank.engine.graphs import Floats, Positions
from reelrank.engine.signals.likeness import directions


def diversified(
    engine: Engine, positions: Positions, scores: Floats, diversity: float, is_open: Callable[[int], bool]
) -> Iterator[int]:
    """Pick from these, which are given best first. One that is not open when its turn comes is dropped."""
    gains = scores - scores[-1]
    relevance = (1 - diversity) * gains / max(float(gains[0]), 1e-9)
    unit = directions(engine.catalogue, engine.manifest.graphs.fm_width, positions)
    closeness = np.zeros(len(positions), np.float32)
    for _ in range(len(positions)):
        pick = int(np.argmax(relevance - diversity * closeness))
        relevance[pick] = -np.inf
        if is_open(pick):
            yield pick
            closeness = np.maximum(closeness, unit @ unit[pick])
