"""An item's likes, counted at several half-lives. A user counts once for an item, by their latest verdict."""

import math

import numpy as np

from reelrank.bundle.recent import Records
from reelrank.engine.compiled import Doubles, Record, inlined, kernel

HOUR, DAY = 3600, 86_400
# After the first, each is a quarter of the one before, so that one exponential gives all the decays.
HALF_LIVES = {
    "ever": math.inf,
    "64d": 64 * DAY,
    "16d": 16 * DAY,
    "4d": 4 * DAY,
    "1d": DAY,
    "6h": 6 * HOUR,
    "90m": 1.5 * HOUR,
}
SPANS = len(HALF_LIVES)
# At each half-life the favourite starts with this many likes, and the others in proportion. A few stray
# likes then make no trend.
_FAVOURITES_START = 3.0
# With this many likes of all items in the last months, trends are half believed.
_TRUSTED_LIKES = 100
# A trending list goes by the shortest half-life at which its tenth item has a few likes.
_TRENDING_PLACE, _TRENDING_LIKES = 10, 4
_LONGEST = HALF_LIVES["64d"]
# `likes` are as they stood at `as_of`, the item's latest event. `repeats` counts who liked it again.
COUNTS = np.dtype([("as_of", "f8"), ("likes", "f8", SPANS), ("repeats", "f8")])


@inlined
def decays(seconds: float, found: Doubles) -> None:
    """One for each half-life. They also fall towards the past, so a request for then does not see today."""
    found[0], decay = 1.0, 2.0 ** -min(abs(seconds) / _LONGEST, 60.0)
    for span in range(1, SPANS):
        found[span] = decay
        # Smaller powers give subnormal numbers, which are slow.
        decay = (decay * decay) ** 2 if decay > 1e-6 else 0.0


@kernel
def add_like(counts: Record, time: float, strength: float, repeats: float, scratch: Doubles) -> None:
    """Amounts below 0 take a like back."""
    decays(time - counts["as_of"], scratch)
    likes = counts["likes"]
    for span in range(SPANS):
        if time > counts["as_of"]:
            likes[span] = likes[span] * scratch[span] + strength
        else:
            likes[span] += strength * scratch[span]
    counts["as_of"] = max(counts["as_of"], time)
    counts["repeats"] += repeats


@kernel
def traffic(totals: Records, usual: Doubles, now: float, found: Doubles) -> float:
    """Fill three rows by half-life: the likes of all items, what each like of the long run adds to an
    item's, and the part of that which makes up for silence.

    Where a service has fewer likes than usual, the missing ones are made up in the long run's proportions.
    So after a silence every half-life tells of the long run, and five new clicks are not all the traffic.
    Return how far recent likes can be trusted at all, from 0 to 1.
    """
    decays(now - totals[0]["as_of"], found[0])
    likes = totals[0]["likes"]
    lately = 1 + max(likes[1] * found[0, 1], 0.0)
    trust: float = lately / (lately + _TRUSTED_LIKES)
    for span in range(SPANS):
        recent = max(likes[span] * found[0, span], 0.0)
        found[2, span] = max(usual[0, span] - recent, 0.0) / max(likes[0], usual[0, span], 1.0)
        found[1, span] = (found[2, span] + usual[1, span]) / (trust if span else 1)
        found[0, span] = recent + (likes[0] + 1) * found[1, span]
    return trust


def usual_likes(events: Records) -> Doubles:
    """[2, half-lives]: all items' likes at a quiet time of this log, and the least that `traffic` adds."""
    liked, usual = events[events["liking"] > 0], np.zeros((2, SPANS))
    # A user counts once for an item.
    latest = np.unique((liked["user"] * 1_000_003 + liked["item"])[::-1], return_index=True)[1]
    liked = liked[np.sort(len(liked) - 1 - latest)]
    if len(liked):
        usual[0, 1:] = np.quantile(_running_totals(liked)[len(liked) // 2 :, 1:], 0.25, axis=0)
    usual[1] = _FAVOURITES_START / (_FAVOURITES_START + np.bincount(liked["item"], liked["liking"], 1).max())
    usual[1, 0] = 0.5
    return usual


def trending_half_life(counts: Records) -> str:
    """A list tells of the last weeks at most, even where those have few likes."""
    counts = counts[counts["likes"][:, 0] > 0]
    ages = counts["as_of"].max(initial=0) - counts["as_of"]
    for name in ("6h", "1d", "4d"):
        likes = counts["likes"][:, list(HALF_LIVES).index(name)] * np.exp2(-ages / HALF_LIVES[name])
        if np.count_nonzero(likes >= _TRENDING_LIKES) >= _TRENDING_PLACE:
            return name
    return "16d"


@kernel
def _running_totals(liked: Records) -> Doubles:
    totals, scratch = np.zeros((len(liked), SPANS)), np.empty(SPANS)
    for at in range(1, len(liked)):
        decays(liked[at]["time"] - liked[at - 1]["time"], scratch)
        for span in range(SPANS):
            totals[at, span] = (totals[at - 1, span] + liked[at - 1]["liking"]) * scratch[span]
    return totals
