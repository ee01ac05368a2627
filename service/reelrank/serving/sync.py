"""A worker's duties towards the store: watch it, refill it, and follow item changes and recent events."""

import asyncio
import logging
import math
import time
from contextlib import suppress

from reelrank.archive.erasures import read_erasures
from reelrank.archive.refill import missed_erasures, refill, review
from reelrank.engine.engine import Engine
from reelrank.errors import RegistryError, StoreError
from reelrank.registry import Registry
from reelrank.serving.deployment import Versions
from reelrank.serving.feed import Feed
from reelrank.store.base import Lease, Owner, Recovery, Status, Store
from reelrank.store.records import Erasures

log = logging.getLogger(__name__)

_ITEM_PAGE = 250
_LEASE_SECONDS = 4
_RETRY_SECONDS = 1
# Between two looks for damage in the archive, when nothing calls for one. S3 charges for each listing.
_REVIEW_SECONDS, _REMOTE_REVIEW_SECONDS = 30, 3600
# Erasures often come in bursts, and the ledger is read whole.
_LEDGER_SECONDS = 1


def _erased_since_fit(engine: Engine, erasures: Erasures) -> set[str]:
    """Of a user erased before the fit, the version holds only what they did afterwards."""
    return {user for user, erased_at in erasures.items() if erased_at >= engine.manifest.as_of}


