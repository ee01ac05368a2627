"""The log and the feed are kept in batches: packed entries of one shard's users, end to end.

A store adds, reads and trims a batch without looking inside it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, islice
from typing import NamedTuple, TypeVar

from msgspec import Raw, msgpack

from reelrank.features.changes import ItemState, RecentEvent
from reelrank.store.records import Erasures, LiveUser, LogEntry, digest

T = TypeVar("T")

# A user's shard is the first digit of their digest.
SHARDS = "0123456789abcdef"
# Entries per batch and per Redis command: Redis serves nobody else while it runs one.
CHUNK = 250

pack = msgpack.Encoder().encode
_decode_log = msgpack.Decoder(list[LogEntry]).decode
_decode_feed = msgpack.Decoder(list[RecentEvent]).decode
_decode_raw = msgpack.Decoder(list[Raw]).decode


def chunks(things: Iterable[T], size: int = CHUNK) -> Iterator[list[T]]:
    source = iter(things)
    while chunk := list(islice(source, size)):
        yield chunk


class Batch(NamedTuple):
    size: int
    entries: bytes

    def _array(self) -> bytes:
        return b"\xdd" + self.size.to_bytes(4) + self.entries

    def log_entries(self) -> list[LogEntry]:
        entries: list[LogEntry] = _decode_log(self._array())
        return entries

    def recent_events(self) -> list[RecentEvent]:
        return _decode_feed(self._array())

    def keeping(self, kept: Sequence[bool]) -> "Batch":
        return self if all(kept) else Batch(sum(kept), b"".join(compress(_decode_raw(self._array()), kept)))


def batches(rows: Iterable[tuple[str, bytes]]) -> Iterator[tuple[str, Batch]]:
    """From users' digests with a packed entry each, to shards with a batch each."""
    groups = defaultdict(list)
    for user, entry in rows:
        groups[user[0]].append(entry)
    for shard, group in groups.items():
        for chunk in chunks(group):
            yield shard, Batch(len(chunk), b"".join(chunk))


def feed_batches(events: Iterable[RecentEvent]) -> Iterator[tuple[str, Batch]]:
    return batches((event.user, pack(event)) for event in events)


class Scrub:
    """Takes out of batches what was received from each of some users up to a time."""

    def __init__(self, until: Erasures) -> None:
        self._until = until
        self.shards = sorted({user[0] for user in until})
        # What the log held of these users from after that time.
        self.later_frames: list[tuple[str, bytes]] = []

    def _keeps(self, entry: LogEntry) -> bool:
        if isinstance(entry, ItemState) or (user := digest(entry.user_id)) not in self._until:
            return True
        later = entry.received_at > self._until[user]
        if later and (change := LiveUser.of(entry)):
            self.later_frames.append((user, change.frame()))
        return later

    def log(self, batch: Batch) -> Batch:
        return batch.keeping([self._keeps(entry) for entry in batch.log_entries()])

    def feed(self, batch: Batch) -> Batch:
        until = self._until
        return batch.keeping(
            [e.user not in until or e.received_at > until[e.user] for e in batch.recent_events()]
        )
