"""A worker's background duties towards the store: watch it, refill it, and follow item changes."""

import asyncio
import logging

from reelrank.archive.erasures import read_erasures
from reelrank.archive.refill import refill
from reelrank.errors import StoreError
from reelrank.registry import Registry
from reelrank.serving.deployment import Versions
from reelrank.store.base import Lease, Status, Store

log = logging.getLogger(__name__)

_ITEM_PAGE = 250
_LEASE_SECONDS = 4


class StoreSync:
    def __init__(self, store: Store, registry: Registry, versions: Versions) -> None:
        self._store, self._registry, self._versions = store, registry, versions
        self.status = Status(intact=False, epoch=None, backlog=0)
        self.error: str | None = None
        # Whether this worker's catalogue is up to date with an intact store.
        self.current = False
        self._revision = 0

    @property
    def condition(self) -> str:
        return "down" if self.error else "ok" if self.current else "refilling"

    def _in_use(self) -> list[str]:
        return [engine.version for engine in self._versions.deployment.engines]

    async def watch(self) -> None:
        try:
            status = await self._store.status(self._in_use())
            self.current &= status.intact
            if status.epoch != self.status.epoch:
                # The store began anew, and this worker may remember changes that the archive lacks.
                await self._store.put_items(list(self._versions.items.values()))
                self._revision = 0
            await self.follow_items()
        except StoreError as error:
            if not self.error:
                log.error("the store is down, so replies are degraded: %s", error)
            self.error, self.current = str(error), False
            return
        if self.error:
            log.info("the store is back")
        self.status, self.error, self.current = status, None, status.intact

    async def follow_items(self) -> None:
        while True:
            states, self._revision = await self._store.changed_items(self._revision, _ITEM_PAGE)
            self._versions.apply(states)
            if len(states) < _ITEM_PAGE:
                return
            await asyncio.sleep(0)

    async def mend(self) -> None:
        """Refill what the store lacks. One worker does it for all."""
        if self.error or self.status.intact:
            return
        async with Lease(self._store, "refill", _LEASE_SECONDS).tried() as ours:
            if ours and not (await self._store.status([])).intact:
                await refill(self._store, self._registry)
                log.info("filled the empty store from the archive")

    async def copy_versions(self) -> None:
        """Until a copy is complete, requests read the same entries from the bundle."""
        for engine in self._versions.deployment.engines:
            if self.error or engine.version not in self.status.missing:
                continue
            async with Lease(self._store, f"copy:{engine.version}", _LEASE_SECONDS).tried() as ours:
                if ours and (await self._store.status([engine.version])).missing:
                    erasures = await asyncio.to_thread(read_erasures, self._registry)
                    # Of a user erased before the fit, the version holds only what they did afterwards.
                    erased = {user for user, time in erasures.items() if time >= engine.manifest.as_of}
                    await self._store.load_version(engine.version, engine.tables, erased)

    async def tidy(self) -> None:
        if not self.error:
            await self._store.tidy(self._in_use(), self._versions.state.serving)
