"""What can be sent. The server's /docs describes each field."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Literal, NotRequired, Required, TypedDict

Id = str | int
Scalar = str | bool | int | float | Decimal | date
Value = Scalar | Sequence[Scalar] | None
Values = Mapping[str, Value]
Timestamp = float | str | datetime
# A value, a list of which any will do, {"min": ..., "max": ...}, or {"not": any of those}.
Condition = Scalar | Sequence[Scalar] | Mapping[str, "Condition"]
Filter = Mapping[str, Condition]
# An id, and the values to change. For an item, also its "title" and "attributes".
Patch = Mapping[str, Value | Values]


class Boost(TypedDict):
    filter: Filter
    by: float


class Pin(TypedDict):
    item_id: Id
    position: int


class Scenario(TypedDict, total=False):
    k: int
    candidates: Sequence[Id]
    exclude: Sequence[Id]
    exclude_seen: bool
    only_seen: bool
    similar_to: Sequence[Id]
    goes_with: Sequence[Id]
    order_by: Literal["score", "probability", "trending"]
    filter: Filter
    boost: Sequence[Boost]
    pin: Sequence[Pin]
    max_per: Mapping[str, int]
    diversity: float
    explore: float
    explain: bool


class SessionEvent(TypedDict, total=False):
    item_id: Required[Id]
    type: str
    rating: float


class Visit(TypedDict, total=False):
    user_id: Id | None
    user: Values
    context: Values
    timestamp: Timestamp
    history: Sequence[SessionEvent]


class RankRequest(Visit, Scenario, total=False):
    scenario: str


class Instance(Visit):
    item_id: Id
    item: NotRequired[Values]


class Event(TypedDict, total=False):
    user_id: Required[Id]
    item_id: Required[Id]
    type: Required[str]
    event_id: Id
    timestamp: Timestamp
    rating: float
    value: float | Decimal
    order_id: Id
    position: int
    variant: str
    context: Values
    request_id: str
