"""Request bodies. Misspelt fields and values of the wrong type are refused, never ignored."""

from functools import lru_cache
from typing import Annotated, Self

from msgspec import DecodeError, Meta, Struct, json
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from reelrank.api.values import (
    LIMITS,
    MAX_FEATURES,
    MAX_SESSION_EVENTS,
    MAX_TITLE,
    Attributes,
    Condition,
    Features,
    FeatureValue,
    Id,
    Ids,
    Seeds,
    Timestamp,
)
from reelrank.engine.options import OrderBy, RankOptions
from reelrank.engine.rules.boost import Boost
from reelrank.engine.rules.pin import Pin
from reelrank.errors import InputError
from reelrank.features.times import LARGEST_SECONDS
from reelrank.scenarios import MAX_SCENARIOS, Scenario

MAX_BOOSTS, MAX_BOOST_CONDITIONS, MAX_PINS, MAX_CAPS = 10, 16, 100, 8
# Sums and squares of values must stay finite.
MAX_VALUE = 1e15


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, text: bytes) -> Self:
        return cls.model_validate_json(text)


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


class BoostRule(Body):
    filter: dict[str, Condition] = Field(min_length=1, max_length=MAX_BOOST_CONDITIONS)
    by: float = Field(ge=1e-9, le=1e9, description="Its logarithm is added to the score. Below 1 it buries.")


class PinRule(Body):
    item_id: Id
    position: int = Field(ge=1, le=LIMITS.max_k, description="From 1. One beyond `k` has no effect.")


class RankFields(Body):
    """The fields of /rank that do not describe the visitor."""

    model_config = _example(k=5, diversity=0.2)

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
        None,
        description="By item feature or attribute: a value, a list of which any will do, `min` and `max`, "
        "or `not` with one of those.",
    )
    boost: Annotated[list[BoostRule], Field(max_length=MAX_BOOSTS, fail_fast=True)] | None = None
    pin: Annotated[list[PinRule], Field(max_length=MAX_PINS, fail_fast=True)] | None = Field(
        None, description="Never overrides a filter, an exclusion, `candidates` or a withdrawal."
    )
    max_per: Annotated[dict[str, Annotated[int, Field(ge=1)]], Field(max_length=MAX_CAPS)] | None = Field(
        None, description="By item feature or attribute: the most items that may share a value."
    )
    order_by: OrderBy = Field("score", description="`trending` is the same for everyone.")
    diversity: float = Field(0, ge=0, le=1, description="How much score to trade for variety.")
    explore: float = Field(
        0, ge=0, le=1, description="The share of places for items that have had few chances."
    )
    explain: bool = Field(False, description="Say what lifted each result most.")

    def options(self, scenario_filter: dict[str, Condition] | None = None) -> RankOptions:
        return RankOptions(
            k=self.k,
            candidates=self.candidates,
            exclude=self.exclude or (),
            exclude_seen=self.exclude_seen,
            only_seen=self.only_seen,
            similar_to=self.similar_to or (),
            goes_with=self.goes_with or (),
            filter=self.filter or {},
            scenario_filter=scenario_filter,
            boost=[Boost(one.filter, one.by) for one in self.boost] if self.boost else (),
            pin=_pins(self.pin) if self.pin else (),
            max_per=self.max_per or {},
            order_by=self.order_by,
            diversity=self.diversity,
            explore=self.explore,
            explain=self.explain,
        )

    @staticmethod
    def saved(scenario: Scenario) -> "RankFields":
        return _parsed_fields(bytes(scenario.fields))


@lru_cache(MAX_SCENARIOS)
def _parsed_fields(text: bytes) -> RankFields:
    try:
        return RankFields.model_validate_json(text)
    except ValidationError as error:
        # It was saved under other limits, or by a later release.
        first = error.errors(include_url=False)[0]
        raise InputError("scenario", f"this server refuses its {first['loc'][0]}: {first['msg']}") from None


def _pins(rules: list[PinRule]) -> list[Pin]:
    pins = [Pin(rule.item_id, rule.position) for rule in rules]
    for name, values in zip(Pin._fields, zip(*pins, strict=True), strict=True):
        if len(set(values)) < len(pins):
            raise InputError("pin", f"two pins have the same {name}")
    return pins


