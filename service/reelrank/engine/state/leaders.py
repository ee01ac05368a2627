"""The most liked items at each half-life, and the newest."""

from typing import NamedTuple

import numpy as np

from reelrank.bundle.recent import Records
from reelrank.engine.compiled import Doubles, Floats, Mask, Positions, descending, kernel
from reelrank.engine.state.counts import DAY, SPANS, decays
from reelrank.engine.state.event_set import EventSet

# For each half-life. It leaves enough once a user's own items and a page or two are left out.
_KEPT = 96
# An item can also come to lead because others' likes are taken back, which only a full scan finds.
_RESCAN_REVISIONS = 1024
# How far down each of these lists a pool reads, against the others: the half-lives, then the newest.
_SHARES = (0.6, 0.6, 0.8, 1.0, 1.0, 0.6, 0.4, 0.4)


@kernel
def _merits(counts: Records, born: Doubles, now: float, positions: Positions) -> Floats:
    """[items, half-lives + 1]: likes as of the latest event, then newness. Time alone keeps their order."""
    merits, scratch = np.empty((len(positions), SPANS + 1), np.float32), np.empty(SPANS)
    for row, item in enumerate(positions):
        decays(now - counts[item]["as_of"], scratch)
        for span in range(SPANS):
            likes = counts[item]["likes"][span] * scratch[span]
            merits[row, span] = likes if likes > 1e-9 else 0
        merits[row, SPANS] = DAY / (DAY + abs(now - born[item])) if counts[item]["as_of"] else 0
    return merits


@kernel
def _standings(merits: Floats) -> Floats:
    """[items, 1]: each item's best place in any column, as 1 over that place. It is 0 beyond `_KEPT`."""
    standings, column = np.zeros((len(merits), 1), np.float32), np.empty(len(merits))
    for span in range(merits.shape[1]):
        for row in range(len(merits)):
            column[row] = merits[row, span]
        for place, row in enumerate(descending(column, _KEPT)):
            standings[row, 0] = max(standings[row, 0], _SHARES[span] / (1 + place))
    return standings


class Leaders(NamedTuple):
    revision: int
    # The best first.
    positions: Positions
    standings: Floats


def leaders(events: EventSet, allowed: Mask, before: Leaders | None) -> Leaders:
    """Among the allowed. Only an item that has had an event since can have overtaken those of `before`."""
    revision = events.revision
    if before and before.revision == revision:
        return before
    is_recent = before and before.revision // _RESCAN_REVISIONS == revision // _RESCAN_REVISIONS
    if before and is_recent and (changed := events.changed_since(before.revision)) is not None:
        positions = np.unique(np.concatenate([before.positions, *changed]))
        positions = positions[positions < len(allowed)]
        positions = positions[allowed[positions]]
    else:
        positions = np.flatnonzero(allowed & (events.tables.counts["likes"][: len(allowed), 0] > 0))
    tables = events.tables
    standings = _standings(_merits(tables.counts, tables.born, tables.totals[0]["as_of"], positions))
    order = (-standings[:, 0]).argsort(kind="stable")[: np.count_nonzero(standings)]
    return Leaders(revision, positions[order], standings[order])
