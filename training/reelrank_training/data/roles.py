"""Recognise the columns that are not features, however their names are spelt."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

Role = Literal["user_id", "item_id", "timestamp", "rating", "clicked", "title"]


def _ids(nouns: str) -> list[str]:
    return [noun + suffix for suffix in ("_id", "") for noun in nouns.split()]


# Where a file has several of a role's names, the earliest here wins.
USUAL_NAMES: dict[Role, list[str]] = {
    "user_id": [*_ids("user customer member visitor"), "uid", "username"],
    "item_id": [*_ids("item movie film product article book track song video ad"), "iid", "sku"],
    "timestamp": [
        *("timestamp", "timestamp_ms", "ts", "datetime", "event_time", "event_timestamp", "unix_time"),
        *("created_at", "rated_at", "clicked_at", "date", "event_date", "time"),
    ],
    "rating": ["rating", "ratings", "stars"],
    "clicked": ["clicked", "click", "is_click", "is_clicked", "label", "liked"],
    "title": ["title", "movie_title", "item_title", "item_name", "product_name"],
}


def squashed(name: str) -> str:
    """`User ID`, `userId` and `user_id` are one name."""
    return re.sub(r"[\W_]+", "", name).casefold()


def find_name(wanted: Iterable[str], names: Sequence[str]) -> str | None:
    """The one of `names` that matches the earliest of `wanted`."""
    for candidate in filter(None, wanted):
        if candidate in names:
            return candidate
        for name in names:
            if squashed(name) and squashed(name) == squashed(candidate):
                return name
    return None


def role_names(role: Role, configured: Mapping[str, str]) -> list[str]:
    return [configured[role]] if role in configured else USUAL_NAMES[role]
