"""Read a bundle of format 1 or 2 as today's types.

Its models serve as they are. Its users' histories become the live state's events, and the weights of its
linear blend become those of a ranker without a graph.
"""

from collections.abc import Collection
from statistics import fmean
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from reelrank.bundle.manifest import Manifest, Ranker
from reelrank.bundle.recent import EVENT, Recent, blank_pasts, cut
from reelrank.bundle.tables import Tables, decode_user
from reelrank.digests import digest, user_key
from reelrank.events import likings
from reelrank.features.history import is_rating

# The features that stand for the blend's terms. The others take their priors.
_MODELS = {"click": "click.chance", "two_tower": "taste.two_tower", "neighbours": "taste.item_to_item"}
_TRENDS = {"trending.1h": "trend.90m"} | {
    f"trending.{n}": f"trend.{n}" for n in ("6h", "1d", "4d", "16d", "64d")
}


def _ranker(bands: Collection[dict[str, float]]) -> Ranker:
    """Format 2 had a set of weights for each length of history."""

    def weight(term: str) -> float:
        return fmean(band.get(term, 0) for band in bands)

    trends = {feature: weight(term) for term, feature in _TRENDS.items()}
    # The blend's trends were relative to popularity, and its age had a quarter of today's range.
    others = {
        "popularity.likes": weight("popularity") - sum(trends.values()),
        "new.age": weight("age.16d") / 4,
    }
    return Ranker(weights={feature: weight(term) for term, feature in _MODELS.items()} | trends | others)


def manifest(text: bytes) -> Manifest:
    stored = msgspec.json.decode(text, type=dict[str, Any])
    blend = msgspec.convert(stored.get("blend"), dict[str, Any])
    if stored["format_version"] == 1:
        blend = {"by_history": {"0": blend | {"two_tower": blend.get("taste", 0)}}}
    bands = msgspec.convert(blend.get("by_history"), dict[str, dict[str, float]]).values()
    return msgspec.convert(stored | {"ranker": msgspec.to_builtins(_ranker(bands))}, Manifest)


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
