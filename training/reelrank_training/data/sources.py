"""Which files to read, what the user says about them, and the roles that columns can have."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Literal, get_args

from msgspec import UNSET, Struct, UnsetType, field

from reelrank.features.kinds import KINDS
from reelrank.features.schema import Side

Role = Literal[
    "user_id", "item_id", "timestamp", "rating", "clicked", "title", "type", "value", "order_id", "position",
    "visitor_id", "time_of_day", "group_id"
]  # fmt: skip
# The items file's column that names a variant's product. It becomes an attribute of this name.
GROUP_ID: Role = "group_id"
ID_ROLES: tuple[Role, ...] = ("user_id", "item_id")

IGNORE, ATTRIBUTE = "ignore", "attribute"
# As in `user_id:token` or `price (float)`.
TYPE_SUFFIX = re.compile(
    r"\s*[:(]\s*((token|float)_seq|token|str(ing)?|text|varchar|(big|u)?int(eger)?|long|float|double"
    r"|bool(ean)?)\d*\)?$",
    re.IGNORECASE,
)
TIMESTAMP_UNITS = ("s", "ms", "us", "ns", "spreadsheet")


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _ids(nouns: str) -> str:
    return " ".join(f"{noun}_id {noun}" for noun in nouns.split())


# Where a file has several of a role's names, the earliest here wins.
_USUAL_NAMES: dict[Role, str] = {
    "user_id": f"{_ids('user customer member visitor')} uid username "
    f"{_ids('reviewer shopper buyer listener reader')} client_id account_id",
    "item_id": f"{_ids('item movie film product article book track song video ad')} "
    "iid sku isbn asin stock_code product_code item_code",
    "timestamp": "timestamp timestamp_ms ts datetime event_time event_timestamp unix_time created_at "
    "rated_at clicked_at date event_date time",
    "rating": "rating ratings stars",
    "clicked": "clicked click is_click is_clicked label liked",
    "title": "title movie_title item_title item_name product_name",
    "type": "event_type behavior_type behaviour_type action_type interaction_type activity_type "
    "feedback_type event_name",
    "value": "value event_value amount revenue line_total watch_time play_time play_count plays listen_count",
    "order_id": "order_id order_no order_number invoice_no invoice_id invoice_number invoice transaction_id "
    "basket_id receipt_id",
    "position": "position display_position list_position slot",
    "group_id": "group_id item_group_id parent_id parent_sku parent_asin handle product_id",
}
USUAL_NAMES = {role: _USUAL_NAMES.get(role, "").split() for role in get_args(Role)}


@lru_cache(4096)
def squashed(name: str) -> str:
    """`User ID`, `userId` and `user_id` are one name."""
    return re.sub(r"[\W_]+", "", TYPE_SUFFIX.sub("", name)).casefold()


def find_name(wanted: Iterable[str], names: Sequence[str]) -> str | None:
    """The one of `names` that matches the earliest of `wanted`."""
    for candidate in filter(None, wanted):
        if candidate in names:
            return candidate
        for name in names:
            if squashed(name) and squashed(name) == squashed(candidate):
                return name
    return None


def name_words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)] or [""]


def named(pattern: str, names: Iterable[str]) -> list[str]:
    """The names whose words, joined by `_`, match."""
    return [name for name in names if re.fullmatch(pattern, "_".join(name_words(name)))]


def setting(table: str, key: str, value: object) -> str:
    """Lines for the config, to end a message with."""
    return f"\n\n[{table}]\n{toml_line(key, value)}"


def toml_line(key: str, value: object) -> str:
    spelt = key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else json.dumps(key, ensure_ascii=False)
    return f"{spelt} = {json.dumps(value, ensure_ascii=False)}"


def _choose(what: str, given: Iterable[str | None], valid: Collection[str]) -> None:
    for choice in given:
        if choice is not None and choice not in valid:
            raise ValueError(f"{choice!r} is not a valid {what}; choose from {', '.join(map(repr, valid))}")


class DataConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[data]` table of the config. Whatever is left out is inferred.

    columns: role -> column name, or "" to say that no column has the role.
    user, item, context: column name -> kind, or "ignore".
    headers: "log", "items" or "users" -> the names of the columns of a file that has no header row.
    missing: column name -> the values that stand for an empty cell in it.
    skip: column name -> the values that mark a row of the log as no like.
    zones: a time zone's short name -> hours east of UTC.
    item_separator: what separates several items in one cell of the log, or "" if nothing does.
    skip_incomplete: fit even if many rows lack an id, a label or a time.

    Keys added since the first release are UNSET by default, which keeps them out of a recipe's fingerprint.
    """

    columns: dict[str, str] = field(default_factory=dict)
    user: dict[str, str] = field(default_factory=dict)
    item: dict[str, str] = field(default_factory=dict)
    context: dict[str, str] = field(default_factory=dict)
    date_format: str | None = None
    timestamp_unit: str | None = None
    decimal: str | None = None
    headers: dict[str, list[str]] | UnsetType = UNSET
    missing: dict[str, list[str]] | UnsetType = UNSET
    skip_incomplete: bool | UnsetType = UNSET
    skip: dict[str, list[str]] | UnsetType = UNSET
    zones: dict[str, float] | UnsetType = UNSET
    item_separator: str | UnsetType = UNSET

    def __post_init__(self) -> None:
        # Literal types would refuse the same values, but without listing the valid ones.
        _choose("column role", self.columns, get_args(Role))
        _choose("table", self.headers or (), ("log", "items", "users"))
        _choose("feature kind", [*self.user.values(), *self.context.values()], (*sorted(KINDS), IGNORE))
        _choose("feature kind", self.item.values(), (*sorted(KINDS), IGNORE, ATTRIBUTE))
        _choose("timestamp_unit", [self.timestamp_unit], TIMESTAMP_UNITS)
        _choose("decimal", [self.decimal], (".", ","))
        if self.date_format and self.timestamp_unit:
            raise ValueError("set date_format or timestamp_unit, not both")

    def missing_in(self, column: str) -> list[str] | None:
        given = self.missing or {}
        return given[name] if (name := find_name([column], list(given))) else None

    def kinds(self, side: Side) -> dict[str, str]:
        return {"user": self.user, "item": self.item, "context": self.context}[side]


class Sources(Struct, frozen=True):
    """Stored in the bundle, so that retraining reads the same files in the same way.

    A location is a file, a folder, a zip or a glob, as a path or a URL, or else a database's table.
    """

    data: str | tuple[str, ...]
    items: str | None = None
    users: str | None = None
    click_threshold: float | None = None
    overrides: DataConfig = field(default_factory=DataConfig)
    # The config's `[events]`.
    events: dict[str, float] = field(default_factory=dict)

    @property
    def logs(self) -> tuple[str, ...]:
        return (self.data,) if isinstance(self.data, str) else self.data
