"""Request bodies."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Annotated, Self

from msgspec import DecodeError, Meta, Struct, json
from pydantic import ConfigDict, Field, ValidationError

from reelrank.api.body import Body, example
from reelrank.api.rules import BoostRule, PinRule, boosts, pins
from reelrank.api.values import (
    LIMITS,
    MAX_SESSION_EVENTS,
    MAX_TITLE,
    Attributes,
    Condition,
    Features,
    FeatureValue,
    Id,
    Ids,
    Seeds,
    Seen,
    Timestamp,
)
from reelrank.engine.options import OrderBy, RankOptions
from reelrank.errors import InputError
from reelrank.features.columns import GROUP_ID, condition_size
from reelrank.features.times import LARGEST_SECONDS
from reelrank.scenarios import MAX_SCENARIOS, Scenario
from reelrank.serving.shelves import Shelf

MAX_CONDITIONS, MAX_BOOSTS, MAX_RULE_VALUES, MAX_PINS, MAX_CAPS = 128, 10, 4096, 100, 8
MAX_FIELDS, MAX_SHELVES, _USUAL_SHELVES = 32, 20, 3
# The store forgets what a user was shown a little later than this.
_LONGEST_ROTATION = 30 * 86_400
# Sums and squares of values must stay finite.
MAX_VALUE = 1e15

Name = Annotated[str, Field(min_length=1, max_length=LIMITS.max_id_length)]
ScenarioName = Annotated[
    str | None,
    Field(max_length=64, description="Takes the fields that are left out from it. Filters add up."),
]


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
    model_config = example(user_id="1", item_id="31")

    item_id: Id
    item: Features | None = Field(None, description="Overrides the stored item features.")


class BatchRequest(Body):
    model_config = example(instances=[{"user_id": "1", "item_id": "31"}, {"user_id": "2", "item_id": "1"}])

    instances: list[PredictRequest] = Field(max_length=LIMITS.max_batch, fail_fast=True)


class RankFields(Body):
    """The fields of /rank that do not describe the visitor."""

    model_config = example(k=5, diversity=0.2)

    k: int = Field(10, ge=1, le=LIMITS.max_k)
    candidates: Ids | None = Field(None, description="Left out, the whole catalogue is ranked.")
    exclude: Ids | None = None
    exclude_seen: Seen | None = Field(
        None,
        description="Leave out what the user has had, or had events of these types with. By default, true "
        "unless `candidates`, `only_seen` or `query` are given.",
    )
    only_seen: Seen = Field(False, description="Only such items: buy it again, or recently viewed.")
    rotate: float | None = Field(
        None,
        gt=0,
        le=_LONGEST_ROTATION,
        description="Items shown to the user within so many seconds make way for the next best.",
    )
    query: str | None = Field(
        None,
        max_length=LIMITS.max_id_length,
        description="Words to search for. Only items that match are listed, the best match first.",
    )
    similar_to: Seeds | None = Field(None, description="Items like these, which are left out.")
    goes_with: Seeds | None = Field(None, description="Items that complete this basket, which is left out.")
    filter: Annotated[dict[str, Condition], Field(max_length=MAX_CONDITIONS)] | None = Field(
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
    order_by: OrderBy = Field("score", description="`trending` and `popular` are the same for everyone.")
    within: float | None = Field(
        None, gt=0, le=LARGEST_SECONDS, description="With `trending`: count the likes of so many seconds."
    )
    diversity: float = Field(0, ge=0, le=1, description="How much score to trade for variety.")
    explore: float = Field(
        0, ge=0, le=1, description="The share of places for items that have had few chances."
    )
    explain: bool = Field(False, description="Say what lifted each result most.")
    fields: Annotated[list[Name], Field(max_length=MAX_FIELDS, fail_fast=True)] | None = Field(
        None, description="Features or attributes to return with each item."
    )

    def options(
        self, scenario_filter: dict[str, Condition] | None = None, at: float | None = None
    ) -> RankOptions:
        """With the boosts and pins that hold at that time, or now."""
        return RankOptions(
            k=self.k,
            candidates=self.candidates,
            exclude=self.exclude or (),
            exclude_seen=self.exclude_seen,
            only_seen=self.only_seen,
            rotate=self.rotate,
            query=self.query,
            similar_to=self.similar_to or (),
            goes_with=self.goes_with or (),
            filter=self.filter or {},
            scenario_filter=scenario_filter,
            boost=boosts(self.boost, at) if self.boost else (),
            pin=pins(self.pin, at) if self.pin else (),
            max_per=self.max_per or {},
            order_by=self.order_by,
            within=self.within,
            diversity=self.diversity,
            explore=self.explore,
            explain=self.explain,
        )


def check_rules(lists: Iterable[RankFields]) -> None:
    filters = [rules for one in lists for rules in (one.filter or {}, *(b.filter for b in one.boost or ()))]
    if sum(condition_size(one) for rules in filters for one in rules.values()) > MAX_RULE_VALUES:
        raise InputError(
            "filter", f"a request's filters and boosts may name at most {MAX_RULE_VALUES} values"
        )


class RankRequest(RankFields, Visit):
    model_config = example(user_id="1", k=5)

    scenario: ScenarioName = None


class ShelfFields(RankFields):
    for_each: Name | None = Field(
        None,
        description="A feature or attribute: one shelf for each of the values that suit the user best. "
        '`history` makes shelves of "because you liked".',
    )
    count: int = Field(
        _USUAL_SHELVES, ge=1, le=MAX_SHELVES, description="The most shelves that `for_each` makes."
    )

    @property
    def shelves(self) -> int:
        if not self.for_each and "count" in self.model_fields_set:
            raise InputError("count", "goes with `for_each`; `k` is the number of items")
        return self.count if self.for_each else 1


class ShelfRequest(ShelfFields):
    model_config = example(for_each="history", count=2, k=5)

    scenario: ScenarioName = None


class PageRequest(Visit):
    model_config = example(user_id="1", shelves=[{"k": 5}, {"for_each": "history", "count": 2, "k": 5}])

    shelves: list[ShelfRequest] = Field(max_length=MAX_SHELVES, fail_fast=True)


def check_page(shelves: Sequence[Shelf]) -> None:
    if sum(shelf.count for shelf in shelves) > MAX_SHELVES:
        raise InputError("shelves", f"a page may have at most {MAX_SHELVES}, with those of `for_each`")
    if sum(shelf.count * shelf.options.k for shelf in shelves) > LIMITS.max_k:
        raise InputError("shelves", f"a page may have at most {LIMITS.max_k} items")


class ScenarioBody(ShelfFields):
    public: bool = Field(False, description="Whether a web page may ask for it with an event key.")

    @staticmethod
    def saved(scenario: Scenario) -> "ScenarioBody":
        return _parsed_scenario(bytes(scenario.fields))

    def under(self, own: RankFields) -> Self:
        """With a request's own fields in place of these. The filter is the request's alone."""
        names = own.model_fields_set & _SHELF_FIELDS
        return self.model_copy(update={name: getattr(own, name) for name in names} | {"filter": own.filter})


_SHELF_FIELDS = frozenset(ShelfFields.model_fields)


@lru_cache(MAX_SCENARIOS)
def _parsed_scenario(text: bytes) -> ScenarioBody:
    try:
        return ScenarioBody.model_validate_json(text)
    except ValidationError as error:
        # It was saved under other limits, or by a later release.
        first = error.errors(include_url=False)[0]
        raise InputError("scenario", f"this server refuses its {first['loc'][0]}: {first['msg']}") from None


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
    model_config = example(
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
    """A title and attributes. Further keys are the item's features, and a variant's `group_id`."""

    model_config = example(title="A New Film (2026)")

    title: str | None = Field(None, max_length=MAX_TITLE, description="Left out, the title stays.")
    attributes: Attributes = Field(None, description="Values for rules alone. Those left out stay.")

    def take_group(self) -> None:
        """`group_id` is an attribute with a key of its own, unless the model has such a feature."""
        if GROUP_ID in self.__pydantic_extra__:
            if not isinstance(group := self.__pydantic_extra__.pop(GROUP_ID), str | int | None):
                raise InputError(GROUP_ID, "must be a string, an integer or null")
            if len(str(group)) > LIMITS.max_id_length:
                raise InputError(GROUP_ID, f"must have at most {LIMITS.max_id_length} characters")
            self.attributes = self.named_attributes | {GROUP_ID: None if group is None else str(group)}

    @property
    def named_attributes(self) -> dict[str, object]:
        return self.attributes if isinstance(self.attributes, dict) else {}

    def features(self, id_name: str, own_id: str) -> dict[str, object]:
        """A model may have a feature that is named `attributes`, whose value is never an object."""
        is_feature = self.attributes is not None and not isinstance(self.attributes, dict)
        return super().features(id_name, own_id) | ({"attributes": self.attributes} if is_feature else {})


class ItemPatch(ItemBody):
    """Only the values that it names change, and null clears one."""

    model_config = example(item_id="31", attributes={"in_stock": False})

    item_id: Id
    withdrawn: bool | None = Field(None, description="Withdraws the item, or offers it again.")


class ItemsPatch(Body):
    model_config = example(items=[{"item_id": "31", "attributes": {"in_stock": False}}])

    items: list[ItemPatch] = Field(max_length=LIMITS.max_batch, fail_fast=True)


class UserBody(FeatureBody):
    """The user's features."""

    model_config = example()


class UserPatch(FeatureBody):
    """Only the features that it names change, and null clears one."""

    user_id: Id


class MergeRequest(Body):
    model_config = example(**{"from": "visitor-7"})

    visitor_id: Id = Field(alias="from", description="The id that the user had before they signed in.")


class UsersPatch(Body):
    model_config = example(users=[{"user_id": "new-user"}])

    users: list[UserPatch] = Field(max_length=LIMITS.max_batch, fail_fast=True)
