"""Rank items: send requests through the pipeline, apply the rules, and name what is left."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from reelrank.engine.click import probabilities
from reelrank.engine.compiled import Floats
from reelrank.engine.engine import Engine
from reelrank.engine.options import RankOptions
from reelrank.engine.pipeline import Scored, scored
from reelrank.engine.pool import Pool, pools_of
from reelrank.engine.query import QueryContext
from reelrank.engine.reasons import Reason, Why, explanations
from reelrank.engine.request import Request, requests_of
from reelrank.engine.rules.filter import Unmatched
from reelrank.engine.rules.variants import variants_of, with_variants
from reelrank.engine.seen import seen_items
from reelrank.engine.selection import Pick, Selection, merits_of
from reelrank.engine.sources import sources_for
from reelrank.errors import NotFoundError
from reelrank.features.columns import GROUP_ID
from reelrank.features.encoder import Vocabulary
from reelrank.features.history import History

__all__ = ["RankOptions", "RankedItem", "Ranking", "rank", "rank_all", "similar"]

# The lists whose scores are logarithms of a chance or of a count.
_CHANCES = ("next", "basket", "trending", "popular")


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
    return rank_requests(requests_of(engine, jobs, vocabulary), vocabulary)


def rank_requests(requests: Sequence[Request], vocabulary: Vocabulary | None) -> list[Ranking]:
    rankings = _rank_narrowed(list(map(_narrowed, requests)), vocabulary)
    return [_filled(*pair, vocabulary) for pair in zip(requests, rankings, strict=True)]


def _rank_narrowed(requests: Sequence[Request], vocabulary: Vocabulary | None) -> list[Ranking]:
    by_purpose: dict[object, list[Request]] = defaultdict(list)
    for request in requests:
        by_purpose[request.batch, request.options.purpose, request.options.order_by].append(request)
    rankings = {}
    for alike in by_purpose.values():
        pools = pools_of(alike, sources_for(alike[0].options))
        for request, (found, gains) in zip(alike, _scored(alike, pools), strict=True):
            rankings[request] = _ranking(request, found, gains, vocabulary)
    return [rankings[request] for request in requests]


def changed(request: Request, options: RankOptions) -> Request:
    """For options with the same seeds and query. What was found for the one request serves the other."""
    other = copy(request)
    other.options = options
    return other


def _narrowed(request: Request) -> Request:
    """Leave out what was shown. Leaving out a variant leaves out its product, and a list has one of each."""
    engine, options = request.engine, request.options
    has_variants = variants_of(engine.catalogue) is not None
    if not (has_variants or options.shown):
        return request
    barred, caps = list(options.exclude), options.max_per
    if has_variants:
        types = options.excludes_seen
        seen = seen_items(engine, request.context, types, "exclude_seen") if types else ()
        barred = with_variants(engine.catalogue, [*barred, *options.seeds, *seen])
        caps = caps if GROUP_ID in map(str.casefold, caps) else {**caps, GROUP_ID: 1}
    pinned = {pin.item_id for pin in options.pin if pin.position <= options.k}
    barred += (one for one in with_variants(engine.catalogue, options.shown) if one not in pinned)
    return changed(request, replace(options, exclude=barred, max_per=caps))


def _filled(request: Request, ranking: Ranking, vocabulary: Vocabulary | None) -> Ranking:
    """Where too few items are fresh, those that were shown longest ago come back."""
    options = request.options
    if not options.shown or not (missing := options.k - len(ranking.items)):
        return ranking

    def ranked(**changes: Any) -> Ranking:
        request_again = _narrowed(changed(request, replace(options, **changes)))
        return _rank_narrowed([request_again], vocabulary)[0]

    offered = set(options.shown if options.candidates is None else options.candidates)
    shown = [one for one in options.shown if one in offered]
    plain: dict[str, Any] = {
        "shown": (),
        "pin": (),
        "max_per": {},
        "diversity": 0,
        "explore": 0,
        "explain": False,
    }
    allowed = ranked(k=len(shown) + 1, candidates=shown, exclude_seen=options.excludes_seen, **plain).items
    waiting = {item.item_id for item in allowed}.difference(item.item_id for item in ranking.items)
    ranking = ranked(shown=[one for one in shown if one in waiting][:-missing])
    # Caps may refuse the very items that came back.
    return ranked(shown=()) if len(ranking.items) < options.k and len(waiting) > missing else ranking


def _scored(requests: Sequence[Request], pools: Sequence[Pool]) -> list[tuple[Scored, Floats | None]]:
    """Each pool, with what its items gain from their variants, even those that the request leaves out."""
    if not (variants := variants_of(requests[0].engine.catalogue)):
        return [(found, None) for found in scored(requests, pools)]
    wider = [
        one._replace(positions=np.append(variants.others(one.positions), one.positions)) for one in pools
    ]
    results: list[tuple[Scored, Floats | None]] = []
    for request, pool, found in zip(requests, pools, scored(requests, wider), strict=True):
        count, options = len(pool.positions), request.options
        gains = variants.gains(found.pool.positions, found.scores, count, options.purpose in _CHANCES)
        # Unlisted candidates share one position, and are no variants of each other.
        gains[count - len(pool.unlisted) if options.order_by != "probability" else 0 :] = 0
        own = [None if part is None else part[len(part) - count :] for part in found[1:]]
        results.append((Scored(pool, *own), gains))  # type: ignore[arg-type]
    return results


def _selected(
    request: Request, found: Scored, gains: Floats | None
) -> tuple[Scored, Floats | None, list[Pick]]:
    """In the rare case that caps use up the pool, it gains items that they still admit."""
    pool = found.pool
    while True:
        merits = merits_of(request, found)
        selection = Selection(request, found, merits if gains is None else merits + gains)
        if len(picks := selection.picks()) >= request.options.k or pool.is_whole:
            return found, gains, picks
        admitted = ~selection.caps.full(len(pool.scope.allowed))
        admitted[found.pool.positions] = False
        (pool,) = pools_of([request], sources_for(request.options), admitted)
        if not len(pool.positions):
            return found, gains, picks
        both = np.append(pool.positions, found.pool.positions)
        ((found, gains),) = _scored([request], [found.pool._replace(positions=both)])


def _ranking(request: Request, found: Scored, gains: Floats | None, vocabulary: Vocabulary | None) -> Ranking:
    options, catalogue, picks = request.options, request.engine.catalogue, list[Pick]()
    if options.is_plain:
        # Ties keep their order, so that pages agree.
        places = (-merits_of(request, found)).argsort(kind="stable")[: options.k]
    else:
        found, gains, picks = _selected(request, found, gains)
        places = np.array([pick.place for pick in picks], np.int64)
    pool, scores = found.pool, found.scores.take(places)
    positions = pool.positions.take(places)
    if (lifts := pool.scope.lifts_at(positions)) is not None:
        scores += lifts
    if gains is not None:
        scores += gains.take(places)
    chosen, chances = positions.tolist(), probabilities(found.logits.take(places))
    titles = [catalogue.titles[at] for at in chosen]
    items = list(map(RankedItem, pool.ids(catalogue, places.tolist()), titles, scores.tolist(), chances))
    for item, pick in zip(items, picks, strict=False):
        item.explored = pick.rule == "explore"
        item.rules = [pick.rule] if options.explain and pick.rule and not item.explored else None
    if options.explain and items:
        reasons = explanations(request, found, places, vocabulary)
        for item, place, position, told in zip(items, places, chosen, reasons, strict=True):
            if gains is not None and gains[place]:
                told[1].terms["variants"] = float(gains[place])
            boosts = pool.scope.lifts.boosts_of(position) if pool.scope.lifts else []
            (item.because, item.why), item.rules = told, boosts + (item.rules or []) or None
            if boosts and pool.scope.lifts:
                told[1].terms["boost"] = float(pool.scope.lifts.amounts[position])
    return Ranking(items, _unknown(request, pool, chosen), _unmatched(request, pool))


def _unknown(request: Request, pool: Pool, chosen: list[int]) -> list[str]:
    engine, options, names = request.engine, request.options, request.query.encoded.unknown
    given = pool.positions
    has_untrained = (
        options.candidates
        and len(given)
        and (pool.unlisted or given[given.argmax()] >= engine.manifest.trained_items)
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
