"""The one interface behind which Redis and the embedded store answer alike."""

import asyncio
import math
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from typing import NamedTuple

from msgspec import Struct

from reelrank.bundle.tables import Tables
from reelrank.errors import StoreError
from reelrank.features.changes import ItemState, RecentEvent
from reelrank.store.batches import Batch, Scrub, log_entries
from reelrank.store.records import STORE_FORMAT, Erasures, Event, LogEntry, UserEntry

# Positions in the feed and in the log, which only the store that gave them can read.
Cursor = tuple[int, ...]
Place = tuple[str | bytes | int, ...]

# Counts of acknowledged writes, by two names that only the store can read.
WriteCounts = dict[str, dict[str, int]]

FEED_EVENTS = 500_000
# How long an event id is remembered, and a shown item waits for its click.
MEMORY_SECONDS = 7 * 24 * 3600

# What an event says about an item that a version showed.
IMPRESSION, CLICK, OTHER = "impression", "click", "other"


class Write(Struct, array_like=True, gc=False):
    entry: UserEntry
    # Whether the client chose the event's id, and so may send it again.
    repeatable: bool = False
    # The version whose reply the event is about, and IMPRESSION, CLICK or OTHER.
    outcome: tuple[str, str] | None = None
    # Whether the event also goes to the feed of recent events.
    feeds: bool = False
    # Amounts to add to named totals, in the same step, unless the event is a duplicate.
    tallies: Mapping[str, float] | None = None

    def recent(self, user: str) -> RecentEvent | None:
        entry = self.entry
        if not self.feeds or not isinstance(entry, Event):
            return None
        return RecentEvent(user, entry.item_id, entry.type, entry.rating, entry.timestamp, entry.received_at)


class Reading(NamedTuple):
    """Packed values, in the order asked. `trained` or `rows` is None where the store holds no copy."""

    live: Sequence[bytes | None]
    shown: Sequence[bytes | None]
    # False from the moment that the store lost its contents until it has been refilled.
    intact: bool
    trained: Sequence[bytes | None] | None = None
    rows: Sequence[int | None] | None = None


class Owner(Struct, frozen=True):
    """The deployment whose events a store holds. A stored format."""

    id: str
    # Where its registry was when it claimed the store, for messages.
    registry: str
    format_version: int = STORE_FORMAT


class Status(NamedTuple):
    intact: bool
    # Another value after every refill.
    epoch: bytes | None
    backlog: int
    # Versions asked about that the store should hold a copy of, and does not.
    missing: Sequence[str] = ()
    # Why the store takes no writes, although it can be read.
    refusal: str | None = None
    owner: Owner | None = None
    # Rises with archiving and erasures, so it falls only when the store goes back in time.
    progress: int = 0
    # Acknowledged writes that the store has lost, and that no worker could send again.
    lost: int = 0


class Recovery(NamedTuple):
    """What a look for lost writes found."""

    # Whether another worker may still send lost writes again.
    waiting: bool = False
    lost: int = 0


class Logged(NamedTuple):
    lines: Batch
    # What `trim` needs to remove exactly these. Empty only if the log is.
    places: Sequence[Place]

    @property
    def entries(self) -> list[LogEntry]:
        return log_entries(self.lines.entries)


def with_bases(states: Sequence[ItemState], bases: Sequence[float]) -> Iterator[tuple[ItemState, float]]:
    """A state without one replaces any that is older."""
    return zip(states, bases or [state.received_at for state in states], strict=True)