class StoreSync:
    def __init__(self, store: Store, registry: Registry, versions: Versions, owner: Owner | None) -> None:
        self._store, self._registry, self._versions, self._owner = store, registry, versions, owner
        self.status = Status(intact=False, epoch=None, backlog=0)
        # Whether this worker's catalogue is up to date with an intact store.
        self.current = False
        # Whether it ever was. Until then, a change to an item could overwrite one that is yet to be read.
        self.knows_items = False
        # Why the archive cannot be read in full.
        self.archive_error: str | None = None
        self._outage: str | None = None
        self._revision = 0
        self._feed = Feed(store)
        self.erasures = self._feed.erasures
        # What the store showed when the ledger was last read, and when that was.
        self._ledger_for: object = None
        self._ledger_at = -math.inf
        versions.prepare = self._catch_up
        self._watching = asyncio.Lock()
        # The store may be an old copy of itself until each reason for doubt has been followed by a review.
        self._doubts, self._reviewed = 1, 0
        self._review_at, self._erasures_due, self._went_back = 0.0, False, False

    @property
    def error(self) -> str | None:
        lost = self.status.lost
        loss = f"Redis lost {lost:,} acknowledged writes that no worker could send again" if lost else None
        return self._outage or self.status.refusal or self.archive_error or loss

    @property
    def condition(self) -> str:
        if self._outage:
            return "down"
        return "read-only" if self.status.refusal else "ok" if self.current else "refilling"

    def _in_use(self) -> list[str]:
        return [engine.version for engine in self._versions.deployment.engines]

    def check_owner(self) -> None:
        """What is written to another deployment's store would end in its archive."""
        owner = self.status.owner
        if owner and self._owner and owner.id != self._owner.id:
            raise StoreError(f"the deployment at {owner.registry} has taken this store over")

    async def watch(self) -> None:
        async with self._watching:
            try:
                await self._watch()
            except StoreError as error:
                if not self._outage:
                    log.error("the store is down, so replies are degraded: %s", error)
                self._outage, self.current = str(error), False
                self._doubts += 1
                return
            if self._outage:
                log.info("the store is back")
            self._outage = None

    async def _watch(self) -> None:
        reviewed, before = self._reviewed, self.status
        status = await self._store.status(self._in_use())
        self._doubts += status.progress < before.progress
        self.current &= status.intact and reviewed == self._doubts
        if status.refusal and not before.refusal:
            log.error("the store takes no writes: %s", status.refusal)
        self.status = status._replace(epoch=before.epoch, lost=before.lost)
        self.check_owner()
        if self._owner and not status.owner:
            with suppress(StoreError):
                await self._store.claim(self._owner)
        # A store that takes no writes may be a replica, which lags without having lost anything.
        recovery = Recovery(lost=before.lost) if status.refusal else await self._store.recover(self._doubt)
        if recovery.lost > before.lost:
            log.error("Redis has lost %d acknowledged writes for good", recovery.lost - before.lost)
        if self._went_back or status.epoch != before.epoch:
            # This worker may remember item changes that the store and the archive lack, even another's.
            await self._store.put_items(list(self._versions.items.values()))
            self._revision, self._review_at, self._went_back = 0, 0, False
            if status.epoch == before.epoch:
                self._feed.start_again()
        await self.follow_items()
        for engine in self._versions.deployment.engines:
            await self._follow(engine)
        self.status = status._replace(lost=recovery.lost)
        self.current = status.intact and reviewed == self._doubts and not recovery.waiting
        self.knows_items |= self.current

    def _doubt(self) -> None:
        self._doubts += 1
        self.current, self._went_back = False, True

    async def follow_items(self) -> None:
        while True:
            after = self._revision
            states, revision = await self._store.changed_items(after, _ITEM_PAGE)
            await self._versions.apply(states)
            # Only now, and unless another caller was quicker: whoever returns has applied all before it.
            if self._revision == after:
                self._revision = revision
            if len(states) < _ITEM_PAGE:
                return
            await asyncio.sleep(0)

    def _forget(self, engine: Engine) -> None:
        self._feed.forget(engine, [(period.start, period.end) for period in self._versions.state.ignored])

    async def _follow(self, engine: Engine) -> None:
        self._forget(engine)
        await self._feed.follow(engine)

    async def _catch_up(self, engine: Engine) -> None:
        """Before a version serves. If the store is down, `watch` reads the feed later."""
        with suppress(StoreError):
            await self._follow(engine)
        self._forget(engine)

    def note_erasures(self, erasures: Erasures) -> None:
        self._feed.note_erasures(erasures)
        for engine in self._versions.deployment.engines:
            self._forget(engine)

    async def follow_erasures(self) -> None:
        """The store counts erasures, so the registry's ledger is read only when it may have changed."""
        self.note_erasures({})
        # An erasure may have come just before an outage.
        signs = self.status.progress, self.status.epoch, bool(self._outage)
        if signs != self._ledger_for and time.monotonic() > self._ledger_at + _LEDGER_SECONDS:
            self._ledger_at = time.monotonic()
            self.note_erasures(await asyncio.to_thread(read_erasures, self._registry))
            self._ledger_for = signs

    async def _review(self) -> None:
        """Hold the store against the registry, which it is behind if it was started from an old copy."""
        newest, damage = await asyncio.to_thread(review, self._registry)
        pause = _REVIEW_SECONDS if damage or self._registry.is_local else _REMOTE_REVIEW_SECONDS
        self._review_at = time.monotonic() + pause
        await self._store.note_archive(newest, newest)
        if self._erasures_due:
            erasures = await asyncio.to_thread(read_erasures, self._registry)
            self.note_erasures(erasures)
            await self._store.erase_past(await missed_erasures(self._store, erasures))
            await self._drop_erased(erasures)
            self._erasures_due = False
        if damage and damage != self.archive_error:
            log.error("%s", damage)
        # A refill's failure stands until the store is whole.
        if damage or self.status.intact:
            self.archive_error = damage

    async def _drop_erased(self, erasures: Erasures) -> None:
        for engine in self._versions.deployment.engines:
            await self._store.drop_trained(engine.version, _erased_since_fit(engine, erasures))

    async def _refill(self) -> None:
        async with Lease(self._store, "refill", _LEASE_SECONDS).tried() as ours:
            if ours and not (await self._store.status([])).intact:
                await refill(self._store, self._registry)
                log.info("filled the store from the archive")
                await self.watch()

    async def mend(self) -> None:
        """Give the store what it lacks. One worker refills it for all."""
        if self._outage:
            return
        doubts = self._doubts
        try:
            if doubts != self._reviewed or time.monotonic() > self._review_at:
                self._erasures_due |= doubts != self._reviewed
                await self._review()
                self._reviewed = doubts
                await self.watch()
            if not self.status.intact:
                await self._refill()
        except RegistryError as error:
            # Without the registry, a store that looks intact has the benefit of the doubt for now.
            self.archive_error, self._reviewed = str(error), doubts
            self._review_at = time.monotonic()
            await asyncio.sleep(_RETRY_SECONDS)
            raise

    async def copy_versions(self) -> None:
        """Until a copy is complete, requests read the same entries from the bundle."""
        for engine in self._versions.deployment.engines:
            if self._outage or self.status.refusal or engine.version not in self.status.missing:
                continue
            async with Lease(self._store, f"copy:{engine.version}", _LEASE_SECONDS).tried() as ours:
                if ours and (await self._store.status([engine.version])).missing:
                    before = await asyncio.to_thread(read_erasures, self._registry)
                    await self._store.load_version(
                        engine.version, engine.tables, _erased_since_fit(engine, before)
                    )
                    # Someone erased in the meantime may just have been copied.
                    after = await asyncio.to_thread(read_erasures, self._registry)
                    await self._drop_erased(dict(after.items() - before.items()))

    async def tidy(self) -> None:
        if not self._outage:
            await self._store.tidy(self._in_use(), self._versions.state.serving)
