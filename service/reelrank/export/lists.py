"""Rank for many users as a server would: with its versions, item changes and live histories."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from reelrank.archive.erasures import read_erasures
from reelrank.archive.ownership import claim_store
from reelrank.engine.ranking import RankedItem, RankOptions, rank_all
from reelrank.engine.rules.pin import Pin
from reelrank.errors import StoreError
from reelrank.experiments import holdout
from reelrank.export.files import SCHEMA
from reelrank.registry import Registry
from reelrank.serving.deployment import Versions
from reelrank.serving.sync import StoreSync
from reelrank.serving.tasks import RANK
from reelrank.serving.users import UserLoader
from reelrank.store.base import Store
from reelrank.store.opening import open_store
from reelrank.store.records import digest

_STORE_SECONDS = 30
# Users who are scored together. More would push their tables out of the processor's cache.
_BATCH = 64
# The items against which one item's chance of being chosen is measured.
_RIVALS = 100


class Place(NamedTuple):
    home: Path
    models: str | None
    redis_url: str | None


class Job(NamedTuple):
    options: RankOptions
    # The item whose audience is wanted, in place of each user's list.
    audience: str | None
    # Whether the caller named the users. One whom nobody knows then gets a new visitor's list.
    named: bool


class Part(NamedTuple):
    rows: pa.Table
    versions: list[str]
    # How many users were asked about, were not known, and were left out as erased.
    asked: int
    unknown: int
    erased: int


class _Visit(NamedTuple):
    user_id: str
    user: None = None
    context: None = None
    timestamp: None = None
    history: None = None


class Lists:
    def __init__(self, registry: Registry, store: Store, versions: Versions) -> None:
        self.registry, self.store, self.deployment = registry, store, versions.deployment
        self._state = versions.state
        self._users, self._erasures = UserLoader(store), read_erasures(registry)

    async def part(self, job: Job, user_ids: Sequence[str]) -> Part:
        options, unknown, erased = _options(job), 0, 0
        lists: dict[str, list[RankedItem]] = {}
        for engine in self.deployment.engines:
            own = [user_id for user_id in user_ids if self.deployment.serving([user_id]) is engine]
            found = await self._users.fetch(engine, own, ())
            if found.degraded:
                raise StoreError("the store failed, or lost its contents, during the export. Run it again")
            absent = [user_id for user_id in own if found.users[user_id] is None]
            gone = {user_id for user_id in absent if digest(user_id) in self._erasures}
            left_out = gone if job.named else set(absent)
            unknown, erased = unknown + len(absent) - len(gone), erased + len(gone)
            own = [user_id for user_id in own if user_id not in left_out]
            for start in range(0, len(own), _BATCH):
                batch = own[start : start + _BATCH]
                visits = [(_Visit(one), holdout.options_for(self._state, one, options)) for one in batch]
                jobs, _ = RANK.prepare(engine, visits, found)
                lists.update(zip(batch, (ranking.items for ranking in rank_all(engine, jobs)), strict=True))
        if job.audience is not None:
            lists = {user_id: _chance(job.audience, items) for user_id, items in lists.items()}
        rows = _table({user_id: lists[user_id] for user_id in user_ids if user_id in lists})
        versions = [engine.version for engine in self.deployment.engines]
        return Part(rows, versions, len(user_ids), unknown, erased)


def _options(job: Job) -> RankOptions:
    options = replace(job.options, explain=False)
    if job.audience is None:
        return options
    # A pin brings the item's score to light, but only where /rank could offer the item.
    return replace(options, k=1 + _RIVALS, pin=[Pin(job.audience, 1)], max_per={}, diversity=0, explore=0)


def _chance(item_id: str, items: list[RankedItem]) -> list[RankedItem]:
    """Scores compare only within one user. The item's share of their softmax also compares between users."""
    if not items or items[0].item_id != item_id:
        return []
    scores = np.array([item.score for item in items])
    return [replace(items[0], score=float(scores[0] - np.logaddexp.reduce(scores)))]


def _table(lists: dict[str, list[RankedItem]]) -> pa.Table:
    items = [item for own in lists.values() for item in own]
    columns = [
        [user_id for user_id, own in lists.items() for _ in own],
        [position for own in lists.values() for position in range(1, len(own) + 1)],
        [item.item_id for item in items],
        [item.score for item in items],
        [item.probability for item in items],
    ]
    return pa.table(columns, schema=SCHEMA)


def likeliest(rows: pa.Table, count: int) -> pa.Table:
    """An audience's best rows, numbered from 1."""
    best = rows.sort_by([("score", "descending"), ("user_id", "ascending")])[:count]
    return best.set_column(1, SCHEMA.field("position"), pa.array(range(1, len(best) + 1), pa.int32()))


@asynccontextmanager
async def opened(place: Place) -> AsyncIterator[Lists]:
    """As of now: later versions and item changes are not followed."""
    registry = Registry.at(place.home, place.models)
    versions = Versions(registry, "cpu", threads=1)
    await versions.start()
    async with open_store(place.home, place.redis_url, _STORE_SECONDS) as store:
        sync = StoreSync(store, registry, versions, await claim_store(store, registry))
        await sync.watch()
        while not sync.current:
            if sync.condition == "down":
                raise StoreError(sync.error)
            # Refills the store if need be, or waits for whoever does.
            await sync.mend()
            await sync.watch()
            await asyncio.sleep(0 if sync.current else 0.1)
        yield Lists(registry, store, versions)
