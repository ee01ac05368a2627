"""The use cases that only read: predict, rank, explain, and look things up."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct

from reelrank.errors import InputError, NotFoundError, OverloadError, StoreError
from reelrank.features.encoder import tokens
from reelrank.features.schema import Values
from reelrank.recommender.asking import Asking, AskingAboutItem, instance_of, situation_of
from reelrank.recommender.catalogue import Item
from reelrank.recommender.engine import Engine, Instance, Prediction
from reelrank.recommender.explanation import Explanation, explain
from reelrank.recommender.people import Found, People
from reelrank.recommender.ranking import Ranking, RankOptions, rank
from reelrank.recommender.similarity import SimilarItem, similar
from reelrank.recommender.upkeep import Upkeep
from reelrank.recommender.versions import Versions

T = TypeVar("T")

# Work beyond these sizes takes milliseconds, so it leaves the event loop.
_LIGHT_INSTANCES, _LIGHT_CANDIDATES, _LIGHT_K = 16, 4096, 100
_BATCH_PART = 1000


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
    # Seconds spent waiting for the store, and scoring.
    stages: tuple[float, float]


class Reader:
    def __init__(self, versions: Versions, people: People, upkeep: Upkeep, max_heavy: int) -> None:
        self._versions, self._people, self._upkeep = versions, people, upkeep
        self._thread = ThreadPoolExecutor(1, "heavy")
        self._room = max_heavy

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

    def _answer(self, result: T, engine: Engine, degraded: bool, started: float, fetched: float) -> Answer[T]:
        stages = fetched - started, time.perf_counter() - fetched
        return Answer(result, engine.version, degraded or not self._upkeep.current, stages)

    async def predict(
        self, asks: Sequence[AskingAboutItem], path: str | None = None
    ) -> Answer[list[Prediction]]:
        """`path` is the request field that holds the list, for error messages."""
        engine = self._versions.lineup.serving([ask.user_id for ask in asks])
        predictions: list[Prediction] = []
        degraded, waited, started = False, 0.0, time.perf_counter()
        for start in range(0, len(asks), _BATCH_PART):
            part, before = asks[start : start + _BATCH_PART], time.perf_counter()
            found = await self._people.fetch(engine, list({ask.user_id for ask in part if ask.user_id}), ())
            waited += time.perf_counter() - before
            predictions += await self._predict(engine, part, found, path, start)
            degraded |= found.degraded
        return self._answer(predictions, engine, degraded, started, started + waited)

    async def _predict(
        self, engine: Engine, asks: Sequence[AskingAboutItem], found: Found, path: str | None, first: int
    ) -> list[Prediction]:
        def prepare() -> tuple[list[Instance], set[str]]:
            instances: list[Instance] = []
            try:
                instances.extend(instance_of(engine, ask, found) for ask in asks)
            except InputError as error:
                raise (error.inside(f"{path}.{first + len(instances)}") if path else error) from None
            return instances, engine.tokens(instances)

        heavy = len(asks) > _LIGHT_INSTANCES
        instances, needed = await self._run(heavy, prepare)
        rows = (await self._people.fetch(engine, (), needed)).rows
        return await self._run(heavy, lambda: engine.predict(instances, rows))

    async def _find(self, ask: Asking) -> tuple[Engine, Found]:
        engine = self._versions.lineup.serving([ask.user_id])
        return engine, await self._people.fetch(engine, [ask.user_id] if ask.user_id else [], ())

    async def rank(self, ask: Asking, options: RankOptions) -> Answer[Ranking]:
        started = time.perf_counter()
        engine, found = await self._find(ask)
        known = situation_of(engine, ask, found)
        rows = (await self._people.fetch(engine, (), tokens(engine.layout.query, known.values))).rows
        fetched = time.perf_counter()
        heavy = (
            options.explain
            or options.k > _LIGHT_K
            or len(options.candidates or ()) + len(options.exclude) + len(known.seen) > _LIGHT_CANDIDATES
            or (bool(options.filter) and engine.catalogue.size > 10 * _LIGHT_CANDIDATES)
        )
        ranking = await self._run(heavy, lambda: rank(engine, known, options, rows))
        return self._answer(ranking, engine, found.degraded, started, fetched)

    async def explain(self, ask: AskingAboutItem) -> Answer[Explanation]:
        started = time.perf_counter()
        engine, found = await self._find(ask)
        fetched = time.perf_counter()
        return self._answer(
            explain(engine, instance_of(engine, ask, found)), engine, found.degraded, started, fetched
        )

    async def similar(self, item_id: str, k: int) -> Answer[list[SimilarItem]]:
        engine, started = self._versions.lineup.active, time.perf_counter()
        items = await self._run(True, lambda: similar(engine, item_id, k))
        return self._answer(items, engine, False, started, started)

    async def search(self, query: str, k: int) -> list[Item]:
        catalogue = self._versions.lineup.active.catalogue
        return await self._run(True, lambda: list(map(catalogue.item, catalogue.search(query, k))))

    async def item(self, item_id: str) -> Item:
        # Another worker may have changed it a moment ago. If the store is down, what is known will do.
        with suppress(StoreError):
            await self._upkeep.follow_items()
        catalogue = self._versions.lineup.active.catalogue
        position = catalogue.offered(item_id)
        if position is None:
            raise NotFoundError(
                "this item is withdrawn" if item_id in catalogue.positions else "no such item"
            )
        return catalogue.item(position)

    async def user(self, user_id: str) -> User:
        engine = self._versions.lineup.serving([user_id])
        found = await self._people.fetch(engine, [user_id], ())
        if found.degraded:
            raise StoreError("the store is down or refilling, so this user's record would be incomplete")
        record = found.users[user_id]
        if record is None:
            raise NotFoundError("no such user")
        titles = [
            engine.catalogue.titles[at] for at in engine.catalogue.locate(record.history.items).tolist()
        ]
        history = [
            PastEvent(item_id, title, "click" if rating is None else "rating", rating, time)
            for (time, item_id, rating), title in zip(record.history.entries(), titles, strict=True)
        ]
        return User(user_id, record.features, history)

    def close(self) -> None:
        self._thread.shutdown()
