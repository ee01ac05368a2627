"""The store on Redis 7 or later: standalone, Sentinel or Cluster, with one key layout.

Users are spread over shards by their digest, and a shard's keys share a Cluster slot, so one script
can log an event and apply it. No user's text is ever part of a key.
"""

import asyncio
import hashlib
import secrets
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import lru_cache
from itertools import chain, islice

from msgspec import msgpack
from msgspec.structs import replace

from reelrank.bundle.tables import Tables
from reelrank.errors import ConfigError, StoreError
from reelrank.features.changes import ItemState, RecentEvent
from reelrank.store import base
from reelrank.store import redis_scripts as scripts
from reelrank.store.base import (
    Cursor,
    Logged,
    Owner,
    Place,
    Reading,
    Recovery,
    Status,
    Store,
    Write,
    with_bases,
)
from reelrank.store.batches import (
    CHUNK,
    SHARDS,
    Batch,
    Scrub,
    changes_in,
    chunks,
    feed_batches,
    log_line,
    pack,
)
from reelrank.store.records import (
    Erasures,
    LiveUser,
    decode_item,
    decode_live,
    digest,
    trimmed_user,
)
from reelrank.store.redis_append import FEED, LOG, SHOWN, TALLIES, append, joined_frames, new_tag, shown_key
from reelrank.store.redis_link import Argument, Command, Link
from reelrank.store.redis_migration import migrate
from reelrank.store.redis_receipts import Receipts
from reelrank.store.redis_scripts import call

# Fields that no digest or token can equal. Read along with the data, COMPLETE tells "absent" from "lost".
COMPLETE, FILLING = "complete", "filling"
_IDLE_SECONDS = 3
# Batches of the log that are read at once.
_PAGE = 200

Row = tuple[str, *tuple[Argument, ...]]


def _by_shard(rows: Iterable[Row]) -> Iterator[tuple[str, Iterable[Argument]]]:
    """Group rows that start with a user's digest into flat argument lists."""
    groups = defaultdict(list)
    for row in rows:
        groups[row[0][0]].append(row)
    for shard, group in groups.items():
        for chunk in chunks(group):
            yield shard, chain.from_iterable(chunk)


