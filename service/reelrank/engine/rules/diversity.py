"""Trade score for variety, by maximal marginal relevance (Carbonell and Goldstein, 1998)."""

from collections.abc import Callable, Iterator

import numpy as np

from reelrank.engine.compiled import Floats, Positions
from reelrank.engine.engine import Engine


def _directions(engine: Engine, positions: Positions) -> Floats:
    """The two-tower model's unit vectors, less what all these items have in common."""
    vectors = engine.catalogue.shares.vectors[positions, engine.manifest.graphs.fm_width :]
    vectors -= vectors.mean(axis=0)
    unit: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    return unit


def diversified(
    engine: Engine, positions: Positions, scores: Floats, diversity: float, is_open: Callable[[int], bool]
) -> Iterator[int]:
    """Pick from these, which are given best first. One that is not open when its turn comes is dropped."""
    gains = scores - scores[-1]
    relevance = (1 - diversity) * gains / max(float(gains[0]), 1e-9)
    unit = _directions(engine, positions)
    closeness = np.zeros(len(positions), np.float32)
    for _ in range(len(positions)):
        pick = int(np.argmax(relevance - diversity * closeness))
        relevance[pick] = -np.inf
        if is_open(pick):
            yield pick
            closeness = np.maximum(closeness, unit @ unit[pick])
