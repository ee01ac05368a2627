"""Rank items for a situation: choose candidates, score them, cut to k."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct, field

from reelrank.bundle.manifest import Blend
from reelrank.features.encoder import Vocabulary
from reelrank.recommender.engine import Engine
from reelrank.recommender.filters import matching
from reelrank.recommender.reasons import Reason, reasons
from reelrank.recommender.scores import Scored, Scorer, best
from reelrank.recommender.similarity import diversified, diversity_pool
from reelrank.recommender.situation import Situation
from reelrank.scoring.graphs import Positions
from reelrank.scoring.index import EXHAUSTIVE_ITEMS
from reelrank.scoring.model import probabilities

_SHORTLIST = 300
_CLICK_ONLY = Blend(click=1, taste=0, neighbours=0, popularity=0)


class RankOptions(Struct, gc=False):
    k: int = 10
    candidates: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    # None means: only when no candidates are given.
    exclude_seen: bool | None = None
    filter: Mapping[str, object] = field(default_factory=dict)
    order_by: Literal["score", "probability"] = "score"
    diversity: float = 0
    explain: bool = False
    # Take no short cut: the yardstick for the index's recall.
    exhaustive: bool = False


class RankedItem(Struct, gc=False, omit_defaults=True):
    item_id: str
    title: str | None
    score: float
    probability: float
    because: Reason | None = None


class Ranking(NamedTuple):
    items: list[RankedItem]
    unknown: list[str]


class _Pool(NamedTuple):
    # The caller's own ids, or None for a pool from the catalogue.
    ids: list[str] | None
    positions: Positions


def rank(
    engine: Engine, situation: Situation, options: RankOptions, vocabulary: Vocabulary | None = None
) -> Ranking:
    return rank_all(engine, [(situation, options)], vocabulary)[0]


def rank_all(
    engine: Engine, jobs: Sequence[tuple[Situation, RankOptions]], vocabulary: Vocabulary | None = None
) -> list[Ranking]:
    """Each step runs for every job before the next begins, which keeps its code and tables in cache."""
    queries = [engine.query(situation, vocabulary) for situation, _ in jobs]
    scorer = Scorer(engine, queries)
    pools = [_pool(engine, scorer, row, *job) for row, job in enumerate(jobs)]
    depths = [_depth(options, pool) for (_, options), pool in zip(jobs, pools, strict=True)]
    scored = scorer.contenders([pool.positions for pool in pools], depths)
    return [
        _cut(engine, *job, vocabulary, pool, own, query.encoded.unknown)
        for job, pool, own, query in zip(jobs, pools, scored, queries, strict=True)
    ]


def _pool(engine: Engine, scorer: Scorer, row: int, situation: Situation, options: RankOptions) -> _Pool:
    exclude_seen = options.candidates is None if options.exclude_seen is None else options.exclude_seen
    excluded = [*options.exclude, *situation.seen] if exclude_seen else options.exclude
    if options.candidates is None:
        return _Pool(None, _from_catalogue(engine, scorer, row, options, excluded))
    return _Pool(*_from_candidates(engine, options, options.candidates, excluded))


def _depth(options: RankOptions, pool: _Pool) -> int:
    """How many of the highest scores the cut will look at."""
    if options.exhaustive or options.order_by == "probability":
        return len(pool.positions)
    return diversity_pool(options.k) if options.diversity else options.k


def _cut(
    engine: Engine,
    situation: Situation,
    options: RankOptions,
    vocabulary: Vocabulary | None,
    pool: _Pool,
    scored: Scored,
    unknown: list[str],
) -> Ranking:
    catalogue, ids = engine.catalogue, pool.ids
    if not len(pool.positions):
        return Ranking([], unknown)
    if ids and pool.positions.max() >= engine.manifest.trained_items:
        unknown = [*unknown, "item_id"]
    positions = pool.positions[scored.indices]
    order = scored.logits if options.order_by == "probability" else scored.scores
    top = diversified(engine, positions, order, options.k, options.diversity)
    chosen, scores = positions[top].tolist(), scored.scores[top]
    names = [ids[at] for at in scored.indices[top].tolist()] if ids else [catalogue.ids[at] for at in chosen]
    titles = [catalogue.titles[at] for at in chosen]
    items = list(map(RankedItem, names, titles, scores.tolist(), probabilities(scored.logits[top]).tolist()))
    if options.explain:
        found = reasons(engine, situation, vocabulary, positions[top], scores)
        for item, reason in zip(items, found, strict=True):
            item.because = reason
    return Ranking(items, list(dict.fromkeys(unknown + catalogue.unknown(chosen))))


def _from_candidates(
    engine: Engine, options: RankOptions, candidates: Sequence[str], excluded: Sequence[str]
) -> tuple[list[str], Positions]:
    catalogue = engine.catalogue
    distinct = dict.fromkeys(candidates)
    for item_id in distinct.keys() & excluded if excluded else ():
        del distinct[item_id]
    ids = list(distinct)
    positions = catalogue.locate(ids)
    dropped = catalogue.withdrawn[positions]
    if options.filter:
        dropped |= ~matching(catalogue, engine.schema, options.filter, catalogue.size)[positions]
    if not dropped.any():
        return ids, positions
    kept = np.flatnonzero(~dropped)
    return [ids[at] for at in kept.tolist()], positions[kept]


def _from_catalogue(
    engine: Engine, scorer: Scorer, row: int, options: RankOptions, excluded: Sequence[str]
) -> Positions:
    catalogue, index = engine.catalogue, engine.model.index
    barred, changed = catalogue.locate(excluded), catalogue.changed
    size = catalogue.size
    blend = _CLICK_ONLY if options.order_by == "probability" else engine.manifest.blend
    wanted = _SHORTLIST + 5 * options.k

    def shortlist(found: Positions) -> Positions:
        # Besides the index's finds: what the history points at, and what the index has not seen.
        voted, votes = scorer.votes[row]
        return np.unique(np.concatenate([found, voted[best(votes, wanted)], changed]))

    if index and not options.exhaustive and not options.filter:
        # No mask, since making one costs as much as the catalogue is large.
        positions = shortlist(index.search(scorer.vectors[row], blend, wanted + len(barred), None))
        positions = positions[~(catalogue.withdrawn[positions] | np.isin(positions, barred))]
        if len(positions) >= wanted // 2:
            return positions

    allowed = ~catalogue.withdrawn[:size]
    if options.filter:
        allowed &= matching(catalogue, engine.schema, options.filter, size)
    allowed[barred] = allowed[catalogue.stranger] = False
    if index is None or options.exhaustive or np.count_nonzero(allowed) <= EXHAUSTIVE_ITEMS:
        return np.flatnonzero(allowed)
    positions = shortlist(index.search(scorer.vectors[row], blend, wanted, allowed))
    return positions[allowed[positions]]