class RedisStore(Store):
    name = "redis"

    def __init__(self, link: Link) -> None:
        self._link, self.address = link, link.address
        self._prepared, self._preparing = False, asyncio.Lock()
        self._users = [link.key("users", shard) for shard in SHARDS]
        self._receipts = Receipts(link)
        self._item_keys = self._keys("0", "users", "items", "item-times", "item-revisions")
        self._versions = link.key("versions")
        self._read_keys = lru_cache(4 * len(SHARDS))(self._shard_keys)

    async def _prepare(self) -> None:
        """At the first use, and not on opening, since some commands can do without the store."""
        if self._prepared:
            return
        async with self._preparing:
            if not self._prepared:
                await self._link.detect_shards()
                await migrate(self._link)
                self._prepared = True

    async def check_settings(self) -> None:
        await self._prepare()
        for memory, _ in await self._link.info("memory"):
            if (policy := memory.get("maxmemory_policy", "noeviction")) != "noeviction":
                raise ConfigError(
                    f"the Redis at {self.address} has maxmemory-policy {policy}, so it may delete events and "
                    "histories when it is full. Set maxmemory-policy to noeviction"
                )

    def _keys(self, shard: str, *names: str) -> list[str]:
        return [self._link.key(name, shard) for name in names]

    def _shard_keys(self, version: str, shard: str) -> list[str]:
        return self._keys(shard, "users", f"trained:{version}", SHOWN)

    def _version_keys(self, version: str) -> list[str]:
        trained = (self._link.key(f"trained:{version}", shard) for shard in SHARDS)
        return [self._link.key(f"vocabulary:{version}"), *trained]

    async def read(self, version: str, users: Sequence[str], tokens: Sequence[str]) -> Reading:
        if not self._prepared:
            await self._prepare()
        link, commands, keys_of = self._link, [], self._read_keys
        size = 1 if link.sharded else CHUNK
        for start in range(0, len(users), size):
            part, keys = users[start : start + size], list[str]()
            for user in part:
                live_key, trained_key, shown_start = keys_of(version, user[0])
                keys += live_key, trained_key, shown_start + user
            commands.append(call(scripts.READ_USERS, keys, COMPLETE, *part))
        if tokens:
            commands.append(("HMGET", link.key(f"vocabulary:{version}"), COMPLETE, *tokens))
        # A large read may take longer than the deadline without anything being wrong.
        small = len(users) <= 64 and len(tokens) <= 1000
        replies = await (self._link.read(commands) if small else self._link.send(commands))
        complete, *rows = replies.pop() if tokens else [None]
        # Five for each user: the mark and the live record, the mark and the trained one, what was shown.
        found = replies[0] if len(replies) == 1 else list(chain.from_iterable(replies))
        return Reading(
            found[1::5],
            found[4::5],
            all(found[::5]),
            found[3::5] if all(found[2::5]) else None,
            [None if row is None else int(row) for row in rows] if complete else None,
        )

    async def read_whole(self, user: str) -> bytes:
        (parts,) = await self._link.send([("HMGET", self._link.key("users", user[0]), f"older:{user}", user)])
        return b"".join(filter(None, parts))

    async def append_fresh(self, writes: Sequence[Write]) -> list[Write]:
        await self._prepare()
        accepted: list[Write] = []
        # In parts, so that a large batch lets other requests run in between.
        for part in chunks(writes, 4 * CHUNK):
            fresh, grown = await append(self._link, self._receipts, part)
            accepted += fresh
            await self._compact(grown)
        return accepted

    async def _resend(self, writes: Sequence[Write], states: Sequence[ItemState]) -> None:
        # With every id remembered, sending them again can itself be repeated.
        await self.append_fresh([replace(write, repeatable=True) for write in writes])
        await self.put_items(states)

    async def recover(self, on_loss: Callable[[], None]) -> Recovery:
        return await self._receipts.recover(on_loss, self._resend)

    def write_counts(self) -> base.WriteCounts:
        return self._receipts.counts()

    def expect(self, counts: base.WriteCounts) -> None:
        self._receipts.expect(counts)

    def archiving(self) -> AbstractAsyncContextManager[None]:
        return self._receipts.archiving()

    async def _compact(self, grown: Iterable[tuple[bytes, bytes]]) -> None:
        def row(user: bytes, packed: bytes) -> Row:
            fingerprint = hashlib.sha1(packed, usedforsecurity=False).hexdigest()
            return user.decode(), len(packed), fingerprint, *decode_live(packed).split()

        await self._on_users(scripts.COMPACT, (row(*pair) for pair in grown))

    async def _on_users(self, script: str, rows: Iterable[Row]) -> list[list[tuple[bytes, bytes]]]:
        calls = [call(script, self._keys(shard, "users"), *arguments) for shard, arguments in _by_shard(rows)]
        return [reply for part in chunks(calls, len(SHARDS)) for reply in await self._link.send(part)]

    async def recent_events(self, cursor: Cursor | None, limit: int) -> tuple[list[RecentEvent], Cursor]:
        """The cursor holds each shard's epoch and position, so that it starts again after a refill."""
        ends = await self._link.send([("HMGET", key, COMPLETE, "feed-batches") for key in self._users])
        onward, behind = list(cursor or [0] * 2 * len(SHARDS)), []
        for at, (mark, fed) in enumerate(ends):
            epoch, end = int(mark or b"0", 16), int(fed or 0)
            if onward[2 * at] != epoch or onward[2 * at + 1] > end:
                onward[2 * at : 2 * at + 2] = epoch, 0
            if onward[2 * at + 1] < end:
                behind.append(at)
        share = limit // max(len(behind), 1) + 1
        commands = [
            call(scripts.READ_FEED, self._keys(SHARDS[at], "users", FEED), onward[2 * at + 1], share)
            for at in behind
        ]
        events: list[RecentEvent] = []
        for at, (end, count, entries) in zip(behind, await self._link.send(commands), strict=True):
            onward[2 * at + 1] = end
            events += Batch(count, entries).recent_events()
        return events, tuple(onward)

    async def _erase(self, erasures: Erasures, scrub: Scrub) -> None:
        for shard in scrub.shards:
            for users in chunks(user for user in erasures if user[0] == shard):
                keys = [self._link.key("users", shard), *(shown_key(self._link, user) for user in users)]
                tombstones: list[Argument] = []
                for user in users:
                    tombstones += user, erasures[user], LiveUser(erased_at=erasures[user]).frame()
                await self._link.send([call(scripts.ERASE, keys, *tombstones)])
            await self._scrub(self._keys(shard, "users", LOG), "log-size", scrub.log)
            await self._scrub(self._keys(shard, "users", FEED), "feed-size", scrub.feed)

    async def _scrub(self, keys: Sequence[str], counter: str, edit: Callable[[Batch], Batch]) -> None:
        """From the list's end, since a trim of its start would make a reader skip batches."""
        done, step = 0, 16
        while page := (await self._link.send([("LRANGE", keys[1], -done - step, -done - 1)]))[0]:
            changes, entries = [], 1
            for stored in page:
                batch = Batch(int.from_bytes(stored[:4]), stored[12:])
                entries += batch.size
                if (kept := edit(batch)) != batch:
                    replacement = kept.size.to_bytes(4) + stored[4:12] + kept.entries
                    changes.append(call(scripts.REPLACE_BATCH, keys, counter, stored, replacement))
            # A batch that another erasure changed meanwhile is read again.
            if all(await self._link.send(changes)):
                done, step = done + len(page), min(2000, 16 + 4000 * len(page) // entries)

    async def put_items(self, states: Sequence[ItemState], bases: Sequence[float] = ()) -> list[str]:
        await self._prepare()
        keys = [*self._item_keys, self._link.key(LOG, "0"), self._receipts.key("0")]
        refused: list[str] = []
        for chunk in chunks(with_bases(states, bases)):
            arguments: list[Argument] = [new_tag(), *self._receipts.latest("0")]
            for state, basis in chunk:
                arguments += state.item_id, state.received_at, basis, pack(state), log_line(state)
            ((item_ids, places, receipt),) = await self._link.send(
                [call(scripts.PUT_ITEMS, keys, *arguments)]
            )
            if places:
                self._receipts.keep("0", receipt, (), [chunk[at][0] for at in places])
            refused += map(bytes.decode, item_ids)
        return refused

    async def changed_items(self, after: int, limit: int) -> tuple[list[ItemState], int]:
        command = call(scripts.CHANGED_ITEMS, self._keys("0", "items", "item-revisions"), after, limit)
        ((states, revision),) = await self._link.send([command])
        return list(map(decode_item, filter(None, states))), int(float(revision))

    async def _oldest_batches(self, shard: str, wanted: int) -> Logged:
        """Without a script, which would spend longer on the bytes than all the rest of archiving."""
        stored: list[bytes] = []
        count, step, log = 0, 4, self._link.key(LOG, shard)
        while count < wanted:
            (page,) = await self._link.send([("LRANGE", log, len(stored), len(stored) + step - 1)])
            stored += page
            count += sum(int.from_bytes(batch[:4]) for batch in page)
            if len(page) < step:
                break
            step = min(8 * step, (wanted - count) * len(stored) // (count + 1) + 1)
        places = [(shard, len(stored), count, stored[0][4:12], stored[-1][4:12])] if stored else []
        return Logged(Batch(count, b"".join([batch[12:] for batch in stored])), places)

    async def oldest_logged(self, limit: int) -> Logged:
        share = limit // len(SHARDS) + 1
        # In turn, since each one at once would open a connection of its own.
        parts = [await self._oldest_batches(shard, share) for shard in SHARDS]
        return Logged(
            Batch.joined([part.lines for part in parts]), [place for part in parts for place in part.places]
        )

    async def trim(self, places: Sequence[Place]) -> None:
        await self._link.send(
            [call(scripts.TRIM, self._keys(str(shard), "users", LOG), *rest) for shard, *rest in places]
        )

    async def note_archive(self, newest: int, coming: int) -> None:
        numbers = [f"{number:020d}" for number in (0, newest, coming)]
        await self._link.send([call(scripts.NOTE_ARCHIVE, [key], *numbers, COMPLETE) for key in self._users])

    async def claim(self, owner: Owner, force: bool = False) -> Owner:
        command = call(scripts.SET, [self._link.key("owner")], pack(owner), *() if force else ("NX",))
        return msgpack.decode((await self._link.send([command]))[0], type=Owner)

    async def outcomes(self) -> dict[str, dict[str, int]]:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for reply in await self._link.send(
            [("HGETALL", self._link.key("outcomes", shard)) for shard in SHARDS]
        ):
            for name, count in reply.items():
                kind, _, version = name.decode().partition(":")
                counts[version][kind] += int(count)
        return {version: dict(count) for version, count in counts.items()}

    async def tallies(self) -> dict[str, float]:
        totals: dict[str, float] = defaultdict(float)
        for shard in SHARDS:
            (found,) = await self._link.send([("HGETALL", self._link.key(TALLIES, shard))])
            for name, amount in found.items():
                totals[name.decode()] += float(amount)
        return dict(totals)

    async def drop_tallies(self, names: Collection[str]) -> None:
        for part in chunks(names):
            await self._link.send([("HDEL", self._link.key(TALLIES, shard), *part) for shard in SHARDS])

    async def _refusal(self) -> str | None:
        try:
            keys = self._users if self._link.sharded else self._users[:1]
            await self._link.send([call(scripts.WRITABLE, [key]) for key in keys])
        except StoreError as error:
            return str(error)
        return None

    async def status(self, versions: Sequence[str]) -> Status:
        await self._prepare()
        groups: list[Sequence[Command]] = [
            [call(scripts.CHECK_ITEMS, self._item_keys, COMPLETE, FILLING), ("GET", self._link.key("owner"))],
            [("HMGET", key, COMPLETE, "log-size", "archive", "erasures") for key in self._users],
            *([("HGET", key, COMPLETE) for key in self._version_keys(version)] for version in versions),
        ]
        replies = iter(await self._link.probe(list(chain.from_iterable(groups))))
        (_, owner), shards, *copies = (list(islice(replies, len(group))) for group in groups)
        marks, *counters = zip(*shards, strict=True)
        logged, archive, erasures = (sum(int(value or 0) for value in counter) for counter in counters)
        return Status(
            intact=all(marks),
            epoch=b"".join(filter(None, marks)) or None,
            backlog=logged,
            missing=[version for version, found in zip(versions, copies, strict=True) if not all(found)],
            refusal=await self._refusal(),
            owner=owner and msgpack.decode(owner, type=Owner),
            progress=archive + erasures,
        )

    async def _mark_filling(self, keys: Sequence[str]) -> None:
        await self._link.send([("HSET", key, FILLING, 1) for key in keys])

    async def _mark_complete(self, keys: Sequence[str]) -> None:
        epoch = secrets.token_hex(4)
        await self._link.send([call(scripts.MARK_COMPLETE, [key], FILLING, COMPLETE, epoch) for key in keys])

    async def begin_refill(self) -> None:
        await self._mark_filling(self._users)
        # If single keys were lost, and not all, the log has changes that neither they nor the archive have.
        for shard in SHARDS:
            async for lines in self._log_backwards(shard):
                frames, states = await asyncio.to_thread(changes_in, lines)
                await self.restore(frames)
                await self.put_items(states)

    async def _log_backwards(self, shard: str) -> AsyncIterator[bytes]:
        """What archiving trims from the start meanwhile is in the archive."""
        done = 0
        while page := (
            await self._link.send([("LRANGE", self._link.key(LOG, shard), -done - _PAGE, -done - 1)])
        )[0]:
            yield b"".join(batch[12:] for batch in page)
            done += len(page)

    async def restore(self, frames: Sequence[tuple[str, bytes]]) -> None:
        await self._compact(chain.from_iterable(await self._on_users(scripts.RESTORE, joined_frames(frames))))

    async def restore_shown(self, records: Mapping[str, bytes]) -> None:
        for shard in SHARDS:
            for users in chunks(user for user in records if user[0] == shard):
                keys = [shown_key(self._link, user) for user in users]
                await self._link.send([call(scripts.RESTORE_SHOWN, keys, *(records[user] for user in users))])

    async def restore_feed(self, events: Sequence[RecentEvent]) -> None:
        room = base.FEED_EVENTS // len(SHARDS)
        await self._link.send(
            [
                call(scripts.RESTORE_FEED, self._keys(shard, "users", FEED), room, new_tag(), *batch)
                for shard, batch in feed_batches(events)
            ]
        )

    async def finish_refill(self) -> None:
        await self._mark_complete(self._users)

    async def acquire(self, lease: str, holder: str, seconds: float) -> bool:
        command = call(scripts.ACQUIRE, [self._link.key(f"lease:{lease}")], holder, int(seconds * 1000))
        return bool((await self._link.send([command]))[0])

    async def release(self, lease: str, holder: str) -> None:
        await self._link.send([call(scripts.RELEASE, [self._link.key(f"lease:{lease}")], holder)])

    async def load_version(self, version: str, tables: Tables, erased: Collection[str]) -> None:
        keys, trained = self._version_keys(version), f"trained:{version}"
        await self._link.send([call(scripts.IDLE_VERSIONS, [self._versions], _IDLE_SECONDS, version)])
        await self._mark_filling(keys)
        for tokens in chunks(tables.all_tokens(), 4 * CHUNK):
            pairs: Iterable[Argument] = chain.from_iterable(tokens)
            await self._link.send([("HSET", keys[0], *pairs)])
        for users in chunks(tables.all_users(), 4 * CHUNK):
            rows = (
                (user, trimmed_user(record))
                for user_id, record in users
                if (user := digest(user_id)) not in erased
            )
            await self._link.send(
                [("HSET", self._link.key(trained, shard), *fields) for shard, fields in _by_shard(rows)]
            )
        await self._mark_complete(keys)

    async def drop_trained(self, version: str, users: Collection[str]) -> None:
        groups = _by_shard((user,) for user in users)
        await self._link.send(
            [("HDEL", self._link.key(f"trained:{version}", shard), *part) for shard, part in groups]
        )

    async def clear_journal(self) -> None:
        await self._link.rewrite_append_only_files()

    async def tidy(self, in_use: Sequence[str], wanted: Sequence[str]) -> None:
        (idle,) = await self._link.send(
            [call(scripts.IDLE_VERSIONS, [self._versions], _IDLE_SECONDS, *in_use)]
        )
        for version in {name.decode() for name in idle} - set(wanted):
            await self._link.send([("UNLINK", key) for key in self._version_keys(version)])
            await self._link.send([("ZREM", self._versions, version)])

    async def served_versions(self) -> list[str]:
        return [name.decode() for name in (await self._link.send([("ZRANGE", self._versions, 0, -1)]))[0]]

    async def close(self) -> None:
        # From here on, nobody could send this process's writes again.
        if self._receipts.keeps_any:
            await self._link.take_snapshots()
        await self._link.close()
