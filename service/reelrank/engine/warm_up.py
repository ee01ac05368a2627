"""Compile every kernel, or load it from the cache, so that no request or event waits for that."""

from functools import cache

import numpy as np

from reelrank.bundle.recent import EVENT, blank_pasts
from reelrank.engine.engine import Engine
from reelrank.engine.features import GROUPS
from reelrank.engine.features.base import Lists
from reelrank.engine.features.repeats import own_items
from reelrank.engine.lookalikes import LOOKALIKES, Help, borrowed, with_lookalikes
from reelrank.engine.options import RankOptions
from reelrank.engine.pool import gathered
from reelrank.engine.query import Instance
from reelrank.engine.ranking import rank
from reelrank.engine.request import requests_of
from reelrank.engine.scope import scope_of
from reelrank.engine.sources import sources_for
from reelrank.engine.state.changes import live_times
from reelrank.engine.state.event_set import EventSet
from reelrank.engine.state.leaders import leaders


@cache
def _change_events() -> None:
    events = EventSet(blank_pasts(1), 0.0)
    events.add(np.array([(1, 1.0, 0, 1.0, False)], EVENT), np.ones(1))
    events.remove({1: 2.0}, np.empty((0, 2)))
    live_times(events.tables.users, events.tables.entries, 0.0)
    leaders(events, np.ones(1, bool), None)


def warm_up(engine: Engine) -> None:
    """It also proves that the version can rank and predict."""
    _change_events()
    visitor, item_id = engine.stored_context(None), engine.catalogue.ids[0]
    options = RankOptions(goes_with=[item_id])
    (request,) = requests_of(engine, [(visitor, options)])
    scope = scope_of(engine.catalogue, options)
    # A small catalogue, or a log without repeats, would not reach these by itself until it had grown.
    gathered([request], sources_for(options), scope, scope.allowed[None].copy())
    own_items(request.batch)
    one, half = np.zeros(1, np.int64), np.full(1, 0.5, np.float32)
    given = Help(one, np.zeros((1, LOOKALIKES), np.int64), half[None], half)
    borrowed(half, with_lookalikes(given, one)[1], half.repeat(1 + LOOKALIKES))
    for group in GROUPS:
        rows = np.zeros((1, len(group.priors)), np.float32)
        group.fill(Lists(request.batch, [request], np.array([[0, 0, 1]]), one, rows), 0)
    rank(engine, visitor, RankOptions(order_by="trending", within=1.0, candidates=[item_id]))
    rank(engine, visitor, RankOptions(exclude=[item_id]))
    engine.predict([Instance(visitor, item_id)])
