"""The store as one SQLite file, shared by the processes of one machine."""

import asyncio
import secrets
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from msgspec import msgpack

from reelrank.bundle.tables import Tables
from reelrank.errors import StoreError
from reelrank.features.changes import ItemState
from reelrank.store.base import MEMORY_SECONDS, OTHER, Logged, Reading, Status, Store, Write
from reelrank.store.records import STORE_FORMAT, LiveUser, decode_entry, decode_item, decode_live, digest

T = TypeVar("T")

_DEFINITIONS = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS users (user TEXT PRIMARY KEY, frames BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS log (place INTEGER PRIMARY KEY AUTOINCREMENT, user TEXT, entry BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS log_by_user ON log (user);
CREATE TABLE IF NOT EXISTS items (
    revision INTEGER PRIMARY KEY AUTOINCREMENT, item_id TEXT UNIQUE, received_at REAL, state BLOB
);
CREATE TABLE IF NOT EXISTS remembered (key TEXT PRIMARY KEY, expires REAL) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS remembered_by_age ON remembered (expires);
CREATE TABLE IF NOT EXISTS outcomes (version TEXT, kind TEXT, count INTEGER, PRIMARY KEY (version, kind));
CREATE TABLE IF NOT EXISTS leases (name TEXT PRIMARY KEY, holder TEXT, expires REAL);
CREATE TABLE IF NOT EXISTS refills (epoch BLOB);
PRAGMA user_version = {STORE_FORMAT};
COMMIT;
"""


class EmbeddedStore(Store):
    """It keeps no copy of a version, because the bundle's own tables are as near."""

    name = "embedded"

    def __init__(self, path: Path) -> None:
        self._path = path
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

    def _prepare(self) -> None:
        (found,) = self._writer.execute("PRAGMA user_version").fetchone()
        if found not in (0, STORE_FORMAT):
            self._writer.close()
            raise StoreError(f"{self._path} has format {found}, which is newer than this release. Upgrade.")
        self._writer.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON"
        )
        if not found:
            self._writer.executescript(_DEFINITIONS)

    def _failure(self, error: Exception) -> StoreError:
        return StoreError(f"the embedded store {self._path} failed: {error}")

    def _select(self, query: str, *arguments: object) -> list[Any]:
        try:
            return self._reader.execute(query, arguments).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    async def _transact(self, work: Callable[[], T]) -> T:
        def run() -> T:
            with self._writer:
                self._writer.execute("BEGIN IMMEDIATE")
                return work()

        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, run)
        except sqlite3.Error as error:
            raise self._failure(error) from error

    async def _change(self, query: str, *arguments: object) -> int:
        return await self._transact(lambda: self._writer.execute(query, arguments).rowcount)

    async def read(self, version: str, users: Sequence[str], tokens: Sequence[str]) -> Reading:
        self._intact = self._intact or bool(self._select("SELECT 1 FROM refills"))
        query = "SELECT (SELECT frames FROM users WHERE user = ?)"
        return Reading([self._select(query, user)[0][0] for user in users], self._intact)

    def _is_first(self, key: str) -> bool:
        query = "INSERT OR IGNORE INTO remembered VALUES (?, ?)"
        return bool(self._writer.execute(query, (key, time.time() + MEMORY_SECONDS)).rowcount)

    def _add_frames(self, frames: Iterable[tuple[str, bytes]]) -> None:
        by_user: dict[str, list[bytes]] = defaultdict(list)
        for user, frame in frames:
            by_user[user].append(frame)
        for user, added in by_user.items():
            stored = self._writer.execute("SELECT frames FROM users WHERE user = ?", (user,)).fetchone() or ()
            merged = decode_live(b"".join([*stored, *added])).frame()
            self._writer.execute("REPLACE INTO users VALUES (?, ?)", (user, merged))

    def _count(self, write: Write, version: str, outcome: str) -> None:
        for kind in {"shown", outcome} - {OTHER}:
            if self._is_first(f"{kind}:{write.shown_key}"):
                query = "INSERT INTO outcomes VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET count = count + 1"
                self._writer.execute(query, (version, kind))

    async def append(self, writes: Sequence[Write]) -> int:
        def work() -> int:
            fresh = [w for w in writes if not w.repeatable or self._is_first(f"event:{w.event_key}")]
            frames = []
            for write in fresh:
                user = digest(write.entry.user_id)
                entry = msgpack.encode(write.entry)
                self._writer.execute("INSERT INTO log (user, entry) VALUES (?, ?)", (user, entry))
                if change := LiveUser.of(write.entry):
                    frames.append((user, change.frame()))
                if write.outcome:
                    self._count(write, *write.outcome)
            self._add_frames(frames)
            return len(fresh)

        return await self._transact(work)

    async def erase(self, user: str, erased_at: float) -> None:
        def work() -> None:
            self._writer.execute(
                "REPLACE INTO users VALUES (?, ?)", (user, LiveUser(erased_at=erased_at).frame())
            )
            self._writer.execute("DELETE FROM log WHERE user = ?", (user,))

        await self._transact(work)

    async def put_items(self, states: Sequence[ItemState]) -> None:
        def work() -> None:
            for state in states:
                key, packed = (state.item_id, state.received_at), msgpack.encode(state)
                query = "SELECT 1 FROM items WHERE item_id = ? AND received_at >= ?"
                if not self._writer.execute(query, key).fetchone():
                    self._writer.execute("REPLACE INTO items VALUES (NULL, ?, ?, ?)", (*key, packed))
                    self._writer.execute("INSERT INTO log (entry) VALUES (?)", (packed,))

        await self._transact(work)

    async def changed_items(self, after: int, limit: int) -> tuple[list[ItemState], int]:
        rows = self._select(
            "SELECT revision, state FROM items WHERE revision > ? ORDER BY 1 LIMIT ?", after, limit
        )
        return [decode_item(state) for _, state in rows], rows[-1][0] if rows else after

    async def oldest_logged(self, limit: int) -> list[Logged]:
        rows = self._select("SELECT place, entry FROM log ORDER BY place LIMIT ?", limit)
        return [Logged(str(place), decode_entry(entry)) for place, entry in rows]

    async def trim(self, places: Sequence[str]) -> None:
        query = "DELETE FROM log WHERE place = ?"
        await self._transact(lambda: self._writer.executemany(query, ((int(place),) for place in places)))

    async def outcomes(self) -> dict[str, dict[str, int]]:
        counts: dict[str, dict[str, int]] = defaultdict(dict)
        for version, kind, count in self._select("SELECT * FROM outcomes"):
            counts[version][kind] = count
        return dict(counts)

    async def status(self, versions: Sequence[str]) -> Status:
        # The span of places is the backlog but for erased entries, and needs no scan.
        ((epoch, backlog),) = self._select(
            "SELECT (SELECT max(epoch) FROM refills),"
            " (SELECT max(place) FROM log) - (SELECT min(place) FROM log) + 1"
        )
        return Status(epoch is not None, epoch, backlog or 0)

    async def begin_refill(self) -> None:
        """An open file cannot lose its contents, so there is nothing to watch for."""

    async def restore(self, frames: Sequence[tuple[str, bytes]]) -> None:
        await self._transact(lambda: self._add_frames(frames))

    async def finish_refill(self) -> None:
        await self._change("INSERT INTO refills VALUES (?)", secrets.token_bytes(8))

    async def acquire(self, lease: str, holder: str, seconds: float) -> bool:
        query = (
            "INSERT INTO leases VALUES (?, ?, ?) ON CONFLICT DO UPDATE"
            " SET holder = excluded.holder, expires = excluded.expires"
            " WHERE holder = excluded.holder OR expires < ?"
        )
        now = time.time()
        return bool(await self._change(query, lease, holder, now + seconds, now))

    async def release(self, lease: str, holder: str) -> None:
        await self._change("DELETE FROM leases WHERE name = ? AND holder = ?", lease, holder)

    async def load_version(self, version: str, tables: Tables, erased: Collection[str]) -> None:
        """`status` never reports a version as missing."""

    async def tidy(self, in_use: Sequence[str], wanted: Sequence[str]) -> None:
        if self._select("SELECT 1 FROM remembered WHERE expires < ? LIMIT 1", time.time()):
            expired = "SELECT key FROM remembered WHERE expires < ? LIMIT 20000"
            await self._change(f"DELETE FROM remembered WHERE key IN ({expired})", time.time())

    async def close(self) -> None:
        self._thread.shutdown()
        self._reader.close()
        self._writer.close()
