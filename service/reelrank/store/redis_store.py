"""The store on Redis 7 or later: standalone, Sentinel or Cluster, with one key layout.

Users are spread over shards by their digest, and a shard's keys share a Cluster slot, so one script
can log an event and apply it. No user's text is ever part of a key.
"""

import hashlib
import secrets
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TypeVar

from msgspec import msgpack

from reelrank.bundle.tables import Tables
from reelrank.features.changes import ItemState
from reelrank.store import redis_scripts as scripts
from reelrank.store.base import MEMORY_SECONDS, Logged, Reading, Status, Store, Write
from reelrank.store.records import STORE_FORMAT, LiveUser, decode_entry, decode_item, decode_live, digest
from reelrank.store.redis_link import Argument, Command, Link
from reelrank.store.redis_scripts import call

T = TypeVar("T")

PREFIX = f"reelrank:{STORE_FORMAT}:"
# A user's shard is the first digit of their digest.
SHARDS = "0123456789abcdef"
# Fields that no digest or token can equal. Read along with the data, COMPLETE tells "absent" from "lost".
COMPLETE, FILLING = "complete", "filling"
# Entries per command: Redis serves nobody else while it runs one.
_CHUNK = 250
_IDLE_SECONDS = 3


def _key(shard: str, name: str) -> str:
    return f"{PREFIX}{{{shard}}}:{name}"


def _vocabulary_key(version: str) -> str:
    return f"{PREFIX}vocabulary:{version}"


def _version_keys(version: str) -> list[str]:
    return [_vocabulary_key(version), *(_key(shard, f"trained:{version}") for shard in SHARDS)]


_USERS = [_key(shard, "users") for shard in SHARDS]
_ITEMS, _ITEM_TIMES, _REVISIONS = _key("0", "items"), _key("0", "item-times"), _key("0", "item-revisions")
_VERSIONS = f"{PREFIX}versions"


def _chunks(things: Iterable[T], size: int = _CHUNK) -> Iterator[list[T]]:
    source = iter(things)
    while chunk := list(islice(source, size)):
        yield chunk


def _by_shard(rows: Iterable[tuple[str, *tuple[Argument, ...]]]) -> Iterator[tuple[str, list[Argument]]]:
    """Group rows that start with a user's digest into flat argument lists."""
    groups = defaultdict(list)
    for row in rows:
        groups[row[0][0]].append(row)
    for shard, group in groups.items():
        for chunk in _chunks(group):
            yield shard, list(chain.from_iterable(chunk))


