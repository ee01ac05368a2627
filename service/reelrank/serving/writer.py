"""The use cases that write: events, profiles and erasures."""

import asyncio
import secrets
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from reelrank.archive.erasures import record_erasure
from reelrank.errors import InputError
from reelrank.events import check_event, enters_history, is_click
from reelrank.features.schema import Schema, Side, Values
from reelrank.registry import Registry
from reelrank.serving.deployment import Versions
from reelrank.serving.experiments import Experiments
from reelrank.serving.pacing import paced
from reelrank.serving.sync import StoreSync
from reelrank.store.base import CLICK, IMPRESSION, OTHER, Store, Write
from reelrank.store.records import Event, Profile, digest

_TICK = 1e-6
_PATCH_PART = 250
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


class Writer:
    def __init__(
        self, store: Store, registry: Registry, versions: Versions, sync: StoreSync, experiments: Experiments
    ) -> None:
        self._store, self._registry, self._versions, self._sync = store, registry, versions, sync
        self._experiments = experiments
        self._last = 0.0

    @property
    def _schema(self) -> Schema:
        return self._versions.deployment.active.schema

    def _now(self) -> float:
        """Never the same twice, so that a batch without timestamps keeps its order."""
        self._last = max(time.time(), self._last + _TICK)
        return self._last

    def _write(self, report: ReportedEvent, schema: Schema, counted: set[str]) -> Write:
        now, stated = self._now(), report.timestamp
        event = Event(
            event_id=report.event_id or secrets.token_hex(16),
            received_at=now,
            user_id=report.user_id,
            item_id=report.item_id,
            type=check_event(schema, report.type, report.rating),
            timestamp=now if stated is None or stated > now + _AHEAD_SECONDS else stated,
            rating=report.rating,
            context=_values(schema, "context", report.context) if report.context else {},
            request_id=report.request_id,
            value=report.value,
            order_id=report.order_id,
            position=report.position,
            variant=report.variant,
        )
        version = (report.request_id or "").rpartition(".")[0]
        clicked = is_click(schema, event.type, event.rating)
        outcome = CLICK if clicked else OTHER if enters_history(event.type) else IMPRESSION
        about = (version, outcome) if version in counted else None
        # Being shown is a chance, and only an item's first few are of interest.
        feeds = enters_history(event.type) or self._versions.deployment.active.is_untried(event.item_id)
        return Write(event, report.event_id is not None, about, feeds)

    async def record(self, reports: Sequence[ReportedEvent]) -> Recorded:
        """Check every event before storing any."""
        self._sync.check_owner()
        state, schema = self._versions.state, self._schema
        counted = {*state.serving, *state.previous, self._versions.deployment.active.version}
        writes: list[Write] = []
        for at, report in enumerate(reports):
            try:
                writes.append(self._write(report, schema, counted))
            except InputError as error:
                raise error.inside(f"events.{at}") from None
            if at % 500 == 499:
                await asyncio.sleep(0)
        redated = sum(
            report.timestamp is not None and report.timestamp > write.entry.received_at + _AHEAD_SECONDS
            for report, write in zip(reports, writes, strict=True)
        )
        accepted = await self._store.append(await self._experiments.tallied(writes))
        # The feed brings them a moment later, and tells which were no duplicates.
        if accepted == len(writes) <= _COUNTED_AT_ONCE:
            recent = [
                one for write in writes if write.feeds and (one := write.recent(digest(write.entry.user_id)))
            ]
            for engine in self._versions.deployment.engines:
                engine.observe(recent)
        return Recorded(accepted, redated)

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

    async def erase_user(self, user_id: str) -> None:
        # With the store down, nothing is begun.
        await self._store.status([])
        self._sync.check_owner()
        user, now = digest(user_id), self._now()
        # The registry first: its record is what holds if the store is lost.
        await asyncio.to_thread(record_erasure, self._registry, user, now)
        await self._store.erase(user, now)
