"""Convert what format 1 kept in Redis: a stream of log entries per shard, and a key per event id.

Any step can be repeated, or run by two processes at once. The streams go last, as the sign that all is done.
"""

from collections import defaultdict
from collections.abc import Iterable

from reelrank.events import enters_history
from reelrank.store import redis_memory as memory
from reelrank.store.base import CLICK, IMPRESSION
from reelrank.store.batches import CHUNK, SHARDS, chunks, log_lines
from reelrank.store.old_formats import entry_from_version1
from reelrank.store.records import Event
from reelrank.store.redis_append import LOG, new_tag
from reelrank.store.redis_link import Link
from reelrank.store.redis_scripts import FROM_STREAM, call


async def _remember(link: Link, key: str, marks: Iterable[bytes]) -> None:
    await link.send([call(memory.ADD, [key], memory.hours(), *part) for part in chunks(marks)])


async def _convert_ids(link: Link) -> None:
    """Its keys expire by themselves."""
    async for keys in link.scan(link.key("event:*", "?")):
        marks = defaultdict(list)
        for key in keys:
            start, _, id_hash = key.rpartition("}:event:")
            mark = memory.id_mark(link, bytes.fromhex(id_hash), shard := start[-1])
            marks[memory.key_of(link, shard)].append(mark)
            if link.sharded:
                marks[link.key(memory.OWNERS)].append(mark)
        for key, own in marks.items():
            await _remember(link, key, own)


async def _convert_log(link: Link, shard: str, stream: str) -> None:
    keys = [link.key("users", shard), link.key(LOG, shard), stream]
    while page := (await link.send([("XRANGE", stream, "-", "+", "COUNT", CHUNK)]))[0]:
        entries = [entry_from_version1(fields[b"entry"]) for _, fields in page]
        # So that a click after the upgrade does not count its item as shown a second time.
        counted = (
            memory.outcome_mark(entry, CLICK if enters_history(entry.type) else IMPRESSION)
            for entry in entries
            if isinstance(entry, Event) and entry.request_id
        )
        await _remember(link, memory.key_of(link, shard), counted)
        await link.send([call(FROM_STREAM, keys, new_tag(), log_lines(entries), *(at for at, _ in page))])


async def migrate(link: Link) -> None:
    streams = [link.key("log", shard) for shard in SHARDS]
    if any(await link.send([("EXISTS", stream) for stream in streams])):
        await _convert_ids(link)
        for shard, stream in zip(SHARDS, streams, strict=True):
            await _convert_log(link, shard, stream)
        await link.send([("DEL", stream) for stream in streams])
