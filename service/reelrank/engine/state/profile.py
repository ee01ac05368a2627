"""What the live state is asked: who the user is, when, and the items that describe them."""

import numpy as np

from reelrank.bundle.recent import Records
from reelrank.engine.compiled import Doubles, Positions, inlined, kernel
from reelrank.engine.state.counts import SPANS, traffic
from reelrank.engine.window import Entries

ITEMS, MOST_SEEDS, _LAST_ITEMS = 24, 16, 5
# For `short`, what is left of an item's weight after each later moment.
_FADING = 0.55

# One of the distinct items that describe a request: its seeds, and then the user's, newest first.
# `long` weighs it for the user's taste and `short` for what comes next. Each adds up to 1.
_ITEM = np.dtype(
    [
        ("time", "f8"),
        ("item", "i4"),
        ("liking", "f4"),
        ("long", "f4"),
        ("short", "f4"),
        ("is_last", "?"),
        ("is_settled", "?"),
    ],
    align=True,
)
# `size` counts the items, and `length` the history's entries. See `counts.traffic`.
PROFILE = np.dtype(
    [
        *((name, "i8") for name in ("user", "length", "seeds", "size")),
        ("now", "f8"),
        ("trust", "f8"),
        ("traffic", "f8", (3, SPANS)),
    ]
)


def blank(count: int) -> tuple[Records, Records]:
    """So many profiles, and a row of items for each."""
    return np.zeros(count, PROFILE), np.zeros((count, MOST_SEEDS + ITEMS), _ITEM)


@inlined
def _add_history(items: Records, count: int, entries: Entries, row: int, stranger: int) -> int:
    has_seeds, most, moments = count > 0, count + ITEMS, 0
    for at in range(entries.bounds[row + 1] - 1, entries.bounds[row] - 1, -1):
        item, liking, known = entries.positions[at], entries.actions[at]["liking"], 0
        while known < count and items[known]["item"] != item:
            known += 1
        # The latest verdict stands, but a view after a purchase takes nothing back.
        is_verdict = liking < 0 or entries.actions[at]["is_rating"]
        if known < count and not items[known]["is_settled"]:
            items[known]["liking"], items[known]["is_settled"] = (
                max(items[known]["liking"], liking),
                is_verdict,
            )
        if known < count or item == stranger:
            continue
        if count == most:
            break
        moments += count > 0 and entries.times[at] != items[count - 1]["time"]
        own = items[count]
        own["time"], own["item"], own["liking"] = entries.times[at], item, liking
        own["long"] = 1 / (1 + 2 * count / ITEMS)
        own["short"] = _FADING**moments if count < _LAST_ITEMS and not has_seeds else 0
        own["is_last"], own["is_settled"], count = moments == 0, is_verdict, count + 1
    return count


@kernel
def describe(
    profiles: Records,
    all_items: Records,
    entries: Entries,
    seeds: Positions,
    stranger: int,
    totals: Records,
    usual: Doubles,
) -> None:
    """Complete profiles that have `user`, `length`, `seeds` and `now`. Their seeds are given end to end."""
    taken = 0
    for row, profile in enumerate(profiles):
        profile["trust"] = traffic(totals, usual, profile["now"], profile["traffic"])
        items = all_items[row]
        for own in items[: profile["seeds"]]:
            own["time"], own["item"], own["liking"] = profile["now"], seeds[taken], 1
            own["long"], own["short"], taken = 2, 1, taken + 1
        profile["size"] = _add_history(items, profile["seeds"], entries, row, stranger)
        long, short = 1e-9, 1e-9
        for own in items:
            long, short = long + own["long"], short + own["short"]
        for own in items:
            own["long"], own["short"] = own["long"] / long, own["short"] / short
