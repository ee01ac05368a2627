"""Rank items for a query: choose candidates, score them, apply the rules, cut to k."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from reelrank.engine.blend import Mix, Scored, Scorer
from reelrank.engine.candidates import Candidates, candidates_of
from reelrank.engine.counts import FEW_CHANCES
from reelrank.engine.engine import Engine
from reelrank.engine.explain import Reason, Why, explanations
from reelrank.engine.options import PURPOSES, RankOptions
from reelrank.engine.query import QueryContext
from reelrank.engine.rules.diversity import diversified
from reelrank.engine.rules.exploration import CONTENDERS, drawn, explored_places
from reelrank.engine.signals.click import probabilities
from reelrank.errors import InputError, NotFoundError
from reelrank.features.encoder import Vocabulary
from reelrank.features.history import History

__all__ = ["RankOptions", "RankedItem", "Ranking", "rank", "rank_all", "similar"]


_RETRAIN = "the serving version was fitted by a release that could not do this; retrain it, or fit again"


class RankedItem(Struct, gc=False, omit_defaults=True):
    item_id: str
    title: str | None
    score: float
    probability: float
    explored: bool = False
    because: Reason | None = None
    why: Why | None = None


class Ranking(NamedTuple):
    items: list[RankedItem]
    unknown: list[str]


class _Shape(NamedTuple):
    """Jobs of one shape are scored together, padded to the longest list of candidates."""

    depth: int
    by_click: bool
    prune: bool
    size_class: int

    @classmethod
    def of(cls, options: RankOptions, candidates: Candidates) -> "_Shape":
        size_class = len(candidates.positions).bit_length() // 2
        return cls(options.depth, options.order_by == "probability", not options.exhaustive, size_class)


def _mix(engine: Engine, context: QueryContext, options: RankOptions) -> Mix:
    signals, purpose = engine.signals, options.purpose
    if options.explore and not engine.catalogue.counts.fitted:
        raise InputError("explore", _RETRAIN)
    if purpose is None:
        return signals.for_history(len(context.history))
    if purpose not in signals.by_purpose:
        raise InputError(PURPOSES[purpose], _RETRAIN)
    return signals.by_purpose[purpose]


def rank(
    engine: Engine, context: QueryContext, options: RankOptions, vocabulary: Vocabulary | None = None
) -> Ranking:
    return rank_all(engine, [(context, options)], vocabulary)[0]


def rank_all(
    engine: Engine, jobs: Sequence[tuple[QueryContext, RankOptions]], vocabulary: Vocabulary | None = None
) -> list[Ranking]:
    """Each step runs for every job before the next begins, which keeps its code and tables in cache."""
    jobs = [(job[0]._replace(seeds=job[1].seeds), job[1]) if job[1].seeds else job for job in jobs]
    queries = [engine.query(context, vocabulary) for context, _ in jobs]
    mixes = [_mix(engine, *job) for job in jobs]
    scorer = Scorer(engine.signals, engine.queries(queries), mixes)
    pools = [candidates_of(engine, scorer, row, *job) for row, job in enumerate(jobs)]
    rankings = [Ranking([], query.encoded.unknown) for query in queries]
    groups = defaultdict(list)
    for row, pool in enumerate(pools):
        if len(pool.positions):
            groups[_Shape.of(jobs[row][1], pool)].append(row)
    for (depth, by_click, prune, _), rows in groups.items():
        found = scorer.best(np.array(rows), [pools[row].positions for row in rows], depth, by_click, prune)
        for row, chances, *line in zip(rows, probabilities(found.logits).tolist(), *found, strict=True):
            context, options = jobs[row]
            items, unknown = _cut(engine, pools[row], Scored(*line), chances, options)
            if options.explore:
                items = _with_explored(engine, scorer, row, context, options, items)
            if options.seeds and len(engine.catalogue.known_positions(options.seeds)) < len(options.seeds):
                unknown.append("item_id")
            rankings[row] = Ranking(items, list(dict.fromkeys(rankings[row].unknown + unknown)))
            if options.explain:
                positions = engine.catalogue.locate([item.item_id for item in items])
                found_why = explanations(engine, context, vocabulary, mixes[row], options.purpose, positions)
                for item, (because, why) in zip(items, found_why, strict=True):
                    item.because, item.why = because, why
    return rankings


def _with_explored(
    engine: Engine,
    scorer: Scorer,
    row: int,
    context: QueryContext,
    options: RankOptions,
    items: list[RankedItem],
) -> list[RankedItem]:
    places, catalogue = explored_places(len(items), options.explore), engine.catalogue
    kept = items[: len(items) - len(places)]
    wide = replace(
        options, k=CONTENDERS, diversity=0, exclude=[*options.exclude, *(one.item_id for one in kept)]
    )
    pool = candidates_of(
        engine, scorer, row, context, wide, catalogue.counts.chances[: catalogue.size] < FEW_CHANCES
    )
    if not places or not len(pool.positions):
        return items
    best = Scored(
        *(part[0] for part in scorer.best(np.array([row]), [pool.positions], CONTENDERS, False, True))
    )
    untried = _cut(engine, pool, best, probabilities(best.logits).tolist(), wide).items
    order = drawn(engine, pool.positions[best.indices], best.scores)
    chosen = [replace(untried[at], explored=True) for at in order[: len(places)].tolist()]
    rest = [item for item in items if all(item.item_id != one.item_id for one in chosen)]
    for place, item in zip(places, chosen, strict=False):
        rest.insert(place, item)
    return rest[: len(items)]


def _cut(
    engine: Engine, pool: Candidates, best: Scored, chances: list[float], options: RankOptions
) -> Ranking:
    catalogue, ids = engine.catalogue, pool.ids
    indices, scores = best.indices[: len(pool.positions)], best.scores
    if options.diversity:
        order = (best.logits if options.order_by == "probability" else scores)[: len(indices)]
        picks = diversified(engine, pool.positions[indices], order, options.k, options.diversity)
        indices, scores, chances = indices[picks], scores[picks], [chances[at] for at in picks]
    chosen = pool.positions.take(indices).tolist()
    names = [ids[at] for at in indices.tolist()] if ids else [catalogue.ids[at] for at in chosen]
    items = list(map(RankedItem, names, [catalogue.titles[at] for at in chosen], scores.tolist(), chances))
    has_untrained = ids and pool.positions[pool.positions.argmax()] >= engine.manifest.trained_items
    return Ranking(items, ["item_id"] * bool(has_untrained) + catalogue.unknown(chosen))


def similar(engine: Engine, item_id: str, k: int) -> list[RankedItem]:
    if engine.catalogue.offered(item_id) is None:
        raise NotFoundError("no such item, or it is withdrawn")
    # A visitor who has just chosen it steers the search in a bundle that has no content vectors.
    fan = engine.stored_context(None)._replace(history=History([0.0], [item_id], [None]))
    return rank(engine, fan, RankOptions(k, similar_to=[item_id])).items
