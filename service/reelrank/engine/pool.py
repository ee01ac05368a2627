"""The one pool of items that a ranking scores. Sources fill it, each within what the request allows."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from reelrank.engine.catalogue import Catalogue
from reelrank.engine.compiled import Floats, Mask, Positions, highest, kernel
from reelrank.engine.features.search import matches
from reelrank.engine.request import Request
from reelrank.engine.scope import Scope, scope_of
from reelrank.engine.seen import seen_items

# Up to this many allowed items, sources would cost more than they save, and all are scored.
MOST_SCORED_WHOLE = 256
# The quotas suit a list of up to this length, and grow with a longer one.
_USUAL_DEPTH = 16
_MATCHES = 48
# Any difference between two boosts counts for more than any between two merits.
_BOOSTS_FIRST = 1e9
# A floor for merits that may lie below 0.
ANY_MERIT = -1e4
_NO_LIFTS = np.empty(0, np.float32)


class Nominees(NamedTuple):
    """Items with columns of merits. The pool takes each column's quota of the best above `floor`."""

    positions: Positions
    merits: Floats
    quotas: tuple[int, ...]
    floor: float = 0.0


# It need not keep within the scope, which only tells it where to look.
Source = Callable[[Request, Scope], Iterable[Nominees]]


class Pool(NamedTuple):
    positions: Positions
    scope: Scope
    # The caller's ids for the last places, which hold the `stranger`.
    unlisted: Sequence[str] = ()
    # Whether it holds all that the request allows.
    is_whole: bool = True

    def ids(self, catalogue: Catalogue, places: list[int]) -> list[str]:
        ids = [catalogue.ids[at] for at in self.positions.take(places).tolist()]
        if not self.unlisted:
            return ids
        first = len(self.positions) - len(self.unlisted)
        return [
            self.unlisted[place - first] if place >= first else one
            for place, one in zip(places, ids, strict=True)
        ]


@kernel
def _take(
    is_open: Mask, lifts: Floats, positions: Positions, merits: Floats, quotas: Positions, floor: float
) -> Positions:
    """With boosts, each column also gives its best among the most boosted."""
    taken, count = np.empty(2 * quotas.sum(), np.int64), 0
    rows, keys, size = np.empty(len(positions), np.int64), np.empty(len(positions)), 0
    for row, item in enumerate(positions):
        rows[size] = row
        size += item < len(is_open) and is_open[item]
    for column, quota in enumerate(quotas):
        for by_boost in range(0 if not quota else 2 if len(lifts) else 1):
            for at in range(size):
                keys[at] = merits[rows[at], column] - floor
            for at in range(size * by_boost):
                keys[at] += (keys[at] > 0) * _BOOSTS_FIRST * (100.0 + lifts[positions[rows[at]]])
            for at in highest(keys[:size], quota):
                taken[count], count = positions[rows[at]], count + 1
    return taken[:count]


@kernel
def _distinct(is_open: Mask, taken: Positions, least: int) -> Positions:
    """Each open one once, made up to `least` with the catalogue's first, which are the most popular."""
    found, count, item = np.empty(max(len(taken), least), np.int64), 0, 0
    for one in taken:
        if one < len(is_open):
            found[count] = one
            count += is_open[one]
            is_open[one] = False
    while count < least and item < len(is_open):
        found[count] = item
        count, item = count + is_open[item], item + 1
    return found[:count]


def depth_factor(request: Request) -> int:
    return 1 + (request.options.depth - 1) // _USUAL_DEPTH


def _allowed(request: Request) -> tuple[Scope, list[str], Positions]:
    """The scope, and the ids and further positions that are barred from it."""
    engine, options, context = request.engine, request.options, request.context
    scope, barred, earlier = (
        scope_of(engine.catalogue, options),
        [*options.exclude, *options.seeds],
        request.seeds,
    )
    if options.only_seen:
        seen = engine.catalogue.known_positions(seen_items(engine, context, options.only_seen, "only_seen"))
        scope = scope.only(np.append(seen, context.earlier.positions) if context.earlier else seen)
    if types := options.excludes_seen:
        barred += seen_items(engine, context, types, "exclude_seen")
        earlier = context.earlier.positions if context.earlier else earlier
    return scope, barred, earlier


