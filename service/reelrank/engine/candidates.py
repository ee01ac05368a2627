"""Which items a ranking chooses from."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct, field

from reelrank.engine.blend import Scorer
from reelrank.engine.catalogue import Mask
from reelrank.engine.engine import Engine
from reelrank.engine.graphs import Positions
from reelrank.engine.index import EXHAUSTIVE_ITEMS, Index
from reelrank.engine.query import QueryContext
from reelrank.engine.rules.filter import matching

_SHORTLIST, _SIMILAR_SHORTLIST = 50, 1000
_MOST_OVERFETCHED = 500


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
    # A key of the blend's `by_purpose`, for another question than "what next?".
    purpose: str | None = None
    # Take no short cut: the yardstick for the index's recall.
    exhaustive: bool = False

    @property
    def depth(self) -> int:
        """How many of the best items the cut to k looks at."""
        return max(100, 3 * self.k) if self.diversity else self.k


class Candidates(NamedTuple):
    # The caller's own ids, or None for candidates from the catalogue.
    ids: Sequence[str] | None
    positions: Positions


def candidates_of(
    engine: Engine, scorer: Scorer, row: int, context: QueryContext, options: RankOptions
) -> Candidates:
    exclude_seen = options.candidates is None if options.exclude_seen is None else options.exclude_seen
    excluded = [*options.exclude, *context.seen] if exclude_seen else options.exclude
    earlier = context.earlier if exclude_seen else None
    if options.candidates is None:
        barred = engine.catalogue.locate(excluded)
        barred = np.append(barred, earlier.positions) if earlier else barred
        return Candidates(None, _from_catalogue(engine, scorer, row, options, barred))
    if earlier:
        older = np.isin(engine.catalogue.locate(options.candidates), earlier.positions)
        unlisted = earlier.unlisted.intersection(options.candidates)
        excluded = [*excluded, *compress(options.candidates, older), *unlisted]
    return _from_candidates(engine, options, options.candidates, excluded)


def _from_candidates(
    engine: Engine, options: RankOptions, ids: Sequence[str], excluded: Sequence[str]
) -> Candidates:
    catalogue = engine.catalogue
    kept_ids = set(ids)
    kept_ids.difference_update(excluded, kept_ids & catalogue.withdrawn_unlisted)
    if len(kept_ids) < len(ids):
        ids = [item_id for item_id in dict.fromkeys(ids) if item_id in kept_ids]
    positions = catalogue.locate(ids)
    dropped = catalogue.withdrawn.take(positions)
    if options.filter:
        dropped |= ~matching(catalogue, engine.schema, options.filter, catalogue.size)[positions]
    if not np.count_nonzero(dropped):
        return Candidates(ids, positions)
    kept = np.flatnonzero(~dropped)
    return Candidates([ids[at] for at in kept.tolist()], positions[kept])


def _from_catalogue(
    engine: Engine, scorer: Scorer, row: int, options: RankOptions, excluded: Positions
) -> Positions:
    catalogue, index = engine.catalogue, None if options.exhaustive else engine.index
    barred, size = np.append(excluded, catalogue.stranger), catalogue.size
    search = _Search(engine, index, scorer, row, options) if index else None
    if search and not options.filter and len(barred) < _MOST_OVERFETCHED:
        # No mask, since making one costs as much as the catalogue is large.
        found = search.nearest(len(barred))
        if 4 * np.count_nonzero(catalogue.withdrawn.take(found)) < search.wanted:
            positions = search.shortlist(found, barred)
            return positions.compress(~catalogue.withdrawn.take(positions))

    allowed = ~catalogue.withdrawn[:size]
    if options.filter:
        allowed &= matching(catalogue, engine.schema, options.filter, size)
    allowed[barred] = False
    if search is None or np.count_nonzero(allowed) <= EXHAUSTIVE_ITEMS:
        return allowed.nonzero()[0]
    positions = search.shortlist(search.nearest(0, allowed), barred)
    return positions[allowed[positions]]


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
        if options.purpose:
            self.wanted = _SIMILAR_SHORTLIST + options.depth
        # What the index has not seen, and what the history points at.
        self._others = [engine.catalogue.changed, *([scorer.votes.positions[row]] if scorer.votes else [])]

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
