"""Notice that Redis has lost writes which it acknowledged, and keep them so that they can be sent again.

Redis loses its newest writes when it returns from a snapshot, or when a replica takes over. So each write
also raises a counter in Redis, and the counter's new value is the write's receipt. A counter belongs to one
process, and is never raised again once it has fallen, so a counter that is below a receipt names exactly the
writes that are gone. Every worker watches every counter, and so also learns what a dead worker lost.

The hash of counters has these fields. A sharded Redis has a hash for each shard, which fails by itself.

period            rises when archiving begins, and then every process starts a new counter
archived          the writes of all periods before this one are in the archive
<period>:<name>   a counter of entries
<counter>:lost    how many of its lost entries nobody could send again; 0 once all were
"""

import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import msgpack

from reelrank.features.changes import ItemState
from reelrank.store.base import Recovery, Write, WriteCounts
from reelrank.store.batches import CHUNK, SHARDS, pack
from reelrank.store.redis_link import Link
from reelrank.store.redis_scripts import BEGIN_PERIOD, END_PERIOD, call

log = logging.getLogger(__name__)

# About 200,000 events. The oldest go first, since Redis is the likeliest to have those on disk.
KEPT_BYTES = 64 * 2**20
# What Python takes for a kept write beside its bytes.
_OVERHEAD_BYTES = 200
# How long another worker has to send its lost writes again, before they are reported as lost.
GRACE_SECONDS = 5
# An archived counter stays this long, so that every worker sees that it was archived.
_LINGER_SECONDS = 600
_LOST = b":lost"

Resend = Callable[[Sequence[Write], Sequence[ItemState]], Awaitable[None]]
_unpack = msgpack.Decoder(tuple[list[Write], list[ItemState]]).decode


@dataclass(slots=True, eq=False)
class _Counter:
    key: str
    name: bytes
    is_own: bool = False
    highest: int = 0
    # Of the entries that it has fallen by: those that were dealt with, and those lost for good.
    settled: int = 0
    lost: int = 0
    fell_at: float | None = None


class _Kept(NamedTuple):
    counter: _Counter
    receipt: int
    size: int
    packed: bytes


def _period(field: bytes) -> int:
    return int(field.partition(b":")[0])