class Store(ABC):
    """Users are keyed by `digest(user_id)`. Every method raises StoreError if the store fails."""

    name: str
    # Where it is, without any password.
    address: str

    async def check_settings(self) -> None:  # noqa: B027
        """Raise ConfigError if the store is set up to throw data away."""

    @abstractmethod
    async def read(self, version: str, users: Sequence[str], tokens: Sequence[str]) -> Reading:
        """All that a request needs, in one round trip."""

    @abstractmethod
    async def read_whole(self, user: str) -> bytes:
        """A user's frames, with those that were set aside."""

    @abstractmethod
    async def append_fresh(self, writes: Sequence[Write]) -> list[Write]:
        """Log each entry and apply it to its user, as one step. Return those that were not duplicates.

        An entry that was received before its user's erasure, and comes only now, is dropped.
        """

    async def append(self, writes: Sequence[Write]) -> int:
        return len(await self.append_fresh(writes))

    @abstractmethod
    async def recent_events(self, cursor: Cursor | None, limit: int) -> tuple[list[RecentEvent], Cursor]:
        """About `limit` events of the feed, and the cursor to go on from. None only if nothing is new.

        Events come in no order, and may come again.
        """

    @abstractmethod
    async def _erase(self, erasures: Erasures, scrub: Scrub) -> None:
        """Leave of each user only the time of the erasure, then scrub the log and the feed."""

    async def erase(self, user: str, erased_at: float) -> None:
        """Remove all that the store holds of a user, even what a clock that runs ahead has stamped."""
        await self._erase({user: erased_at}, Scrub({user: math.inf}))
        for version in await self.served_versions():
            await self.drop_trained(version, [user])

    async def erase_past(self, erasures: Erasures) -> None:
        """Carry out erasures late. What the log holds of these users from after them stays."""
        if erasures:
            scrub = Scrub(erasures)
            await self._erase(erasures, scrub)
            await self.restore(scrub.later_frames)

    @abstractmethod
    async def put_items(self, states: Sequence[ItemState], bases: Sequence[float] = ()) -> list[str]:
        """Store and log each state that is newer than the stored one. Return the ids of those refused.

        `bases` are the times of the states that these were made from. A later stored one is a refusal.
        """

    @abstractmethod
    async def changed_items(self, after: int, limit: int) -> tuple[list[ItemState], int]:
        """Items changed since a revision, and the revision to ask from next."""

    @abstractmethod
    async def oldest_logged(self, limit: int) -> Logged:
        """Up to about `limit` entries of the log."""

    def archiving(self) -> AbstractAsyncContextManager[None]:
        """Within this, the caller archives all that was logged before it."""
        return nullcontext()

    async def recover(self, on_loss: Callable[[], None]) -> Recovery:
        """Write again what this process acknowledged, if the store has lost it. One call at a time.

        `on_loss` is called first, also for the writes of another process.
        """
        return Recovery()

    def write_counts(self) -> WriteCounts:
        """Of all processes' writes that are not yet archived. Empty for a store that cannot lose any."""
        return {}

    def expect(self, counts: WriteCounts) -> None:  # noqa: B027
        """Have `recover` also look for the writes that an earlier process counted."""

    @abstractmethod
    async def trim(self, places: Sequence[Place]) -> None:
        """Remove from the log what `oldest_logged` gave, and nothing else."""

    @abstractmethod
    async def note_archive(self, newest: int, coming: int) -> None:
        """Note the number of the archive file that is about to be written.

        A store that was never told of the `newest` one is an old copy, and stops being intact.
        """

    @abstractmethod
    async def claim(self, owner: Owner, force: bool = False) -> Owner:
        """Make this the owner if there is none, or by force. Return the owner."""

    @abstractmethod
    async def outcomes(self) -> dict[str, dict[str, int]]:
        """By version: items "shown", and how many of them had an "impression" and a "click"."""

    @abstractmethod
    async def tallies(self) -> dict[str, float]: ...

    @abstractmethod
    async def drop_tallies(self, names: Collection[str]) -> None: ...

    @abstractmethod
    async def status(self, versions: Sequence[str]) -> Status: ...

    @abstractmethod
    async def begin_refill(self) -> None:
        """Start to watch for another loss, and bring back what the store's own log still has."""

    @abstractmethod
    async def restore(self, frames: Sequence[tuple[str, bytes]]) -> None:
        """Add frames to users, without logging them."""

    @abstractmethod
    async def restore_shown(self, records: Mapping[str, bytes]) -> None:
        """Add to what users were shown, without logging it."""

    @abstractmethod
    async def restore_feed(self, events: Sequence[RecentEvent]) -> None: ...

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
    async def drop_trained(self, version: str, users: Collection[str]) -> None:
        """Remove users from a version's copy."""

    @abstractmethod
    async def clear_journal(self) -> None:
        """Rid the store's own journal, on disk, of what has been deleted."""

    @abstractmethod
    async def tidy(self, in_use: Sequence[str], wanted: Sequence[str]) -> None:
        """Drop what has expired, and the copies of versions that are not wanted and that no worker uses."""

    async def served_versions(self) -> list[str]:
        """The versions that last used a shared store."""
        return []

    @abstractmethod
    async def close(self) -> None: ...


def is_cancelled() -> bool:
    """A loop over a store must ask, since redis-py can swallow a cancellation that meets a reply."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())


class Lease:
    """A lock across processes and machines that frees itself when its holder dies."""

    def __init__(self, store: Store, name: str, seconds: float) -> None:
        self._store, self._name, self._seconds = store, name, seconds
        self._holder = secrets.token_hex(8)
        # Whether another has taken it.
        self.lost = False
        self._expires = 0.0

    @property
    def held(self) -> bool:
        """Check this before a step that only one holder may take."""
        return not self.lost and time.monotonic() < self._expires

    async def _renew(self) -> None:
        asked = time.monotonic()
        if await self._store.acquire(self._name, self._holder, self._seconds):
            self._expires = asked + self._seconds
        else:
            self.lost = True

    async def _keep(self) -> None:
        while not self.lost and not is_cancelled():
            await asyncio.sleep(self._seconds / 4)
            with suppress(StoreError):
                await self._renew()

    @asynccontextmanager
    async def tried(self) -> AsyncIterator[bool]:
        """Yield whether the lease was free. It is renewed for as long as the event loop runs."""
        await self._renew()
        keeper = asyncio.create_task(self._keep())
        try:
            yield not self.lost
        finally:
            keeper.cancel()
            with suppress(StoreError):
                await self._store.release(self._name, self._holder)
