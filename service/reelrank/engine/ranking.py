"""Rank items: send requests through the pipeline, apply the rules, and name what is left."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from reelrank.engine.click import probabilities
from reelrank.engine.engine import Engine
from reelrank.engine.options import RankOptions
from reelrank.engine.pipeline import Scored, scored
from reelrank.engine.pool import Pool, pool_of
from reelrank.engine.query import QueryContext
from reelrank.engine.reasons import Reason, Why, explanations
from reelrank.engine.request import Request, requests_of
from reelrank.engine.rules.filter import Unmatched
from reelrank.engine.selection import Pick, Selection, merits_of
from reelrank.engine.sources import sources_for
from reelrank.errors import NotFoundError
from reelrank.features.encoder import Vocabulary
from reelrank.features.history import History

__all__ = ["RankOptions", "RankedItem", "Ranking", "rank", "rank_all", "similar"]


class RankedItem(Struct, gc=False, omit_defaults=True):
    item_id: str
    title: str | None
    score: float
    probability: float
    explored: bool = False
    because: Reason | None = None
    why: Why | None = None
    # The rules that moved it: "boost.0" for the first boost, "pin", and "max_per" if it passed a better item.
    rules: list[str] | None = None


class Ranking(NamedTuple):
    items: list[RankedItem]
    unknown: list[str]
    unmatched: Sequence[Unmatched] = ()


def rank(
    engine: Engine, context: QueryContext, options: RankOptions, vocabulary: Vocabulary | None = None
) -> Ranking:
    return rank_all(engine, [(context, options)], vocabulary)[0]


def rank_all(
    engine: Engine, jobs: Sequence[tuple[QueryContext, RankOptions]], vocabulary: Vocabulary | None = None
) -> list[Ranking]:
    by_purpose: dict[str, list[Request]] = defaultdict(list)
    for request in (requests := requests_of(engine, jobs, vocabulary)):
        by_purpose[request.options.purpose].append(request)
    rankings = {}
    for alike in by_purpose.values():
        pools = [pool_of(request, sources_for(request.options)) for request in alike]
        for request, found in zip(alike, scored(alike, pools), strict=True):
            rankings[request] = _ranking(request, found, vocabulary)
    return [rankings[request] for request in requests]


def _selected(request: Request, found: Scored) -> tuple[Scored, list[Pick]]:
    """In the rare case that caps use up the pool, it gains items that they still admit."""
    selection = Selection(request, found)
    picks, pool = selection.picks(), found.pool
    while len(picks) < request.options.k and not pool.is_whole:
        admitted = ~selection.caps.full(len(pool.scope.allowed))
        admitted[found.pool.positions] = False
        pool = pool_of(request, sources_for(request.options), admitted)
        if not len(pool.positions):
            break
        both = np.append(pool.positions, found.pool.positions)
        (found,) = scored([request], [found.pool._replace(positions=both)])
        selection = Selection(request, found)
        picks = selection.picks()
    return found, picks


def _ranking(request: Request, found: Scored, vocabulary: Vocabulary | None) -> Ranking:
    options, catalogue, picks = request.options, request.engine.catalogue, list[Pick]()
    if options.is_plain:
        # Ties keep their order, so that pages agree.
        places = (-merits_of(request, found)).argsort(kind="stable")[: options.k]
    else:
        found, picks = _selected(request, found)
        places = np.array([pick.place for pick in picks], np.int64)
    pool, scores = found.pool, found.scores.take(places)
    positions = pool.positions.take(places)
    if (lifts := pool.scope.lifts_at(positions)) is not None:
        scores += lifts
    chosen, chances = positions.tolist(), probabilities(found.logits.take(places)).tolist()
    titles = [catalogue.titles[at] for at in chosen]
    items = list(map(RankedItem, pool.ids(catalogue, places.tolist()), titles, scores.tolist(), chances))
    for item, pick in zip(items, picks, strict=False):
        item.explored = pick.rule == "explore"
        item.rules = [pick.rule] if options.explain and pick.rule and not item.explored else None
    if options.explain and items:
        for item, position, told in zip(
            items, chosen, explanations(request, found, places, vocabulary), strict=True
        ):
            boosts = pool.scope.lifts.boosts_of(position) if pool.scope.lifts else []
            (item.because, item.why), item.rules = told, boosts + (item.rules or []) or None
            if boosts and pool.scope.lifts:
                told[1].terms["boost"] = float(pool.scope.lifts.amounts[position])
    return Ranking(items, _unknown(request, pool, chosen), _unmatched(request, pool))


def _unknown(request: Request, pool: Pool, chosen: list[int]) -> list[str]:
    engine, options, names = request.engine, request.options, request.query.encoded.unknown
    given = pool.scope.members if options.candidates and not pool.is_whole else pool.positions
    has_untrained = (
        options.candidates and len(given) and (pool.unlisted or given.max() >= engine.manifest.trained_items)
    )
    has_unlisted = options.seeds and len(request.seeds) < len(set(options.seeds))
    return list(
        dict.fromkeys(
            names + ["item_id"] * bool(has_untrained or has_unlisted) + engine.catalogue.unknown(chosen)
        )
    )


def _unmatched(request: Request, pool: Pool) -> Sequence[Unmatched]:
    options, listed = request.options, request.engine.catalogue.positions
    if not options.pin or options.candidates is not None:
        return pool.scope.unmatched
    pins = enumerate(pin.item_id for pin in options.pin)
    return [*pool.scope.unmatched, *(Unmatched(f"pin.{at}", one) for at, one in pins if one not in listed)]


def similar(engine: Engine, item_id: str, k: int) -> list[RankedItem]:
    if engine.catalogue.offered(item_id) is None:
        raise NotFoundError("no such item, or it is withdrawn")
    # `probability` is then that of a visitor who has just chosen it.
    fan = engine.stored_context(None)._replace(history=History([0.0], [item_id], [None]))
    return rank(engine, fan, RankOptions(k, similar_to=[item_id])).items
