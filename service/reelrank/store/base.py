"""The one interface behind which Redis and the embedded store answer alike."""

import asyncio
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from reelrank.bundle.tables import Tables
from reelrank.errors import StoreError
from reelrank.features.changes import ItemState
from reelrank.store.records import Event, LogEntry, Profile, digest

# How long an event id is remembered, and a shown item waits for its click.
MEMORY_SECONDS = 7 * 24 * 3600

# What an event says about an item that a version showed.
IMPRESSION, CLICK, OTHER = "impression", "click", "other"


class Write(NamedTuple):
    entry: Event | Profile
    # Whether the client chose the event's id, and so may send it again.
    repeatable: bool = False
    # The version whose reply the event is about, and IMPRESSION, CLICK or OTHER.
    outcome: tuple[str, str] | None = None

    @property
    def event_key(self) -> str | None:
        return digest(self.entry.event_id) if self.repeatable and isinstance(self.entry, Event) else None

    @property
    def shown_key(self) -> str:
        assert isinstance(self.entry, Event)
        return digest(repr((self.entry.user_id, self.entry.request_id, self.entry.item_id)))


class Reading(NamedTuple):
    """Packed values, in the order asked. `trained` or `rows` is None where the store holds no copy."""

    live: Sequence[bytes | None]
    # False from the moment that the store lost its contents until it has been refilled.
    intact: bool
    trained: Sequence[bytes | None] | None = None
    rows: Sequence[int | None] | None = None


class Status(NamedTuple):
    intact: bool
    # Another value after every refill.
    epoch: bytes | None
    backlog: int
    # Versions asked about that the store should hold a copy of, and does not.
    missing: Sequence[str] = ()


class Logged(NamedTuple):
    place: str
    entry: LogEntry


class Store(ABC):
    """Users are keyed by `digest(user_id)`. Every method raises StoreError if the store fails."""

    name: str

    @abstractmethod
    async def read(self, version: str, users: Sequence[str], tokens: Sequence[str]) -> Reading:
        """All that a request needs, in one round trip."""

    @abstractmethod
    async def append(self, writes: Sequence[Write]) -> int:
        """Log each entry and apply it to its user, as one step. Return how many were not duplicates."""

    @abstractmethod
    async def erase(self, user: str, erased_at: float) -> None:
        """Remove a user's state and log entries, leaving only the time of the erasure."""

    @abstractmethod
    async def put_items(self, states: Sequence[ItemState]) -> None:
        """Store and log each state that is newer than the stored one."""

    @abstractmethod
    async def changed_items(self, after: int, limit: int) -> tuple[list[ItemState], int]:
        """Items changed since a revision, and the revision to ask from next."""

    @abstractmethod
    async def oldest_logged(self, limit: int) -> list[Logged]:
        """Up to about `limit` entries of the log; none only if it is empty."""

    @abstractmethod
    async def trim(self, places: Sequence[str]) -> None:
        """Remove exactly these entries from the log."""

    @abstractmethod
    async def outcomes(self) -> dict[str, dict[str, int]]:
        """By version: items "shown", and how many of them had an "impression" and a "click"."""

    @abstractmethod
    async def status(self, versions: Sequence[str]) -> Status: ...

    @abstractmethod
    async def begin_refill(self) -> None: ...

    @abstractmethod
    async def restore(self, frames: Sequence[tuple[str, bytes]]) -> None:
        """Add frames to users, without logging them."""

    @abstractmethod
    async def finish_refill(self) -> None:
        """Declare the store intact, unless it lost its contents again since `begin_refill`."""

    @abstractmethod
    async def acquire(self, lease: str, holder: str, seconds: float) -> bool:
        """Take or renew a lease. False if another holds it."""

    @abstractmethod
    async def release(self, lease: str, holder: str) -> None: ...

    @abstractmethod
    async def load_version(self, version: str, tables: Tables, erased: Collection[str]) -> None:
        """Copy a version's vocabulary and users, but for the erased ones."""

    @abstractmethod
    async def tidy(self, in_use: Sequence[str], wanted: Sequence[str]) -> None:
        """Drop what has expired, and the copies of versions that are not wanted and that no worker uses."""

    async def served_versions(self) -> list[str]:
        """The versions that last used a shared store."""
        return []

    @abstractmethod
    async def close(self) -> None: ...


class Lease:
    """A lock across processes and machines that frees itself when its holder dies."""

    def __init__(self, store: Store, name: str, seconds: float) -> None:
        self._store, self._name, self._seconds = store, name, seconds
        self._holder = secrets.token_hex(8)
        self._lost = False
        self._expires = 0.0

    @property
    def held(self) -> bool:
        """Check this before a step that only one holder may take."""
        return not self._lost and time.monotonic() < self._expires

    async def _renew(self) -> None:
        asked = time.monotonic()
        if await self._store.acquire(self._name, self._holder, self._seconds):
            self._expires = asked + self._seconds
        else:
            self._lost = True

    async def _keep(self) -> None:
        while not self._lost:
            await asyncio.sleep(self._seconds / 4)
            with suppress(StoreError):
                await self._renew()

    @asynccontextmanager
    async def tried(self) -> AsyncIterator[bool]:
        """Yield whether the lease was free. It is renewed for as long as the event loop runs."""
        await self._renew()
        keeper = asyncio.create_task(self._keep())
        try:
            yield not self._lost
        finally:
            keeper.cancel()
            with suppress(StoreError):
                await self._store.release(self._name, self._holder)
