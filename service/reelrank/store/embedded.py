"""The store as one SQLite file, shared by the processes of one machine."""

import asyncio
import secrets
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from msgspec import msgpack

from reelrank.bundle.tables import Tables
from reelrank.errors import StoreError
from reelrank.features.changes import ItemState, RecentEvent
from reelrank.store import base, shown
from reelrank.store.base import OTHER, Cursor, Logged, Owner, Place, Reading, Status, Store, Write, with_bases
from reelrank.store.batches import Batch, Scrub, batches, feed_batches, log_line, pack
from reelrank.store.old_formats import entry_from_version1
from reelrank.store.records import STORE_FORMAT, Erasures, Event, LiveUser, decode_item, decode_live, digest

T = TypeVar("T")

# In the log and the feed, a batch's place is the number of entries ever added, its own included.
_BATCHES = "place INTEGER PRIMARY KEY AUTOINCREMENT, shard TEXT, size INTEGER, entries BLOB"
_TABLES = [
    "users (user TEXT PRIMARY KEY, frames BLOB NOT NULL)",
    "older (user TEXT PRIMARY KEY, frames BLOB NOT NULL)",
    "shown (user TEXT PRIMARY KEY, lines BLOB NOT NULL, expires REAL)",
    "erased (user TEXT PRIMARY KEY, time REAL) WITHOUT ROWID",
    f"batches ({_BATCHES})",
    f"feed ({_BATCHES})",
    "items (revision INTEGER PRIMARY KEY AUTOINCREMENT, item_id TEXT UNIQUE, received_at REAL, state BLOB)",
    "remembered (key TEXT PRIMARY KEY, expires REAL) WITHOUT ROWID",
    "outcomes (version TEXT, kind TEXT, count INTEGER, PRIMARY KEY (version, kind))",
    "tallies (name TEXT PRIMARY KEY, total REAL) WITHOUT ROWID",
    "leases (name TEXT PRIMARY KEY, holder TEXT, expires REAL)",
    "refills (epoch BLOB)",
    "facts (name TEXT PRIMARY KEY, value)",
]
# Version 1 logged a row per entry.
_FROM_VERSION_1 = [
    "INSERT INTO batches SELECT place, coalesce(substr(user, 1, 1), '0'), 1, log_line(entry) FROM log",
    "DROP TABLE log",
]
_PAGE = 10_000
_DISK_FAULTS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY)


