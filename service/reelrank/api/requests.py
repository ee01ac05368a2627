"""Request bodies. Misspelt fields and values of the wrong type are refused, never ignored."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from reelrank.api.values import (
    LIMITS,
    MAX_FEATURES,
    MAX_SESSION_EVENTS,
    MAX_TITLE,
    Condition,
    Features,
    FeatureValue,
    Id,
    Ids,
    Timestamp,
)
from reelrank.engine.ranking import RankOptions
from reelrank.engine.rules.filter import Range
from reelrank.events import EventType


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


def _example(**body: object) -> ConfigDict:
    return ConfigDict(json_schema_extra=lambda schema: schema.update({"examples": [body]}))


class SessionEvent(Body):
    item_id: Id
    rating: float | None = Field(None, description="Left out, the entry is a click.")


class Visit(Body):
    user_id: Id | None = Field(None, description="Left out, the visitor is anonymous.")
    user: Features | None = Field(None, description="Overrides the stored user features.")
    context: Features | None = None
    timestamp: Timestamp | None = Field(None, description="Score as of then. Left out, it means now.")
    history: Annotated[list[SessionEvent], Field(max_length=MAX_SESSION_EVENTS, fail_fast=True)] | None = (
        Field(None, description="Added to the user's history for this request alone, oldest first.")
    )


class PredictRequest(Visit):
    model_config = _example(user_id="1", item_id="31")

    item_id: Id
    item: Features | None = Field(None, description="Overrides the stored item features.")


class BatchRequest(Body):
    model_config = _example(instances=[{"user_id": "1", "item_id": "31"}, {"user_id": "2", "item_id": "1"}])

    instances: list[PredictRequest] = Field(max_length=LIMITS.max_batch, fail_fast=True)


class RankRequest(Visit):
    model_config = _example(user_id="1", k=5)

    k: int = Field(10, ge=1, le=LIMITS.max_k)
    candidates: Ids | None = Field(None, description="Left out, the whole catalogue is ranked.")
    exclude: Ids | None = None
    exclude_seen: bool | None = Field(None, description="By default, true unless `candidates` are given.")
    filter: Annotated[dict[str, Condition], Field(max_length=MAX_FEATURES)] | None = Field(
        None, description="By item feature: a value, a list of which any will do, or `min` and `max`."
    )
    order_by: Literal["score", "probability"] = "score"
    diversity: float = Field(0, ge=0, le=1, description="How much score to trade for variety.")
    explain: bool = Field(False, description="Name the history item that pulled each result up most.")

    def options(self) -> RankOptions:
        conditions = {
            name: Range(**wanted) if isinstance(wanted, dict) else wanted
            for name, wanted in (self.filter or {}).items()
        }
        return RankOptions(
            k=self.k,
            candidates=self.candidates,
            exclude=self.exclude or (),
            exclude_seen=self.exclude_seen,
            filter=conditions,
            order_by=self.order_by,
            diversity=self.diversity,
            explain=self.explain,
        )


class EventReport(Body):
    event_id: Id | None = Field(None, description="An event sent twice under one id has one effect.")
    user_id: Id
    item_id: Id
    type: EventType
    rating: float | None = None
    timestamp: Timestamp | None = None
    context: Features | None = None
    request_id: Id | None = Field(None, description="Of the ranking that showed the item.")


class EventsRequest(Body):
    model_config = _example(
        events=[{"event_id": "e1", "user_id": "new-user", "item_id": "31", "type": "click"}]
    )

    events: list[EventReport] = Field(max_length=LIMITS.max_batch, fail_fast=True)


class FeatureBody(Body):
    """Every other key is a feature, which the active version's schema checks."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, FeatureValue] = Field(init=False)

    def features(self, id_name: str, own_id: str) -> dict[str, object]:
        """The body may repeat the path's id, as a row of a table or a GET's reply does."""
        extra = self.__pydantic_extra__
        return {name: value for name, value in extra.items() if (name, str(value)) != (id_name, own_id)}


class ItemBody(FeatureBody):
    """A title, and the item's features as further keys."""

    model_config = _example(title="A New Film (2026)")

    title: str | None = Field(None, max_length=MAX_TITLE, description="Left out, the title stays.")


class UserBody(FeatureBody):
    """The user's features."""

    model_config = _example()
