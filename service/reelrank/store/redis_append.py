"""Write entries to Redis, with one script call for each shard's share of them."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from hashlib import sha256
from itertools import chain

from msgspec import Struct

from reelrank.store import base
from reelrank.store import redis_scripts as scripts
from reelrank.store.base import OTHER, Write
from reelrank.store.batches import CHUNK, SHARDS, chunks, pack
from reelrank.store.records import Event, digest
from reelrank.store.redis_link import Argument, Command, Link
from reelrank.store.redis_scripts import call

# The keys that came with format 2 carry its number.
LOG, FEED, MEMORY, TALLIES, OWNERS = "log:2", "feed:2", "memory:2", "tallies:2", "id-owners:2"


def new_tag() -> bytes:
    """Tells a batch from every other."""
    return secrets.token_bytes(8)


def joined_frames(frames: Iterable[tuple[str, bytes]]) -> Iterable[tuple[str, bytes]]:
    by_user = defaultdict(list)
    for user, frame in frames:
        by_user[user].append(frame)
    return ((user, b"".join(parts)) for user, parts in by_user.items())


class _Row(Struct, gc=False):
    write: Write
    user: str
    # The mark of the event's id, if the client chose one.
    mark: bytes
    # Received before its user's erasure. It is acknowledged and counted, but not kept.
    erased: bool = False


def _outcomes(rows: Iterable[_Row], counted: Collection[str]) -> tuple[list[bytes], list[str | bool]]:
    """A mark for each, and two counters or False: for if the item is new, and for if this outcome is."""
    marks = []
    counters: list[str | bool] = []
    for row in rows:
        if row.write.outcome and isinstance(event := row.write.entry, Event):
            version, kind = row.write.outcome
            shown = sha256(pack((event.user_id, event.request_id, event.item_id)))
            marks.append(shown.digest()[:8] + kind[0].encode())
            for name in ("shown", kind):
                known = counted and f"{name}:{row.write.shown_key}" in counted
                counters.append(name != OTHER and not known and f"{name}:{version}")
    return marks, counters


def _call(link: Link, rows: Sequence[_Row], counted: Collection[str]) -> Command:
    lines, recent, frames = [], [], []
    earliest: dict[str, float] = {}
    sums: dict[str, float] = defaultdict(float)
    for row in rows:
        write, user = row.write, row.user
        for name, amount in write.tallies.items() if write.tallies else ():
            sums[name] += amount
        if row.erased:
            continue
        line, frame, fed = write.packed(user)
        lines.append(line)
        if frame:
            frames.append((user, frame))
        if fed:
            recent.append(fed)
        if user not in earliest or write.entry.received_at < earliest[user]:
            earliest[user] = write.entry.received_at
    ids = [row.mark for row in rows if row.mark]
    outcomes, counters = _outcomes(rows, counted)
    limits = base.MEMORY_SECONDS // 3600, base.FEED_EVENTS // len(SHARDS)
    erasures = [f"erased:{user}" for user in earliest], list(earliest.values())
    shard = rows[0].user[0]
    keys = [link.key(name, shard) for name in ("users", LOG, FEED)]
    keys += [
        link.key(MEMORY, shard if link.clustered else None),
        link.key("outcomes", shard),
        link.key(TALLIES, shard),
    ]
    pairs: Iterable[Argument] = chain.from_iterable(joined_frames(frames))
    return call(
        scripts.APPEND,
        keys,
        pack([*limits, len(lines), len(recent), *erasures, len(ids), counters, sums]),
        new_tag(),
        b"".join(lines),
        b"".join(recent),
        b"".join(ids + outcomes),
        *pairs,
    )


async def _rows(link: Link, writes: Sequence[Write]) -> list[_Row]:
    """On a Cluster each shard has a memory of its own, so ids are first given out to the shards."""
    digests = {user_id: digest(user_id) for user_id in {write.entry.user_id for write in writes}}
    rows = []
    for write in writes:
        user, mark = digests[write.entry.user_id], b""
        if write.repeatable and isinstance(write.entry, Event):
            mark = sha256(write.entry.event_id.encode()).digest()[:8]
            mark += user[0].encode() if link.clustered else b"-"
        rows.append(_Row(write, user, mark))
    if not link.clustered:
        return rows
    parts, hours = (
        list(chunks((row.mark for row in rows if row.mark), 2 * CHUNK)),
        base.MEMORY_SECONDS // 3600,
    )
    replies = await link.send([call(scripts.CLAIM_IDS, [link.key(OWNERS)], hours, *part) for part in parts])
    refused = {part[at] for part, places in zip(parts, replies, strict=True) for at in places}
    return [row for row in rows if row.mark not in refused]


def _corrected(rows: list[_Row], repeats: Collection[int], erasures: dict[bytes, bytes]) -> list[_Row]:
    marked = [at for at, row in enumerate(rows) if row.mark]
    dropped = {marked[at] for at in repeats}
    for row in rows:
        row.erased |= row.write.entry.received_at <= float(
            erasures.get(f"erased:{row.user}".encode(), "-inf")
        )
    return [row for at, row in enumerate(rows) if at not in dropped]


async def append(
    link: Link, writes: Sequence[Write], counted: Collection[str]
) -> tuple[int, list[tuple[bytes, bytes]]]:
    """Return how many were new, and the users to compact. `counted` names outcomes not to count again."""
    shards, ids = defaultdict(list), set()
    for row in await _rows(link, writes):
        # Of a batch's own repeats, the first must win in whichever order the shards are written.
        if row.mark not in ids:
            shards[row.user[0]].append(row)
        if row.mark:
            ids.add(row.mark)
    pending = [chunk for rows in shards.values() for chunk in chunks(rows)]
    accepted, grown = 0, []
    while pending:
        replies, again = await link.send([_call(link, rows, counted) for rows in pending]), []
        for rows, (repeats, erasures, users) in zip(pending, replies, strict=True):
            if repeats or erasures:
                again.append(_corrected(rows, repeats, dict(erasures)))
            else:
                accepted += len(rows)
                grown += users
        pending = list(filter(None, again))
    return accepted, grown
