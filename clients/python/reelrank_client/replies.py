"""What comes back. Fields that a newer server adds are passed over."""

from dataclasses import dataclass, fields
from datetime import date
from typing import Any, Self

Json = dict[str, Any]


@dataclass(frozen=True)
class _Reply:
    @classmethod
    def of(cls, body: Json) -> Self:
        return cls(**{field.name: body[field.name] for field in fields(cls) if field.name in body})


@dataclass(frozen=True)
class RankedItem(_Reply):
    item_id: str
    title: str | None
    score: float
    probability: float
    explored: bool = False
    # These three come with `explain`.
    because: Json | None = None
    why: Json | None = None
    rules: list[str] | None = None
    fields: Json | None = None


@dataclass(frozen=True)
class _List(_Reply):
    items: list[RankedItem]
    # Send it with the events that this list leads to.
    request_id: str

    @classmethod
    def of(cls, body: Json) -> Self:
        return super().of(body | {"items": list(map(RankedItem.of, body["items"]))})

    @property
    def item_ids(self) -> list[str]:
        return [item.item_id for item in self.items]


@dataclass(frozen=True)
class Ranking(_List):
    model_version: str
    unknown: list[str]
    degraded: bool
    # Values in the rules that no item has.
    unmatched: list[Json] | None = None


@dataclass(frozen=True)
class FilledShelf(_List):
    # Which of the shelves that were asked for this is, from 0.
    shelf: int
    # With `for_each`: what the shelf is about. For "history" that is an item's id, beside its title.
    value: str | float | None = None
    title: str | None = None
    unmatched: list[Json] | None = None


@dataclass(frozen=True)
class Page(_Reply):
    shelves: list[FilledShelf]
    model_version: str
    unknown: list[str]
    degraded: bool

    @classmethod
    def of(cls, body: Json) -> Self:
        return super().of(body | {"shelves": list(map(FilledShelf.of, body["shelves"]))})


@dataclass(frozen=True)
class Prediction(_Reply):
    probability: float
    rating: float | None
    unknown: list[str]
    model_version: str
    degraded: bool


@dataclass(frozen=True)
class EventCounts:
    accepted: int
    duplicates: int


@dataclass(frozen=True)
class Item(_Reply):
    item_id: str
    title: str | None
    attributes: Json
    features: Json

    @classmethod
    def of(cls, body: Json) -> Self:
        features = dict(body)
        return cls(features.pop("item_id"), features.pop("title"), features.pop("attributes", {}), features)


@dataclass(frozen=True)
class PastEvent(_Reply):
    item_id: str
    title: str | None
    type: str
    rating: float | None
    timestamp: float


@dataclass(frozen=True)
class User(_Reply):
    user_id: str
    # Oldest first. A search leaves it empty.
    history: list[PastEvent]
    features: Json

    @classmethod
    def of(cls, body: Json) -> Self:
        features = dict(body)
        return cls(features.pop("user_id"), list(map(PastEvent.of, features.pop("history", ()))), features)


@dataclass(frozen=True)
class Figures(_Reply):
    impressions: int
    events: dict[str, int]
    # Orders less returns, and the part of that which a list led to.
    value: float
    credited_value: float
    day: date | None = None
    # By scenario: "" for lists without one, and None for events that no list led to.
    scenario: str | None = None

    @classmethod
    def of(cls, body: Json) -> Self:
        return super().of(body | {"day": date.fromisoformat(body["day"]) if "day" in body else None})


@dataclass(frozen=True)
class Period(_Reply):
    first: date
    last: date
    rows: list[Figures]
    total: Figures

    @classmethod
    def of(cls, body: Json) -> Self:
        days = {"first": date.fromisoformat(body["from"]), "last": date.fromisoformat(body["to"])}
        figures = {"rows": list(map(Figures.of, body["rows"])), "total": Figures.of(body["total"])}
        return super().of(body | days | figures)


@dataclass(frozen=True)
class Results(Period):
    previous: Period
    most_recommended: list[Json]
    best_earning: list[Json]
    empty_searches: list[Json]
    credit_days: int
    warning: str | None

    @classmethod
    def of(cls, body: Json) -> Self:
        return super().of(body | {"previous": Period.of(body["previous"])})