def _given(
    request: Request, ids: Sequence[str], scope: Scope, barred: list[str], earlier: Positions
) -> tuple[Positions, list[str]]:
    """The allowed candidates: the positions of the listed ones, and the ids of the others."""
    catalogue, context = request.engine.catalogue, request.context
    positions, unlisted, stranger = catalogue.locate(ids), [], catalogue.stranger
    is_open = scope.allowed.copy()
    is_open[stranger] = False
    for closed in (catalogue.locate(barred), earlier) if barred or len(earlier) else ():
        is_open[closed[closed < len(is_open)]] = False
    listed = _distinct(is_open, positions, 0)
    if len(listed) < len(ids) and scope.allowed[stranger]:
        gone = {*barred, *catalogue.withdrawn_unlisted}
        gone.update(context.earlier.unlisted if context.earlier and request.options.excludes_seen else ())
        strangers = (ids[at] for at in np.flatnonzero(positions == stranger).tolist())
        unlisted = [item_id for item_id in dict.fromkeys(strangers) if item_id not in gone]
    return listed, unlisted


@lru_cache(256)
def _quotas(quotas: tuple[int, ...], factor: int) -> Positions:
    return np.array(quotas) * factor


def gathered(request: Request, sources: Iterable[Source], scope: Scope, is_open: Mask) -> Positions:
    lifts, factor = scope.lifts.amounts if scope.lifts else _NO_LIFTS, depth_factor(request)
    taken = [
        _take(is_open, lifts, one.positions, one.merits, _quotas(one.quotas, factor), one.floor)
        for source in sources
        for one in source(request, scope)
    ]
    return _distinct(is_open, np.concatenate([request.seeds[:0], *taken]), 2 * request.options.depth)


def _matching(request: Request, sources: Iterable[Source], scope: Scope, is_open: Mask) -> Pool:
    """A query's best matches, and the pins. Where more match, the sources add those that they like."""
    options, query, count = request.options, request.once(matches), _MATCHES * depth_factor(request)
    found = query.best(len(is_open) if options.exhaustive else count, is_open)[0]
    pins = request.engine.catalogue.locate([pin.item_id for pin in options.pin if pin.position <= options.k])
    positions = _distinct(is_open, np.append(found, pins), 0)
    if len(found) != count:
        return Pool(positions, scope)
    others = gathered(request, sources, scope, is_open)
    return Pool(np.append(positions, others[query.relevance_of(others) > 0]), scope, (), False)


def pool_of(request: Request, sources: Iterable[Source], within: Mask | None = None) -> Pool:
    """Given candidates are the pool. Where they are very many, the sources choose among them."""
    options, catalogue = request.options, request.engine.catalogue
    scope, barred, earlier = _allowed(request)
    scope = scope if within is None else scope.narrowed(within)
    most, unlisted = np.inf if options.exhaustive else MOST_SCORED_WHOLE * depth_factor(request), list[str]()
    if options.candidates is not None:
        listed, unlisted = _given(request, options.candidates, scope, barred, earlier)
        if len(listed) <= most and not options.query:
            return Pool(
                np.append(listed, [catalogue.stranger] * len(unlisted)) if unlisted else listed,
                scope,
                unlisted,
            )
        scope, barred, earlier = scope.only(listed), [], earlier[:0]
    is_open = scope.allowed.copy()
    closed = np.concatenate([catalogue.locate(barred), earlier, [catalogue.stranger]])
    is_open[closed[closed < len(is_open)]] = False
    if options.query:
        return _matching(request, sources, scope, is_open)
    if scope.count <= most + len(closed) and not unlisted and np.count_nonzero(is_open) <= most:
        return Pool(np.flatnonzero(is_open), scope)
    positions = gathered(request, sources, scope, is_open)
    unlisted = unlisted[: options.depth]
    return Pool(
        np.append(positions, [catalogue.stranger] * len(unlisted)) if unlisted else positions,
        scope,
        unlisted,
        False,
    )
