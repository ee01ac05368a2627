"""Request bodies. Misspelt fields and values of the wrong type are refused, never ignored."""

from typing import Annotated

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
    Seeds,
    Timestamp,
)
from reelrank.engine.options import OrderBy, RankOptions
from reelrank.engine.rules.filter import Range

# Sums and squares of values must stay finite.
MAX_VALUE = 1e15


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


def _example(**body: object) -> ConfigDict:
    return ConfigDict(json_schema_extra=lambda schema: schema.update({"examples": [body]}))


class SessionEvent(Body):
    item_id: Id
    type: Id | None = Field(None, description="As in `/events`. Left out, the entry is a rating or a click.")
    rating: float | None = None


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
    exclude_seen: bool | None = Field(
        None, description="By default, true unless `candidates` or `only_seen` are given."
    )
    only_seen: bool = Field(False, description="Only what the user has had before: buy it again.")
    similar_to: Seeds | None = Field(None, description="Items like these, which are left out.")
    goes_with: Seeds | None = Field(None, description="Items that complete this basket, which is left out.")
    filter: Annotated[dict[str, Condition], Field(max_length=MAX_FEATURES)] | None = Field(
        None, description="By item feature: a value, a list of which any will do, or `min` and `max`."
    )
    order_by: OrderBy = Field("score", description="`trending` is the same for everyone.")
    diversity: float = Field(0, ge=0, le=1, description="How much score to trade for variety.")
    explore: float = Field(
        0, ge=0, le=1, description="The share of places for items that have had few chances."
    )
    explain: bool = Field(False, description="Say what lifted each result most.")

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
            only_seen=self.only_seen,
            similar_to=self.similar_to or (),
            goes_with=self.goes_with or (),
            filter=conditions,
            order_by=self.order_by,
            diversity=self.diversity,
            explore=self.explore,
            explain=self.explain,
        )


class EventReport(Body):
    event_id: Id | None = Field(None, description="An event sent twice under one id has one effect.")
    user_id: Id
    item_id: Id
    type: Id = Field(description="`impression`, `click`, `rating`, or one of the model's `event_types`.")
    rating: float | None = None
    value: float | None = Field(None, ge=-MAX_VALUE, le=MAX_VALUE, description="An amount of money or time.")
    order_id: Id | None = Field(None, description="Joins the events of one basket.")
    position: int | None = Field(None, ge=1, lt=2**31, description="Where the item was shown, from 1.")
    variant: Id | None = Field(None, description="Labels traffic that another system ranked.")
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
