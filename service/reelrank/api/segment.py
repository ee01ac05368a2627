"""Read Segment's and RudderStack's webhook calls, by the e-commerce spec that both publish."""

import json
import math
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, Self

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from reelrank.api.body import Body, example
from reelrank.api.browser import VISITOR
from reelrank.api.requests import MAX_VALUE, EventReport
from reelrank.api.values import LIMITS, Id
from reelrank.errors import InputError
from reelrank.events import CART, CLICK, IMPRESSION, PURCHASE, RETURN, VIEW
from reelrank.features.schema import Schema
from reelrank.store.records import digest

# By a name's sorted words, since the first version of the spec said "Viewed Product".
_TYPES = {
    "product viewed": VIEW,
    "clicked product": CLICK,
    "added product": CART,
    "list product viewed": IMPRESSION,
    "completed order": PURCHASE,
    "order refunded": RETURN,
    "cancelled order": RETURN,
    "canceled order": RETURN,
}
_VISITOR_KEYS = {"identify": "anonymousId", "alias": "previousId"}
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_ids = TypeAdapter[str](Id)


class SegmentRequest(Body):
    """One call, several under `batch`, or a list of them."""

    model_config = ConfigDict(extra="allow") | example(
        type="track",
        event="Product Viewed",
        messageId="m1",
        userId="new-user",
        properties={"product_id": "31"},
    )

    batch: list[Any] = Field([], max_length=LIMITS.max_batch)

    @classmethod
    def parse(cls, text: bytes) -> Self:
        """Unlike pydantic's parser, Python's takes the half emoji that a cut product name may end in."""
        try:
            body = json.loads(text)
        except (ValueError, RecursionError):
            raise InputError("body", "must be JSON") from None
        return cls.model_validate({"batch": body.get("batch", [body]) if isinstance(body, dict) else body})


class Merge(NamedTuple):
    user_id: str
    visitor_id: str


def _id(value: object) -> str | None:
    try:
        return _ids.validate_python(value)
    except ValidationError:
        return None


def _number(value: object) -> float | None:
    with suppress(ValueError, OverflowError):
        if isinstance(value, str | int | float) and math.isfinite(number := float(value)):
            return number
    return None


def merge_of(call: object) -> Merge | None:
    if not isinstance(call, dict) or not (key := _VISITOR_KEYS.get(str(call.get("type")))):
        return None
    user_id, visitor_id = _id(call.get("userId")), _id(call.get(key))
    return Merge(user_id, visitor_id) if user_id and visitor_id and user_id != visitor_id else None


def looks_anonymous(user_id: str) -> bool:
    """Whether it has the form that our client, or Segment's or RudderStack's, gives a visitor."""
    return user_id.startswith(VISITOR) or bool(_UUID.fullmatch(user_id))


def _type_of(name: object, schema: Schema) -> str | None:
    event_type = _TYPES.get(" ".join(sorted(str(name).lower().replace("_", " ").split())))
    # In a model that was fitted on a shop's log without clicks, a click weighs as much as an order.
    is_shop_log = schema.feedback == "positive" or schema.target is not None
    return VIEW if event_type == CLICK and is_shop_log and CLICK not in schema.event_weights else event_type


def _item_id(product: dict[str, object], catalogue: Container[str]) -> str | None:
    """A catalogue may go by either id."""
    ids = [one for key in ("product_id", "productId", "sku", "id") if (one := _id(product.get(key)))]
    return next((one for one in ids if one in catalogue), ids[0] if ids else None)


def _event_id(message_id: str | None, line: int | None) -> str | None:
    if message_id is None or line is None:
        return message_id
    own = f"{message_id}:{line}"
    return own if len(own) <= LIMITS.max_id_length else digest(own)


def _amounts(product: dict[str, object], event_type: str) -> dict[str, object]:
    price, quantity, position = (_number(product.get(key)) for key in ("price", "quantity", "position"))
    amounts: dict[str, object] = {"position": int(position)} if position and 1 <= position < 2**31 else {}
    if price is not None and event_type in (PURCHASE, RETURN):
        value = price * (1 if quantity is None else quantity)
        amounts |= {"value": value} if abs(value) <= MAX_VALUE else {}
    return amounts


def events_of(call: object, schema: Schema, catalogue: Container[str]) -> Iterator[EventReport]:
    """One for each product of a `track` call that we have a use for."""
    if not isinstance(call, dict) or call.get("type", "track") != "track":
        return
    event_type, properties = _type_of(call.get("event"), schema), call.get("properties")
    if not event_type or not isinstance(properties, dict):
        return
    products, message_id = properties.get("products"), _id(call.get("messageId"))
    shared = {
        "type": event_type,
        "user_id": _id(call.get("userId")) or _id(call.get("anonymousId")),
        "timestamp": call.get("timestamp") or call.get("originalTimestamp"),
        "order_id": _id(properties.get("order_id")),
        "request_id": _id(properties.get("request_id")),
    }
    for line, product in enumerate(products) if isinstance(products, list) else [(None, properties)]:
        if isinstance(product, dict):
            own = {"event_id": _event_id(message_id, line), "item_id": _item_id(product, catalogue)}
            own_place = {"position": line + 1} if line is not None and event_type == IMPRESSION else {}
            with suppress(ValidationError):
                yield EventReport.model_validate(shared | own | own_place | _amounts(product, event_type))


def check_size(calls: list[Any]) -> None:
    properties = (call.get("properties") for call in calls if isinstance(call, dict))
    lists = (one.get("products") for one in properties if isinstance(one, dict))
    if sum(len(one) for one in lists if isinstance(one, list)) > LIMITS.max_batch:
        raise InputError("batch", f"may list at most {LIMITS.max_batch} products")
