"""Which files to read, and what the user says about them."""

from collections.abc import Collection, Iterable
from typing import get_args

from msgspec import Struct, field

from reelrank.features.schema import Kind, Side
from reelrank_training.data.roles import Role

IGNORE = "ignore"
TIMESTAMP_UNITS = ("s", "ms", "us", "ns", "spreadsheet")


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
            _choose("feature kind", kinds.values(), (*get_args(Kind), IGNORE))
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
