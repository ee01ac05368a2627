"""Which items a ranking chooses from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reelrank.engine.blend import Scorer
from reelrank.engine.catalogue import Mask
from reelrank.engine.engine import Engine
from reelrank.engine.graphs import Positions
from reelrank.engine.index import EXHAUSTIVE_ITEMS, Index
from reelrank.engine.options import RankOptions
from reelrank.engine.query import Earlier, QueryContext
from reelrank.engine.rules.filter import matching

_SHORTLIST, _SIMILAR_SHORTLIST = 50, 1000
_MOST_OVERFETCHED = 500
_NOTHING = Earlier(np.empty(0, np.int64), frozenset())
# The trends' leaders hold a trending list of this length, counting what is left out of it.
_LONGEST_LED = 64


class Candidates(NamedTuple):
    # The caller's own ids, or None for candidates from the catalogue.
    ids: Sequence[str] | None
    positions: Positions


def candidates_of(
    engine: Engine,
    scorer: Scorer,
    row: int,
    context: QueryContext,
    options: RankOptions,
    within: Mask | None = None,
) -> Candidates:
    """`within` narrows the catalogue further than the options do."""
    catalogue, excluded = engine.catalogue, [*options.exclude, *options.seeds]
    earlier = context.earlier or _NOTHING
    if options.excludes_seen:
        excluded += context.seen
    # One reading of the size, since items may be added meanwhile.
    size = catalogue.size if within is None else len(within)
    if options.filter:
        passing = matching(catalogue, engine.schema, options.filter, size)
        within = passing if within is None else within & passing
    if options.only_seen:
        had = np.zeros(catalogue.size, bool)
        had[np.append(catalogue.known_positions(context.seen), earlier.positions)] = True
        within = had[:size] if within is None else within & had[:size]
    earlier = earlier if options.excludes_seen else _NOTHING
    if options.candidates is not None:
        return _from_candidates(engine, options.candidates, excluded, earlier, within)
    barred = np.concatenate([catalogue.locate(excluded), earlier.positions, [catalogue.stranger]])
    return Candidates(None, _from_catalogue(engine, scorer, row, options, barred, within))


def _from_candidates(
    engine: Engine, ids: Sequence[str], excluded: Sequence[str], earlier: Earlier, within: Mask | None
) -> Candidates:
    catalogue = engine.catalogue
    kept_ids = set(ids)
    kept_ids.difference_update(excluded, kept_ids & catalogue.withdrawn_unlisted, kept_ids & earlier.unlisted)
    if len(kept_ids) < len(ids):
        ids = [item_id for item_id in dict.fromkeys(ids) if item_id in kept_ids]
    positions = catalogue.locate(ids)
    dropped = catalogue.withdrawn.take(positions)
    if within is not None:
        dropped |= ~_passes(within, positions)
    if len(earlier.positions):
        dropped |= np.isin(positions, earlier.positions)
    if not np.count_nonzero(dropped):
        return Candidates(ids, positions)
    kept = np.flatnonzero(~dropped)
    return Candidates([ids[at] for at in kept.tolist()], positions[kept])


def _from_catalogue(
    engine: Engine, scorer: Scorer, row: int, options: RankOptions, barred: Positions, within: Mask | None
) -> Positions:
    catalogue, index = engine.catalogue, None if options.exhaustive else engine.index
    if options.order_by == "trending" and (within is not None or len(barred) + options.depth > _LONGEST_LED):
        index = None
    search = _Search(engine, index, scorer, row, options) if index else None
    if search and within is None and len(barred) < _MOST_OVERFETCHED:
        # No mask, since making one costs as much as the catalogue is large.
        found = search.nearest(len(barred))
        if 4 * np.count_nonzero(catalogue.withdrawn.take(found)) < search.wanted:
            positions = search.shortlist(found, barred)
            return positions.compress(~catalogue.withdrawn.take(positions))

    allowed = (
        ~catalogue.withdrawn[: catalogue.size]
        if within is None
        else within & ~catalogue.withdrawn[: len(within)]
    )
    allowed[barred[barred < len(allowed)]] = False
    if search is None or np.count_nonzero(allowed) <= EXHAUSTIVE_ITEMS:
        return allowed.nonzero()[0]
    positions = search.shortlist(search.nearest(0, allowed), barred)
    return positions[_passes(allowed, positions)]


def _passes(mask: Mask, positions: Positions) -> Mask:
    """An item that was added after the mask was made does not."""
    return mask.take(positions, mode="clip") & (positions < len(mask))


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

    def nearest(self, extra: int, allowed: Mask | None = None) -> Positions:
        return self._index.search(self._probe, self._by_click, self.wanted + extra, allowed)

    def shortlist(self, found: Positions, barred: Positions) -> Positions:
        return _difference(np.concatenate([found, *self._others]), barred)


def _difference(positions: Positions, barred: Positions) -> Positions:
    """`np.setdiff1d` by one sort: a barred position comes just before its twins, which then look repeated."""
    marked = np.concatenate([[-2], 2 * barred, 2 * positions + 1], dtype=np.int32)
    marked.sort()
    is_first = (marked[1:] & 1) * (marked[1:] - marked[:-1]) > 1
    return np.asarray(marked[1:].compress(is_first) >> 1, np.int64)