class RankRequest(RankFields, Visit):
    model_config = _example(user_id="1", k=5)

    scenario: str | None = Field(
        None, max_length=64, description="Takes the fields that are left out from it. Filters add up."
    )

    def options_in(self, scenario: Scenario) -> RankOptions:
        stored = RankFields.saved(scenario)
        taken = stored.model_fields_set - self.model_fields_set - {"filter"}
        return self.model_copy(update={name: getattr(stored, name) for name in taken}).options(stored.filter)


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


_PlainId = Annotated[str, Meta(min_length=1, max_length=LIMITS.max_id_length)]


class _PlainEvent(Struct, kw_only=True, forbid_unknown_fields=True, gc=False):
    """An `EventReport` that needs no conversion: ids are strings, the time is in seconds, and no context."""

    event_id: _PlainId | None = None
    user_id: _PlainId
    item_id: _PlainId
    type: _PlainId
    rating: float | None = None
    value: Annotated[float, Meta(ge=-MAX_VALUE, le=MAX_VALUE)] | None = None
    order_id: _PlainId | None = None
    position: Annotated[int, Meta(ge=1, lt=2**31)] | None = None
    variant: _PlainId | None = None
    timestamp: Annotated[float, Meta(ge=0, lt=LARGEST_SECONDS)] | None = None
    context: None = None
    request_id: _PlainId | None = None


class _PlainEvents(Struct, forbid_unknown_fields=True):
    events: Annotated[list[_PlainEvent], Meta(max_length=LIMITS.max_batch)]


_decode_plain_events = json.Decoder(_PlainEvents).decode


class EventsRequest(Body):
    model_config = _example(
        events=[{"event_id": "e1", "user_id": "new-user", "item_id": "31", "type": "click"}]
    )

    events: list[EventReport] = Field(max_length=LIMITS.max_batch, fail_fast=True)

    @classmethod
    def parse(cls, text: bytes) -> Self:
        """Plain events are read in a quarter of the time. All else, errors included, is left to pydantic."""
        try:
            return cls.model_construct(events=_decode_plain_events(text).events)
        except (DecodeError, UnicodeDecodeError):
            return super().parse(text)


class FeatureBody(Body):
    """Every other key is a feature, which the active version's schema checks."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, FeatureValue] = Field(init=False)

    def features(self, id_name: str, own_id: str) -> dict[str, object]:
        """The body may repeat the path's id, as a row of a table or a GET's reply does."""
        extra = self.__pydantic_extra__
        return {name: value for name, value in extra.items() if (name, str(value)) != (id_name, own_id)}


class ItemBody(FeatureBody):
    """A title and attributes, and the item's features as further keys."""

    model_config = _example(title="A New Film (2026)")

    title: str | None = Field(None, max_length=MAX_TITLE, description="Left out, the title stays.")
    attributes: Attributes = Field(None, description="Values for rules alone. Those left out stay.")

    @property
    def named_attributes(self) -> dict[str, object]:
        return self.attributes if isinstance(self.attributes, dict) else {}

    def features(self, id_name: str, own_id: str) -> dict[str, object]:
        """A model may have a feature that is named `attributes`, whose value is never an object."""
        is_feature = self.attributes is not None and not isinstance(self.attributes, dict)
        return super().features(id_name, own_id) | ({"attributes": self.attributes} if is_feature else {})


class ItemPatch(ItemBody):
    """Only the values that it names change, and null clears one."""

    model_config = _example(item_id="31", attributes={"in_stock": False})

    item_id: Id
    withdrawn: bool | None = Field(None, description="Withdraws the item, or offers it again.")


class ItemsPatch(Body):
    model_config = _example(items=[{"item_id": "31", "attributes": {"in_stock": False}}])

    items: list[ItemPatch] = Field(max_length=LIMITS.max_batch, fail_fast=True)


class UserBody(FeatureBody):
    """The user's features."""

    model_config = _example()


class UserPatch(FeatureBody):
    """Only the features that it names change, and null clears one."""

    user_id: Id


class UsersPatch(Body):
    model_config = _example(users=[{"user_id": "new-user"}])

    users: list[UserPatch] = Field(max_length=LIMITS.max_batch, fail_fast=True)
