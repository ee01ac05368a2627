"""The use cases that write: events, profiles and erasures."""

import asyncio
import secrets
import time
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple, Protocol

from reelrank.archive.erasures import record_erasure
from reelrank.errors import InputError
from reelrank.events import check_event, enters_history, is_click
from reelrank.features.schema import Schema, Side, Values
from reelrank.registry import Registry
from reelrank.serving import merges
from reelrank.serving.deployment import Versions
from reelrank.serving.experiments import Experiments
from reelrank.serving.group_commit import GroupCommit
from reelrank.serving.pacing import paced
from reelrank.serving.sync import StoreSync
from reelrank.store.base import CLICK, IMPRESSION, OTHER, Store, Write
from reelrank.store.records import Event, Profile, digest

_TICK = 1e-6
_PATCH_PART, _EVENT_PART = 250, 500
# Clocks differ by less than this. An event from further ahead would stay the user's newest until its time.
_AHEAD_SECONDS = 300
# A batch of up to this many events changes this worker's next ranking.
_COUNTED_AT_ONCE = 2000


def request_id(version: str, unique: str) -> str:
    """It names its version, so that events can be joined to it without a write per ranking."""
    return f"{version}.{unique}"


class ReportedEvent(Protocol):
    """An event as a client tells it."""

    event_id: str | None
    user_id: str
    item_id: str
    rating: float | None
    timestamp: float | None
    request_id: str | None
    type: str
    value: float | None
    order_id: str | None
    position: int | None
    variant: str | None

    @property
    def context(self) -> Mapping[str, object] | None: ...


class Recorded(NamedTuple):
    # Events that were not duplicates.
    accepted: int
    # Events that were dated ahead, and got the time of their arrival instead.
    redated: int


def _values(schema: Schema, side: Side, raw: Mapping[str, object]) -> Values:
    return {name: value for name, value in schema.parse(side, raw).items() if value is not None}


def _meaning(schema: Schema, stated_type: str, rating: float | None) -> tuple[str, str]:
    """An event's type as the schema spells it, and what it says of an item that was shown."""
    event_type = check_event(schema, stated_type, rating)
    if not enters_history(event_type):
        return event_type, IMPRESSION
    return event_type, CLICK if is_click(schema, event_type, rating) else OTHER


def _stated_id(report: ReportedEvent, public: bool) -> str | None:
    """Anyone has the event key, so its ids must not use up those of a backend, or of another user."""
    if public and report.event_id:
        return f"public:{digest(report.user_id)}:{report.event_id}"
    return report.event_id


