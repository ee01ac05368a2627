"""What the live state starts from: the log's newest events, and a summary of each item's earlier ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Records = NDArray[np.void]

# A bundle holds this many of the log's events at most, and as many impressions.
MOST_EVENTS = 1_000_000
# A time later than any other, for what has not happened.
NEVER = 1e12

# `user` is a `user_key`, `item` a catalogue position, and `liking` as in `reelrank.events`.
EVENT = np.dtype([("user", "i8"), ("time", "f8"), ("item", "i4"), ("liking", "f4"), ("is_rating", "?")])
# `likes` and `users` count what is older than the events. `added` is when the item was put on offer.
PAST = np.dtype([("born", "f8"), ("added", "f8"), ("likes", "f4"), ("users", "f4")])


class Recent(NamedTuple):
    """Events are in the order of time. `pasts` has a record per catalogue position."""

    events: Records
    impressions: Records
    pasts: Records


def blank_pasts(size: int) -> Records:
    pasts = np.zeros(size, PAST)
    pasts["born"] = pasts["added"] = NEVER
    return pasts


def cut(events: Records, impressions: Records, pasts: Records) -> Recent:
    """Keep the newest of a whole log's events, and add the others to `pasts`. Both come in order of time."""
    older, events = events[:-MOST_EVENTS], events[-MOST_EVENTS:]
    pairs = older["user"] * np.int64(1_000_003) + older["item"]
    # A pair that the newer events hold is counted there.
    latest = len(older) - 1 - np.unique(pairs[::-1], return_index=True)[1]
    latest = latest[~np.isin(pairs[latest], events["user"] * np.int64(1_000_003) + events["item"])]
    pasts["likes"] += np.bincount(older["item"][latest], older["liking"][latest].clip(0), len(pasts))
    pasts["users"] += np.bincount(older["item"][latest], minlength=len(pasts))
    np.minimum.at(pasts["born"], older["item"], older["time"])
    return Recent(events.copy(), impressions[-MOST_EVENTS:].copy(), pasts)
