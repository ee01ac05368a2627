"""Which items a ranking chooses from."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct, field

from reelrank.engine.blend import Scorer
from reelrank.engine.engine import Engine
from reelrank.engine.graphs import Positions
from reelrank.engine.index import EXHAUSTIVE_ITEMS
from reelrank.engine.rules.filter import matching

_SHORTLIST = 50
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
    # Take no short cut: the yardstick for the index's recall.
    exhaustive: bool = False

    @property
    def depth(self) -> int:
        """How many of the best items the cut to k looks at."""
        return max(100, 3 * self.k) if self.diversity else self.k


class Pool(NamedTuple):
    # The caller's own ids, or None for a pool from the catalogue.
    ids: Sequence[str] | None
    positions: Positions


def pool_of(engine: Engine, scorer: Scorer, row: int, seen: Sequence[str], options: RankOptions) -> Pool:
    exclude_seen = options.candidates is None if options.exclude_seen is None else options.exclude_seen
    excluded = [*options.exclude, *seen] if exclude_seen else options.exclude
    if options.candidates is None:
        return Pool(None, _from_catalogue(engine, scorer, row, options, excluded))
    return _from_candidates(engine, options, options.candidates, excluded)


def _from_candidates(
    engine: Engine, options: RankOptions, ids: Sequence[str], excluded: Sequence[str]
) -> Pool:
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
        return Pool(ids, positions)
    kept = np.flatnonzero(~dropped)
    return Pool([ids[at] for at in kept.tolist()], positions[kept])


def _from_catalogue(
    engine: Engine, scorer: Scorer, row: int, options: RankOptions, excluded: Sequence[str]
) -> Positions:
    catalogue, index = engine.catalogue, None if options.exhaustive else engine.model.index
    barred, changed = np.append(catalogue.locate(excluded), catalogue.stranger), catalogue.changed
    size, by_click = catalogue.size, options.order_by == "probability"
    # The index knows the retrieval score exactly and the click model roughly.
    blend = engine.manifest.blend
    is_rough = by_click or blend.click > 4 * blend.taste
    wanted = (8 if is_rough else 1) * _SHORTLIST + 3 * options.depth

    def shortlist(found: Positions) -> Positions:
        # Besides the index's finds: what the history points at, and what the index has not seen.
        return _difference(np.concatenate([found, scorer.votes.positions[row], changed]), barred)

    if index and not options.filter and len(barred) < _MOST_OVERFETCHED:
        # No mask, since making one costs as much as the catalogue is large.
        found = index.search(scorer.vectors[row], by_click, wanted + len(barred))
        if 4 * np.count_nonzero(catalogue.withdrawn.take(found)) < wanted:
            positions = shortlist(found)
            return positions.compress(~catalogue.withdrawn.take(positions))

    allowed = ~catalogue.withdrawn[:size]
    if options.filter:
        allowed &= matching(catalogue, engine.schema, options.filter, size)
    allowed[barred] = False
    if index is None or np.count_nonzero(allowed) <= EXHAUSTIVE_ITEMS:
        return allowed.nonzero()[0]
    positions = shortlist(index.search(scorer.vectors[row], by_click, wanted, allowed))
    return positions[allowed[positions]]


def _difference(positions: Positions, barred: Positions) -> Positions:
    """`np.setdiff1d` by one sort: a barred position comes just before its twins, which then look repeated."""
    marked = np.concatenate([[-2], 2 * barred, 2 * positions + 1], dtype=np.int32)
    marked.sort()
    is_first = (marked[1:] & 1) * (marked[1:] - marked[:-1]) > 1
    return np.asarray(marked[1:].compress(is_first) >> 1, np.int64)
