"""The log and the feed are kept in batches: entries of one shard's users, end to end.

A store adds, reads and trims a batch without looking inside it. The feed's entries are MessagePack. The log's
are lines: an event is its fields as JSON values with commas between, which Arrow can read as CSV with no
Python object per event. Any other entry, and an event with an escape that CSV lacks, is a JSON object.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TypeVar

from msgspec import json, msgpack
from msgspec.structs import astuple

from reelrank.features.changes import ItemState, RecentEvent
from reelrank.store.records import Erasures, Event, LiveUser, LogEntry, digest

T = TypeVar("T")

# A user's shard is the first digit of their digest.
SHARDS = "0123456789abcdef"
# Entries per batch and per Redis command: Redis serves nobody else while it runs one.
CHUNK = 250

pack = msgpack.Encoder().encode
_decode_feed = msgpack.Decoder(list[RecentEvent]).decode
_encode_json, _decode_json = json.Encoder().encode, json.Decoder().decode
_encode_lines = json.Encoder().encode_lines
_decode_object = json.Decoder(LogEntry).decode
_decode_version1 = msgpack.Decoder(LogEntry).decode
_CONTEXT = Event.__struct_fields__.index("context")
_other_escape = re.compile(rb"\\[bfnrtu]").search


def log_line(entry: LogEntry) -> bytes:
    if isinstance(entry, Event):
        fields = list(astuple(entry))
        fields[_CONTEXT] = _encode_json(entry.context).decode() if entry.context else None
        line = _encode_json(fields)
        if b"\\" not in line or not _other_escape(line):
            return line[1:-1] + b"\n"
    return _encode_json(entry) + b"\n"


def log_lines(entries: Sequence[LogEntry]) -> bytes:
    """Their lines, end to end. Events without context or escapes, as most are, take one call."""
    if all(type(entry) is Event for entry in entries):
        arrays = _encode_lines(map(astuple, entries))
        # Then the only braces are those of the empty contexts.
        if arrays.count(b"{") == arrays.count(b"{}") == len(entries) > 0 and b"\\" not in arrays:
            return arrays[1:-2].replace(b"{}", b"null").replace(b"]\n[", b"\n") + b"\n"
    return b"".join(map(log_line, entries))


def line_from_version1(packed: bytes) -> bytes:
    return log_line(_decode_version1(packed))


def log_entry(line: bytes) -> LogEntry:
    if line.startswith(b"{"):
        entry: LogEntry = _decode_object(line)
        return entry
    fields = _decode_json(b"[%b]" % line)
    fields[_CONTEXT] = _decode_json(fields[_CONTEXT] or "{}")
    return Event(*fields)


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
        return Batch.of([line for line in batch.entries.splitlines(True) if self._keeps(log_entry(line))])

    def feed(self, batch: Batch) -> Batch:
        events, until = batch.recent_events(), self._until
        kept = [event for event in events if event.received_at > until.get(event.user, -math.inf)]
        return batch if len(kept) == batch.size else Batch.of(list(map(pack, kept)))
