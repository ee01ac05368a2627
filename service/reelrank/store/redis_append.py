"""Write entries to Redis, with one script call for a chunk of them. On a Cluster, a chunk is of one shard."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from hashlib import sha256
from itertools import chain, groupby

from msgspec import Struct

from reelrank.store import base, shown
from reelrank.store import redis_memory as memory
from reelrank.store import redis_scripts as scripts
from reelrank.store.base import OTHER, Write
from reelrank.store.batches import CHUNK, SHARDS, chunks, log_lines, pack
from reelrank.store.records import Event, LiveUser, digest
from reelrank.store.redis_link import Argument, Command, Link
from reelrank.store.redis_receipts import Receipts
from reelrank.store.redis_scripts import call

# The keys that came with format 2 carry its number.
LOG, FEED, TALLIES = "log:2", "feed:2", "tallies:2"
# A user's digest follows.
SHOWN = "shown:3:"


def new_tag() -> bytes:
    """Tells a batch from every other of its list."""
    return secrets.token_bytes(8)


def shown_key(link: Link, user: str) -> str:
    return link.key(SHOWN + user, user[0])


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


def _outcomes(rows: Iterable[_Row]) -> tuple[list[bytes], bytes, Sequence[tuple[str, str | bool]]]:
    """A mark for each outcome, a byte for each that is the place of its counters, and those counters.

    One counter is for an item that is newly shown. The other, or False, is for a new outcome of it.
    """
    marks, places = [], bytearray()
    kinds: dict[tuple[str, str], int] = {}
    for row in rows:
        if (outcome := row.write.outcome) and isinstance(event := row.write.entry, Event):
            marks.append(memory.outcome_mark(event, outcome[1]))
            places.append(kinds.setdefault(outcome, len(kinds)))
    counters = [(f"shown:{version}", kind != OTHER and f"{kind}:{version}") for version, kind in kinds]
    return marks, bytes(places), counters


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


def _call(link: Link, receipts: Receipts, rows: Sequence[_Row]) -> Command:
    """Rows come shard by shard. Counters are summed over the shards, so any one can hold them."""
    first = rows[0].user[0]
    keys = [memory.key_of(link, first)]
    keys += link.key("outcomes", first), link.key(TALLIES, first), receipts.key(first)
    shares, contents = [], []
    kept = [row for row in rows if not row.erased]
    for shard, own in groupby(kept, lambda row: row.user[0]):
        keys += link.key("users", shard), link.key(LOG, shard), link.key(FEED, shard)
        share, content = _share(own)
        shares.append(share)
        contents += content
    viewers = shown.records((row.user, row.write.entry) for row in kept)
    keys += [shown_key(link, user) for user in viewers]
    contents += viewers.values()
    sums: dict[str, float] = defaultdict(float)
    for tallies in [row.write.tallies for row in rows if row.write.tallies]:
        for name, amount in tallies.items():
            sums[name] += amount
    ids = [row.mark for row in rows if row.mark]
    outcomes, numbers, counters = _outcomes(rows)
    limits = memory.hours(), base.FEED_EVENTS // len(SHARDS)
    header = pack([*limits, len(rows), len(viewers), len(ids), counters, sums, shares])
    marks = b"".join(ids + outcomes)
    return call(scripts.APPEND, keys, header, new_tag(), marks, numbers, *receipts.latest(first), *contents)


async def _rows(link: Link, writes: Sequence[Write]) -> list[_Row]:
    """On a Cluster each shard has a memory of its own, so ids are first given out to the shards."""
    digests = {user_id: digest(user_id) for user_id in {write.entry.user_id for write in writes}}
    rows = []
    for write in writes:
        user, mark = digests[write.entry.user_id], b""
        if write.repeatable and isinstance(write.entry, Event):
            mark = memory.id_mark(link, sha256(write.entry.event_id.encode()).digest(), user[0])
        rows.append(_Row(write, user, mark))
    if not link.sharded:
        return rows
    parts = list(chunks((row.mark for row in rows if row.mark), 2 * CHUNK))
    keys = [link.key(memory.OWNERS)]
    replies = await link.send([call(memory.CLAIM_IDS, keys, memory.hours(), *part) for part in parts])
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
    link: Link, receipts: Receipts, writes: Sequence[Write]
) -> tuple[list[Write], list[tuple[bytes, bytes]]]:
    """Return the new ones, and the users to compact."""
    shards, ids = defaultdict(list), set()
    for row in await _rows(link, writes):
        # Of a batch's own repeats, the first must win in whichever order the shards are written.
        if row.mark not in ids:
            shards[row.user[0]].append(row)
        if row.mark:
            ids.add(row.mark)
    apart = shards.values() if link.sharded else [list(chain.from_iterable(shards.values()))]
    pending = [chunk for rows in apart for chunk in chunks(rows)]
    accepted: list[Write] = []
    grown = []
    while pending:
        replies, again = await link.send([_call(link, receipts, rows) for rows in pending]), []
        for rows, (repeats, erasures, users, receipt) in zip(pending, replies, strict=True):
            if repeats or erasures:
                again.append(_corrected(rows, repeats, dict(erasures)))
            else:
                written = [row.write for row in rows]
                receipts.keep(rows[0].user[0], receipt, written, ())
                accepted += written
                grown += users
        pending = list(filter(None, again))
    return accepted, grown
