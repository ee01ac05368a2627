"""The versions that a worker serves, kept in step with the registry."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from reelrank.engine.engine import Engine
from reelrank.engine.graphs import Provider
from reelrank.engine.warm_up import warm_up
from reelrank.errors import NotFoundError, ReelrankError
from reelrank.features.changes import ItemState
from reelrank.registry import Registry
from reelrank.serving.pacing import paced
from reelrank.state import State
from reelrank.store.batches import chunks
from reelrank.store.records import digest

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5
# Item changes: those applied between two requests, and those that are no matter to apply at once.
_APPLIED_PART, _FEW = 20, 250


class Deployment(NamedTuple):
    active: Engine
    canary: Engine | None = None
    share: float = 0

    @property
    def engines(self) -> list[Engine]:
        return [self.active, self.canary] if self.canary else [self.active]

    def serving(self, user_ids: Sequence[str | None]) -> Engine:
        """The canary, if every one of these users is its own. A reply never mixes versions."""
        if self.canary is None or not user_ids:
            return self.active
        # Salted with the version, so that it is not always the same users who try new models.
        version = self.canary.version
        chosen = (
            user and int(digest(f"{version}:{user}"), 16) % 10_000 < self.share * 100 for user in user_ids
        )
        return self.canary if all(chosen) else self.active


def _apply_all(engine: Engine, states: Sequence[ItemState]) -> None:
    for part in chunks(states, _FEW):
        engine.catalogue.apply(part)


class Versions:
    deployment: Deployment

    def __init__(self, registry: Registry, provider: Provider, threads: int) -> None:
        self._registry, self._provider, self._threads = registry, provider, threads
        self.state = State()
        # The latest change to each item, for versions still to come.
        self.items: dict[str, ItemState] = {}
        # Why the registry's choice is not what serves.
        self.error: str | None = None
        self._retry_at = 0.0
        # Whether requests wait for the event loop.
        self.serves = False
        # Brings a newly loaded version up to date, before it serves.
        self.prepare: Callable[[Engine], Awaitable[None]] | None = None

    def _open(self, version: str, items: list[ItemState]) -> Engine:
        with self._registry.fetched(version) as directory:
            engine = Engine(directory, self._provider, self._threads)
        _apply_all(engine, items)
        warm_up(engine)
        return engine

    async def start(self) -> None:
        """A bad active version is an error here; a bad canary is reported and left out."""
        self.deployment = Deployment(await asyncio.to_thread(lambda: self._open(self._registry.active(), [])))
        await self.follow()

    async def follow(self) -> None:
        """Load what the registry wants beside what serves, then swap. On any failure, keep serving."""
        try:
            state = await asyncio.to_thread(self._registry.state)
            if state == self.state and (not self.error or time.monotonic() < self._retry_at):
                return
            self.state = state
            await self._adopt(state)
            self.error = None
        # A full temp folder or a lack of memory must be shown and tried again, like a bad bundle.
        except Exception as error:
            cause = str(error) if isinstance(error, ReelrankError) else f"{type(error).__name__}: {error}"
            if cause != self.error:
                log.error("still serving %s: %s", self.deployment.active.version, cause)
            self.error, self._retry_at = cause, time.monotonic() + _RETRY_SECONDS

    async def _adopt(self, state: State) -> None:
        if state.active is None:
            raise NotFoundError("the registry names no active version: its state.json is gone")
        if state.active != self.deployment.active.version:
            self.deployment = Deployment(await self._engine(state.active))
            log.info("serving %s", state.active)
        canary = await self._engine(state.canary) if state.canary else None
        self.deployment = Deployment(self.deployment.active, canary, state.share)

    async def _engine(self, version: str) -> Engine:
        for engine in self.deployment.engines:
            if engine.version == version:
                return engine
        before = dict(self.items)
        engine = await asyncio.to_thread(self._open, version, list(before.values()))
        if self.prepare:
            await self.prepare(engine)
        while len(missed := [item for key, item in self.items.items() if item is not before.get(key)]) > _FEW:
            before = dict(self.items)
            await asyncio.to_thread(_apply_all, engine, missed)
        engine.catalogue.apply(missed)
        return engine

    def _is_newer(self, state: ItemState) -> bool:
        return state.item_id not in self.items or state.received_at > self.items[state.item_id].received_at

    async def apply(self, states: Sequence[ItemState]) -> None:
        """Take the item changes that are newer than those already held."""
        async for part in paced(filter(self._is_newer, states), _APPLIED_PART if self.serves else _FEW):
            # Asked again, since another caller may have come between.
            newer = {state.item_id: state for state in part if self._is_newer(state)}
            self.items |= newer
            for engine in self.deployment.engines:
                engine.catalogue.apply(list(newer.values()))