class Receipts:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._counters: dict[tuple[str, bytes], _Counter] = {}
        self._current: dict[str, _Counter] = {}
        self._kept: deque[_Kept] = deque()
        self._bytes = 0
        # These two are left as they are if Redis fails again, and the next look goes on with them.
        self._to_resend: deque[_Kept] = deque()
        self._to_report: set[_Counter] = set()
        self._archived_at: dict[tuple[str, bytes], float] = {}

    def key(self, shard: str) -> str:
        return self._link.key("receipts:3", shard if self._link.sharded else SHARDS[0])

    def _keys(self) -> list[str]:
        return list(dict.fromkeys(map(self.key, SHARDS)))

    def _counter(self, key: str, name: bytes) -> _Counter:
        if (key, name) not in self._counters:
            self._counters[key, name] = _Counter(key, name)
        return self._counters[key, name]

    def latest(self, shard: str) -> tuple[bytes, int]:
        """For a write's script: this process's counter, and what Redis must at least have for it."""
        counter = self._current.get(self.key(shard))
        return (counter.name, counter.highest) if counter else (b"", 0)

    def keep(
        self, shard: str, receipt: tuple[bytes, int], writes: Sequence[Write], states: Sequence[ItemState]
    ) -> None:
        key, (name, count) = self.key(shard), receipt
        counter = self._current[key] = self._counter(key, name)
        counter.is_own, counter.highest = True, max(counter.highest, count)
        self._kept.append(_Kept(counter, count, len(writes) + len(states), pack((writes, states))))
        self._bytes += len(self._kept[-1].packed) + _OVERHEAD_BYTES
        while self._bytes > KEPT_BYTES:
            self._bytes -= len(self._kept.popleft().packed) + _OVERHEAD_BYTES

    @property
    def keeps_any(self) -> bool:
        return bool(self._kept)

    def counts(self) -> WriteCounts:
        counts: WriteCounts = {}
        for counter in self._counters.values():
            counts.setdefault(counter.key, {})[counter.name.decode()] = counter.highest - counter.settled
        return counts

    def expect(self, counts: WriteCounts) -> None:
        for key in self._keys():
            for name, count in counts.get(key, {}).items():
                counter = self._counter(key, name.encode())
                counter.highest = max(counter.highest, count)

    def _take(self, counter: _Counter, above: int) -> list[_Kept]:
        taken = [one for one in self._kept if one.counter is counter and one.receipt > above]
        if taken:
            self._kept = deque(
                one for one in self._kept if one.counter is not counter or one.receipt <= above
            )
            self._bytes -= sum(len(one.packed) + _OVERHEAD_BYTES for one in taken)
        return taken

    def _settle(self, counter: _Counter, stored: int, is_reported: bool) -> None:
        """Deal with a counter that has fallen."""
        missing = counter.highest - counter.settled - stored
        if counter.is_own:
            found = self._take(counter, stored)
            self._to_resend += found
            counter.lost += missing - sum(one.size for one in found)
            self._to_report.add(counter)
            log.warning("Redis has lost %d writes of this worker", missing)
        elif not is_reported:
            counter.fell_at = counter.fell_at or time.monotonic()
            if time.monotonic() < counter.fell_at + GRACE_SECONDS:
                return
            counter.lost += missing
            self._to_report.add(counter)
        counter.settled, counter.fell_at = counter.settled + missing, None

    async def _resend(self, resend: Resend) -> None:
        while self._to_resend:
            writes, states, count = list[Write](), list[ItemState](), 0
            while count < len(self._to_resend) and len(writes) + len(states) < CHUNK:
                more_writes, more_states = _unpack(self._to_resend[count].packed)
                writes, states, count = writes + more_writes, states + more_states, count + 1
            await resend(writes, states)
            for _ in range(count):
                self._to_resend.popleft()
        while self._to_report:
            counter = next(iter(self._to_report))
            # The worker that wrote them knows best, even if it was too slow for the others.
            command = "HSET" if counter.is_own else "HSETNX"
            await self._link.send([(command, counter.key, counter.name + _LOST, counter.lost)])
            self._to_report.remove(counter)

    async def _follow(self, key: str, fields: dict[bytes, bytes]) -> int:
        """Take note of a hash's counters, forget the archived ones, and return how many entries are lost."""
        archived, now, lost = int(fields.get(b"archived", 0)), time.monotonic(), 0
        for field in (field for field in fields if b":" in field):
            lost += int(fields[field]) if field.endswith(_LOST) else 0
            if _period(field) >= archived:
                if not field.endswith(_LOST):
                    counter = self._counter(key, field)
                    counter.highest = max(counter.highest, int(fields[field]))
            elif now > self._archived_at.setdefault((key, field), now) + _LINGER_SECONDS:
                await self._link.send([("HDEL", key, field)])
        for place in [place for place in self._archived_at if place[0] == key and place[1] not in fields]:
            del self._archived_at[place]
        for counter in list(self._counters.values()):
            if counter.key == key and _period(counter.name) < archived and not counter.fell_at:
                self._take(self._counters.pop((key, counter.name)), 0)
        return lost

    async def recover(self, on_loss: Callable[[], None], resend: Resend) -> Recovery:
        # Before Redis is asked, since a receipt that comes meanwhile may be ahead of its answer.
        expected = [(counter, counter.highest - counter.settled) for counter in self._counters.values()]
        keys = self._keys()
        hashes = dict(zip(keys, await self._link.send([("HGETALL", key) for key in keys]), strict=True))
        for counter, count in expected:
            fields = hashes[counter.key]
            if (stored := int(fields.get(counter.name, 0))) < count:
                if not counter.fell_at:
                    on_loss()
                self._settle(counter, stored, counter.name + _LOST in fields)
            else:
                counter.fell_at = None
        # The next look will find what is reported here.
        waiting = bool(self._to_report) or any(counter.fell_at for counter, _ in expected)
        await self._resend(resend)
        return Recovery(waiting, sum([await self._follow(*pair) for pair in hashes.items()]))

    @asynccontextmanager
    async def archiving(self) -> AsyncIterator[None]:
        keys = self._keys()
        periods = await self._link.send([call(BEGIN_PERIOD, [key], int(time.time())) for key in keys])
        yield
        await self._link.send([call(END_PERIOD, [key], one) for key, one in zip(keys, periods, strict=True)])
