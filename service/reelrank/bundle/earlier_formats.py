"""Read a bundle of format 1 or 2 as today's types.

Its models serve as they are. Its users' histories become the live state's events, and the weights of its
linear blend become those of a ranker without a graph.
"""

from collections.abc import Collection
from statistics import fmean
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from reelrank.bundle.manifest import Manifest, Ranker
from reelrank.bundle.recent import EVENT, Recent, blank_pasts, cut
from reelrank.bundle.tables import Tables, decode_user
from reelrank.digests import digest, user_key
from reelrank.events import likings
from reelrank.features.history import is_rating

# The features that stand for the blend's terms. Most others take their priors.
_MODELS = {"click": "click.chance", "two_tower": "taste.two_tower", "neighbours": "taste.item_to_item"}
_TRENDS = {"trending.1h": "trend.90m"} | {
    f"trending.{n}": f"trend.{n}" for n in ("6h", "1d", "4d", "16d", "64d")
}
_ASPECTS = {
    "labels": ("list", "categorical"),
    "amounts": ("numeric", "date"),
    "text": ("text", "vector"),
    "title": ("title",),
}
_NEIGHBOURS = "neighbours.liked", "neighbours.liked_lately"
_SEQUENCES = (
    "basket.together",
    *(f"sequence.{n}" for n in ("after", "before", "after_last", "near_lately", "near_today")),
)


def _ranker(bands: Collection[dict[str, float]], kinds: set[str]) -> Ranker:
    """Format 2 had a set of weights for each length of history."""

    def weight(term: str) -> float:
        return fmean(band.get(term, 0) for band in bands)

    trends = {feature: weight(term) for term, feature in _TRENDS.items()}
    # Today's shortest half-life is longer, and so counts about twice as many likes.
    trends["trend.90m"] /= 2
    # The blend's trends were relative to popularity, and its age had a quarter of today's range.
    others = {
        "popularity.likes": weight("popularity") - sum(trends.values()),
        "new.age": weight("age.16d") / 4,
    }
    # Live neighbours take the place of the tables of co-likes and successors, at these rates of exchange.
    others |= dict.fromkeys(_NEIGHBOURS, min(weight("co_likes") / 12, 0.17))
    others |= dict.fromkeys(_SEQUENCES, min(weight("successors.ever") / 70, 0.14))
    if weight("repeats.had"):
        same = ("share_of_baskets", "by_anyone", "due", "last_baskets", "1d", "16d", "64d")
        others |= {f"repeats.{name}": weight(f"repeats.{name}") for name in same}
        # It took the log of a count, where today's takes that of 1 more, which rises more slowly.
        others |= {"repeats.times": 1.4 * weight("repeats.times")}
        others |= {"repeats.had": 0, "repeats.last_liking": weight("repeats.had")}
    # Its likeness grew with the root of the history's length, to about three times today's mean.
    for aspect, parts in _ASPECTS.items():
        if own := [weight(f"content.{part}") for part in parts if part in kinds]:
            others |= {f"content.{aspect}_long": 3 * fmean(own), f"content.{aspect}_short": 0}
    return Ranker(weights={feature: weight(term) for term, feature in _MODELS.items()} | trends | others)


def manifest(text: bytes) -> Manifest:
    stored = msgspec.json.decode(text, type=dict[str, Any])
    blend = msgspec.convert(stored.get("blend"), dict[str, Any])
    if stored["format_version"] == 1:
        blend = {"by_history": {"0": blend | {"two_tower": blend.get("taste", 0)}}}
    bands = msgspec.convert(blend.get("by_history"), dict[str, dict[str, float]]).values()
    found = msgspec.convert(stored, Manifest)
    return replace(found, ranker=_ranker(bands, {"title", *(field.kind for field in found.layout.item)}))


def recent(stored: Manifest, tables: Tables) -> Recent:
    positions = {item_id: at for at, item_id in enumerate(tables.item_column("item_id"))}
    liking, parts = likings(stored.schema), [np.empty(0, EVENT)]
    for user_id, packed in tables.all_users():
        key, entries = user_key(digest(user_id)), decode_user(packed).history.entries()
        rows = [
            (key, time, positions[item], liking(action), is_rating(action)) for time, item, action in entries
        ]
        parts.append(np.array(rows, EVENT))
    events = np.concatenate(parts)
    return cut(events[events["time"].argsort(kind="stable")], parts[0], blank_pasts(len(positions) + 1))


def no_content(stored: Manifest) -> tuple[NDArray[Any], ...]:
    """Format 1 had no content vectors: a projection, its parts and the vectors, without columns."""
    return (
        np.zeros((0, 0), np.float32),
        np.zeros(0, str),
        np.zeros((stored.counts["items"] + 1, 0), np.float32),
    )