class EmbeddedStore(Store):
    """It keeps no copy of a version, because the bundle's own tables are as near."""

    name = "embedded"

    def __init__(self, path: Path) -> None:
        self._path, self.address = path, str(path)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._writer = sqlite3.connect(path, timeout=5, isolation_level=None, check_same_thread=False)
            self._prepare()
            # In WAL mode a reader never waits for a writer, so reads can run on the event loop.
            self._reader = sqlite3.connect(path, timeout=0.1, isolation_level=None)
        except (OSError, sqlite3.Error) as error:
            raise self._failure(error) from error
        self._thread = ThreadPoolExecutor(1, "store")
        self._intact = False
        # The last write's failure, if the disk was at fault.
        self._refusal: str | None = None

    def _format(self) -> int:
        found: int = self._writer.execute("PRAGMA user_version").fetchone()[0]
        if found > STORE_FORMAT:
            self._writer.close()
            raise StoreError(f"{self._path} has format {found}, which is newer than this release. Upgrade.")
        return found

    def _prepare(self) -> None:
        found = self._format()
        self._writer.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON"
        )
        if found == STORE_FORMAT:
            return
        self._writer.create_function("log_line", 1, lambda packed: log_line(entry_from_version1(packed)))
        with self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            for statement in [
                *(f"CREATE TABLE IF NOT EXISTS {table}" for table in _TABLES),
                "CREATE INDEX IF NOT EXISTS remembered_by_age ON remembered (expires)",
                "CREATE INDEX IF NOT EXISTS shown_by_age ON shown (expires)",
                # Asked again, since another process may have been first.
                *(_FROM_VERSION_1 if self._format() == 1 else ()),
                f"PRAGMA user_version = {STORE_FORMAT}",
            ]:
                self._writer.execute(statement)

    def _failure(self, error: Exception) -> StoreError:
        return StoreError(f"the embedded store {self._path} failed: {error}")

    def _select(self, query: str, *arguments: object) -> list[Any]:
        try:
            return self._reader.execute(query, arguments).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    async def _in_thread(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DISK_FAULTS:
                self._refusal = str(self._failure(error))
            raise self._failure(error) from error

    async def _transact(self, work: Callable[[], T]) -> T:
        def run() -> T:
            with self._writer:
                self._writer.execute("BEGIN IMMEDIATE")
                return work()

        return await self._in_thread(run)

    def _value(self, query: str, *arguments: object) -> Any:
        """Within a transaction: one value, or None."""
        return self._writer.execute(f"SELECT ({query})", arguments).fetchone()[0]

    async def _change(self, query: str, *arguments: object) -> int:
        return await self._transact(lambda: self._writer.execute(query, arguments).rowcount)

    async def read(self, version: str, users: Sequence[str], tokens: Sequence[str]) -> Reading:
        self._intact = self._intact or bool(self._select("SELECT 1 FROM refills"))
        query = "SELECT (SELECT frames FROM users WHERE user = ?), (SELECT lines FROM shown WHERE user = ?)"
        rows = [self._select(query, user, user)[0] for user in users]
        return Reading([frames for frames, _ in rows], [lines for _, lines in rows], self._intact)

    async def read_whole(self, user: str) -> bytes:
        query = "SELECT frames FROM older WHERE user = ? UNION ALL SELECT frames FROM users WHERE user = ?"
        return b"".join(frames for (frames,) in self._select(query, user, user))

    def _is_first(self, key: str) -> bool:
        query = "INSERT OR IGNORE INTO remembered VALUES (?, ?)"
        return bool(self._writer.execute(query, (key, time.time() + base.MEMORY_SECONDS)).rowcount)

    def _add_frames(self, frames: Iterable[tuple[str, bytes]]) -> None:
        by_user: dict[str, list[bytes]] = defaultdict(list)
        for user, frame in frames:
            by_user[user].append(frame)
        for user, added in by_user.items():
            stored = self._value("SELECT frames FROM users WHERE user = ?", user) or b""
            merged, older = decode_live(b"".join([stored, *added])).split()
            self._writer.execute("REPLACE INTO users VALUES (?, ?)", (user, merged))
            if older:
                oldest = self._value("SELECT frames FROM older WHERE user = ?", user) or b""
                self._writer.execute("REPLACE INTO older VALUES (?, ?)", (user, oldest + older))

    def _add_shown(self, records: Mapping[str, bytes]) -> None:
        for user, lines in records.items():
            record = shown.added(self._value("SELECT lines FROM shown WHERE user = ?", user) or b"", lines)
            self._writer.execute(
                "REPLACE INTO shown VALUES (?, ?, ?)", (user, record, time.time() + shown.SECONDS)
            )

    def _push(self, table: str, added: Iterable[tuple[str, Batch]]) -> None:
        place = self._value("SELECT seq FROM sqlite_sequence WHERE name = ?", table) or 0
        for shard, batch in added:
            place += batch.size
            self._writer.execute(f"INSERT INTO {table} VALUES (?, ?, ?, ?)", (place, shard, *batch))
        if table == "feed":
            self._writer.execute("DELETE FROM feed WHERE place <= ?", (place - base.FEED_EVENTS,))

    def _is_fresh(self, write: Write) -> bool:
        if write.repeatable and isinstance(write.entry, Event):
            return self._is_first(f"event:{digest(write.entry.event_id)}")
        return True

    def _count(self, event: Event, version: str, outcome: str) -> None:
        showing = digest(repr((event.user_id, event.request_id, event.item_id)))
        for kind in {"shown", outcome} - {OTHER}:
            if self._is_first(f"{kind}:{showing}"):
                self._writer.execute(
                    "INSERT INTO outcomes VALUES (?, ?, 1)"
                    " ON CONFLICT (version, kind) DO UPDATE SET count = count + 1",
                    (version, kind),
                )

    async def append_fresh(self, writes: Sequence[Write]) -> list[Write]:
        def work() -> list[Write]:
            fresh = list(filter(self._is_fresh, writes))
            users = {user_id: digest(user_id) for user_id in {write.entry.user_id for write in fresh}}
            erased = {
                user: self._value("SELECT time FROM erased WHERE user = ?", user) for user in users.values()
            }
            rows = []
            for write in fresh:
                user = users[write.entry.user_id]
                if erased[user] is None or write.entry.received_at > erased[user]:
                    rows.append((user, write))
                if write.outcome and isinstance(write.entry, Event):
                    self._count(write.entry, *write.outcome)
            self._writer.executemany(
                "INSERT INTO tallies VALUES (?, ?)"
                " ON CONFLICT (name) DO UPDATE SET total = total + excluded.total",
                (tally for write in fresh if write.tallies for tally in write.tallies.items()),
            )
            self._push("batches", batches((user, log_line(write.entry)) for user, write in rows))
            self._push("feed", feed_batches(filter(None, (write.recent(user) for user, write in rows))))
            changes = ((user, LiveUser.of(write.entry)) for user, write in rows)
            self._add_frames((user, change.frame()) for user, change in changes if change)
            self._add_shown(shown.records((user, write.entry) for user, write in rows))
            return fresh

        return await self._transact(work)

    def _after(self, table: str, place: int, limit: int) -> tuple[Batch, int]:
        """Batches up to about `limit` entries, as one, and the place of the last."""
        rows = self._select(
            f"SELECT place, size, entries FROM {table} WHERE place > ? AND place < ?"
            f" + (SELECT min(place) FROM {table} WHERE place > ?) ORDER BY place",
            place,
            limit,
            place,
        )
        joined = Batch.joined([Batch(size, entries) for _, size, entries in rows])
        return joined, rows[-1][0] if rows else place

    async def recent_events(self, cursor: Cursor | None, limit: int) -> tuple[list[RecentEvent], Cursor]:
        batch, place = self._after("feed", cursor[0] if cursor else 0, limit)
        return batch.recent_events(), (place,)

    def _scrub(self, table: str, shard: str, edit: Callable[[Batch], Batch]) -> None:
        found = self._writer.execute(f"SELECT place, size, entries FROM {table} WHERE shard = ?", (shard,))
        edits = ((place, size, edit(Batch(size, entries))) for place, size, entries in found)
        changes = [(*kept, place) for place, size, kept in edits if kept.size < size]
        self._writer.executemany(f"UPDATE {table} SET size = ?, entries = ? WHERE place = ?", changes)
        emptied = [(place,) for size, _, place in changes if not size]
        self._writer.executemany(f"DELETE FROM {table} WHERE place = ?", emptied)

    async def _erase(self, erasures: Erasures, scrub: Scrub) -> None:
        def work() -> None:
            for user, erased_at in erasures.items():
                self._writer.execute(
                    "REPLACE INTO users VALUES (?, ?)", (user, LiveUser(erased_at=erased_at).frame())
                )
                self._writer.execute("REPLACE INTO erased VALUES (?, ?)", (user, erased_at))
                for table in ("older", "shown"):
                    self._writer.execute(f"DELETE FROM {table} WHERE user = ?", (user,))
            count = self._value("SELECT value FROM facts WHERE name = 'erasures'") or 0
            self._writer.execute("REPLACE INTO facts VALUES ('erasures', ?)", (count + 1,))
            for shard in scrub.shards:
                self._scrub("batches", shard, scrub.log)
                self._scrub("feed", shard, scrub.feed)

        await self._transact(work)
        await self.clear_journal()

    async def clear_journal(self) -> None:
        await self._in_thread(lambda: self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall())

    async def put_items(self, states: Sequence[ItemState], bases: Sequence[float] = ()) -> list[str]:
        def work() -> list[str]:
            logged, refused = [], []
            for state, basis in with_bases(states, bases):
                key, packed = (state.item_id, state.received_at), pack(state)
                stored = self._value("SELECT received_at FROM items WHERE item_id = ?", state.item_id) or 0
                if stored > basis:
                    refused.append(state.item_id)
                elif stored < state.received_at:
                    self._writer.execute("REPLACE INTO items VALUES (NULL, ?, ?, ?)", (*key, packed))
                    logged.append(("0", log_line(state)))
            self._push("batches", batches(logged))
            return refused

        return await self._transact(work)

    async def changed_items(self, after: int, limit: int) -> tuple[list[ItemState], int]:
        rows = self._select(
            "SELECT revision, state FROM items WHERE revision > ? ORDER BY 1 LIMIT ?", after, limit
        )
        return [decode_item(state) for _, state in rows], rows[-1][0] if rows else after

    async def oldest_logged(self, limit: int) -> Logged:
        parts, place, left = [], 0, limit
        # In pages, since reads run on the event loop.
        while left > 0 and (page := self._after("batches", place, min(left, _PAGE)))[1] > place:
            batch, place = page
            parts.append(batch)
            left -= batch.size
            await asyncio.sleep(0)
        return Logged(Batch.joined(parts), [(place,)] if place else [])

    async def trim(self, places: Sequence[Place]) -> None:
        for (place,) in places:
            await self._change("DELETE FROM batches WHERE place <= ?", place)

    async def note_archive(self, newest: int, coming: int) -> None:
        def work() -> None:
            known = self._value("SELECT value FROM facts WHERE name = 'archive'") or 0
            if known < newest:
                self._writer.execute("DELETE FROM refills")
            if known < coming:
                self._writer.execute("REPLACE INTO facts VALUES ('archive', ?)", (coming,))

        await self._transact(work)

    async def claim(self, owner: Owner, force: bool = False) -> Owner:
        await self._change(
            f"INSERT OR {'REPLACE' if force else 'IGNORE'} INTO facts VALUES ('owner', ?)", pack(owner)
        )
        return msgpack.decode(self._select("SELECT value FROM facts WHERE name = 'owner'")[0][0], type=Owner)

    async def outcomes(self) -> dict[str, dict[str, int]]:
        counts: dict[str, dict[str, int]] = defaultdict(dict)
        for version, kind, count in self._select("SELECT * FROM outcomes"):
            counts[version][kind] = count
        return dict(counts)

    async def tallies(self) -> dict[str, float]:
        return dict(self._select("SELECT name, total FROM tallies"))

    async def drop_tallies(self, names: Collection[str]) -> None:
        query = "DELETE FROM tallies WHERE name = ?"
        await self._transact(lambda: self._writer.executemany(query, ((name,) for name in names)))

    async def status(self, versions: Sequence[str]) -> Status:
        # The span of places is the backlog but for erased entries, and needs no scan.
        ((epoch, owner, progress, backlog),) = self._select(
            "SELECT (SELECT max(epoch) FROM refills), (SELECT value FROM facts WHERE name = 'owner'),"
            " (SELECT sum(value) FROM facts WHERE name IN ('archive', 'erasures')),"
            " (SELECT max(place) FROM batches) - (SELECT place - size FROM batches ORDER BY place LIMIT 1)"
        )
        self._intact = epoch is not None
        owner = owner and msgpack.decode(owner, type=Owner)
        return Status(self._intact, epoch, backlog or 0, (), self._refusal, owner, progress or 0)

    async def begin_refill(self) -> None:
        """An open file cannot lose its contents, so there is nothing to watch for."""

    async def restore(self, frames: Sequence[tuple[str, bytes]]) -> None:
        await self._transact(lambda: self._add_frames(frames))

    async def restore_shown(self, records: Mapping[str, bytes]) -> None:
        if records:
            await self._transact(lambda: self._add_shown(records))

    async def restore_feed(self, events: Sequence[RecentEvent]) -> None:
        if events:
            await self._transact(lambda: self._push("feed", feed_batches(events)))

    async def finish_refill(self) -> None:
        await self._change("INSERT INTO refills VALUES (?)", secrets.token_bytes(8))

    async def acquire(self, lease: str, holder: str, seconds: float) -> bool:
        query = (
            "INSERT INTO leases VALUES (?, ?, ?) ON CONFLICT (name) DO UPDATE"
            " SET holder = excluded.holder, expires = excluded.expires"
            " WHERE holder = excluded.holder OR expires < ?"
        )
        now = time.time()
        return bool(await self._change(query, lease, holder, now + seconds, now))

    async def release(self, lease: str, holder: str) -> None:
        await self._change("DELETE FROM leases WHERE name = ? AND holder = ?", lease, holder)

    async def load_version(self, version: str, tables: Tables, erased: Collection[str]) -> None:
        """`status` never reports a version as missing."""

    async def drop_trained(self, version: str, users: Collection[str]) -> None:
        """There is no copy to drop them from."""

    async def tidy(self, in_use: Sequence[str], wanted: Sequence[str]) -> None:
        if self._refusal:
            # A trial write, as large as a batch of events, tells when the disk takes them again.
            await self._change("REPLACE INTO facts VALUES ('trial', randomblob(262144))")
            await self._change("DELETE FROM facts WHERE name = 'trial'")
            self._refusal = None
        for table, key in [("remembered", "key"), ("shown", "user")]:
            expired = f"SELECT {key} FROM {table} WHERE expires < ?"
            if self._select(f"{expired} LIMIT 1", time.time()):
                await self._change(f"DELETE FROM {table} WHERE {key} IN ({expired} LIMIT 20000)", time.time())

    async def close(self) -> None:
        self._thread.shutdown()
        self._reader.close()
        self._writer.close()
