"""How alike items are: for similar items, and for diversity in a ranking."""

import numpy as np
from msgspec import Struct

from reelrank.engine.blend import Scorer
from reelrank.engine.engine import Engine
from reelrank.engine.graphs import Floats, Positions
from reelrank.errors import NotFoundError
from reelrank.features.history import History

_POOL = 1000


class SimilarItem(Struct, gc=False):
    item_id: str
    title: str | None
    score: float


def _directions(engine: Engine, positions: Positions) -> Floats:
    """Unit retrieval vectors, less what all these items have in common."""
    vectors = engine.catalogue.shares.vectors[positions, engine.manifest.graphs.fm_width :]
    vectors -= vectors.mean(axis=0)
    unit: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    return unit


def diversified(engine: Engine, positions: Positions, scores: Floats, k: int, diversity: float) -> list[int]:
    """Pick k of these, given best first, by maximal marginal relevance (Carbonell and Goldstein, 1998)."""
    gains = scores[: len(positions)] - scores[len(positions) - 1]
    relevance = (1 - diversity) * gains / max(float(gains[0]), 1e-9)
    directions = _directions(engine, positions)
    closeness = np.zeros(len(positions), np.float32)
    picked: list[int] = []
    for _ in range(min(k, len(positions))):
        pick = int(np.argmax(relevance - diversity * closeness))
        picked.append(pick)
        relevance[pick] = -np.inf
        closeness = np.maximum(closeness, directions @ directions[pick])
    return picked


def similar(engine: Engine, item_id: str, k: int) -> list[SimilarItem]:
    """Score = the cosine of the retrieval vectors, plus the item-to-item weight scaled to at most 1."""
    catalogue, index = engine.catalogue, engine.model.index
    position = catalogue.offered(item_id)
    if position is None:
        raise NotFoundError("no such item, or it is withdrawn")
    fan = engine.stored_context(None)._replace(history=History([0.0], [item_id], [None]))
    scorer = Scorer(engine, [engine.query(fan)])
    changed = catalogue.changed
    allowed = ~catalogue.withdrawn[: catalogue.size]
    allowed[[position, catalogue.stranger]] = False
    if index is None:
        pool = np.flatnonzero(allowed)
    else:
        found = index.search(scorer.vectors[0], False, _POOL + k, allowed)
        pool = np.unique(np.concatenate([found, scorer.votes.positions[0], changed]))
        pool = pool[allowed[pool]]
    if not len(pool):
        return []
    directions = _directions(engine, np.append(pool, position))
    (votes,) = engine.model.neighbours.sums(scorer.votes, np.arange(1), pool[None], catalogue.size)
    scores = directions[:-1] @ directions[-1] + votes / max(float(np.abs(votes).max()), 1e-9)
    top = (-scores).argsort(kind="stable")[:k]
    return [
        SimilarItem(catalogue.ids[at], catalogue.titles[at], score)
        for at, score in zip(pool[top].tolist(), scores[top].tolist(), strict=True)
    ]
