"""The blended score of items for one query."""

import numpy as np

from reelrank.recommender.engine import Engine
from reelrank.scoring.graphs import Floats, Positions
from reelrank.scoring.model import Query, log_sigmoid

# Candidates per run of the pair graph, which bounds its working memory.
_CHUNK = 16384


class Scorer:
    """Does the query's share of the work once, however many items follow."""

    def __init__(self, engine: Engine, query: Query) -> None:
        self._engine = engine
        self.vector, self._hidden, pull = engine.model.query_shares(["vector", "hidden", "pull"], [query])
        self.votes = engine.model.neighbours.votes(query.history, pull[0])

    def score(self, positions: Positions) -> tuple[Floats, Floats]:
        """Return the scores and the click logits."""
        if len(positions) > _CHUNK:
            parts = [self.score(positions[at : at + _CHUNK]) for at in range(0, len(positions), _CHUNK)]
            return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
        engine = self._engine
        model, catalogue, blend = engine.model, engine.catalogue, engine.manifest.blend
        raw, taste = catalogue.shares.score(
            model.pair_graph, ["raw", "taste"], self.vector, self._hidden, positions
        )
        logits = model.logits(raw)
        scores = log_sigmoid(logits)
        scores *= blend.click
        scores += blend.taste * taste
        if blend.neighbours:
            scores += blend.neighbours * model.neighbours.sums(self.votes, positions, catalogue.size)
        if blend.popularity:
            scores += blend.popularity * catalogue.popularity[positions]
        return engine.checked(scores), logits


def best(values: Floats, count: int) -> Positions:
    """Indices of the `count` highest values, highest first. Ties keep their order, so pages agree."""
    if len(values) <= max(count, 128):
        return (-values).argsort(kind="stable")[:count]
    cut = np.partition(values, len(values) - count)[len(values) - count]
    contenders: Positions = (values >= cut).nonzero()[0]
    return contenders.take((-values[contenders]).argsort(kind="stable")[:count])
