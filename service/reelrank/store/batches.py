"""The log and the feed are kept in batches: entries of one shard's users, end to end.

A store adds, reads and trims a batch without looking inside it. The feed's entries are MessagePack, and the
log's are lines of JSON.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TypeVar

from msgspec import DecodeError, json, msgpack

from reelrank.features.changes import ItemState, RecentEvent
from reelrank.store.old_formats import event_from_version2
from reelrank.store.records import Erasures, LiveUser, LogEntry, digest

T = TypeVar("T")

# A user's shard is the first digit of their digest.
SHARDS = "0123456789abcdef"
# Entries per batch and per Redis command: Redis serves nobody else while it runs one.
CHUNK = 250

pack = msgpack.Encoder().encode
_decode_feed = msgpack.Decoder(list[RecentEvent]).decode
log_lines = json.Encoder().encode_lines
_log_decoder: json.Decoder[LogEntry] = json.Decoder(LogEntry)


def log_line(entry: LogEntry) -> bytes:
    return log_lines([entry])


def log_entries(lines: bytes) -> list[LogEntry]:
    try:
        return _log_decoder.decode_lines(lines)
    except DecodeError:
        return [
            _log_decoder.decode(line) if line.startswith(b"{") else event_from_version2(line)
            for line in lines.splitlines()
        ]


def changes_in(lines: bytes) -> tuple[list[tuple[str, bytes]], list[ItemState]]:
    """The frames that some of the log adds to users, and its item changes."""
    frames, states = [], []
    for entry in log_entries(lines):
        if isinstance(entry, ItemState):
            states.append(entry)
        elif change := LiveUser.of(entry):
            frames.append((digest(entry.user_id), change.frame()))
    return frames, states


def chunks(things: Iterable[T], size: int = CHUNK) -> Iterator[list[T]]:
    source = iter(things)
    while chunk := list(islice(source, size)):
        yield chunk


class Batch(NamedTuple):
    size: int
    entries: bytes

    @classmethod
    def of(cls, entries: Sequence[bytes]) -> "Batch":
        return cls(len(entries), b"".join(entries))

    @classmethod
    def joined(cls, parts: Sequence["Batch"]) -> "Batch":
        return cls(sum(part.size for part in parts), b"".join(part.entries for part in parts))

    def recent_events(self) -> list[RecentEvent]:
        return _decode_feed(b"\xdd" + self.size.to_bytes(4) + self.entries)


def batches(rows: Iterable[tuple[str, bytes]]) -> Iterator[tuple[str, Batch]]:
    """From users' digests with a packed entry each, to shards with a batch each."""
    groups = defaultdict(list)
    for user, entry in rows:
        groups[user[0]].append(entry)
    for shard, group in groups.items():
        for chunk in chunks(group):
            yield shard, Batch.of(chunk)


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
        kept = list(filter(self._keeps, log_entries(batch.entries)))
        return batch if len(kept) == batch.size else Batch(len(kept), log_lines(kept))

    def feed(self, batch: Batch) -> Batch:
        events, until = batch.recent_events(), self._until
        kept = [event for event in events if event.received_at > until.get(event.user, -math.inf)]
        return batch if len(kept) == batch.size else Batch.of(list(map(pack, kept)))
