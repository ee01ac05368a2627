"""Rank items for a query: choose candidates, score them, apply the rules, cut to k."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reelrank.engine.blend import Mix, Scored, Scorer
from reelrank.engine.candidates import Candidates, candidates_of
from reelrank.engine.engine import Engine
from reelrank.engine.explain import explanations
from reelrank.engine.options import PURPOSES, RankOptions
from reelrank.engine.query import QueryContext
from reelrank.engine.rules.filter import Unmatched
from reelrank.engine.scope import Scope, scope_of
from reelrank.engine.selection import NO_LEADERS, Leaders, RankedItem, Selection
from reelrank.engine.signals.click import probabilities
from reelrank.errors import InputError, NotFoundError
from reelrank.features.encoder import Vocabulary
from reelrank.features.history import History

__all__ = ["RankOptions", "RankedItem", "Ranking", "rank", "rank_all", "similar"]


_RETRAIN = "the serving version was fitted by a release that could not do this; retrain it, or fit again"


class Ranking(NamedTuple):
    items: list[RankedItem]
    unknown: list[str]
    unmatched: Sequence[Unmatched] = ()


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
    scopes = [scope_of(engine.catalogue, options) for _, options in jobs]
    pools = [candidates_of(engine, scorer, row, *job, scopes[row]) for row, job in enumerate(jobs)]
    all_leaders = _leaders(engine, scorer, [options for _, options in jobs], scopes, pools)
    rankings = []
    for row, ((context, options), scope, leaders) in enumerate(zip(jobs, scopes, all_leaders, strict=True)):
        items, positions = leaders.items, leaders.positions
        if not options.is_plain:
            items = Selection(engine, scorer, row, context, options, scope).items(leaders)
            positions = engine.catalogue.locate([item.item_id for item in items]).tolist()
        if options.explain and items:
            found = explanations(
                engine, context, vocabulary, mixes[row], options.purpose, np.array(positions)
            )
            for item, position, (because, why) in zip(items, positions, found, strict=True):
                boosts = scope.lifts.boosts_of(position) if scope and scope.lifts else []
                item.because, item.why, item.rules = because, why, boosts + (item.rules or []) or None
        unknown = queries[row].encoded.unknown + _unknown(engine, options, pools[row], positions)
        rankings.append(Ranking(items, list(dict.fromkeys(unknown)), _unmatched(engine, options, scope)))
    return rankings


def _leaders(
    engine: Engine,
    scorer: Scorer,
    options: Sequence[RankOptions],
    scopes: Sequence[Scope | None],
    pools: Sequence[Candidates],
) -> list[Leaders]:
    leaders, groups = [NO_LEADERS] * len(pools), defaultdict(list)
    for row, pool in enumerate(pools):
        if len(pool.positions):
            groups[_Shape.of(options[row], pool)].append(row)
    for (depth, by_click, prune, _), rows in groups.items():
        lists = [pools[row].positions for row in rows]
        lifts = [scope.lifts_at(pools[row].positions) if (scope := scopes[row]) else None for row in rows]
        found = scorer.best(np.array(rows), lists, depth, by_click, prune, lifts)
        for row, chances, *line in zip(rows, probabilities(found.logits).tolist(), *found, strict=True):
            leaders[row] = Leaders.of(engine.catalogue, pools[row], Scored(*line), chances)
    return leaders


def _unknown(engine: Engine, options: RankOptions, pool: Candidates, chosen: list[int]) -> list[str]:
    catalogue, seeds = engine.catalogue, options.seeds
    has_untrained = pool.ids and pool.positions[pool.positions.argmax()] >= engine.manifest.trained_items
    has_unlisted = seeds and len(catalogue.known_positions(seeds)) < len(seeds)
    return ["item_id"] * bool(has_untrained or has_unlisted) + catalogue.unknown(chosen)


def _unmatched(engine: Engine, options: RankOptions, scope: Scope | None) -> Sequence[Unmatched]:
    found = scope.unmatched if scope else ()
    if not options.pin or options.candidates is not None:
        return found
    pins = enumerate(pin.item_id for pin in options.pin)
    return [
        *found,
        *(Unmatched(f"pin.{at}", one) for at, one in pins if one not in engine.catalogue.positions),
    ]


def similar(engine: Engine, item_id: str, k: int) -> list[RankedItem]:
    if engine.catalogue.offered(item_id) is None:
        raise NotFoundError("no such item, or it is withdrawn")
    # A visitor who has just chosen it steers the search in a bundle that has no content vectors.
    fan = engine.stored_context(None)._replace(history=History([0.0], [item_id], [None]))
    return rank(engine, fan, RankOptions(k, similar_to=[item_id])).items
