"""Bring a large catalogue's index up to date with the items that changed since the fit."""

from itertools import islice

import numpy as np

from reelrank.bundle.tables import decode_user
from reelrank.engine.engine import Engine
from reelrank.engine.graphs import Floats
from reelrank.engine.index import Index, keys_of
from reelrank.engine.query import Queries, query_context

_TYPICAL_USERS = 1000
# Until this many have changed, requests score them beside the index's results.
_TOLERATED = 64
_CHUNK = 2048


def typical_queries(engine: Engine, users: int = _TYPICAL_USERS) -> tuple[Queries, Floats]:
    """Those of some stored users, each also at another point of their history, and their weights."""
    rng, step = np.random.default_rng(0), 1 + engine.manifest.counts["users"] // users
    contexts = [engine.stored_context(None)]
    for _, packed in islice(engine.tables.all_users(), 0, None, step):
        record = decode_user(packed)
        moments = [None, *rng.permutation(record.history.times)[:1].tolist()]
        contexts += (query_context(engine.layout, record, timestamp=moment) for moment in moments)
    weights = np.array([engine.signals.for_history(len(context.history)).weights for context in contexts])
    return engine.queries([engine.query(context) for context in contexts]), weights


class Reindexer:
    """It keeps the fitted lists and quantiser, and moves items between the lists."""

    def __init__(self) -> None:
        self._typical: tuple[Queries, Floats] | None = None
        self._centre: Floats | None = None

    @staticmethod
    def is_due(engine: Engine) -> bool:
        return engine.index is not None and len(engine.catalogue.unindexed) > _TOLERATED

    def updated(self, engine: Engine, changed: list[int], size: int) -> Index:
        """A new index, which leaves the one that serves as it is. Takes a while, so call it in a thread."""
        assert engine.index
        typical = self._typical = self._typical or typical_queries(engine, _TYPICAL_USERS // 10)
        positions, centre = np.array(changed), self._centre
        if centre is None:
            # The bundle does not say where its keys were centred, so the first time all are made again.
            positions = np.delete(np.arange(size), engine.catalogue.stranger)
            centre = keys_of(engine.signals, *typical, positions[:: size // _CHUNK + 1]).mean(axis=0)
        parts = np.array_split(positions, len(positions) // _CHUNK + 1)
        keys = ((part, keys_of(engine.signals, *typical, part) - centre) for part in parts)
        index, self._centre = engine.index.with_keys(positions, keys), centre
        return index
