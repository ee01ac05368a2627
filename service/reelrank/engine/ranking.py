"""Rank items for a situation: choose candidates, score them, cut to k."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from reelrank.engine.blend import Scorer
from reelrank.engine.candidates import Pool, RankOptions, pool_of
from reelrank.engine.engine import Engine
from reelrank.engine.model import probabilities
from reelrank.engine.query import QueryContext
from reelrank.engine.reasons import Reason, reasons
from reelrank.engine.similarity import diversified
from reelrank.features.encoder import Vocabulary

__all__ = ["RankOptions", "RankedItem", "Ranking", "rank", "rank_all"]


class RankedItem(Struct, gc=False, omit_defaults=True):
    item_id: str
    title: str | None
    score: float
    probability: float
    because: Reason | None = None


class Ranking(NamedTuple):
    items: list[RankedItem]
    unknown: list[str]


class _Shape(NamedTuple):
    """Jobs of one shape are scored together, padded to the longest pool."""

    depth: int
    by_click: bool
    prune: bool
    size_class: int

    @classmethod
    def of(cls, options: RankOptions, pool: Pool) -> "_Shape":
        size_class = len(pool.positions).bit_length() // 2
        return cls(options.depth, options.order_by == "probability", not options.exhaustive, size_class)


def rank(
    engine: Engine, situation: QueryContext, options: RankOptions, vocabulary: Vocabulary | None = None
) -> Ranking:
    return rank_all(engine, [(situation, options)], vocabulary)[0]


def rank_all(
    engine: Engine, jobs: Sequence[tuple[QueryContext, RankOptions]], vocabulary: Vocabulary | None = None
) -> list[Ranking]:
    """Each step runs for every job before the next begins, which keeps its code and tables in cache."""
    queries = [engine.query(situation, vocabulary) for situation, _ in jobs]
    scorer = Scorer(engine, queries)
    pools = [pool_of(engine, scorer, row, known.seen, options) for row, (known, options) in enumerate(jobs)]
    rankings = [Ranking([], query.encoded.unknown) for query in queries]
    groups = defaultdict(list)
    for row, pool in enumerate(pools):
        if len(pool.positions):
            groups[_Shape.of(jobs[row][1], pool)].append(row)
    for (depth, by_click, prune, _), rows in groups.items():
        found = scorer.best(np.array(rows), [pools[row].positions for row in rows], depth, by_click, prune)
        figures = zip(found.scores.tolist(), probabilities(found.logits).tolist(), strict=True)
        orders = found.logits if by_click else found.scores
        for row, indices, order, (scores, chances) in zip(rows, found.indices, orders, figures, strict=True):
            (situation, options), pool = jobs[row], pools[row]
            indices = indices[: len(pool.positions)]
            if options.diversity:
                picks = diversified(engine, pool.positions[indices], order, options.k, options.diversity)
                indices, scores, chances = (
                    indices[picks],
                    *([line[at] for at in picks] for line in (scores, chances)),
                )
            rankings[row] = _ranking(engine, pool, indices, scores, chances, rankings[row].unknown)
            if options.explain:
                _explain(engine, situation, vocabulary, rankings[row].items)
    return rankings


def _ranking(
    engine: Engine,
    pool: Pool,
    indices: np.ndarray,
    scores: list[float],
    chances: list[float],
    unknown: list[str],
) -> Ranking:
    catalogue, ids = engine.catalogue, pool.ids
    chosen = pool.positions.take(indices).tolist()
    names = [ids[at] for at in indices.tolist()] if ids else [catalogue.ids[at] for at in chosen]
    items = list(map(RankedItem, names, [catalogue.titles[at] for at in chosen], scores, chances))
    if ids and pool.positions[pool.positions.argmax()] >= engine.manifest.trained_items:
        unknown = [*unknown, "item_id"]
    return Ranking(items, list(dict.fromkeys(unknown + catalogue.unknown(chosen))))


def _explain(
    engine: Engine, situation: QueryContext, vocabulary: Vocabulary | None, items: list[RankedItem]
) -> None:
    positions = engine.catalogue.locate([item.item_id for item in items])
    scores = np.array([item.score for item in items], np.float32)
    for item, reason in zip(items, reasons(engine, situation, vocabulary, positions, scores), strict=True):
        item.because = reason
