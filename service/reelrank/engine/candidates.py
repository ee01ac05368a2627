"""Which items a ranking chooses from."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from reelrank.engine.blend import Scorer
from reelrank.engine.catalogue import Mask
from reelrank.engine.engine import Engine
from reelrank.engine.graphs import Positions
from reelrank.engine.index import Index
from reelrank.engine.options import RankOptions
from reelrank.engine.query import Earlier, QueryContext
from reelrank.engine.scope import Scope, Tiers

_SHORTLIST, _SIMILAR_SHORTLIST = 50, 1000
_MOST_OVERFETCHED = 500
# One search without a mask serves each tier that is expected to have enough among this many results.
_MOST_SHARED = 1000
_NOTHING = Earlier(np.empty(0, np.int64), frozenset())
# The trends' leaders hold a trending list of this length, counting what is left out of it.
_LONGEST_LED = 64


class Candidates(NamedTuple):
    # The caller's own ids, or None for candidates from the catalogue.
    ids: Sequence[str] | None
    positions: Positions


def candidates_of(
    engine: Engine, scorer: Scorer, row: int, context: QueryContext, options: RankOptions, scope: Scope | None
) -> Candidates:
    catalogue, excluded = engine.catalogue, [*options.exclude, *options.seeds]
    earlier = context.earlier or _NOTHING
    if options.excludes_seen:
        excluded += context.seen
    if options.only_seen:
        seen = np.append(catalogue.known_positions(context.seen), earlier.positions)
        had = np.zeros(catalogue.size, bool)
        had[seen] = True
        scope = (scope or Scope.whole(catalogue)).narrowed(had)
    earlier = earlier if options.excludes_seen else _NOTHING
    if options.candidates is not None:
        return _from_candidates(engine, options.candidates, excluded, earlier, scope)
    barred = np.concatenate([catalogue.locate(excluded), earlier.positions, [catalogue.stranger]])
    return Candidates(None, _from_catalogue(engine, scorer, row, options, barred, scope))


def _from_candidates(
    engine: Engine, ids: Sequence[str], excluded: Sequence[str], earlier: Earlier, scope: Scope | None
) -> Candidates:
    catalogue = engine.catalogue
    kept_ids = set(ids)
    kept_ids.difference_update(excluded, kept_ids & catalogue.withdrawn_unlisted, kept_ids & earlier.unlisted)
    if len(kept_ids) < len(ids):
        ids = [item_id for item_id in dict.fromkeys(ids) if item_id in kept_ids]
    positions = catalogue.locate(ids)
    dropped = ~scope.allows(positions) if scope else catalogue.withdrawn.take(positions)
    if len(earlier.positions):
        dropped |= np.isin(positions, earlier.positions)
    if not np.count_nonzero(dropped):
        return Candidates(ids, positions)
    kept = np.flatnonzero(~dropped)
    return Candidates([ids[at] for at in kept.tolist()], positions[kept])


def _from_catalogue(
    engine: Engine, scorer: Scorer, row: int, options: RankOptions, barred: Positions, scope: Scope | None
) -> Positions:
    catalogue, index = engine.catalogue, None if options.exhaustive else engine.index
    if options.order_by == "trending" and (scope or len(barred) + options.depth > _LONGEST_LED):
        index = None
    if index is None:
        allowed = scope.allowed.copy() if scope else ~catalogue.withdrawn[: catalogue.size]
        allowed[barred[barred < len(allowed)] if scope else barred] = False
        return allowed.nonzero()[0]

    search, extra = _Search(engine, index, scorer, row, options), len(barred)
    if scope is None and extra < _MOST_OVERFETCHED:
        # No mask, since making one costs as much as the catalogue is large.
        found = search.nearest(search.wanted + extra)
        if 4 * np.count_nonzero(catalogue.withdrawn.take(found)) < search.wanted:
            positions = search.shortlist([found], barred)
            return positions.compress(~catalogue.withdrawn.take(positions))
    scope = scope or Scope.whole(catalogue)
    if extra >= _MOST_OVERFETCHED:
        unbarred = np.ones(catalogue.size, bool)
        unbarred[barred] = False
        scope, extra = scope.narrowed(unbarred), 1
    positions = search.shortlist(list(search.by_tier(scope.tiers, barred, extra)), barred)
    return positions.compress(scope.allows(positions))


class _Search:
    """One query's shortlist of a large catalogue."""

    def __init__(self, engine: Engine, index: Index, scorer: Scorer, row: int, options: RankOptions) -> None:
        self._index, self._by_click = index, options.order_by == "probability"
        signals = engine.signals
        weights = signals.mix({"click": 1}).weights if self._by_click else scorer.weights[row]
        self._probe = signals.index_probes(scorer.queries.repeated(row, 1), weights[None])[0]
        # The index knows the two-tower model exactly and the click model roughly.
        named = dict(zip(signals.terms, weights.tolist(), strict=True))
        is_rough = named["click"] > 4 * named.get("two_tower", 0)
        self.wanted = (8 if is_rough else 1) * _SHORTLIST + 3 * options.depth
        if options.seeds:
            self.wanted = _SIMILAR_SHORTLIST + options.depth
        self._others = [engine.catalogue.changed, *scorer.nominees(row)]

    def nearest(self, count: int, allowed: Mask | None = None, scan_for: int | None = None) -> Positions:
        return self._index.search(self._probe, self._by_click, count, allowed, scan_for or count)

    def by_tier(self, tiers: Tiers, barred: Positions, extra: int) -> Iterator[Positions]:
        """Each tier's best, since a boost may lift them past all others.

        Once enough of the overall best lie in the tiers so far, nothing deeper in a lower one can win.
        """
        wanted, enough, size = self.wanted, self.wanted // 2, len(tiers.numbers)
        # Enough results for the most lifted tiers that are common enough, with a margin for chance.
        counts = (math.ceil(1.25 * enough * size / max(total, 1)) for total in accumulate(tiers.sizes))
        count = next((count for count in counts if count <= max(_MOST_SHARED, 2 * wanted)), 0)
        hits = np.empty(0, np.int64)
        if count:
            hits = self.nearest(max(count, wanted) + extra, scan_for=wanted + extra)
        numbers = tiers.numbers.take(hits, mode="clip")
        barred_numbers = tiers.numbers.take(barred, mode="clip")
        covered = 0
        for tier in range(len(tiers.sizes)):
            own, spare = hits.compress(numbers == tier), int(np.count_nonzero(barred_numbers == tier))
            covered += max(0, len(own) - spare)
            if covered >= enough:
                yield own[: wanted + spare]
            elif tier in tiers.members:
                yield tiers.members[tier]
            else:
                yield own
                yield self.nearest(wanted + spare, tiers.numbers == tier)

    def shortlist(self, found: list[Positions], barred: Positions) -> Positions:
        return _difference(np.concatenate([*found, *self._others]), barred)


def _difference(positions: Positions, barred: Positions) -> Positions:
    """`np.setdiff1d` by one sort: a barred position comes just before its twins, which then look repeated."""
    marked = np.concatenate([[-2], 2 * barred, 2 * positions + 1], dtype=np.int32)
    marked.sort()
    is_first = (marked[1:] & 1) * (marked[1:] - marked[:-1]) > 1
    return np.asarray(marked[1:].compress(is_first) >> 1, np.int64)
