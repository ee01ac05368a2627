"""Which items a ranking chooses from."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct, field

from reelrank.bundle.manifest import Blend
from reelrank.recommender.engine import Engine
from reelrank.recommender.filters import matching
from reelrank.recommender.scores import Scorer
from reelrank.scoring.graphs import Positions
from reelrank.scoring.index import EXHAUSTIVE_ITEMS

_SHORTLIST = 300
_CLICK_ONLY = Blend(click=1, taste=0, neighbours=0, popularity=0)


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
    if len(kept_ids := set(ids).difference(excluded) if excluded else set(ids)) < len(ids):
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
    catalogue, index = engine.catalogue, engine.model.index
    barred, changed = catalogue.locate(excluded), catalogue.changed
    size = catalogue.size
    blend = _CLICK_ONLY if options.order_by == "probability" else engine.manifest.blend
    wanted = _SHORTLIST + 5 * options.k

    def shortlist(found: Positions) -> Positions:
        # Besides the index's finds: what the history points at, and what the index has not seen.
        return np.unique(np.concatenate([found, scorer.votes.positions[row], changed]))

    if index and not options.exhaustive and not options.filter:
        # No mask, since making one costs as much as the catalogue is large.
        positions = shortlist(index.search(scorer.vectors[row], blend, wanted + len(barred), None))
        positions = positions[~(catalogue.withdrawn[positions] | np.isin(positions, barred))]
        if len(positions) >= wanted // 2:
            return positions

    allowed = ~catalogue.withdrawn[:size]
    if options.filter:
        allowed &= matching(catalogue, engine.schema, options.filter, size)
    allowed[barred] = allowed[catalogue.stranger] = False
    if index is None or options.exhaustive or np.count_nonzero(allowed) <= EXHAUSTIVE_ITEMS:
        return allowed.nonzero()[0]
    positions = shortlist(index.search(scorer.vectors[row], blend, wanted, allowed))
    return positions[allowed[positions]]
