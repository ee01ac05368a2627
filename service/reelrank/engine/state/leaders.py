"""The most liked items at each half-life, and the newest."""

from typing import NamedTuple

import numpy as np

from reelrank.bundle.recent import Records
from reelrank.engine.compiled import Doubles, Floats, Mask, Positions, highest, kernel
from reelrank.engine.state.counts import DAY, SPANS, decays
from reelrank.engine.state.event_set import EventSet

# For each half-life. It leaves enough once a user's own items and a page or two are left out.
_KEPT = 128


@kernel
def _merits(counts: Records, born: Doubles, now: float, positions: Positions) -> Floats:
    merits, scratch = np.empty((len(positions), SPANS + 1), np.float32), np.empty(SPANS)
    for row, item in enumerate(positions):
        decays(now - counts[item]["as_of"], scratch)
        for span in range(SPANS):
            likes = counts[item]["likes"][span] * scratch[span]
            merits[row, span] = likes if likes > 1e-9 else 0
        merits[row, SPANS] = DAY / (DAY + abs(now - born[item])) if counts[item]["as_of"] else 0
    return merits


@kernel
def _leading(merits: Floats) -> Mask:
    leads, column = np.zeros(len(merits), np.bool_), np.empty(len(merits))
    for span in range(merits.shape[1]):
        for row in range(len(merits)):
            column[row] = merits[row, span]
        for row in highest(column, _KEPT):
            leads[row] = True
    return leads


def merits_of(events: EventSet, positions: Positions) -> Floats:
    """[items, half-lives + 1]: likes as of the latest event, then newness. Time alone keeps their order."""
    tables = events.tables
    return _merits(tables.counts, tables.born, tables.totals[0]["as_of"], positions)


class Leaders(NamedTuple):
    revision: int
    positions: Positions
    merits: Floats


def leaders(events: EventSet, allowed: Mask, before: Leaders | None) -> Leaders:
    """Among the allowed. Only an item that has had an event since can have overtaken those of `before`."""
    revision = events.revision
    if before and before.revision == revision:
        return before
    if before and (changed := events.changed_since(before.revision)) is not None:
        positions = np.unique(np.concatenate([before.positions, *changed]))
        positions = positions[positions < len(allowed)]
        positions = positions[allowed[positions]]
    else:
        positions = np.flatnonzero(allowed & (events.tables.counts["likes"][: len(allowed), 0] > 0))
    merits = merits_of(events, positions)
    leads = _leading(merits)
    return Leaders(revision, positions[leads], merits[leads])