class Writer:
    def __init__(
        self, store: Store, registry: Registry, versions: Versions, sync: StoreSync, experiments: Experiments
    ) -> None:
        self._store, self._registry, self._versions, self._sync = store, registry, versions, sync
        self._experiments = experiments
        self._events = GroupCommit(self._append)
        self._last = 0.0

    @property
    def _schema(self) -> Schema:
        return self._versions.deployment.active.schema

    def _now(self, entries: int = 1) -> float:
        """The first of so many times, a tick apart. None comes twice, so that a batch keeps its order."""
        first = max(time.time(), self._last + _TICK)
        self._last = first + (entries - 1) * _TICK
        return first

    def _writes(self, reports: Sequence[ReportedEvent], offset: int, public: bool) -> tuple[list[Write], int]:
        """With the number of events that were dated ahead."""
        state, engine = self._versions.state, self._versions.deployment.active
        schema, counted = engine.schema, {*state.serving, *state.previous, engine.version}
        first, unique = self._now(len(reports)), secrets.token_hex(14)
        # A batch has few distinct values of these.
        meaning = cache(partial(_meaning, schema))
        writes, redated = [], 0
        for at, report in enumerate(reports):
            try:
                event_type, outcome = meaning(report.type, report.rating)
                context = _values(schema, "context", report.context) if report.context else {}
            except InputError as error:
                raise error.inside(f"events.{offset + at}") from None
            now, stated, request_id = first + at * _TICK, report.timestamp, report.request_id
            if stated is not None and stated > now + _AHEAD_SECONDS:
                stated, redated = None, redated + 1
            event = Event(
                _stated_id(report, public) or f"{unique}{at:04x}",
                now,
                report.user_id,
                report.item_id,
                event_type,
                now if stated is None else stated,
                report.rating,
                context,
                request_id,
                report.value,
                report.order_id,
                report.position,
                report.variant,
                public,
                public and report.item_id not in engine.catalogue.positions,
            )
            version = request_id and request_id.rpartition(".")[0]
            about = (version, outcome) if version and version in counted else None
            # Being shown is a chance, and only an item's first few are of interest.
            feeds = outcome != IMPRESSION or engine.is_untried(report.item_id)
            writes.append(Write(event, report.event_id is not None, about, feeds))
        return writes, redated

    async def record(self, reports: Sequence[ReportedEvent], public: bool = False) -> Recorded:
        """Check every event before storing any. `public` says that they came with an event key."""
        self._sync.check_owner()
        writes, redated = [], 0
        for offset in range(0, len(reports), _EVENT_PART):
            if offset:
                await asyncio.sleep(0)
            part, ahead = self._writes(reports[offset : offset + _EVENT_PART], offset, public)
            writes += part
            redated += ahead
        return Recorded(await self._events.append(await self._experiments.tallied(writes)), redated)

    async def _append(self, writes: Sequence[Write]) -> Sequence[Write]:
        fresh = await self._store.append_fresh(writes)
        # The feed brings them only a moment later.
        if len(fresh) <= _COUNTED_AT_ONCE:
            recent = [
                one for write in fresh if write.feeds and (one := write.recent(digest(write.entry.user_id)))
            ]
            for engine in self._versions.deployment.engines:
                engine.observe(recent)
        return fresh

    async def put_user(self, user_id: str, raw: Mapping[str, object]) -> Values:
        features = _values(self._schema, "user", raw)
        self._sync.check_owner()
        await self._store.append([Write(Profile(self._now(), user_id, features))])
        return features

    def _patch(self, user_id: str, raw: Mapping[str, object]) -> list[Write]:
        """An entry for each value, so that the archive need keep only the latest of each."""
        # A user is created by a patch of no feature, since no feature is named so.
        patch = self._schema.parse("user", raw) or {"user_id": None}
        return [
            Write(Profile(self._now(), user_id, {} if value is None else {name: value}, patched=name))
            for name, value in patch.items()
        ]

    async def patch_users(self, entries: Sequence[tuple[str, Mapping[str, object]]]) -> None:
        """Check every entry before storing any."""
        self._sync.check_owner()
        writes: list[Write] = []
        async for part in paced(enumerate(entries), _PATCH_PART):
            for at, entry in part:
                try:
                    writes += self._patch(*entry)
                except InputError as error:
                    raise InputError(
                        f"users.{at}.{error.field.removeprefix('user.')}", error.problem
                    ) from None
        async for some in paced(writes, _PATCH_PART):
            await self._store.append(some)

    async def merge(self, user_id: str, visitor_id: str) -> int:
        """Move a visitor's history to a user. Return how many entries the user gains."""
        self._sync.check_owner()
        now, engine = self._now(), self._versions.deployment.active
        return await merges.merge(self._store, engine, user_id, visitor_id, now, now + _AHEAD_SECONDS)

    async def has_visitors(self, user_id: str) -> bool:
        """Whether any history was merged into this id."""
        return len(await merges.with_visitors(self._store, digest(user_id))) > 1

    async def erase_user(self, user_id: str) -> None:
        """With the visitors whose histories they got: those ids are the same person's."""
        # With the store down, nothing is begun.
        await self._store.status([])
        self._sync.check_owner()
        # The visitors first, since only the user's record names them.
        for user in reversed(await merges.with_visitors(self._store, digest(user_id))):
            now = self._now()
            # The registry first: its record is what holds if the store is lost.
            await asyncio.to_thread(record_erasure, self._registry, user, now)
            await self._store.erase(user, now)
            self._sync.note_erasures({user: now})
