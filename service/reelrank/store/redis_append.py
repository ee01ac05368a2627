"""Write entries to Redis, with one script call for a chunk of them. On a Cluster, a chunk is of one shard."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from hashlib import sha256
from itertools import chain, groupby

from msgspec import Struct

from reelrank.store import base
from reelrank.store import redis_scripts as scripts
from reelrank.store.base import OTHER, Write
from reelrank.store.batches import CHUNK, SHARDS, chunks, log_lines, pack
from reelrank.store.records import Event, LiveUser, digest
from reelrank.store.redis_link import Argument, Command, Link
from reelrank.store.redis_scripts import call

# The keys that came with format 2 carry its number.
LOG, FEED, MEMORY, TALLIES, OWNERS = "log:2", "feed:2", "memory:2", "tallies:2", "id-owners:2"


def new_tag() -> bytes:
    """Tells a batch from every other of its list."""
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


# The counter for an item that is newly shown and that for a new outcome of it, or False for none.
_Counters = tuple[str | bool, str | bool]


@lru_cache(256)
def _counting(outcome: tuple[str, str]) -> tuple[bytes, _Counters]:
    """The tag of its marks, and its counters."""
    version, kind = outcome
    return kind[0].encode(), (f"shown:{version}", kind != OTHER and f"{kind}:{version}")


def _outcomes(rows: Iterable[_Row], counted: Collection[str]) -> tuple[list[bytes], bytes, list[_Counters]]:
    """A mark for each, a byte for each that tells its counters, and those."""
    marks, numbers = [], bytearray()
    numbered: dict[_Counters, int] = {}
    for row in rows:
        write = row.write
        if write.outcome and isinstance(event := write.entry, Event):
            tag, counters = _counting(write.outcome)
            marks.append(sha256(pack((event.user_id, event.request_id, event.item_id))).digest()[:8] + tag)
            if counted:
                shown, own = (f"{kind}:{write.shown_key}" in counted for kind in ("shown", write.outcome[1]))
                counters = not shown and counters[0], not own and counters[1]
            numbers.append(numbered.setdefault(counters, len(numbered)))
    return marks, bytes(numbers), list(numbered)


def _share(rows: Iterable[_Row]) -> tuple[list[object], list[Argument]]:
    """What the script needs to know of one shard's rows, and their bytes."""
    entries, recent, frames = [], [], []
    earliest: dict[str, float] = {}
    for row in rows:
        write, user = row.write, row.user
        entries.append(entry := write.entry)
        if change := LiveUser.of(entry):
            frames.append((user, change.frame()))
        if write.feeds:
            recent.append(pack(write.recent(user)))
        if user not in earliest or entry.received_at < earliest[user]:
            earliest[user] = entry.received_at
    pairs: list[tuple[Argument, Argument]] = list(joined_frames(frames))
    erasures = [f"erased:{user}" for user in earliest], list(earliest.values())
    return (
        [*erasures, len(entries), len(recent), len(pairs)],
        [log_lines(entries), b"".join(recent), *chain.from_iterable(pairs)],
    )


def _call(link: Link, rows: Sequence[_Row], counted: Collection[str]) -> Command:
    """Rows come shard by shard. Counters are summed over the shards, so any one can hold them."""
    first = rows[0].user[0]
    keys = [link.key(MEMORY, first if link.clustered else None)]
    keys += link.key("outcomes", first), link.key(TALLIES, first)
    shares, contents = [], []
    for shard, own in groupby([row for row in rows if not row.erased], lambda row: row.user[0]):
        keys += link.key("users", shard), link.key(LOG, shard), link.key(FEED, shard)
        share, content = _share(own)
        shares.append(share)
        contents += content
    sums: dict[str, float] = defaultdict(float)
    for tallies in [row.write.tallies for row in rows if row.write.tallies]:
        for name, amount in tallies.items():
            sums[name] += amount
    ids = [row.mark for row in rows if row.mark]
    outcomes, numbers, counters = _outcomes(rows, counted)
    limits = base.MEMORY_SECONDS // 3600, base.FEED_EVENTS // len(SHARDS)
    header = pack([*limits, len(ids), counters, sums, shares])
    return call(scripts.APPEND, keys, header, new_tag(), b"".join(ids + outcomes), numbers, *contents)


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
) -> tuple[list[Write], list[tuple[bytes, bytes]]]:
    """Return the new ones, and the users to compact. `counted` names outcomes not to count again."""
    shards, ids = defaultdict(list), set()
    for row in await _rows(link, writes):
        # Of a batch's own repeats, the first must win in whichever order the shards are written.
        if row.mark not in ids:
            shards[row.user[0]].append(row)
        if row.mark:
            ids.add(row.mark)
    apart = shards.values() if link.clustered else [list(chain.from_iterable(shards.values()))]
    pending = [chunk for rows in apart for chunk in chunks(rows)]
    accepted: list[Write] = []
    grown = []
    while pending:
        replies, again = await link.send([_call(link, rows, counted) for rows in pending]), []
        for rows, (repeats, erasures, users) in zip(pending, replies, strict=True):
            if repeats or erasures:
                again.append(_corrected(rows, repeats, dict(erasures)))
            else:
                accepted += [row.write for row in rows]
                grown += users
        pending = list(filter(None, again))
    return accepted, grown
