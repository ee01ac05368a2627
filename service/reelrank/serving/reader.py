"""The use cases that only read: predict, rank, explain, and look things up."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from reelrank.engine.activity import Activity, activity
from reelrank.engine.catalogue import Catalogue, Item
from reelrank.engine.engine import Engine, Prediction
from reelrank.engine.explain import Explanation
from reelrank.engine.ranking import RankedItem, Ranking, RankOptions, rank, similar
from reelrank.engine.scope import is_ready
from reelrank.errors import NotFoundError, OverloadError, StoreError
from reelrank.events import type_and_rating
from reelrank.experiments import holdout
from reelrank.features.columns import condition_size
from reelrank.features.schema import Values
from reelrank.serving.batching import Batcher
from reelrank.serving.deployment import Versions
from reelrank.serving.pacing import paced
from reelrank.serving.page import PAGE, PageJob
from reelrank.serving.shelves import HISTORY, Filled, Shelf
from reelrank.serving.sync import StoreSync
from reelrank.serving.tasks import EXPLAIN, PREDICT, RANK, ItemJob, ItemRequest, RankJob, Task, UserRequest
from reelrank.serving.users import UserLoader

T = TypeVar("T")
Input = TypeVar("Input")
Job = TypeVar("Job", ItemJob, RankJob, PageJob)

# Work beyond these sizes takes milliseconds, so it leaves the event loop.
_LIGHT_INSTANCES, _LIGHT_CANDIDATES, _LIGHT_K = 16, 4096, 100
_LIGHT_CATALOGUE, _LIGHT_CONDITIONS = 40_000, 64
_LIGHT_SHELVES, _LIGHT_QUERY = 8, 64
_BATCH_PART = 1000
_SPARE_USERS = 20


class PastEvent(Struct, gc=False):
    item_id: str
    title: str | None
    type: str
    rating: float | None
    timestamp: float


class User(NamedTuple):
    user_id: str
    features: Values
    history: list[PastEvent]


class Answer(NamedTuple, Generic[T]):
    result: T
    version: str
    degraded: bool
    # Seconds spent fetching the user, and this request's share of the seconds spent scoring.
    stages: tuple[float, float]


def is_heavy(engine: Engine, options: RankOptions) -> bool:
    if (
        options.explain
        or options.k > _LIGHT_K
        or len(options.candidates or ()) + len(options.exclude) > _LIGHT_CANDIDATES
    ):
        return True
    if len(options.query or "") > _LIGHT_QUERY or engine.catalogue.is_unencoded(options.similar_to):
        return True
    is_large = engine.catalogue.size > _LIGHT_CATALOGUE
    if is_large and options.reads_catalogue:
        return True
    if not (is_large or options.is_scoped) or is_ready(engine.catalogue, options):
        return False
    filters = options.filter, options.scenario_filter or {}, *(boost.filter for boost in options.boost)
    return is_large or sum(condition_size(one) for own in filters for one in own.values()) > _LIGHT_CONDITIONS


class Reader:
    def __init__(self, versions: Versions, users: UserLoader, sync: StoreSync, max_heavy: int) -> None:
        self._versions, self._users, self._sync = versions, users, sync
        self._thread = ThreadPoolExecutor(1, "heavy")
        self._room = max_heavy
        self._predictions: Batcher[tuple[Engine, ItemJob], Answer[Prediction]]
        self._predictions = Batcher(partial(self._together, PREDICT))
        self._rankings: Batcher[tuple[Engine, RankJob], Answer[Ranking]]
        self._rankings = Batcher(partial(self._together, RANK))

    async def _run(self, heavy: bool, work: Callable[[], T]) -> T:
        if not heavy:
            return work()
        if not self._room:
            raise OverloadError("too many large requests are waiting")
        self._room -= 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        finally:
            self._room += 1

    def _answer(self, result: T, engine: Engine, degraded: bool, stages: tuple[float, float]) -> Answer[T]:
        return Answer(result, engine.version, degraded or not self._sync.current, stages)

    async def _together(
        self, task: Task[Job, Input, T], jobs: Sequence[tuple[Engine, Job]], heavy: bool = False
    ) -> list[Answer[T]]:
        """Answer jobs with one read of the store per version, and a second only for uncached vocabulary."""
        answers: dict[int, Answer[T]] = {}
        for engine in {engine for engine, _ in jobs}:
            own = {at: job for at, (wanted, job) in enumerate(jobs) if wanted is engine}
            started = time.perf_counter()
            requests = [request for request, _ in own.values() if request.user_id]
            as_of = min((one.timestamp for one in requests if one.timestamp is not None), default=math.inf)
            found = await self._users.fetch(
                engine, list({one.user_id for one in requests if one.user_id}), (), as_of
            )
            inputs, needed = await self._run(heavy, partial(task.prepare, engine, own.values(), found))
            rows = (await self._users.fetch(engine, (), needed)).rows
            fetched = time.perf_counter()
            results = await self._run(heavy, partial(task.score, engine, inputs, rows))
            stages = fetched - started, (time.perf_counter() - fetched) / len(own)
            for at, result in zip(own, results, strict=True):
                answers[at] = self._answer(result, engine, found.degraded, stages)
        return [answers[at] for at in range(len(jobs))]

    def _engine(self, request: UserRequest) -> Engine:
        return self._versions.deployment.serving([request.user_id])

    async def predict(self, request: ItemRequest) -> Answer[Prediction]:
        return await self._predictions.submit((self._engine(request), (request, None)))

    async def predict_batch(self, requests: Sequence[ItemRequest]) -> Answer[list[Prediction]]:
        engine = self._versions.deployment.serving([request.user_id for request in requests])
        answers: list[Answer[Prediction]] = []
        for start in range(0, len(requests), _BATCH_PART):
            part = enumerate(requests[start : start + _BATCH_PART], start)
            jobs = [(engine, (request, at)) for at, request in part]
            answers += await self._together(PREDICT, jobs, heavy=len(requests) > _LIGHT_INSTANCES)
        stages = sum(one.stages[0] for one in answers[::_BATCH_PART]), sum(one.stages[1] for one in answers)
        degraded = any(one.degraded for one in answers)
        return self._answer([one.result for one in answers], engine, degraded, stages)

    async def rank(self, request: UserRequest, options: RankOptions) -> Answer[Ranking]:
        engine, options = (
            self._engine(request),
            holdout.options_for(self._versions.state, request.user_id, options),
        )
        if heavy := is_heavy(engine, options):
            return (await self._together(RANK, [(engine, (request, options))], heavy))[0]
        return await self._rankings.submit((engine, (request, options)))

    async def page(
        self, request: UserRequest, shelves: Sequence[Shelf], engine: Engine | None = None
    ) -> Answer[list[Filled]]:
        engine, for_user = (
            engine or self._engine(request),
            partial(holdout.options_for, self._versions.state, request.user_id),
        )
        shelves = [
            one if one.for_each == HISTORY else replace(one, options=for_user(one.options)) for one in shelves
        ]
        # Each value of `for_each` is a filter that the engine may not have met yet.
        is_large = engine.catalogue.size > _LIGHT_CATALOGUE and any(one.for_each for one in shelves)
        is_long = sum(one.count for one in shelves) > _LIGHT_SHELVES
        heavy = is_large or is_long or any(is_heavy(engine, one.options) for one in shelves)
        return (await self._together(PAGE, [(engine, (request, shelves))], heavy))[0]

    async def explain(self, request: ItemRequest) -> Answer[Explanation]:
        return (await self._together(EXPLAIN, [(self._engine(request), (request, None))]))[0]

    async def similar(self, item_id: str, k: int) -> Answer[list[RankedItem]]:
        engine = self._versions.deployment.active
        heavy = (
            k > _LIGHT_K
            or engine.catalogue.size > _LIGHT_CATALOGUE
            or engine.catalogue.is_unencoded([item_id])
        )
        items = await self._run(heavy, lambda: similar(engine, item_id, k))
        return self._answer(items, engine, False, (0, 0))

    async def search(self, query: str, k: int) -> list[Item]:
        catalogue = self._versions.deployment.active.catalogue
        return await self._run(True, lambda: list(map(catalogue.item, catalogue.search(query, k))))

    async def search_users(self, query: str | None, k: int) -> dict[str, Values]:
        """None picks at random. Erased users are passed over."""
        engine, users = self._versions.deployment.active, dict[str, Values]()
        find = engine.tables.random_users if query is None else partial(engine.tables.users_like, query)
        ids = await self._run(True, partial(find, 2 * k + _SPARE_USERS))
        async for part in paced(dict.fromkeys([query, *ids] if query else ids), _SPARE_USERS):
            found = await self._users.fetch(engine, part, ())
            if found.degraded:
                raise StoreError("the store is down or refilling, so erased users could be listed")
            users |= {user_id: record.features for user_id, record in found.users.items() if record}
            if len(users) >= k:
                break
        return dict(islice(users.items(), k))

    async def try_out(self, options: RankOptions) -> None:
        """Raise as a request with these options would, on any version that serves."""
        with suppress(StoreError):
            await self._sync.follow_items()
        for engine in self._versions.deployment.engines:
            await self._run(True, partial(rank, engine, engine.stored_context(None), options))

    async def _latest_catalogue(self) -> Catalogue:
        # Another worker may have changed it a moment ago. If the store is down, what is known will do.
        with suppress(StoreError):
            await self._sync.follow_items()
        return self._versions.deployment.active.catalogue

    async def item(self, item_id: str) -> Item:
        catalogue = await self._latest_catalogue()
        position = catalogue.offered(item_id)
        if position is None:
            raise NotFoundError(
                "this item is withdrawn" if item_id in catalogue.positions else "no such item"
            )
        return catalogue.item(position)

    async def activity(self, item_id: str) -> Activity:
        return activity(await self._latest_catalogue(), item_id)

    async def user(self, user_id: str) -> User:
        engine = self._versions.deployment.serving([user_id])
        found = await self._users.fetch(engine, [user_id], (), as_of=-math.inf)
        if found.degraded:
            raise StoreError("the store is down or refilling, so this user's record would be incomplete")
        record = found.users[user_id]
        if record is None:
            raise NotFoundError("no such user")
        titles = [
            engine.catalogue.titles[at] for at in engine.catalogue.locate(record.history.items).tolist()
        ]
        history = [
            PastEvent(item_id, title, *type_and_rating(action), time)
            for (time, item_id, action), title in zip(record.history.entries(), titles, strict=True)
        ]
        return User(user_id, record.features, history)

    def close(self) -> None:
        self._thread.shutdown()