class RedisStore(Store):
    name = "redis"

    def __init__(self, link: Link) -> None:
        self._link = link

    async def read(self, version: str, users: Sequence[str], tokens: Sequence[str]) -> Reading:
        hashes = ("users", f"trained:{version}")
        commands = [
            call(
                scripts.READ_USERS, [_key(user[0], name) for user in part for name in hashes], COMPLETE, *part
            )
            for part in _chunks(users, 1 if self._link.clustered else _CHUNK)
        ]
        if tokens:
            commands.append(("HMGET", _vocabulary_key(version), COMPLETE, *tokens))
        # A large read may take longer than the deadline without anything being wrong.
        small = len(users) <= 64 and len(tokens) <= 1000
        replies = await (self._link.read(commands) if small else self._link.send(commands))
        complete, *rows = replies.pop() if tokens else [None]
        found = list(chain.from_iterable(replies))
        live_marks, live, trained_marks, trained = (found[at::4] for at in range(4))
        return Reading(
            live,
            all(live_marks),
            trained if all(trained_marks) else None,
            [None if row is None else int(row) for row in rows] if complete else None,
        )

    async def _own_ids(self, writes: Sequence[Write]) -> list[Write]:
        """Drop events whose id another user has. Repeats by the same user are caught atomically later."""
        claims: list[Command] = [
            ("SET", f"{PREFIX}owner:{w.event_key}", digest(w.entry.user_id), "NX", "EX", MEMORY_SECONDS)
            for w in writes
            if w.repeatable
        ]
        owners = iter(
            (await self._link.send(claims + [("GET", claim[1]) for claim in claims]))[len(claims) :]
        )
        return [
            w for w in writes if not w.repeatable or next(owners) in (None, digest(w.entry.user_id).encode())
        ]

    async def append(self, writes: Sequence[Write]) -> int:
        def row(write: Write) -> tuple[str, *tuple[Argument, ...]]:
            change = LiveUser.of(write.entry)
            outcome = (write.shown_key, *write.outcome) if write.outcome else ("", "", "")
            entry, frame = msgpack.encode(write.entry), change.frame() if change else b""
            return digest(write.entry.user_id), entry, frame, write.event_key or "", *outcome

        accepted = 0
        # In parts, so that a large batch lets other requests run in between.
        for part in _chunks(writes):
            commands = [
                call(
                    scripts.APPEND,
                    [_key(shard, name) for name in ("users", "log", "outcomes")],
                    _key(shard, ""),
                    MEMORY_SECONDS,
                    *arguments,
                )
                for shard, arguments in _by_shard(map(row, await self._own_ids(part)))
            ]
            replies = await self._link.send(commands)
            accepted += sum(count for count, _ in replies)
            await self._compact(chain.from_iterable(grown for _, grown in replies))
        return accepted

    async def _compact(self, grown: Iterable[tuple[bytes, bytes]]) -> None:
        commands = []
        for user, packed in grown:
            fingerprint = hashlib.sha1(packed, usedforsecurity=False).hexdigest()
            keys = [_key(chr(user[0]), "users")]
            commands.append(
                call(scripts.COMPACT, keys, user, len(packed), fingerprint, decode_live(packed).frame())
            )
        await self._link.send(commands)

    async def erase(self, user: str, erased_at: float) -> None:
        shard, tombstone = user[0], LiveUser(erased_at=erased_at).frame()
        log = _key(shard, "log")
        last, versions = await self._link.send(
            [call(scripts.ERASE, [_key(shard, "users"), log], user, tombstone), ("ZRANGE", _VERSIONS, 0, -1)]
        )
        await self._link.send([("HDEL", _key(shard, f"trained:{name.decode()}"), user) for name in versions])
        place = last and b"-"
        while place:
            (place,) = await self._link.send([call(scripts.ERASE_LOGGED, [log], user, place, last)])

    async def put_items(self, states: Sequence[ItemState]) -> None:
        keys = [_ITEMS, _ITEM_TIMES, _REVISIONS, _key("0", "log")]
        for chunk in _chunks(states):
            arguments: list[Argument] = []
            for state in chunk:
                arguments += state.item_id, state.received_at, msgpack.encode(state)
            await self._link.send([call(scripts.PUT_ITEMS, keys, *arguments)])

    async def changed_items(self, after: int, limit: int) -> tuple[list[ItemState], int]:
        command = call(scripts.CHANGED_ITEMS, [_ITEMS, _REVISIONS], after, limit)
        ((states, revision),) = await self._link.send([command])
        return list(map(decode_item, states)), int(float(revision))

    async def oldest_logged(self, limit: int) -> list[Logged]:
        count = limit // len(SHARDS) + 1
        logged: list[Logged] = []
        for shard in SHARDS:
            (entries,) = await self._link.send([("XRANGE", _key(shard, "log"), "-", "+", "COUNT", count)])
            logged += (Logged(shard + place.decode(), decode_entry(row[b"entry"])) for place, row in entries)
        return logged

    async def trim(self, places: Sequence[str]) -> None:
        for shard, group in _by_shard((place[0], place[1:]) for place in places):
            await self._link.send([("XDEL", _key(shard, "log"), *group[1::2])])

    async def outcomes(self) -> dict[str, dict[str, int]]:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for reply in await self._link.send([("HGETALL", _key(shard, "outcomes")) for shard in SHARDS]):
            for name, count in reply.items():
                kind, _, version = name.decode().partition(":")
                counts[version][kind] += int(count)
        return {version: dict(count) for version, count in counts.items()}

    async def status(self, versions: Sequence[str]) -> Status:
        groups = [_USERS, *map(_version_keys, versions)]
        marks: list[Command] = [("HGET", key, COMPLETE) for group in groups for key in group]
        replies = iter(await self._link.probe(marks + [("XLEN", _key(shard, "log")) for shard in SHARDS]))
        live, *copies = (list(islice(replies, len(group))) for group in groups)
        missing = [version for version, found in zip(versions, copies, strict=True) if not all(found)]
        return Status(all(live), live[0], sum(replies), missing)

    async def _mark_filling(self, keys: Sequence[str]) -> None:
        await self._link.send([("HSET", key, FILLING, 1) for key in keys])

    async def _mark_complete(self, keys: Sequence[str]) -> None:
        epoch = secrets.token_hex(4)
        await self._link.send([call(scripts.MARK_COMPLETE, [key], FILLING, COMPLETE, epoch) for key in keys])

    async def begin_refill(self) -> None:
        await self._mark_filling(_USERS)

    async def restore(self, frames: Sequence[tuple[str, bytes]]) -> None:
        for shard, arguments in _by_shard(frames):
            (grown,) = await self._link.send([call(scripts.RESTORE, [_key(shard, "users")], *arguments)])
            await self._compact(grown)

    async def finish_refill(self) -> None:
        await self._mark_complete(_USERS)

    async def acquire(self, lease: str, holder: str, seconds: float) -> bool:
        command = call(scripts.ACQUIRE, [f"{PREFIX}lease:{lease}"], holder, int(seconds * 1000))
        return bool((await self._link.send([command]))[0])

    async def release(self, lease: str, holder: str) -> None:
        await self._link.send([call(scripts.RELEASE, [f"{PREFIX}lease:{lease}"], holder)])

    async def load_version(self, version: str, tables: Tables, erased: Collection[str]) -> None:
        await self._link.send([call(scripts.IDLE_VERSIONS, [_VERSIONS], _IDLE_SECONDS, version)])
        await self._mark_filling(_version_keys(version))
        for tokens in _chunks(tables.all_tokens(), 4 * _CHUNK):
            pairs: Iterable[Argument] = chain.from_iterable(tokens)
            await self._link.send([("HSET", _vocabulary_key(version), *pairs)])
        for users in _chunks(tables.all_users(), 4 * _CHUNK):
            rows = ((user, record) for user_id, record in users if (user := digest(user_id)) not in erased)
            await self._link.send(
                [("HSET", _key(shard, f"trained:{version}"), *fields) for shard, fields in _by_shard(rows)]
            )
        await self._mark_complete(_version_keys(version))

    async def tidy(self, in_use: Sequence[str], wanted: Sequence[str]) -> None:
        (idle,) = await self._link.send([call(scripts.IDLE_VERSIONS, [_VERSIONS], _IDLE_SECONDS, *in_use)])
        for version in {name.decode() for name in idle} - set(wanted):
            await self._link.send([("UNLINK", key) for key in _version_keys(version)])
            await self._link.send([("ZREM", _VERSIONS, version)])

    async def served_versions(self) -> list[str]:
        return [name.decode() for name in (await self._link.send([("ZRANGE", _VERSIONS, 0, -1)]))[0]]

    async def close(self) -> None:
        await self._link.close()
