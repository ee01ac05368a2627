"""What the first release keeps in Redis that today's keeps elsewhere: its log, and its memory of events.

Its servers may go on beside today's during an upgrade. They log to a stream per shard, and remember each
event id and each counted outcome in a key of its own.
"""

from collections.abc import Sequence
from contextlib import suppress

from reelrank.errors import StoreError
from reelrank.store import redis_scripts as scripts
from reelrank.store.base import MEMORY_SECONDS, OTHER, Logged, Write
from reelrank.store.batches import SHARDS, Batch, Scrub, chunks, line_from_version1
from reelrank.store.records import digest
from reelrank.store.redis_link import Command, Link
from reelrank.store.redis_scripts import call

# Its servers count as gone after this long without a sign of them.
_SILENCE_SECONDS = 60
# How long they are told of today's events. A client repeats one within minutes.
_NOTE_SECONDS = 3600
_PAGE = 2000


def _outcomes(write: Write) -> list[str]:
    kinds = {"shown", write.outcome[1]} - {OTHER} if write.outcome else ()
    return [f"{kind}:{write.shown_key}" for kind in kinds]


def _memories(write: Write) -> list[str]:
    return [f"event:{write.event_key}", *_outcomes(write)] if write.repeatable else _outcomes(write)


class Version1:
    def __init__(self, link: Link) -> None:
        self._link = link
        # This key lasts as long as one of that release's may.
        self._sign = link.key("version-1-seen")
        self.questions: list[Command] = [
            ("ZRANGE", link.key("versions"), 0, -1, "WITHSCORES"),
            ("TTL", self._sign),
            *(("XLEN", link.key("log", shard)) for shard in SHARDS),
        ]
        # Whether its servers are running, and whether it may still remember an event.
        self.serving = self._remembers = False

    async def observe(self, versions: Sequence[bytes], seconds_left: int, *lengths: int) -> int:
        """Take the answers to `questions`, and return the length of its log."""
        # Every second, each of its servers notes the versions that it uses, in whole seconds.
        if any(float(score).is_integer() for score in versions[1::2]):
            seconds_left = MEMORY_SECONDS
            with suppress(StoreError):
                await self._link.send([call(scripts.SET, [self._sign], 1, "EX", seconds_left)])
        self.serving, self._remembers = seconds_left > MEMORY_SECONDS - _SILENCE_SECONDS, seconds_left > 0
        return sum(lengths)

    def _key(self, name: str, write: Write) -> str:
        return self._link.key(name, digest(write.entry.user_id)[0])

    async def _values(self, keys: Sequence[str]) -> list[bytes | None]:
        if self._link.clustered:
            return await self._link.send([("GET", key) for key in keys])
        return [
            value
            for part in await self._link.send([("MGET", *part) for part in chunks(keys)])
            for value in part
        ]

    async def sift(self, writes: Sequence[Write]) -> tuple[Sequence[Write], set[str]]:
        """The writes that it does not know as repeats, and the outcomes among them that it has counted."""
        if not self._remembers:
            return writes, set()
        claims = [
            (self._link.key(f"owner:{w.event_key}"), digest(w.entry.user_id)) for w in writes if w.repeatable
        ]
        if self.serving:
            await self._link.send([("SET", key, user, "NX", "EX", _NOTE_SECONDS) for key, user in claims])
        owners = await self._values([key for key, _ in claims])
        taken = (owner not in (None, user.encode()) for owner, (_, user) in zip(owners, claims, strict=True))
        own = [write for write in writes if not (write.repeatable and next(taken))]
        asked = [(name, self._key(name, write)) for write in own for name in _memories(write)]
        found = await self._values([key for _, key in asked])
        known = {name for (name, _), value in zip(asked, found, strict=True) if value}
        return [w for w in own if not (w.repeatable and f"event:{w.event_key}" in known)], known

    async def note(self, stored: Sequence[Write]) -> None:
        """Only once they are stored: a note of a write that failed would make its repeat be dropped."""
        if self.serving:
            keys = [self._key(name, write) for write in stored for name in _memories(write)]
            await self._link.send([("SET", key, 1, "NX", "EX", _NOTE_SECONDS) for key in keys])

    async def _page(self, shard: str, start: bytes, count: int) -> list[tuple[bytes, bytes]]:
        (page,) = await self._link.send(
            [("XRANGE", self._link.key("log", shard), start, "+", "COUNT", count)]
        )
        return [(place, line_from_version1(fields[b"entry"])) for place, fields in page]

    async def oldest_logged(self, shard: str, count: int) -> Logged:
        page = await self._page(shard, b"-", count)
        entries = Batch.of([line for _, line in page])
        return Logged(
            entries, [("log", shard, *part) for part in chunks((place for place, _ in page), _PAGE)]
        )

    async def scrub(self, shard: str, scrub: Scrub) -> None:
        start = b"-"
        while page := await self._page(shard, start, _PAGE):
            if gone := [place for place, entry in page if not scrub.log(Batch(1, entry)).size]:
                await self._link.send([("XDEL", self._link.key("log", shard), *gone)])
            start = b"(" + page[-1][0]
