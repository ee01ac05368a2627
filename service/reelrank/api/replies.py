"""Reply bodies. msgspec both encodes them and describes them to OpenAPI, so the two cannot differ."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct
from starlette.responses import Response

from reelrank.engine.engine import Prediction
from reelrank.engine.explain import Contribution
from reelrank.engine.ranking import RankedItem
from reelrank.engine.rules.filter import Unmatched
from reelrank.features.schema import Feedback, Side, Value
from reelrank.serving.reader import PastEvent

_encode = msgspec.json.Encoder().encode


class _JsonReply(Response):
    """Starlette's own constructor takes longer than encoding a ranking."""

    background = None

    def __init__(self, body: bytes, status: int) -> None:
        self.body, self.status_code = body, status
        self.raw_headers = [(b"content-length", b"%d" % len(body)), (b"content-type", b"application/json")]


def json_reply(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    reply = _JsonReply(_encode(body), status)
    if headers:
        reply.headers.update(headers)
    return reply


def flat_reply(body: Struct, features: Mapping[str, object]) -> dict[str, Any]:
    """Features stand beside the fixed keys, as they do in a PUT."""
    fixed = msgspec.structs.asdict(body)
    return {**fixed, **features, **fixed}


class Problem(Struct, omit_defaults=True):
    detail: str
    field: str | None = None


class PredictReply(Struct, gc=False):
    probability: float
    rating: float | None
    unknown: list[str]
    model_version: str
    degraded: bool


class BatchReply(Struct, gc=False):
    predictions: list[Prediction]
    model_version: str
    degraded: bool


class ShownItem(RankedItem, gc=False, omit_defaults=True):
    fields: dict[str, Value | None] | None = None


class ShelfReply(Struct, gc=False, omit_defaults=True):
    """With `for_each`, `value` is what the shelf is about: for "history" an item's id, beside its `title`."""

    items: list[ShownItem]
    request_id: str
    # Its place among the request's shelves, from 0.
    shelf: int
    value: str | float | None = None
    title: str | None = None
    unmatched: list[Unmatched] | None = None


class PageReply(Struct, gc=False):
    shelves: list[ShelfReply]
    model_version: str
    unknown: list[str]
    degraded: bool


class RankReply(Struct, gc=False, omit_defaults=True):
    items: list[ShownItem]
    request_id: str
    model_version: str
    unknown: list[str]
    degraded: bool
    unmatched: list[Unmatched] | None = None
    # With `explain`: the user is in the holdout, and so got the popular list.
    held_out: bool = False


class ExplainReply(Struct):
    probability: float
    logit: float
    base: float
    contributions: list[Contribution]
    unknown: list[str]
    model_version: str
    degraded: bool


class EventsReply(Struct):
    accepted: int
    duplicates: int


class SegmentReply(EventsReply):
    """`merged` and `ignored` count calls, and the others count events."""

    merged: int
    ignored: int


class ItemReply(Struct):
    """The item's features are further keys, as is an object of its `attributes` if it has any."""

    item_id: str
    title: str | None


class SearchReply(Struct):
    """With `ids`, those that are not on offer are `missing`."""

    items: list[ItemReply]
    missing: list[str] = []


class SimilarItem(Struct, gc=False):
    item_id: str
    title: str | None
    score: float


class SimilarReply(Struct):
    items: list[SimilarItem]
    model_version: str
    degraded: bool


class ActivityReply(Struct):
    item: ItemReply
    withdrawn: bool
    # The time of the catalogue's latest like, and the averages up to then, by half-life.
    as_of: float
    likes_per_day: dict[str, float]


class WithdrawnReply(Struct):
    item_id: str
    withdrawn: bool = True


class ProfileReply(Struct):
    """The user's features are further keys."""

    user_id: str


class UserReply(ProfileReply):
    """The user's features are further keys. The history runs from the oldest entry."""

    history: list[PastEvent]


class ErasedReply(ProfileReply):
    erased: bool = True


class MergedReply(Struct):
    """`merged` counts the events that this call carried over."""

    user_id: str
    merged: int


class UsersReply(Struct):
    users: list[ProfileReply]


class PatchedUsersReply(Struct):
    patched: int


class PatchedItemsReply(Struct):
    patched: int
    # How many of the ids were not in the catalogue.
    created: int


class ScenarioReply(Struct):
    """The fields of /rank that were saved."""


class SavedReply(Struct):
    """The fields that were saved, and whatever in their rules matches no item."""

    unmatched: list[Unmatched] = []


class ScenariosReply(Struct):
    """`previous` has each scenario's fields from before it was last changed or deleted."""

    scenarios: dict[str, ScenarioReply]
    etags: dict[str, str]
    previous: dict[str, ScenarioReply]


class DeletedReply(Struct):
    name: str
    deleted: bool = True


class FeatureSummary(Struct):
    name: str
    side: Side
    kind: str
    # Some of the values that the model knows.
    examples: list[str]


class StoreSummary(Struct):
    kind: str
    # "ok", "refilling", "read-only" or "down".
    condition: str
    backlog: int
    error: str | None
    # Acknowledged writes that Redis lost and no worker could send again.
    lost_writes: int = 0


class ModelReply(Struct):
    model_version: str
    model: str
    provider: str
    as_of: float
    # The latest time in the log, if it has times.
    log_end: float | None
    feedback: Feedback
    click_threshold: float | None
    rating_range: tuple[float, float] | None
    # What `probability` is the chance of, in words, and the type of event if it is one.
    probability: str
    target: str | None
    # The weights of the types that `/events` takes beside impression, click and rating.
    event_types: dict[str, float]
    features: list[FeatureSummary]
    # Their kind, which may also be "boolean", is that of their examples.
    attributes: list[FeatureSummary]
    counts: dict[str, int]
    # Validation figures by contender, then by name: with no live events, and in live time.
    metrics: dict[str, dict[str, float]]
    replay: dict[str, dict[str, float]]
    against_rules: str | None
    # Whether users come back to items so often that /rank should get `"exclude_seen": false`.
    full_of_repeats: bool
    canary: str | None
    canary_share: float
    store: StoreSummary
    # Why the version that the registry names is not the one that serves, or why its archive cannot be read.
    error: str | None


class HealthReply(Struct):
    status: str


class ReadyReply(HealthReply):
    model_version: str
    degraded: bool
    lost_writes: int = 0
