"""The one pool of items that a ranking scores. Sources fill it, each within what the request allows."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from reelrank.engine.catalogue import Catalogue
from reelrank.engine.compiled import Floats, Mask, Positions, highest, kernel
from reelrank.engine.features.search import matches
from reelrank.engine.index import MOST_SCANNED, Index
from reelrank.engine.request import Request
from reelrank.engine.scope import Scope, scope_of
from reelrank.engine.seen import all_earlier, seen_items
from reelrank.engine.state.votes import Votes

# Up to this many allowed items, sources would cost more than they save, and all are scored.
MOST_SCORED_WHOLE = 256
# The quotas suit a list of up to this length, and are added once more for each further step.
_USUAL_DEPTH, _DEPTH_STEP = 25, 14
_MATCHES = 48
# Any difference between two boosts counts for more than any between two merits.
_BOOSTS_FIRST = 1e9
# A floor for merits that may lie below 0.
ANY_MERIT = -1e4
_NO_LIFTS, _NONE = np.empty(0, np.float32), np.empty(0, np.int64)


class Nominees(NamedTuple):
    """Items with columns of merits. The pool takes each column's quota of the best above `floor`."""

    positions: Positions
    merits: Floats
    quotas: tuple[int, ...]
    floor: float = 0.0
    # For each request: where its part starts among the positions and among the merits, and its length.
    # Without them, all the items are for every request.
    parts: Positions | None = None


# Given some requests of one batch and their scope. It need not keep within that, which says where to look.
Source = Callable[[Sequence[Request], Scope], Iterable[Nominees]]


def each(source: Callable[[Request, Scope], Iterable[Nominees]]) -> Source:
    """The plain way to write a source: for one request."""

    def for_all(requests: Sequence[Request], scope: Scope) -> Iterator[Nominees]:
        for at, request in enumerate(requests):
            for nominees in source(request, scope):
                parts = np.zeros((len(requests), 3), np.int64)
                parts[at] = (0, 0, len(nominees.positions)) if nominees.parts is None else nominees.parts[0]
                yield nominees._replace(parts=parts)

    return for_all


def voted(requests: Sequence[Request], votes: Votes, quotas: tuple[int, ...]) -> Nominees:
    bounds = votes.bounds.tolist()
    parts = [(bounds[one.row], bounds[one.row], bounds[one.row + 1] - bounds[one.row]) for one in requests]
    return Nominees(votes.items, votes.values, quotas, parts=np.array(parts))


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
    is_open: Mask,
    lifts: Floats,
    positions: Positions,
    merits: Floats,
    quotas: Positions,
    floor: float,
    parts: Positions,
    taken: Positions,
) -> None:
    """Add to each request's row of `taken`, whose first place is its count.

    With boosts, each column also gives its best among the most boosted.
    """
    keys = np.empty(len(positions))
    for request, (start, first, size) in enumerate(parts):
        allowed, own, items = is_open[request], taken[request], positions[start : start + size]
        for column, quota in enumerate(quotas):
            for at in range(size if quota else 0):
                item = np.uint64(items[at])
                keys[at] = (merits[np.uint64(first + at), column] - floor) * (
                    item < len(allowed) and allowed[item]
                )
            for by_boost in range(0 if not quota else 2 if len(lifts) else 1):
                for at in range(size * by_boost):
                    keys[at] += _BOOSTS_FIRST * (100.0 + lifts[items[at]]) if keys[at] > 0 else 0
                for at in highest(keys[:size], quota):
                    own[0] += 1
                    own[own[0]] = items[at]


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


@kernel
def _mark(mask: Mask, positions: Positions, value: bool) -> None:
    for item in positions:
        if item < len(mask):
            mask[item] = value


def depth_factor(request: Request) -> int:
    return 1 + max(0, math.ceil((request.options.depth - _USUAL_DEPTH) / _DEPTH_STEP))


def _allowed(request: Request, within: Mask | None) -> tuple[Scope, Mask, list[str]]:
    """The scope, which of its items are open to this request, and the ids that are not."""
    engine, options, context = request.engine, request.options, request.context
    catalogue, barred = engine.catalogue, [*options.exclude, *options.seeds]
    scope = scope_of(catalogue, options) if within is None else scope_of(catalogue, options).narrowed(within)
    if options.only_seen:
        seen = catalogue.known_positions(seen_items(engine, context, options.only_seen, "only_seen"))
        scope = scope.only(
            np.append(seen, earlier.positions)
            if (earlier := all_earlier(context, options.only_seen))
            else seen
        )
    is_open = scope.allowed.copy()
    is_open[catalogue.stranger] = False
    if types := options.excludes_seen:
        barred += seen_items(engine, context, types, "exclude_seen")
        if earlier := all_earlier(context, types):
            _mark(is_open, earlier.positions, False)
    if barred:
        _mark(is_open, catalogue.locate(barred), False)
    return scope, is_open, barred


