"""The scoring use cases, each as the two steps that lie on either side of the vocabulary lookup."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from reelrank.bundle.tables import UserRecord
from reelrank.engine.engine import Engine
from reelrank.engine.explain import Explanation, explain
from reelrank.engine.query import Instance, QueryContext, query_context
from reelrank.engine.ranking import RankOptions, rank_all
from reelrank.errors import InputError
from reelrank.events import session_action
from reelrank.features.encoder import Vocabulary, tokens
from reelrank.features.history import History
from reelrank.serving.users import Found

Job = TypeVar("Job")
Input = TypeVar("Input")
Result = TypeVar("Result")


class SessionEntry(Protocol):
    """An entry that counts as history for one request, and is never stored."""

    item_id: str
    type: str | None
    rating: float | None


class UserRequest(Protocol):
    @property
    def user_id(self) -> str | None: ...
    @property
    def user(self) -> Mapping[str, object] | None: ...
    @property
    def context(self) -> Mapping[str, object] | None: ...
    @property
    def timestamp(self) -> float | None: ...
    @property
    def history(self) -> Sequence[SessionEntry] | None: ...


class ItemRequest(UserRequest, Protocol):
    @property
    def item_id(self) -> str: ...
    @property
    def item(self) -> Mapping[str, object] | None: ...


# A request, and its place in a batch.
ItemJob = tuple[ItemRequest, int | None]
RankJob = tuple[UserRequest, RankOptions]


class Task(NamedTuple, Generic[Job, Input, Result]):
    # Gives the inputs, and the tokens that they need.
    prepare: Callable[[Engine, Iterable[Job], Found], tuple[list[Input], set[str]]]
    score: Callable[[Engine, Sequence[Input], Vocabulary], Sequence[Result]]


def _context(engine: Engine, request: UserRequest, found: Found) -> QueryContext:
    """What the caller says about a user and a moment, checked against the version's schema."""
    schema = engine.schema
    record = None if request.user_id is None else found.users.get(request.user_id) or UserRecord()
    user = schema.parse("user", request.user) if request.user else None
    context = schema.parse("context", request.context) if request.context else None
    known = query_context(engine.layout, record, user, context, request.timestamp, request.user_id)
    if earlier := found.earlier.get(request.user_id or ""):
        known = known._replace(earlier=earlier)
    if not request.history:
        return known
    try:
        actions = [session_action(schema, entry.type, entry.rating) for entry in request.history]
    except InputError as error:
        raise error.inside("history") from None
    past, items = known.history, [entry.item_id for entry in request.history]
    after = max([known.time - len(items), *past.times[-1:]])
    times = [after + 1 + step for step in range(len(items))]
    history = past.merged(History.of(zip(times, items, actions, strict=True)))
    return known._replace(history=history, seen=known.seen + items, actions=known.actions + actions)


def _instances(engine: Engine, jobs: Iterable[ItemJob], found: Found) -> tuple[list[Instance], set[str]]:
    instances = []
    for request, place in jobs:
        try:
            item = engine.schema.parse("item", request.item) if request.item else None
            instances.append(Instance(_context(engine, request, found), request.item_id, item))
        except InputError as error:
            raise (error if place is None else error.inside(f"instances.{place}")) from None
    return instances, engine.tokens(instances)


def _rankings(
    engine: Engine, jobs: Iterable[RankJob], found: Found
) -> tuple[list[tuple[QueryContext, RankOptions]], set[str]]:
    inputs = []
    for request, options in jobs:
        known = _context(engine, request, found)
        shown = found.shown.get(request.user_id or "") if options.rotate else None
        inputs.append((known, options.with_shown(shown, known.time)))
    return inputs, {token for known, _ in inputs for token in tokens(engine.layout.query, known.values)}


def _explanations(engine: Engine, instances: Sequence[Instance], vocabulary: Vocabulary) -> list[Explanation]:
    return [explain(engine, instance, vocabulary) for instance in instances]


PREDICT = Task(_instances, Engine.predict)
RANK = Task(_rankings, rank_all)
EXPLAIN = Task(_instances, _explanations)
