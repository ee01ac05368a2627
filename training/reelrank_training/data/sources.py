"""Which files to read, what the user says about them, and the roles that columns can have."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Literal, get_args

from msgspec import Struct, field

from reelrank.features.kinds import KINDS
from reelrank.features.schema import Side

Role = Literal["user_id", "item_id", "timestamp", "rating", "clicked", "title"]

IGNORE = "ignore"
TIMESTAMP_UNITS = ("s", "ms", "us", "ns", "spreadsheet")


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


@lru_cache(4096)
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


def _choose(what: str, given: Iterable[str | None], valid: Collection[str]) -> None:
    for choice in given:
        if choice is not None and choice not in valid:
            raise ValueError(f"{choice!r} is not a valid {what}; choose from {', '.join(map(repr, valid))}")


class DataConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[data]` table of the config. Whatever is left out is inferred.

    columns: role -> column name, or "" to say that no column has the role.
    user, item, context: column name -> kind, or "ignore".
    """

    columns: dict[str, str] = field(default_factory=dict)
    user: dict[str, str] = field(default_factory=dict)
    item: dict[str, str] = field(default_factory=dict)
    context: dict[str, str] = field(default_factory=dict)
    date_format: str | None = None
    timestamp_unit: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        # Literal types would refuse the same values, but without listing the valid ones.
        _choose("column role", self.columns, get_args(Role))
        for kinds in (self.user, self.item, self.context):
            _choose("feature kind", kinds.values(), (*sorted(KINDS), IGNORE))
        _choose("timestamp_unit", [self.timestamp_unit], TIMESTAMP_UNITS)
        _choose("decimal", [self.decimal], (".", ","))
        if self.date_format and self.timestamp_unit:
            raise ValueError("set date_format or timestamp_unit, not both")

    def kinds(self, side: Side) -> dict[str, str]:
        return {"user": self.user, "item": self.item, "context": self.context}[side]


class Sources(Struct, frozen=True):
    """Stored in the bundle, so that retraining reads the same files in the same way."""

    data: str
    items: str | None = None
    users: str | None = None
    click_threshold: float | None = None
    overrides: DataConfig = field(default_factory=DataConfig)