def _given(request: Request, ids: Sequence[str], scope: Scope, is_open: Mask, barred: list[str]) -> Pool:
    catalogue, context = request.engine.catalogue, request.context
    positions, stranger = catalogue.locate(ids), catalogue.stranger
    listed = _distinct(is_open, positions, 0)
    if len(listed) == len(ids) or not scope.allowed[stranger]:
        return Pool(listed, scope)
    gone = {*barred, *catalogue.withdrawn_unlisted}
    if earlier := all_earlier(context, request.options.excludes_seen):
        gone.update(earlier.unlisted)
    strangers = (ids[at] for at in np.flatnonzero(positions == stranger).tolist())
    unlisted = [item_id for item_id in dict.fromkeys(strangers) if item_id not in gone]
    return Pool(np.append(listed, np.full(len(unlisted), stranger)), scope, unlisted)


def nearest(index: Index, probes: Floats, request: Request, scope: Scope, quota: int) -> Nominees:
    """For requests like this one, a probe each."""
    # Twice the quota, since the user will have had some of them.
    positions, merits, parts = index.nearest(probes, scope, 2 * quota * depth_factor(request))
    return Nominees(positions, merits, (quota,), ANY_MERIT, parts)


@lru_cache(256)
def _quotas(quotas: tuple[int, ...], factor: int) -> Positions:
    return np.array([quota * factor for quota in quotas])


def gathered(
    requests: Sequence[Request], sources: Iterable[Source], scope: Scope, is_open: Mask
) -> list[Positions]:
    """`is_open` has a row for each request. They have one `depth_factor`."""
    lifts, factor = scope.lifts.amounts if scope.lifts else _NO_LIFTS, depth_factor(requests[0])
    nominees = [one for source in sources for one in source(requests, scope)]
    taken = np.zeros((len(requests), 1 + 2 * factor * sum(sum(one.quotas) for one in nominees)), np.int64)
    for positions, merits, quotas, floor, parts in nominees:
        parts = np.array([(0, 0, len(positions))] * len(requests)) if parts is None else parts
        _take(is_open, lifts, positions, merits, _quotas(quotas, factor), floor, parts, taken)
    rows = zip(requests, is_open, taken, strict=True)
    return [_distinct(allowed, own[1 : 1 + own[0]], 2 * one.options.depth) for one, allowed, own in rows]


def _matching(request: Request, sources: Iterable[Source], scope: Scope, is_open: Mask) -> Pool:
    """A query's best matches, and the pins. Where more match, the sources add those that they like."""
    options, query, count = request.options, request.once(matches), _MATCHES * depth_factor(request)
    found = query.best(len(is_open) if options.exhaustive else count, is_open)[0]
    pins = request.engine.catalogue.locate([pin.item_id for pin in options.pin if pin.position <= options.k])
    positions = _distinct(is_open, np.append(found, pins), 0)
    if len(found) != count:
        return Pool(positions, scope)
    (others,) = gathered([request], sources, scope, is_open[None])
    return Pool(np.append(positions, others[query.relevance_of(others) > 0]), scope, (), False)


def _start(request: Request, sources: Iterable[Source], within: Mask | None) -> tuple[Pool, Mask | None]:
    """The pool, or else the part of it that no source gives, and the items that the sources choose among."""
    options, (scope, is_open, barred) = request.options, _allowed(request, within)
    most, rest = (
        np.inf if options.exhaustive else MOST_SCORED_WHOLE * depth_factor(request),
        Pool(_NONE, scope, (), False),
    )
    if options.candidates is not None:
        given = _given(request, options.candidates, scope, is_open, barred)
        listed, pinned = len(given.positions) - len(given.unlisted), {pin.item_id for pin in options.pin}
        unlisted = [one for at, one in enumerate(given.unlisted) if at < options.depth or one in pinned]
        if listed <= most and not options.query:
            return given, None
        is_open[:] = False
        _mark(is_open, given.positions[:listed], True)
        # A small catalogue is scanned whole, which requests can share.
        scope = scope.narrowed(is_open) if scope.count > MOST_SCANNED else scope
        rest = Pool(given.positions[listed : listed + len(unlisted)], scope, unlisted, False)
    if options.query:
        return _matching(request, sources, scope, is_open), None
    if scope.count <= most + len(barred) + 1 and not rest.unlisted and np.count_nonzero(is_open) <= most:
        return Pool(np.flatnonzero(is_open), scope), None
    return rest, is_open


def pools_of(
    requests: Sequence[Request], sources: Sequence[Source], within: Mask | None = None
) -> list[Pool]:
    """For requests of one batch. Given candidates are the pool, but among very many the sources choose."""
    starts = [_start(request, sources, within) for request in requests]
    pools, alike = [pool for pool, _ in starts], defaultdict(list)
    for at, (pool, is_open) in enumerate(starts):
        if is_open is not None:
            alike[pool.scope, depth_factor(requests[at])].append(at)
    for (scope, _), places in alike.items():
        found = gathered(
            [requests[at] for at in places], sources, scope, np.array([starts[at][1] for at in places])
        )
        for at, positions in zip(places, found, strict=True):
            unlisted = pools[at].unlisted
            pools[at] = Pool(
                np.append(positions, pools[at].positions) if unlisted else positions, scope, unlisted, False
            )
    return pools
