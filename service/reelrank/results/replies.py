"""The reply of `GET /results`."""

from datetime import date
from typing import Literal, NamedTuple

from msgspec import UNSET, Struct, UnsetType, field

# An order is credited to a list of up to so many days before it, and a return is matched to such an order.
CREDIT_DAYS, RETURN_DAYS = 7, 90
TOP = 20


class ResultsQuery(NamedTuple):
    """Both days are included."""

    first: date
    last: date
    by: Literal["day", "scenario"] = "day"
    scenario: str | None = None


class Figures(Struct, kw_only=True):
    """`value` is that of orders, less returns. `credited_value` is the part of it that a list led to.

    Some of those orders would have come without the list, so it is no measure of what the lists add.
    """

    impressions: int = 0
    events: dict[str, int] = {}
    value: float = 0
    credited_value: float = 0


class ResultsRow(Figures, kw_only=True):
    """The scenario is "" for lists without one, and null for events that no list led to."""

    day: date | UnsetType = UNSET
    scenario: str | UnsetType | None = UNSET


class ResultsPeriod(Struct):
    """A day without events has no row."""

    first: date = field(name="from")
    last: date = field(name="to")
    rows: list[ResultsRow]
    total: Figures


class ItemResult(Struct):
    """In reelrank's lists, and credited to them."""

    item_id: str
    title: str | None
    impressions: int
    value: float


class EmptySearch(Struct):
    query: str
    count: int


class ResultsReply(ResultsPeriod):
    """`previous` has as many days, and ends where this period begins."""

    previous: ResultsPeriod
    most_recommended: list[ItemResult]
    best_earning: list[ItemResult]
    empty_searches: list[EmptySearch]
    credit_days: int = CREDIT_DAYS
    # Why some events are not counted.
    warning: str | None = None
