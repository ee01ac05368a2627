"""What comes back. Fields that a newer server adds are passed over."""

from dataclasses import dataclass, fields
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


@dataclass(frozen=True)
class Ranking(_Reply):
    items: list[RankedItem]
    # Send it with the events that this ranking leads to.
    request_id: str
    model_version: str
    unknown: list[str]
    degraded: bool
    # Values in the rules that no item has.
    unmatched: list[Json] | None = None

    @classmethod
    def of(cls, body: Json) -> Self:
        return super().of(body | {"items": list(map(RankedItem.of, body["items"]))})

    @property
    def item_ids(self) -> list[str]:
        return [item.item_id for item in self.items]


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
